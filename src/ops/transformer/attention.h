/* What ONNX's Attention, MultiHeadAttention and GroupQueryAttention have in common. They share
 * their parameters, their geometry and their plain kernel, and name their inputs by role.
 *
 * A score is scale * q . k, then softcap * tanh(score / softcap), then plus the mask. Query head h
 * reads key head h / (query_heads / key_heads). With is_causal, query i sees the keys up to
 * past_keys + i. If there are counts of keys and no past, the queries are the last of the counted
 * keys instead. The mask's last axis broadcasts if its size is 1; otherwise the keys past its end
 * are hidden. A query that sees no key gives zeros. */
#ifndef OPS_TRANSFORMER_ATTENTION_H
#define OPS_TRANSFORMER_ATTENTION_H

#include "ops/transformer/cache_lengths.h"
#include "ops/transformer/heads.h"

/* ONNX's Attention has the first seven as its inputs, in this order. */
typedef enum attention_role {
    ATTENTION_QUERY,
    ATTENTION_KEY,
    ATTENTION_VALUE,
    ATTENTION_MASK,
    ATTENTION_PAST_KEY,
    ATTENTION_PAST_VALUE,
    ATTENTION_KEY_COUNTS, /* nonpad_kv_seqlen */
    ATTENTION_LAST_KEYS,  /* seqlens_k */
    ATTENTION_TOTAL,      /* total_sequence_length */
    ATTENTION_QUERY_COUNTS,
    ATTENTION_COSINES,
    ATTENTION_SINES,
    ATTENTION_POSITIONS,
    ATTENTION_SINKS,
    ATTENTION_KEY_SCALE,
    ATTENTION_VALUE_SCALE,
    ATTENTION_QUERY_NORM,
    ATTENTION_KEY_NORM,
    ATTENTION_ROLE_COUNT
} attention_role;

/* The output that reports the scores. The presents are outputs ATTENTION_KEY and ATTENTION_VALUE.
 */
#define ATTENTION_SCORES 3

/* The values of qk_matmul_output_mode. */
typedef enum score_stage {
    SCORES_SCALED,
    SCORES_CAPPED,
    SCORES_MASKED,
    SCORES_NORMALIZED
} score_stage;

typedef struct attention_parameters {
    int64_t is_causal, q_num_heads, kv_num_heads, qk_matmul_output_mode, softmax_precision;
    float scale, softcap; /* a softcap counts when it is positive */
    bool has_scale;
    bool last_query_sees_all; /* in spite of is_causal */

    /* Only GroupQueryAttention has the rest. */
    bool has_window;
    int64_t window, evicts, do_rotary, rotary_interleaved, smooth_softmax;
    float norm_epsilons[2]; /* of the queries and the keys */
} attention_parameters;

typedef struct attention_geometry {
    dim batch, query_heads, key_heads;
    dim queries, past_keys, new_keys;
    dim keys;       /* the length of the presents */
    dim score_keys; /* the width of the reported scores */
    dim head_size, value_size;
    double scale;   /* with the default applied; known only when head_size is a constant */
    bool is_packed; /* the query's input also holds the keys and the values */
} attention_geometry;

/* The `detail` of an attention operator. Its parameters start with attention_parameters. */
typedef struct attention_form {
    const attention_role *roles; /* by input */
    /* Checks the inputs' shapes against each other. */
    sard_status (*measure)(const op_call *call, attention_geometry *geometry);
} attention_form;

bool is_attention(const node *n);

/* The number of the input that has this role. It is past the last input if none has. */
int attention_place(const node *n, attention_role role);

/* These give NULL for an input that the node lacks. */
static inline value *attention_input(const node *n, attention_role role) {
    return node_input(n, attention_place(n, role));
}

static inline const tensor *attention_operand(const op_call *call, attention_role role) {
    return op_input(call, attention_place(call->node, role));
}

/* The role of the past of the keys or of the values. */
static inline attention_role past_of(int role) {
    return role == ATTENTION_KEY ? ATTENTION_PAST_KEY : ATTENTION_PAST_VALUE;
}

sard_status attention_measure(const op_call *call, attention_geometry *geometry);

/* The `measure` of an operator whose present is its past followed by the new keys. */
sard_status measure_appended(const op_call *call, attention_geometry *geometry);

/* Fails unless the key heads divide the query heads. Then gives the geometry its scale. */
sard_status finish_geometry(const op_call *call, attention_geometry *geometry);

/* The queries, new keys or new values within their input `t`, as [batch, heads, tokens, size]. They
 * start `*offset` elements in. */
tensor attention_heads(const tensor *t, const attention_geometry *g, int role, int64_t *offset);

/* Describes a GroupQueryAttention from its operands, which are listed by role. */
void describe_cache(const attention_parameters *given, const attention_geometry *g,
                    const tensor *const *operands, cache_lengths *lengths, head_encoding *encoding);

/* Checks the contents of nonpad_kv_seqlen. */
sard_status check_key_counts(const tensor *counts, int64_t keys, sard_error *error);

/* A quantised cache holds each number divided by its scale, as int8, as float8, or as two 4-bit
 * codes to a byte. These read and write `count` such quotients, or the numbers of any other cache.
 * `first` counts numbers, not bytes. Writing changes `numbers`. */
void read_cached(sard_type type, const void *data, int64_t first, int64_t count, double *numbers);
void write_cached(sard_type type, void *data, int64_t first, int64_t count, double *numbers);

static inline int64_t numbers_per_element(sard_type type) {
    return type == SARD_UINT8 ? 2 : 1;
}

sard_status attention_infer(const op_call *call);
double attention_work(const op_call *call);
sard_status attention_compute(const op_call *call);

#define ATTENTION_FIELDS(form)                                                                     \
    .detail = &(form), .infer = attention_infer, .work = attention_work,                           \
    .compute = attention_compute

#endif
