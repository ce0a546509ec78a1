#include "cpu/attention/few_queries_kernels.h"

#include "cpu/simd/convert.h"
#include "cpu/simd/streaming.h"

enum {
    MIXED_VECTORS = VEC_REGISTERS / 4,
    MIXED_KEYS = 32, /* whose values stay in the nearest cache from one query to the next */
    KEYS_AHEAD = 2 * VEC_LANES
};

ALWAYS_INLINE int64_t element_bytes(sard_type type) {
    return type == SARD_FLOAT32 ? 4 : 2;
}

/* For any `count` above 0: a whole vector where there is one. */
ALWAYS_INLINE vec load_some(sard_type type, const char *x, int64_t count) {
    if (type == SARD_FLOAT32)
        return vec_load_some((const float *)x, count);
    uint16_t last[VEC_LANES] = {0};
    const void *whole = count >= VEC_LANES ? (const void *)x : memcpy(last, x, 2 * (size_t)count);
    return type == SARD_FLOAT16 ? vec_load_halves(whole) : vec_load_bfloat16(whole);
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

ALWAYS_INLINE void fetch_row(const cached_rows *rows, int64_t index, int64_t bytes) {
    uintptr_t row = (uintptr_t)rows->data + (uintptr_t)(index * rows->byte_stride);
    for (int64_t line = 0; line < bytes; line += 64)
        fetch_ahead((const void *)row, line, 1);
}

/* The keys are one stream, and each half of the values another. A little of each is fetched with
 * every square, so that memory is busy all the while. */
ALWAYS_INLINE void score_keys(const few_queries *shared, sard_type type, const float *queries,
                              int64_t stride) {
    const few_queries block = *shared;
    int64_t depth = block.keys.size, half = block.count / 2;
    int64_t key_bytes = depth * element_bytes(type);
    int64_t value_bytes = block.values.size * element_bytes(block.values.type);
    int64_t pairs_per_square = divide_up(VEC_LANES / 2, divide_up(depth, VEC_LANES));
    for (int64_t key = 0, pair = 0; key < block.count; key += VEC_LANES) {
        int64_t last_pair = min_i64((key + VEC_LANES) / 2, half);
        for (int64_t k = 0; k < depth; k += VEC_LANES) {
            for (int64_t end = min_i64(pair + pairs_per_square, last_pair); pair < end; pair++) {
                if (2 * pair + KEYS_AHEAD < block.count) {
                    fetch_row(&block.keys, 2 * pair + KEYS_AHEAD, key_bytes);
                    fetch_row(&block.keys, 2 * pair + KEYS_AHEAD + 1, key_bytes);
                }
                fetch_row(&block.values, pair, value_bytes);
                fetch_row(&block.values, half + pair, value_bytes);
            }
            if (key + VEC_LANES <= block.count && k + VEC_LANES <= depth)
                score_square(&block, type, queries, stride, key, VEC_LANES, k, VEC_LANES);
            else
                score_square(&block, type, queries, stride, key, block.count - key, k, depth - k);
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

/* Some vectors of one output, from `column` on, over the keys from `key` up to `end`. */
ALWAYS_INLINE void mix_vectors(const cached_rows *values, sard_type type, const float *weights,
                               int64_t key, int64_t end, float *output, int64_t column, int vectors,
                               int64_t lanes) {
    vec sums[MIXED_VECTORS];
    UNROLL
    for (int64_t v = 0; v < vectors; v++)
        sums[v] = key > 0 ? vec_load_some(output + column + v * VEC_LANES, lanes) : vec_zero();
    for (; key < end; key++) {
        const char *row = values->data + key * values->byte_stride + column * element_bytes(type);
        vec weight = vec_broadcast(weights[key]);
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            sums[v] = vec_fma(
                weight, load_some(type, row + v * VEC_LANES * element_bytes(type), lanes), sums[v]);
    }
    UNROLL
    for (int64_t v = 0; v < vectors; v++)
        vec_store_some(output + column + v * VEC_LANES, sums[v], lanes);
}

ALWAYS_INLINE void mix_values(const few_queries *block, sard_type type, float *outputs,
                              int64_t stride) {
    const cached_rows values = block->values;
    /* Without keys, one pass writes the zeros. */
    for (int64_t key = 0; key < max_i64(block->count, 1); key += MIXED_KEYS) {
        int64_t end = min_i64(key + MIXED_KEYS, block->count);
        for (int64_t r = 0; r < block->rows; r++) {
            const float *weights = block->scores + r * block->score_stride;
            float *output = outputs + r * stride;
            int64_t i = 0;
            UNROLL
            for (int vectors = MIXED_VECTORS; vectors > 0; vectors /= 2)
                for (int64_t run = (int64_t)vectors * VEC_LANES; i + run <= values.size; i += run)
                    mix_vectors(&values, type, weights, key, end, output, i, vectors, VEC_LANES);
            if (i < values.size)
                mix_vectors(&values, type, weights, key, end, output, i, 1, values.size - i);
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
