/* Attention for a block of queries and a chunk of keys. The block's scores stay in cache from the
 * first matmul to the second, so the memory that a worker needs does not grow with the length.
 *
 * Chunks start at multiples of CHUNK_KEYS, each has a softmax of its own, and they are merged in
 * order. So the bits depend neither on how the work is shared, nor on the other queries. */
#ifndef CPU_ATTENTION_BLOCKS_H
#define CPU_ATTENTION_BLOCKS_H

#include "cpu/attention/attention_kernels.h"
#include "fuse/attention.h"

#define CHUNK_KEYS 256

typedef struct attention_task {
    const provider *cpu;
    attention_problem problem;
    bool packs; /* the keys and values are packed for the GEMM kernel, a chunk at a time */
    /* An item of work is `item_rows` queries of each of `group` batches that share their keys. */
    int64_t group, item_rows, block_rows;
    int64_t score_stride;
    const tensor *scratch; /* a workspace for each worker */
    /* NULL, or room for the results of each chunk of each batch, which are then items of work. */
    const tensor *partials;
} attention_task;

typedef struct workspace {
    float *scores, *spare, *packed_keys, *packed_values, *widened_keys, *widened_values;
    weighted_sums part; /* of one block over one chunk */
    row_total *totals;  /* of an item's rows */
    int64_t size;       /* of all these, in floats */
} workspace;

/* Divides a worker's memory. With NULL it gives only the size. */
workspace workspace_in(const attention_task *task, float *memory);

typedef struct key_range {
    int64_t first, end;
} key_range;

/* Some queries of one batch. */
typedef struct query_block {
    int64_t batch, first, rows;
    sample_span span;
} query_block;

/* The keys that any of the queries sees. It may be empty. */
key_range visible_keys(const attention_problem *p, const query_block *block);

static inline key_range keys_in_chunk(key_range keys, int64_t chunk) {
    return (key_range){.first = max_i64(keys.first, chunk * CHUNK_KEYS),
                       .end = min_i64(keys.end, (chunk + 1) * CHUNK_KEYS)};
}

/* Packs or widens these keys of one chunk and their values, if the task needs that. Returns the
 * range that the workspace then holds, which may start earlier. */
key_range prepare_chunk(const attention_task *task, const workspace *space, int64_t batch,
                        key_range keys);

/* Computes the block's sums over `keys`, which are some of those that are `prepared`. */
void attend_chunk(const attention_task *task, const workspace *space, const query_block *block,
                  key_range prepared, key_range keys, const weighted_sums *result);

/* The block's rows of the output, as sums that have these totals. */
weighted_sums output_sums(const attention_problem *p, const query_block *block, row_total *totals);

/* Turns the sums over all the keys into the output. A block that sees no key need have none. */
void finish_block(const attention_task *task, const workspace *space, const query_block *block,
                  const weighted_sums *whole);

#endif
