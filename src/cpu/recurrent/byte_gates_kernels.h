/* A recurrent state times weights of 8 bits, which take a quarter of the cache that floats do.
 *
 * The state is rounded to 16 bits, with a scale for each run of 512, and each run's sums are exact.
 * The weights are cut into panels, padded with zeros. A panel holds a float32 scale for each
 * column, then a float32 zero point for each, and then its signed codes: for each two rows, the two
 * codes of each column in turn. */
#ifndef CPU_RECURRENT_BYTE_GATES_KERNELS_H
#define CPU_RECURRENT_BYTE_GATES_KERNELS_H

#include "cpu/kernels.h"

#define BYTE_GATES_PANEL ((int64_t)64)
#define BYTE_GATES_HEADER (2 * BYTE_GATES_PANEL * (int64_t)sizeof(float))

static inline int64_t byte_gates_panel_bytes(int64_t depth) {
    return BYTE_GATES_HEADER + round_up(depth, 2) * BYTE_GATES_PANEL;
}

/* One row by some panels. */
typedef struct byte_gates_row {
    int64_t depth, columns;
    const float *state;
    const uint8_t *panels;
    const float *bias; /* may be NULL */
    float *gates;
} byte_gates_row;

struct byte_gates_kernels {
    /* A NaN or an infinity in the state makes every result NaN. */
    void (*multiply)(const byte_gates_row *row);
};

DECLARE_KERNELS(byte_gates);

#endif
