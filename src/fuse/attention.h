/* Attention as one step, for any provider: ONNX's operator, or MatMul, Softmax and MatMul with
 * whatever scales, masks and reshapes an exporter put around them.
 *
 * For each batch, which is one head of one sample:
 *
 *     scores = score_ops(scale * query key)     [queries, keys]
 *     output = softmax(scores) value        [queries, value_size]
 * A step kind calls attention_claim from its `claim_ahead`. Its `bind` calls attention_bind, emits
 * its tasks if that succeeds, and always ends with binder_bind_unfused from `fused_nodes` on. */
#ifndef FUSE_ATTENTION_H
#define FUSE_ATTENTION_H

#include "fuse/epilogue.h"
#include "fuse/zeroed_rows.h"
#include "plan/bind/bind.h"

#define MAX_SCORE_OPS 8
#define MAX_BATCH_RANK 4

/* For this few queries, the host reads keys and values in place if each one is contiguous. Only
 * then may they be float16 or bfloat16 under float32 queries: their Casts are left out. */
#define FEW_QUERIES 8

/* A matrix for each batch. Strides are in elements, and may be zero or negative. */
typedef struct matrices {
    const tensor *source;
    int64_t row_stride, column_stride;
    int64_t batch_shape[MAX_BATCH_RANK], batch_strides[MAX_BATCH_RANK]; /* padded with sizes of 1 */
} matrices;

static inline int64_t matrices_offset(const matrices *m, int64_t batch) {
    int64_t offset = 0;
    for (int axis = MAX_BATCH_RANK - 1; axis >= 0 && batch > 0; axis--) {
        offset += batch % m->batch_shape[axis] * m->batch_strides[axis];
        batch /= m->batch_shape[axis];
    }
    return offset;
}

typedef enum score_op_kind {
    SCORE_EPILOGUE,   /* an epilogue operation */
    SCORE_KEEP_IF,    /* the score where the condition holds, else the operand */
    SCORE_KEEP_UNLESS /* the operand where it holds */
} score_op_kind;

typedef struct score_op {
    score_op_kind kind;
    epilogue_op op;     /* only its code, alpha and beta count */
    matrices operand;   /* Without a source, the keeping kinds use op.alpha in its place. */
    matrices condition; /* bool */
} score_op;

typedef struct attention_problem {
    int64_t batches, queries, keys, depth, value_size; /* all above 0 */
    matrices query;                                    /* [queries, depth] */
    matrices key;                                      /* [depth, keys] */
    matrices value;                                    /* [keys, value_size] */
    matrices output;                                   /* its column stride is 1 */
    float scale;
    int score_op_count;
    score_op *score_ops; /* last as long as the plan */
    zeroed_rows zeroes;
    bool is_causal; /* query i sees the keys up to past_keys + i */
    int64_t past_keys;
    /* NULL, or dense int64: how many keys the `heads` batches of each sample see. A count that is
     * not from 0 to `all_keys` is an error. */
    const tensor *key_counts;
    int64_t heads, all_keys;
    const node *source; /* to blame */
    int fused_nodes;
} attention_problem;

/* Takes `n` with the nodes around it, if it is an Attention or the first MatMul of one. */
sard_status attention_claim(preparer *p, const step_kind *kind, node *n);

/* Reads the operands as they lie, and writes the output so that a Transpose that follows leaves it
 * dense. When a guard fails, binds nothing, sets `fused_nodes` to 0 and returns false. */
bool attention_bind(binder *b, const step *s, attention_problem *problem);

/* Where each head has one query, makes heads that share their keys and values the queries of one
 * batch, so that those are read once. It leaves work for each of `threads`. */
void attention_join_heads(attention_problem *problem, int threads);

/* Checks `key_counts` during a run. They must be in host memory. */
sard_status attention_check_counts(const attention_problem *problem, sard_error *error);

/* What attention_claim leaves for attention_bind. Nodes are named by their place in the step. */
typedef struct attention_pattern {
    /* The nodes from starts[i] to starts[i + 1] lead to the query (0), the key and the value. The
     * first MatMul is node starts[3], and the scores pass from it to the Softmax. ONNX's operator
     * stands in its place. */
    int32_t starts[4];
    int32_t softmax, second_matmul;
    int32_t zeroes;
    int32_t tactic; /* for a GPU's own use */
} attention_pattern;

/* Which input a Mul or Div scales by one number, or -1 for any other node. */
int scaled_input(const node *n);

#endif
