/* The numbers that each kernel takes. C, CUDA C and OpenCL C all read this file, so it holds only
 * int and float. Strides count elements, and every offset fits an int. Pointer 0 is the result. */
#ifndef GPU_KERNELS_ARGUMENTS_H
#define GPU_KERNELS_ARGUMENTS_H

#define GROUP_SIZE 256
#define MAX_POINTERS 8
#define SPACE_RANK 6

/* How a tensor of floats, or an integer factor of a matmul, is stored. Each `int` below whose name
 * ends in `type` holds one. */
typedef enum gpu_type {
    GPU_FLOAT32,
    GPU_FLOAT16,
    GPU_BFLOAT16,
    GPU_INT8,
    GPU_UINT8,
    /* Only the kernels in quantized/ read these. */
    GPU_FLOAT8_E4M3,
    GPU_FLOAT8_E5M2,
    GPU_UINT4
} gpu_type;

/* The items that a kernel goes over, in row-major order. */
typedef struct gpu_space {
    int rank, count;
    int shape[SPACE_RANK];
} gpu_space;

/* A space whose items are each four elements along a last axis of `length`. */
typedef struct gpu_fours {
    gpu_space items;
    int length;
} gpu_fours;

/* Where a float32 value is stored in float16, a kernel with `checks_range` sets the int at this
 * pointer if an element does not fit. */
#define RANGE_FLAG 7
/* This is a little below 65,504, so that a mean fits too, however its weights are rounded. */
#define RANGE_LIMIT 65000.0F

/* A copy moves bits unless its two types differ. */
typedef struct gpu_conversion {
    int to_type, from_type, checks_range;
} gpu_conversion;

/* Pointer 1 is the source. The strides are the result's, then the source's. */
typedef struct copy_arguments {
    gpu_fours space;
    int element_size;
    int strides[2][SPACE_RANK];
    gpu_conversion conversion;
} copy_arguments;

#define TRANSPOSE_TILE 32

/* Copies matrices whose rows are contiguous in the result, and whose columns are in the source. */
typedef struct transpose_arguments {
    gpu_space batches;
    int rows, columns, element_size;
    int to_row_stride, from_column_stride;
    int strides[2][SPACE_RANK];
    gpu_conversion conversion;
} transpose_arguments;

/* Pointer 1 is the data, 2 the indices and 3 an index_fault. Each element of the dense result has a
 * tuple of indices, which adds to its place in the data. */
typedef struct gather_arguments {
    gpu_space space;
    int element_size, index_size;
    int gives_offsets;          /* the result is each place in the data, not the element there */
    int refuses_negative;       /* otherwise a negative index counts from the end */
    int strides[3][SPACE_RANK]; /* of the result, the data and the indices */
    int tuple_length, tuple_step;
    int axis_sizes[SPACE_RANK], axis_strides[SPACE_RANK];
} gather_arguments;

/* An epilogue's operands are the last pointers. */
#define FIRST_OPERAND 3
#define MAX_EPILOGUE_OPS 10

/* This code can end an epilogue. It changes nothing, and its operand is as for RANGE_FLAG. */
#define EPILOGUE_CHECK_RANGE 100

typedef struct gpu_epilogue_op {
    int code;    /* an epilogue_code */
    int operand; /* counted from FIRST_OPERAND, or -1 */
    int type;    /* of the operand */
    float alpha, beta;
    int row_stride, column_stride; /* of the operand, where the result is a matrix */
} gpu_epilogue_op;

/* A convolution's bias, and Gemm's alpha and C, are the epilogue's first operations. */
typedef struct gpu_epilogue {
    int count;
    gpu_epilogue_op ops[MAX_EPILOGUE_OPS];
} gpu_epilogue;

/* A number is (code - zero) * scale. For a float of 16 or 32 bits, only `type` counts. */
typedef struct gpu_quantization {
    int type;
    float scale, zero;
} gpu_quantization;

/* Pointer 1 is the running value, which may be broadcast as the operands may. For the kernel
 * `convert`, any of the tensors may have an 8-bit type. */
typedef struct elementwise_arguments {
    gpu_fours space;
    gpu_quantization x, y;
    int strides[MAX_POINTERS][SPACE_RANK];
    gpu_epilogue epilogue;
} elementwise_arguments;

/* The elementwise operators that are not epilogue operations, or that have other types. */
typedef enum map_code {
    MAP_CAST,
    MAP_WHERE,
    MAP_ONE_HOT, /* the third input is only strides, which give the position along the depth */
    MAP_EQUAL,
    MAP_LESS,
    MAP_LESS_OR_EQUAL,
    MAP_GREATER,
    MAP_GREATER_OR_EQUAL,
    MAP_CLIP,
    MAP_MODULO,    /* with the sign of the divisor */
    MAP_REMAINDER, /* with the sign of the dividend */

    /* Of integers and bools only. */
    MAP_MAX,
    MAP_MIN,
    MAP_ADD,
    MAP_SUBTRACT,
    MAP_MULTIPLY,
    MAP_DIVIDE,
    MAP_NEGATE,
    MAP_ABS,
    MAP_SIGN,
    MAP_AND,
    MAP_OR,
    MAP_XOR,
    MAP_NOT,
    MAP_BITWISE_NOT,

    /* Of floats only. */
    MAP_IS_NAN,
    MAP_IS_INF,
    MAP_POWER, /* whose exponent may have another type */
    MAP_THRESHOLDED_RELU,
    MAP_TAN,
    MAP_ASIN,
    MAP_ACOS,
    MAP_ATAN,
    MAP_SINH,
    MAP_COSH
} map_code;

