/* The R of an LSTM whose weights stay in 8 bits: see dequantizes_state_weights. */
#ifndef CPU_RECURRENT_BYTE_GATES_H
#define CPU_RECURRENT_BYTE_GATES_H

#include "cpu/recurrent/byte_gates_kernels.h"
#include "plan/prepare/prepare.h"

/* The size of one direction's packed weights. */
static inline int64_t byte_gates_size(int64_t depth, int64_t columns) {
    return divide_up(columns, BYTE_GATES_PANEL) * byte_gates_panel_bytes(depth);
}

/* Packs and spends the inputs of the DequantizeLinear. The directions follow one another. */
sard_status byte_gates_pack(preparer *p, const node *dequantize, int32_t *number);

/* Multiplies `rows` dense rows, of which `first` has the first. With a pool, threads share the
 * columns. */
void byte_gates_multiply(const provider *cpu, thread_pool *pool, const byte_gates_row *first,
                         int64_t rows);

#endif
