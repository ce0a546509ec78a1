#include "cpu/attention/attention_kernels.h"

#include "cpu/simd/convert.h"
#include "cpu/simd/functions.h"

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

ALWAYS_INLINE float exponentiate_row(float *scores, int64_t count, float largest) {
    vec sum = vec_zero();
    for (int64_t key = 0; key < count; key += VEC_LANES) {
        vec weight = vec_exp2_or_zero((vec_load(scores + key) - largest) * 1.44269504F);
        vec_store(scores + key, weight);
        sum += weight;
    }
    return vec_total(sum);
}

/* The keys that the row sees. */
static void find_bounds(const score_rows *block, int64_t row, int64_t *first, int64_t *end) {
    *end = clamp_i64(block->end + row * block->step, 0, block->keys);
    *first = clamp_i64(block->first + row * block->step, 0, *end);
}

/* A key is always in the same lane, so a sum does not depend on where its row's vectors start. */
static void weigh(const score_rows *block, row_total *totals) {
    int64_t first, end;
    for (int64_t row = 0; row < block->rows; row++) {
        float *scores = block->scores + row * block->stride;
        find_bounds(block, row, &first, &end);
        totals[row].largest = block->mask
                                  ? mask_row(scores + first, end - first, block->scale,
                                             block->mask + row * block->mask_stride + first)
                                  : mask_row(scores + first, end - first, block->scale, NULL);
        if (first > 0)
            vec_store(scores + end, vec_broadcast(-INFINITY));
        for (int64_t key = 0; key < first; key++)
            scores[key] = -INFINITY;
    }
    for (int64_t row = 0; row < block->rows; row++) {
        float *scores = block->scores + row * block->stride;
        row_total *total = &totals[row];
        find_bounds(block, row, &first, &end);
        total->sum =
            exponentiate_row(scores, end, total->largest == -INFINITY ? 0 : total->largest);
        if (isnan(total->sum)) {
            total->largest = -INFINITY;
            end = 0;
        }
        for (; end < block->keys; end += VEC_LANES)
            vec_store(scores + end, vec_zero());
    }
}

static void merge(const weighted_sums *whole, const weighted_sums *part, int64_t rows,
                  int64_t size) {
    for (int64_t row = 0; row < rows; row++) {
        float factors[2], *sums = whole->sums + row * whole->stride;
        const float *more = part->sums + row * part->stride;
        join_totals(&whole->totals[row], part->totals[row], factors);
        for (int64_t i = 0; i < size; i += VEC_LANES)
            vec_store_some(sums + i,
                           vec_load_some(sums + i, size - i) * factors[0] +
                               vec_load_some(more + i, size - i) * factors[1],
                           size - i);
    }
}

DEFINE_KERNELS(attention) = {.keep = keep, .weigh = weigh, .merge = merge};
