#include "cpu/attention/few_queries_kernels.h"

#include "cpu/attention/cached_vectors.h"
#include "cpu/simd/streaming.h"

enum {
    SCORED_KEYS = 4 * VEC_LANES, /* whose chains of multiply-adds overlap */
    SCORED_ROWS = 4,
    PACKED_DEPTH = 256, /* of the queries, whose numbers are then found without arithmetic */
    MIXED_ROWS = 3,
    MIXED_VECTORS = VEC_REGISTERS / 4,
    MIXED_KEYS = 32 /* whose values stay in the nearest cache from one tile to the next */
};

/* Fetches some rows a few cache lines at a time, so that memory is busy while the kernel computes.
 * Rows that are not adjacent are left to the processor. */
typedef struct row_stream {
    uintptr_t next, end;
} row_stream;

ALWAYS_INLINE row_stream stream_rows(const cached_rows *rows, int64_t first, int64_t end) {
    uintptr_t start = (uintptr_t)rows->data;
    if (rows->byte_stride != rows->size * element_bytes(rows->type) || first >= end)
        return (row_stream){0};
    return (row_stream){.next = start + (uintptr_t)(first * rows->byte_stride),
                        .end = start + (uintptr_t)(end * rows->byte_stride)};
}

ALWAYS_INLINE void fetch_more(row_stream *stream, int64_t bytes) {
    if (stream->next < stream->end)
        fetch_ahead((const void *)stream->next, 0, bytes);
    stream->next += (uintptr_t)bytes;
}

/* Adds `lanes` elements of the depth to the scores of `count` keys. `queries` has a row for each
 * element, with a number for each query. */
ALWAYS_INLINE void score_square(sard_type type, const char *row, int64_t byte_stride, int64_t count,
                                int64_t lanes, int rows, const float *queries, float *scores,
                                int64_t score_stride) {
    vec square[VEC_LANES], sums[SCORED_ROWS];
    UNROLL
    for (int i = 0; i < VEC_LANES; i++) {
        square[i] = i < count ? load_some(type, row, lanes) : vec_zero();
        row += i + 1 < count ? byte_stride : 0;
        KEEP_WALKING(row);
    }
    vec_transpose(square);
    KEEP_WALKING(queries);
    UNROLL
    for (int r = 0; r < rows; r++)
        sums[r] = vec_load(scores + r * score_stride);
    UNROLL
    for (int i = 0; i < VEC_LANES; i++) {
        UNROLL
        for (int r = 0; r < rows; r++)
            if (i < lanes)
                sums[r] = vec_fma(vec_broadcast(queries[i * rows + r]), square[i], sums[r]);
    }
    UNROLL
    for (int r = 0; r < rows; r++)
        vec_store(scores + r * score_stride, sums[r]);
}

typedef struct score_job {
    cached_rows keys;
    int64_t count;
    const float *queries;
    int64_t query_stride;
    float *scores;
    int64_t score_stride;
    row_stream later_keys, values;
} score_job;

/* A square that lacks some keys or some of the depth. */
static void score_edge(const score_job *job, int rows, int64_t key, int64_t k) {
    sard_type type = job->keys.type;
    const char *row = job->keys.data + key * job->keys.byte_stride + k * element_bytes(type);
    for (int r = 0; r < rows; r++)
        score_square(type, row, job->keys.byte_stride, job->count - key, job->keys.size - k, 1,
                     job->queries + r * job->query_stride + k,
                     job->scores + r * job->score_stride + key, 0);
}

static void pack_queries(const score_job *job, int rows, int64_t first, float *packed) {
    int64_t count = min_i64(PACKED_DEPTH, job->keys.size - first);
    for (int r = 0; r < rows; r++)
        for (int64_t k = 0; k < count; k++)
            packed[k * rows + r] = job->queries[r * job->query_stride + first + k];
}

/* With each square, it fetches as many bytes of the next keys, and half as many of the values. */
ALWAYS_INLINE void score_keys(const score_job *job, sard_type type, int rows) {
    row_stream later_keys = job->later_keys, values = job->values;
    float packed[PACKED_DEPTH * SCORED_ROWS];
    int64_t depth = job->keys.size, stride = job->keys.byte_stride;
    int64_t whole_depth = depth - depth % VEC_LANES,
            whole_keys = job->count - job->count % VEC_LANES;
    int64_t square_bytes = element_bytes(type) * VEC_LANES * VEC_LANES;
    for (int64_t first = 0; first < whole_keys; first += SCORED_KEYS) {
        int64_t end = min_i64(first + SCORED_KEYS, whole_keys);
        for (int64_t k = 0; k < whole_depth; k += VEC_LANES) {
            if (k % PACKED_DEPTH == 0 && (first == 0 || whole_depth > PACKED_DEPTH))
                pack_queries(job, rows, k, packed);
            const float *queries = packed + k % PACKED_DEPTH * rows;
            const char *row = job->keys.data + first * stride + k * element_bytes(type);
            for (int64_t key = first; key < end; key += VEC_LANES, row += VEC_LANES * stride) {
                fetch_more(&later_keys, square_bytes);
                fetch_more(&values, square_bytes / 2);
                score_square(type, row, stride, VEC_LANES, VEC_LANES, rows, queries,
                             job->scores + key, job->score_stride);
            }
        }
    }
    for (int64_t key = 0; key < job->count; key += VEC_LANES)
        for (int64_t k = key < whole_keys ? whole_depth : 0; k < depth; k += VEC_LANES)
            score_edge(job, rows, key, k);
}

