/* The arguments of the kernels for attention and its cache. They follow the rules of arguments.h,
 * which must be included first. fuse/attention.h defines the problem. */
#ifndef GPU_KERNELS_ATTENTION_ARGUMENTS_H
#define GPU_KERNELS_ATTENTION_ARGUMENTS_H

/* One sample's part in a run: see sample_span in ops/transformer/cache_lengths.h. */
typedef struct gpu_span {
    int keys, position, start, added;
} gpu_span;

/* See `matrices` and `score_op` in fuse/attention.h. */
typedef struct gpu_matrices {
    int type, row_stride, column_stride;
    gpu_space batches;
    int batch_strides[SPACE_RANK];
} gpu_matrices;

#define FIRST_SCORE_POINTER 4
#define GPU_MAX_SCORE_OPS 8
/* Only an attention operator has these, and its scores have at most one operand. */
#define SINKS_POINTER 5
#define SPANS_POINTER 6

typedef struct gpu_score_op {
    gpu_epilogue_op op; /* its operand, like the condition, is the number of a pointer, or -1 */
    int condition;
    int keeps_if; /* the value of the condition that leaves the score unchanged */
} gpu_score_op;

/* A work-group of flash attention takes this many queries, and as many keys at a time. */
#define FLASH_SIDE 64
#define FLASH_THREADS 128

/* Pointers 1 to 3 are the query, key and value. */
typedef struct attention_arguments {
    int queries, keys, depth, value_size;
    float scale;
    int is_causal, past_keys;
    /* With spans, `keys` is only the capacity, and `heads` batches in a row share a gpu_span. */
    int has_spans, heads;
    int has_window, window;
    int has_sinks, reads_sinks; /* sinks that are not read are 0 */
    int zeroes_hidden_rows, zeroes_nan_rows;
    int score_op_count;
    gpu_score_op score_ops[GPU_MAX_SCORE_OPS];
    gpu_matrices matrices[MAX_POINTERS];
} attention_arguments;

#define SPLIT_KEYS 128   /* in a chunk */
#define SPLIT_ROWS 16    /* that one work-group serves from one reading of a chunk */
#define SPLIT_COLUMNS 64 /* of the values, which a work-group takes at a time */

/* Attention for a few queries, in two kernels. A row is one query of one batch.
 *
 * `split_attention` has the pointers of attention_arguments, but pointer 0 gets a part for each row
 * and chunk of keys. A part is `pitch` floats: the weighted sum of the values, and in the last four
 * the largest score and the total weight. `combine_attention` has the parts at pointer 1. */
typedef struct split_arguments {
    attention_arguments attention;
    int shared_rows; /* so many rows in a row share their keys and values */
    int units;       /* the sets of at most SPLIT_ROWS such rows */
    int splits;      /* the work-groups that take turns through the chunks of a unit */
    int chunks;      /* in the capacity */
    int pitch;
} split_arguments;

typedef enum span_rule {
    SPANS_NONE,
    SPANS_GROUPED, /* pointers 2 and 3 are the int32 `last_keys` and `query_counts` */
    SPANS_COUNTED  /* they are the int64 `write_indices` and `key_counts` */
} span_rule;

/* Which row of the cosines and sines turns a token. */
typedef enum rotation_rule {
    ROTATION_NONE,
    ROTATION_BY_SPAN,    /* its position in the cache */
    ROTATION_LISTED,     /* its element of the int64 positions */
    ROTATION_FROM_FIRST, /* the first of all positions, plus its number in its sample */
    ROTATION_IN_ORDER    /* the tables have a row for each token */
} rotation_rule;

/* `token_table` reports each of these in an index_fault of its own, in this order. */
typedef enum table_fault {
    FAULT_FIRST_LENGTH,
    FAULT_SECOND_LENGTH,
    FAULT_POSITION,
    TABLE_FAULT_COUNT
} table_fault;

/* The token table holds what all layers need to know about a run: a gpu_span for each sample, and
 * then for each token `pairs` cosines and as many sines, in float32. If any length or position is
 * out of range, every span is empty.
 *
 * Pointer 1 is the faults, 2 and 3 the lengths, 4 the positions, 5 and 6 the cosines and sines, and
 * 7 the int32 total_sequence_length. */
typedef struct table_arguments {
    int samples, tokens;
    int spans;                 /* a span_rule */
    int has_first, has_second; /* of the two lengths */
    int new_keys, has_past, past_keys;
    int slots, keys; /* in the cache, and those of them that attention may read */
    int rotation;    /* a rotation_rule */
    int rows, pairs, cosine_type, sine_type;
    int sample_stride; /* of the positions, or in the rows if those are in order */
} table_arguments;

/* A tensor of [samples, heads, tokens or slots, size]. */
typedef struct gpu_heads {
    int type, strides[4];
} gpu_heads;

/* What `store_heads` does with the queries, the new keys or the new values. */
typedef struct heads_job {
    gpu_heads from, to; /* the last stride of `to` is 1 */
    int heads, size;
    int lines;     /* of each head: its tokens, or with `clears_rest` its slots */
    int groups;    /* its work-groups, which follow those of the job before */
    int is_cached; /* it stores `added` tokens from the slot `start` on */
    int clears_rest, turns, is_normalized;
} heads_job;

#define HEADS_JOBS 3

/* Job i reads pointer 3 + i and writes pointer i. Pointer 6 is the token table, and 7 the weights
 * of the one job that may be normalised. */
typedef struct heads_arguments {
    heads_job jobs[HEADS_JOBS];
    int samples, tokens;
    int has_spans;
    gpu_span span; /* of every sample, if there are no spans */
    int pairs, is_interleaved;
    int weight_type;
    float epsilon;
} heads_arguments;

/* Writes the update at pointer 1 into the dense cache. Pointer 2 is the int64 start of each sample,
 * and 3 an index_fault. */
typedef struct tensor_scatter_arguments {
    gpu_space space; /* of the update */
    int strides[1][SPACE_RANK];
    int samples, slots, length, inner; /* `length` slots are written, each of `inner` elements */
    int element_size, has_starts, is_circular;
} tensor_scatter_arguments;

/* A work-group keeps this many columns of one head's state in registers. Each column is shared
 * among as many lanes, and each lane holds as many of its rows. */
#define STATE_SIDE 16

/* Pointers 1 to 6 are LinearAttention's inputs, in their order and dense. Pointer 7 receives the
 * state, whose `rows` and `columns` are the sizes of a key and of a value. */
typedef struct linear_attention_arguments {
    int tokens, heads, readers; /* each head has `readers` heads of queries */
    int rows, columns;
    int type, state_type, has_past;
    int decays, betas; /* for each token; 0 if the input is left out */
    float scale;
} linear_attention_arguments;

#endif
