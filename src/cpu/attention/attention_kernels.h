/* The parts of attention between its two matmuls. */
#ifndef CPU_ATTENTION_ATTENTION_KERNELS_H
#define CPU_ATTENTION_ATTENTION_KERNELS_H

#include "cpu/kernels.h"

#include <math.h>

typedef struct score_rows {
    float *scores;
    int64_t stride; /* leaves room for one vector after the keys, and for whole vectors */
    int64_t rows, keys;
    /* Of the keys, row r sees those from first + r * step up to end + r * step. Either may lie
     * outside them. */
    int64_t first, end, step;
    float scale;
    const float *mask; /* NULL, or added after the scale */
    int64_t mask_stride;
} score_rows;

/* The state of one query's softmax over some keys. Each weight is exp(score - largest). If they sum
 * to NaN, they were taken as zeros. */
typedef struct row_total {
    float largest, sum;
} row_total;

/* The sums of values by such weights, for several queries. */
typedef struct weighted_sums {
    float *sums;
    int64_t stride;
    row_total *totals;
} weighted_sums;

/* Makes `total` cover the keys of `more` too. Gives the factors by which the two sums then count.
 */
static inline void join_totals(row_total *total, row_total more, float factors[2]) {
    bool rises = more.largest > total->largest;
    float gap = more.largest == total->largest ? 0 : -fabsf(more.largest - total->largest);
    factors[rises] = 1;
    factors[!rises] = gap < -69 ? 0 : expf(gap); /* so that no product is subnormal and slow */
    total->sum = total->sum * factors[0] + more.sum * factors[1];
    if (rises)
        total->largest = more.largest;
}

struct attention_kernels {
    /* Keeps the scores of one row where `holds` equals `keeps_if`. The rest become those of
     * `other`. */
    void (*keep)(bool keeps_if, const uint8_t *holds, int64_t step, const float *other,
                 int64_t other_step, float *scores, int64_t count);
    /* Turns scores into weights that are not yet normalised. */
    void (*weigh)(const score_rows *block, row_total *totals);
    /* Adds the sums over later keys to `whole`. */
    void (*merge)(const weighted_sums *whole, const weighted_sums *part, int64_t rows,
                  int64_t size);
};

DECLARE_KERNELS(attention);

#endif
