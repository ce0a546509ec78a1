/* Reductions and scans that accumulate in 64 bits, as the plain kernels do: float32 and float64 in
 * float64, and int32 and int64 in an int64 that wraps. */
#ifndef CPU_REDUCE_WIDE_KERNELS_H
#define CPU_REDUCE_WIDE_KERNELS_H

#include "cpu/kernels.h"

#define TYPES_WIDE_REAL (TYPE(FLOAT32) | TYPE(FLOAT64))
#define TYPES_WIDE (TYPES_WIDE_REAL | TYPES_INDEX)

typedef enum wide_code {
    WIDE_SUM,
    WIDE_PRODUCT,
    WIDE_MAX, /* NaN if any element is */
    WIDE_MIN,
    WIDE_SUM_ABS,   /* only of floats */
    WIDE_SUM_SQUARE /* only of floats: of their distances from a center */
} wide_code;

typedef union wide_number {
    double real;
    int64_t integer;
} wide_number;

/* `count` lanes of `length` elements. */
typedef struct wide_block {
    wide_code code;
    sard_type type;
    const void *x;
    int64_t count, length, stride;
    const wide_number *centers; /* one for each lane; NULL for zeros */
    wide_number *results;       /* one for each lane */
    void *y;                    /* of a scan or a rescaling; it lies as `x` does */
} wide_block;

/* Element i of row r is x[r * stride + i], and element i of column c is x[i * stride + c]. */
struct wide_kernels {
    /* Element i goes to one of several partial results, by its place alone. Takes no product. */
    void (*rows)(const wide_block *block);
    /* Combines each column's elements in order. */
    void (*columns)(const wide_block *block);
    /* Stores the running sums or products of columns. The stride may be negative. */
    void (*scan)(const wide_block *block, bool is_exclusive);
    /* Stores (x - center) * result, for rows or columns of float32. */
    void (*rescale)(const wide_block *block, bool by_rows);
    /* sums[i * step] += x[i] */
    void (*accumulate)(double *sums, int64_t step, const float *x, int64_t count);
};

DECLARE_KERNELS(wide);

#endif