ALWAYS_INLINE void score_rows_in(const score_job *job, sard_type type, int64_t rows) {
    if (rows == 4)
        score_keys(job, type, 4);
    else if (rows == 3)
        score_keys(job, type, 3);
    else if (rows == 2)
        score_keys(job, type, 2);
    else
        score_keys(job, type, 1);
}

static void score(const few_queries *block, const float *queries, int64_t stride) {
    score_job job = {.keys = block->keys,
                     .count = block->count,
                     .query_stride = stride,
                     .score_stride = block->score_stride,
                     .later_keys = stream_rows(&block->keys, SCORED_KEYS, block->count),
                     .values = stream_rows(&block->values, 0, block->count)};
    for (int64_t first = 0, rows; first < block->rows; first += rows) {
        rows = min_i64(SCORED_ROWS, block->rows - first);
        job.scores = block->scores + first * block->score_stride;
        job.queries = queries + first * stride;
        for (int64_t r = 0; r < rows; r++)
            memset(job.scores + r * job.score_stride, 0,
                   (size_t)round_up(block->count, VEC_LANES) * sizeof(float));
        if (block->keys.type == SARD_FLOAT32)
            score_rows_in(&job, SARD_FLOAT32, rows);
        else if (block->keys.type == SARD_FLOAT16)
            score_rows_in(&job, SARD_FLOAT16, rows);
        else
            score_rows_in(&job, SARD_BFLOAT16, rows);
        job.later_keys = job.values = (row_stream){0};
    }
}

typedef struct mix_job {
    const char *values; /* of the tile's first key */
    int64_t byte_stride, keys;
    const float *weights; /* of the tile's first query and key */
    int64_t weight_stride;
    float *output;
    int64_t output_stride;
    bool resumes;
    row_stream rest_of_values, later_keys;
} mix_job;

/* Some vectors of some outputs, from `column` on. */
ALWAYS_INLINE void mix_tile(mix_job *job, sard_type type, int rows, int64_t column, int vectors,
                            int64_t lanes) {
    vec sums[MIXED_ROWS][MIXED_VECTORS];
    float *output = job->output + column;
    int64_t vector_bytes = VEC_LANES * element_bytes(type);
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            sums[r][v] = job->resumes
                             ? vec_load_some(output + r * job->output_stride + v * VEC_LANES, lanes)
                             : vec_zero();
    }
    const char *row = job->values + column * element_bytes(type);
    for (int64_t key = 0; key < job->keys; key++, row += job->byte_stride) {
        vec weights[MIXED_ROWS];
        fetch_more(&job->rest_of_values, vectors * vector_bytes / 2);
        fetch_more(&job->later_keys, vectors * vector_bytes / 2);
        UNROLL
        for (int r = 0; r < rows; r++)
            weights[r] = vec_broadcast(job->weights[r * job->weight_stride + key]);
        UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            vec x = load_some(type, row + v * vector_bytes, lanes);
            UNROLL
            for (int r = 0; r < rows; r++)
                sums[r][v] = vec_fma(weights[r], x, sums[r][v]);
        }
    }
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            vec_store_some(output + r * job->output_stride + v * VEC_LANES, sums[r][v], lanes);
    }
}

ALWAYS_INLINE void mix_rows(mix_job *job, sard_type type, int rows, int64_t size) {
    int64_t i = 0;
    UNROLL
    for (int vectors = MIXED_VECTORS; vectors > 0; vectors /= 2)
        for (int64_t run = (int64_t)vectors * VEC_LANES; i + run <= size; i += run)
            mix_tile(job, type, rows, i, vectors, VEC_LANES);
    if (i < size)
        mix_tile(job, type, rows, i, 1, size - i);
}

ALWAYS_INLINE void mix_values(const few_queries *block, sard_type type, float *outputs,
                              int64_t stride) {
    const cached_rows values = block->values;
    mix_job job = {.byte_stride = values.byte_stride,
                   .weight_stride = block->score_stride,
                   .output_stride = stride,
                   .rest_of_values = stream_rows(&values, block->count / 2, block->count),
                   .later_keys =
                       stream_rows(&block->keys, block->count, block->count + block->later_keys)};
    for (int64_t key = 0; key < block->count; key += MIXED_KEYS) {
        job.values = values.data + key * values.byte_stride;
        job.keys = min_i64(MIXED_KEYS, block->count - key);
        job.resumes = key > 0;
        for (int64_t r = 0, rows; r < block->rows; r += rows) {
            rows = block->rows - r == 4 ? 2 : min_i64(MIXED_ROWS, block->rows - r);
            job.weights = block->scores + r * block->score_stride + key;
            job.output = outputs + r * stride;
            if (rows == 3)
                mix_rows(&job, type, 3, values.size);
            else if (rows == 2)
                mix_rows(&job, type, 2, values.size);
            else
                mix_rows(&job, type, 1, values.size);
        }
    }
}

static void mix(const few_queries *block, float *output, int64_t stride) {
    if (block->values.type == SARD_FLOAT32)
        mix_values(block, SARD_FLOAT32, output, stride);
    else if (block->values.type == SARD_FLOAT16)
        mix_values(block, SARD_FLOAT16, output, stride);
    else
        mix_values(block, SARD_BFLOAT16, output, stride);
}

DEFINE_KERNELS(few_queries) = {.score = score, .mix = mix};
