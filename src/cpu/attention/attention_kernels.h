/* The parts of attention between its two matmuls. */
#ifndef CPU_ATTENTION_ATTENTION_KERNELS_H
#define CPU_ATTENTION_ATTENTION_KERNELS_H

#include "cpu/kernels.h"
#include "fuse/zeroed_rows.h"

typedef struct score_rows {
    float *scores;
    int64_t stride; /* leaves room for whole vectors */
    int64_t rows, keys;
    int64_t visible, visible_step; /* row r sees at most visible + r * visible_step keys */
    float scale;
    const float *mask; /* NULL, or added after the scale */
    int64_t mask_stride;
    zeroed_rows zeroes;
} score_rows;

struct attention_kernels {
    /* Keeps the scores of one row where `holds` equals `keeps_if`. The rest become those of
     * `other`. */
    void (*keep)(bool keeps_if, const uint8_t *holds, int64_t step, const float *other,
                 int64_t other_step, float *scores, int64_t count);
    /* Turns scores into weights that are not yet normalised, and gives each row's factor. */
    void (*weigh)(const score_rows *block, float *factors);
};

DECLARE_KERNELS(attention);

#endif
