/* Reductions of at most REDUCTION_CHUNK elements. Element i goes to partial result i % 16, and
 * those are then combined by halves. Both kernels keep that order, so the layout never changes a
 * result. */
#ifndef CPU_REDUCE_REDUCTION_KERNELS_H
#define CPU_REDUCE_REDUCTION_KERNELS_H

#include "cpu/kernels.h"

#define REDUCTION_CHUNK 1024

typedef enum reduction_code {
    REDUCTION_SUM,
    REDUCTION_SUM_ABS,
    REDUCTION_SUM_SQUARE, /* of the distances from a center */
    REDUCTION_MAX,        /* NaN if any element is */
    REDUCTION_MIN
} reduction_code;

/* `count` results, each from `length` elements. */
typedef struct reduction_block {
    reduction_code code;
    const float *x;
    int64_t count, length, stride;
    const float *centers; /* one for each result; NULL for zeros */
    float *y;
} reduction_block;

struct reduction_kernels {
    /* Result r is from x[r * stride + i]. */
    void (*rows)(const reduction_block *block);
    /* Result c is from x[i * stride + c]. */
    void (*columns)(const reduction_block *block);
    /* For each column, the first or last place of the number in `y`, which it must have. NaN
     * matches NaN. The length may be up to INT32_MAX. */
    void (*find)(const reduction_block *block, bool takes_last, int64_t *places);
};

DECLARE_KERNELS(reduction);

#endif
