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

/* Describes the node as an operation on its input number `running`, if it is one. `node` is 0. */
bool epilogue_describe(const node *n, int running, epilogue_op *op);

/* epilogue_describe for a node whose values are all of `type`, such as float16 on a device. */
bool epilogue_describe_in(sard_type type, const node *n, int running, epilogue_op *op);

/* Adds a Gemm's alpha and C, which are its first operations. Their `node` is 0. */
void epilogue_of_gemm(const node *n, epilogue *chain);

/* Whether some nodes of the operator are epilogue operations. */
bool epilogue_knows(const op_definition *op);

/* Takes into the step the operations that follow its last node, while each is the only reader. */
sard_status epilogue_extend(preparer *p, step *s, epilogue *chain);

/* The value that the operation reads beside the running one, or NULL. */
static inline const value *epilogue_operand(const step *s, const epilogue_op *op) {
    return op->operand < 0 ? NULL : s->nodes[op->node]->inputs[op->operand];
}

#endif
