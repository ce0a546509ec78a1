/* The step for MatMulNBits nodes whose accuracy_level lets the input be rounded to 8 bits.
 *
 * Nodes that read the same input, as Q, K and V do, form one step, which rounds that input once and
 * shares all their columns among the threads. If a Mul joins two of them, as in a gated
 * feed-forward layer, only its result is written. */
#ifndef CPU_QUANTIZED_NBITS_STEP_H
#define CPU_QUANTIZED_NBITS_STEP_H

#include "cpu/quantized/nbits/nbits_kernels.h"
#include "cpu/steps.h"
#include "ops/quantized/mat_mul_nbits.h"
#include "ops/quantized/quantized_matrix.h"

#define NBITS_MOST_MATMULS 4

typedef struct nbits_matmul {
    nbits_layout layout;
    int32_t weights;
    int32_t first_node; /* the matmul's place among the step's nodes; its epilogue's follow */
    epilogue chain;     /* whose places count from the matmul */
} nbits_matmul;

typedef struct nbits_step {
    int32_t count;
    /* Whether the last node multiplies the results of the two matmuls. Then `gate` is the number of
     * the one that may have an epilogue. */
    bool is_gated;
    int32_t gate;
    nbits_matmul matmuls[NBITS_MOST_MATMULS];
} nbits_step;

sard_status nbits_claim(preparer *p, node *n);

/* The size of a packed matrix. */
static inline int64_t nbits_matrix_bytes(const nbits_layout *layout) {
    return divide_up(layout->columns, layout->panel) * layout->panel_bytes;
}

/* Fills `layout` and packs the matrices, one after another. The caller then calls preparer_spend.
 */
sard_status nbits_pack(preparer *p, const quantized_matrix *given, nbits_layout *layout,
                       int32_t *number);

#endif
