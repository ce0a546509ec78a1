/* The one loop of the elementwise operators. It cuts the output into blocks, shares them among
 * threads, and hands each to a function together with the matching elements of every input. */
#ifndef OPS_ELEMENTWISE_BLOCKS_H
#define OPS_ELEMENTWISE_BLOCKS_H

#include "ops/core/op.h"

#define BLOCK_LENGTH 256
#define BLOCK_INPUTS 3

/* Each pointer is to `count` consecutive elements, in the tensor's own type. */
typedef struct block {
    const op_call *call;
    int64_t count;
    const void *inputs[BLOCK_INPUTS]; /* NULL for one that is left out */
    void *output;
} block;

/* Returns NULL, or a static text that says what is wrong with the data. */
typedef const char *block_function(const block *part);

/* The inputs must broadcast to output 0. */
sard_status map_blocks(const op_call *call, block_function *function);

/* A block widened, so that arithmetic is written once for floats and once for integers. Rounding a
 * float64 sum, product, quotient or root again gives what the narrower type itself would. */
typedef union lanes {
    double real[BLOCK_LENGTH];
    int64_t integer[BLOCK_LENGTH];
    uint64_t bits[BLOCK_LENGTH]; /* the integers, for arithmetic that wraps */
} lanes;

void block_read(const block *part, int input, bool as_reals, lanes *out);
void block_write(const block *part, bool from_reals, const lanes *in);

/* The body of a `case` that applies a statement to lanes 0 to `count`. */
#define EACH_LANE(statement)                                                                       \
    for (int64_t i = 0; i < count; i++)                                                            \
        statement;                                                                                 \
    break

/* Flipping these bits makes the signed order of two integers that of their type. */
static inline int64_t order_flip(sard_type type) {
    return type == SARD_UINT64 ? INT64_MIN : 0;
}

#endif
