#include "cpu/attention/attention_kernels.h"

#include "cpu/simd/convert.h"
#include "cpu/simd/functions.h"

#include <math.h>
#include <string.h>

static void keep(bool keeps_if, const uint8_t *holds, int64_t step, const float *other,
                 int64_t other_step, float *scores, int64_t count) {
    int64_t key = 0;
    for (; step == 1 && other_step == 0 && key + VEC_LANES <= count; key += VEC_LANES) {
        vec_mask fails = vec_equal(vec_from_int(vec_load_unsigned(holds + key)), vec_zero());
        vec x = vec_load(scores + key), filler = vec_broadcast(*other);
        vec_store(scores + key,
                  keeps_if ? vec_select(fails, filler, x) : vec_select(fails, x, filler));
    }
    for (; key < count; key++)
        if ((holds[key * step] != 0) != keeps_if)
            scores[key] = other[key * other_step];
}

ALWAYS_INLINE vec masked_scores(const float *scores, float scale, const float *mask, int64_t key,
                                int64_t lanes) {
    vec scaled = vec_load_some(scores + key, lanes) * scale;
    if (mask)
        scaled += vec_load_some(mask + key, lanes);
    return scaled;
}

/* Returns the largest score. It may pass over a NaN, which reaches the sum anyway. */
ALWAYS_INLINE float mask_row(float *scores, int64_t count, float scale, const float *mask) {
    vec hidden = vec_broadcast(-INFINITY), largest = hidden;
    int64_t key = 0;
    for (; key + VEC_LANES <= count; key += VEC_LANES) {
        vec x = masked_scores(scores, scale, mask, key, VEC_LANES);
        vec_store(scores + key, x);
        largest = vec_max(x, largest);
    }
    if (key < count) {
        int64_t lanes = count - key;
        vec x = vec_keep_first(masked_scores(scores, scale, mask, key, lanes), lanes, hidden);
        vec_store(scores + key, x);
        largest = vec_max(x, largest);
    }
    return vec_largest(largest);
}

/* A weight below 2^-100 is 0, so that no product with it is subnormal and slow. */
ALWAYS_INLINE float exponentiate_row(float *scores, int64_t count, float largest) {
    vec sum = vec_zero(), least = vec_broadcast(-100);
    for (int64_t key = 0; key < count; key += VEC_LANES) {
        vec power = (vec_load(scores + key) - largest) * 1.44269504F;
        vec weight = vec_exp2_within(vec_max(least, power));
        weight = vec_select(vec_less(power, least), vec_zero(), weight);
        vec_store(scores + key, weight);
        sum += weight;
    }
    return vec_total(sum);
}

static int64_t visible_keys(const score_rows *block, int64_t row) {
    return min_i64(block->keys, block->visible + row * block->visible_step);
}

static void weigh(const score_rows *block, float *factors) {
    for (int64_t row = 0; row < block->rows; row++) {
        float *scores = block->scores + row * block->stride;
        int64_t count = visible_keys(block, row);
        factors[row] = block->mask ? mask_row(scores, count, block->scale,
                                              block->mask + row * block->mask_stride)
                                   : mask_row(scores, count, block->scale, NULL);
    }
    for (int64_t row = 0; row < block->rows; row++) {
        float *scores = block->scores + row * block->stride, largest = factors[row];
        int64_t count = visible_keys(block, row);
        if (block->zeroes == ZEROES_HIDDEN_ROWS && largest == -INFINITY)
            largest = 0;
        float sum = exponentiate_row(scores, count, largest);
        bool is_zero = sum == 0 || (block->zeroes == ZEROES_NAN_ROWS && isnan(sum));
        factors[row] = is_zero ? 1 : 1 / sum;
        if (is_zero)
            count = 0;
        if (count < block->keys)
            memset(scores + count, 0, (size_t)(block->keys - count) * sizeof *scores);
    }
}

DEFINE_KERNELS(attention) = {.keep = keep, .weigh = weigh};
