#include "cpu/attention/few_queries_kernels.h"

#include "cpu/attention/cached_vectors.h"
#include "cpu/simd/streaming.h"

enum {
    SCORED_KEYS = 4 * VEC_LANES, /* whose chains of multiply-adds overlap */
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

/* Adds `lanes` elements of the depth, from `k` on, to the scores of `count` keys from `key` on. */
ALWAYS_INLINE void score_square(const few_queries *block, sard_type type, const float *query,
                                int64_t stride, int64_t key, int64_t count, int64_t k,
                                int64_t lanes) {
    vec square[VEC_LANES];
    const char *row = block->keys.data + key * block->keys.byte_stride + k * element_bytes(type);
    UNROLL
    for (int i = 0; i < VEC_LANES; i++) {
        square[i] = i < count ? load_some(type, row, lanes) : vec_zero();
        row += i + 1 < count ? block->keys.byte_stride : 0;
        KEEP_WALKING(row);
    }
    vec_transpose(square);
    for (int64_t r = 0; r < block->rows; r++) {
        float *scores = block->scores + r * block->score_stride + key;
        vec sum = k > 0 ? vec_load(scores) : vec_zero();
        UNROLL
        for (int i = 0; i < VEC_LANES; i++)
            if (i < lanes)
                sum = vec_fma(vec_broadcast(query[r * stride + k + i]), square[i], sum);
        vec_store(scores, sum);
    }
}

/* With each square, it fetches as many bytes of the next keys, and half as many of the values. */
ALWAYS_INLINE void score_keys(const few_queries *shared, sard_type type, const float *queries,
                              int64_t stride) {
    const few_queries block = *shared;
    int64_t depth = block.keys.size, square_bytes = element_bytes(type) * VEC_LANES * VEC_LANES;
    row_stream keys = stream_rows(&block.keys, SCORED_KEYS, block.count);
    row_stream values = stream_rows(&block.values, 0, block.count);
    for (int64_t first = 0; first < block.count; first += SCORED_KEYS) {
        int64_t end = min_i64(first + SCORED_KEYS, block.count);
        for (int64_t k = 0; k < depth; k += VEC_LANES) {
            for (int64_t key = first; key < end; key += VEC_LANES) {
                fetch_more(&keys, square_bytes);
                fetch_more(&values, square_bytes / 2);
                if (key + VEC_LANES <= end && k + VEC_LANES <= depth)
                    score_square(&block, type, queries, stride, key, VEC_LANES, k, VEC_LANES);
                else
                    score_square(&block, type, queries, stride, key, end - key, k, depth - k);
            }
        }
    }
}

static void score(const few_queries *block, const float *queries, int64_t stride) {
    if (block->keys.type == SARD_FLOAT32)
        score_keys(block, SARD_FLOAT32, queries, stride);
    else if (block->keys.type == SARD_FLOAT16)
        score_keys(block, SARD_FLOAT16, queries, stride);
    else
        score_keys(block, SARD_BFLOAT16, queries, stride);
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