typedef enum map_class {
    CLASS_FLOAT,
    CLASS_SIGNED,
    CLASS_UNSIGNED,
    CLASS_BOOL
} map_class;

typedef struct map_type {
    int kind; /* a map_class */
    int size; /* 0 for an input that is not there */
    int float_type;
} map_type;

#define DIVISION_FAULT (-1)

/* Pointers 1 to 3 are the inputs. For a division of integers, 4 is an index_fault. */
typedef struct map_arguments {
    gpu_space space;
    int code;
    float threshold;                        /* ThresholdedRelu's */
    int detects_negative, detects_positive; /* IsInf's */
    int depth;                              /* OneHot's */
    map_type types[4];
    int strides[4][SPACE_RANK];
} map_arguments;

typedef struct gpu_window_axis {
    int input, output, taps, stride, dilation, pad; /* `pad` comes before the first element */
} gpu_window_axis;

/* A window over a dense channels-last image, with `channels` in each pixel. An image with fewer
 * than three axes has a depth of 1, and one with a single axis a height of 1 too. */
typedef struct gpu_window {
    gpu_window_axis depth, height, width;
    int channels;
} gpu_window;

/* Y = epilogue(A B) for each batch, with A at pointer 1 and B at pointer 2. Y is dense.
 *
 * In a convolution, A is the image: a row is an output pixel, and the depth goes over the taps and,
 * within each, a group's channels. B is the weights as [output channel, tap, channel], so its depth
 * stride is 1. The batches are the groups, whose columns lie side by side in Y. */
typedef struct matmul_arguments {
    int rows, columns, depth;
    int y_type, a_type, b_type;
    int a_row_stride, a_depth_stride; /* not for a convolution */
    int b_column_stride, b_depth_stride;
    gpu_space batches;
    int a_batch_strides[SPACE_RANK], b_batch_strides[SPACE_RANK];
    /* With more than one, each part sums `part_depth` of the depth into its own float32 copy of Y,
     * and the kernel `add_parts` adds those and applies the epilogue. */
    int parts, part_depth;
    gpu_window window; /* for a convolution */
    gpu_epilogue epilogue;
} matmul_arguments;

/* The columns that a work-group of `gemv` takes, by whether B's depth stride is 1. */
#define GEMV_COLUMNS(along_depth) ((along_depth) ? 8 : 32)

/* Pointer 1 holds the parts, one after the other. */
typedef struct parts_arguments {
    int rows, columns, parts, type;
    gpu_epilogue epilogue;
} parts_arguments;

#define DEPTHWISE_COLUMNS 4 /* for each thread */

/* Pointer 1 is the image, and 2 the weights as [tap, channel]. */
typedef struct depthwise_arguments {
    int count, type, weight_type, result_type;
    gpu_window window;
    gpu_epilogue epilogue;
} depthwise_arguments;

/* Pointer 2 may receive the int64 place of each maximum, with the result's strides. */
typedef struct pool_arguments {
    int count, type, result_type;
    gpu_window window;
    int is_maximum, counts_padding;
    int pads_after[3];
    int gives_places, place_strides[3]; /* within one channel of one sample */
} pool_arguments;

/* The rows of pointer 1, each shared among `lanes` threads. */
typedef struct gpu_rows {
    gpu_space space;
    int strides[2][SPACE_RANK]; /* of the result and the input */
    int length, step;           /* of a row of the input */
    int type, result_type, checks_range;
    int lanes;       /* a power of two, up to GROUP_SIZE */
    int goes_across; /* neighbouring threads take neighbouring rows */
} gpu_rows;

typedef enum reduce_code {
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_L1,
    REDUCE_L2,
    REDUCE_SUM_SQUARE,
    REDUCE_PRODUCT,
    REDUCE_LOG_SUM,
    REDUCE_LOG_SUM_EXP,
    REDUCE_MAX,
    REDUCE_MIN
} reduce_code;

typedef struct reduce_arguments {
    gpu_rows rows;
    int code;
} reduce_arguments;

typedef struct softmax_arguments {
    gpu_rows rows;
    int takes_log;
} softmax_arguments;

typedef enum divisor_code {
    DIVISOR_ROOT,      /* sqrt(mean square + epsilon) */
    DIVISOR_DEVIATION, /* sqrt(mean square) + epsilon */
    /* A row whose norm is 0 gives zeros. */
    DIVISOR_L1,
    DIVISOR_L2
} divisor_code;

/* Pointer 2 is the scale, and 3 the bias. Each of their elements serves `repeats` of a row, and the
 * rows take turns through `groups` sets of them. */
typedef struct normalize_arguments {
    gpu_rows rows;
    float epsilon;
    int divisor; /* a divisor_code */
    int centers, has_scale, has_bias;
    int groups, repeats;
    int scale_type, bias_type;
} normalize_arguments;

#define LAYER_NORM_FOURS 8 /* the most that one lane holds */
#define MAX_NORM_TERMS 3

typedef struct gpu_term {
    int type, step;          /* along a row; 0 if it is broadcast */
    int strides[SPACE_RANK]; /* over the rows */
} gpu_term;

/* Layer or RMS normalisation of a sum, whose terms are pointers 1, 4 and 5. Pointer 6 may receive
 * the sum, with the result's strides. */
typedef struct layer_norm_arguments {
    normalize_arguments norm;
    int term_count;
    gpu_term terms[MAX_NORM_TERMS];
    int keeps_sum, sum_type;
} layer_norm_arguments;

#endif
