/* An epilogue is a short chain of float32 elementwise nodes, which a step applies to each piece of
 * its result while that piece is in cache or registers. Every provider uses this one list. */
#ifndef FUSE_EPILOGUE_H
#define FUSE_EPILOGUE_H

#include "fuse/decline.h"
#include "fuse/epilogue_code.h"

typedef struct epilogue {
    int32_t count;
    epilogue_op ops[MAX_EPILOGUE];
} epilogue;

/* Whether the node is a link when input number `running` is the running value. Leaves `node` 0. */
bool epilogue_describe(const node *n, int running, epilogue_op *op);

/* The same for a node whose values are all of `type`, as a device's float16 ones may be. */
bool epilogue_describe_in(sard_type type, const node *n, int running, epilogue_op *op);

/* Adds a Gemm's alpha and C, which are its first links. Leaves `node` 0. */
void epilogue_of_gemm(const node *n, epilogue *chain);

/* Whether some nodes of the operator are links. */
bool epilogue_knows(const op_definition *op);

/* Takes into the step the links that follow its last node, as long as each is the only reader. */
sard_status epilogue_extend(preparer *p, step *s, epilogue *chain);

/* NULL for a link that has none. */
static inline const value *epilogue_operand(const step *s, const epilogue_op *op) {
    return op->operand < 0 ? NULL : s->nodes[op->node]->inputs[op->operand];
}

#endif
