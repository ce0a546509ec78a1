/* Reductions of at most FOLD_CHUNK elements. Element i goes to partial result i % 16, and those are
 * then combined by halves. Both kernels keep that order, so the layout never changes a result. */
#ifndef CPU_REDUCE_REDUCTION_KERNELS_H
#define CPU_REDUCE_REDUCTION_KERNELS_H

#include "cpu/kernels.h"

#define FOLD_CHUNK 1024

typedef enum fold_code {
    FOLD_SUM,
    FOLD_SUM_ABS,
    FOLD_SUM_SQUARE, /* of the distances from a center */
    FOLD_MAX,        /* NaN if any element is */
    FOLD_MIN
} fold_code;

/* `count` results, each from `length` elements. */
typedef struct fold_block {
    fold_code code;
    const float *x;
    int64_t count, length, stride;
    const float *centers; /* one for each result; NULL for zeros */
    float *y;
} fold_block;

struct reduction_kernels {
    /* Result r is from x[r * stride + i]. */
    void (*rows)(const fold_block *block);
    /* Result c is from x[i * stride + c]. */
    void (*columns)(const fold_block *block);
    /* For each column, the first or last place of the number in `y`, which it must have. NaN
     * matches NaN. The length may be up to INT32_MAX. */
    void (*find)(const fold_block *block, bool takes_last, int64_t *places);
};

DECLARE_KERNELS(reduction);

#endif
