/* The numbers that the kernels for quantised tensors take. It follows gpu/kernels/arguments.h. */
#ifndef GPU_KERNELS_QUANTIZED_ARGUMENTS_H
#define GPU_KERNELS_QUANTIZED_ARGUMENTS_H

/* Activations ---------------------------------------------------------------------------------- */

/* The epilogues here have one more operation, which gives the code that QuantizeLinear would, less
 * its zero point. And an operand may have an 8-bit type. In both cases `type`, `alpha` and `beta`
 * are a gpu_quantization. */
#define EPILOGUE_QUANTIZE (-1)
/* This rounds the quotient of two floats of the 16-bit `type` to that type's precision. */
#define EPILOGUE_ROUND_QUOTIENT (-2)

/* DynamicQuantizeLinear of pointer 1 takes two launches. In the first, each of `ranges` work-groups
 * writes the extremes of its share to pointer 2. The second writes the bytes, the scale at pointer
 * 3 and the zero point at pointer 4. */
typedef struct dynamic_quantize_arguments {
    int count, groups;
    int ranges; /* at most GROUP_SIZE */
    int measures;
} dynamic_quantize_arguments;

/* Integer products ----------------------------------------------------------------------------- */

/* float32 holds a sum of this many products of bytes exactly. */
#define EXACT_DEPTH 256

/* The B of MatMulInteger or ConvInteger, packed. Its codes are int8: those of uint8 weights, and
 * their zero points, are lowered by 128. The depth goes over the taps and, within each, the
 * channels. After the codes come an int for each column with the sum of its codes, and then one
 * with its zero point. The columns of all matrices or groups are numbered together. */
typedef struct integer_weights {
    int columns, column_stride, depth_stride;
    int padded_depth; /* zeros fill each column up to this */
    int sums_at;      /* in bytes */
} integer_weights;

/* Packs the dense tensor at pointer 1, whose zero points are at pointer 2. */
typedef struct pack_arguments {
    integer_weights packed;
    int type, matrix_columns, taps, channels;
    int column_stride, channel_stride; /* of the source, whose taps lie side by side */
    int zero_count;                    /* 0, 1 or matrix_columns */
} pack_arguments;

/* An operand with one number for each column, or for all of them. */
typedef struct gpu_column_operand {
    int operand; /* counted from FIRST_OPERAND, or -1 */
    int step, size;
} gpu_column_operand;

/* The sums of (a - its zero point) (b - its zero point) get the bias. They are the result, or else
 * they become floats, are multiplied by the scale, and pass through the product's epilogue. Parts
 * of the depth give int32 copies of the result. */
typedef struct integer_arguments {
    matmul_arguments product; /* whose B is `weights` */
    integer_weights weights;
    int is_convolution;
    int a_zero, a_zero_operand; /* the operand has it, unless that is -1 */
    int has_zero_points;        /* some of B's may not be 0 */
    int gives_sums;
    gpu_column_operand bias, scale;
    gpu_quantization y;
} integer_arguments;

/* Weight-only products ------------------------------------------------------------------------- */

#define PANEL_COLUMNS 8
#define CHUNK_BYTES 16

/* A matrix of 4-bit or 8-bit codes, in panels of PANEL_COLUMNS. A panel holds its codes as [chunk,
 * column], and its scales and its zero points as [block, column]. So neighbouring threads read
 * neighbouring bytes, whether they go across the columns or along the depth. */
typedef struct gpu_weights {
    int type; /* GPU_UINT4, GPU_UINT8 or a float8 */
    int depth, chunks;
    int block_shift; /* a block has 2 to this power weights, and at least 8 */
    int scale_type;
    int zero_size; /* 1 for bytes, 4 for floats, or 0 if all are `zero`, a whole number */
    float zero;
    int scales_at, zeros_at, panel_bytes;
} gpu_weights;

#define MOST_MATRICES 3
#define WEIGHTS_OF(matrix) ((matrix) == 0 ? 2 : MAX_POINTERS - (matrix))
#define RESULT_OF(matrix) ((matrix) == 0 ? 0 : 2 + (matrix))

/* Multiplies the dense rows at pointer 1 with one or more matrices, each into a result of its own.
 * With several, the epilogue has no operands. If it `is_gated`, the only result is the product with
 * matrix 0, after the epilogue, times that with matrix 1. */
typedef struct weight_only_gemv_arguments {
    gpu_weights weights;
    int rows, x_type, is_gated;
    int columns[MOST_MATRICES], y_types[MOST_MATRICES];
    gpu_epilogue epilogue;
} weight_only_gemv_arguments;

typedef struct weight_only_gemm_arguments {
    matmul_arguments product; /* of one batch, whose B is `weights` */
    gpu_weights weights;
} weight_only_gemm_arguments;

/* Widens the columns of the weights at pointer 1 that the indices at pointer 2 name, each into a
 * row of the result. Pointer 3 is an index_fault. */
typedef struct embedding_arguments {
    gpu_weights weights;
    int count, columns, index_size, type;
} embedding_arguments;

#endif
