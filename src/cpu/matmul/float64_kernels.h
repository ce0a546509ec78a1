/* The matmul of float64, and the squared distances between rows, which take the same loops. */
#ifndef CPU_MATMUL_FLOAT64_KERNELS_H
#define CPU_MATMUL_FLOAT64_KERNELS_H

#include "cpu/kernels.h"

#define FLOAT64_MOST_ROWS 144

/* Element (i, j) is data[i * row_stride + j * column_stride]. */
typedef struct float64_matrix {
    const double *data;
    int64_t row_stride, column_stride;
} float64_matrix;

/* [rows, depth] times [depth, columns], with at most FLOAT64_MOST_ROWS rows. */
typedef struct float64_block {
    float64_matrix a, b;
    int64_t rows, depth, columns;
    double *c;
    int64_t c_stride;
    bool measures_distances; /* a term is the square of a difference, and not a product */
} float64_block;

struct float64_kernels {
    /* Each element is one chain of multiply-adds, in ascending order. */
    void (*multiply)(const float64_block *block);
    /* For a few columns. Both operands are dense along the depth, which is summed in lanes. */
    void (*dot)(const float64_block *block);
};

DECLARE_KERNELS(float64);

#endif
