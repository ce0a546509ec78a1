/* Attention as one step, for any provider: an attention operator with its key-value cache, or
 * MatMul, Softmax and MatMul with whatever scales, masks and reshapes an exporter put around them.
 *
 * The step first updates the cache, if it has one (attention_cache.h). Then for each batch, which
 * is one head of one sample:
 *
 *     scores = score_ops(scale * query key)     [queries, keys]
 *     output = softmax(scores) value            [queries, value_size]
 *
 * Lengths are data. `keys` is only the capacity, and each sample's sample_span says how many keys
 * there are, where the new ones go, and at which position its first query is:
 *
 *   - With `lengths.last_keys`, cache_lengths.h gives the span. This is GroupQueryAttention.
 *   - Otherwise `added` is the number of recent keys, and `start` is from `update.write_indices` or
 *     else is `past_keys`. The sample has `keys` keys, or as many as `key_counts` says if that is
 *     fewer. Its `position` is `past_keys`, except that with `key_counts` and no `lengths.past` it
 *     is the count less the number of queries, and may be negative.
 *
 * Let `end` be position + i + 1 for query i if `is_causal`, and else the sample's count of keys.
 * The query sees the keys below both `end` and that count, and with a window only those from `end -
 * window` on. The slots past the count may hold anything, even NaN, and must not be used.
 *
 * The host finds the spans with attention_span. A device's kernels read the same tensors, keep
 * within the capacity whatever those hold, and report a bad length through binder_range_checks.
 *
 * A step kind calls attention_claim from its `claim_ahead`. Its `bind` calls attention_bind,
 * emits its tasks if that succeeds, and always ends with binder_bind_unfused from `fused_nodes` on.
 */
#ifndef FUSE_ATTENTION_H
#define FUSE_ATTENTION_H

#include "fuse/attention_cache.h"
#include "fuse/epilogue.h"
#include "fuse/zeroed_rows.h"
#include "plan/bind/bind.h"

#define MAX_SCORE_OPS 8
#define MAX_BATCH_RANK 4

/* For this few queries, the host reads keys and values in place if each one is contiguous. */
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
    /* On the host these two may have a narrower type than the queries, if each key and each value
     * is contiguous. Heads that share them have a batch stride of 0. */
    matrices key;    /* [depth, keys] */
    matrices value;  /* [keys, value_size] */
    matrices output; /* its column stride is 1 */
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
    /* The next seven count only for an attention operator. */
    int64_t key_heads;
    cache_lengths lengths;
    cache_update update; /* `keys.cache` is NULL if there is none */
    bool has_window;
    int64_t window;
    /* A sink is the score of one more key, whose value is zero. It takes no scale and no score
     * operation. `sinks` is [queries, 1], and without a source each sink is 0. */
    bool has_sinks;
    matrices sinks;
    const node *source; /* to blame */
    int fused_nodes;
} attention_problem;

/* Takes `n` with the nodes around it, if it is an attention operator or the first MatMul of an
 * attention. Those include the TensorScatters that write an Attention's cache. On a device, all the
 * tensors of numbers are declared with one type, and no cache evicts. */
sard_status attention_claim(preparer *p, const step_kind *kind, node *n);

/* Reads the operands as they lie, and writes the output so that a Transpose that follows leaves it
 * dense. When a guard fails, binds nothing, sets `fused_nodes` to 0 and returns false. */
bool attention_bind(binder *b, const step *s, attention_problem *problem);

/* Where each head has one query, makes heads that share their keys and values the queries of one
 * batch, so that those are read once. It leaves work for each of `threads`. */
void attention_join_heads(attention_problem *problem, int threads);

/* How many consecutive batches belong to one sample and share their keys and values. */
int64_t attention_group_size(const attention_problem *problem);

/* These two are for a run, with the tensors in host memory. The check must pass first. */
sard_status attention_check_lengths(const attention_problem *problem, sard_error *error);
sample_span attention_span(const attention_problem *problem, int64_t sample);

/* What attention_claim leaves for attention_bind. Nodes are named by their place in the step. */
typedef struct attention_pattern {
    /* The nodes from starts[i] to starts[i + 1] lead to the query (0), the key and the value. The
     * first MatMul is node starts[3], and the scores pass from it to the Softmax. An attention
     * operator stands in its place. */
    int32_t starts[4];
    int32_t softmax, second_matmul;
    int32_t zeroes;
} attention_pattern;

/* Which input a Mul or Div scales by one number, or -1 for any other node. */
int scaled_input(const node *n);

#endif
