/* The numbers for the kernels that search, scan, sort, scatter, transform or normalise along one
 * axis. The rules of arguments.h hold here too, and that file must be included first. */
#ifndef GPU_KERNELS_AXIS_ARGUMENTS_H
#define GPU_KERNELS_AXIS_ARGUMENTS_H

/* Reduces rows of integers in 64 bits, or finds the place of each row's extreme. No row is empty.
 */
typedef struct reduce_wide_arguments {
    gpu_rows rows;
    int code; /* a reduce_code */
    map_type type;
    int gives_place, takes_last;
} reduce_wide_arguments;

typedef struct scan_arguments {
    gpu_rows rows;
    int result_step;
    map_type type;
    int is_exclusive, is_reversed, multiplies;
} scan_arguments;

/* Pointer 1 is the input, and 2 the int64 that shifts the diagonal. The result is dense. */
typedef struct triangle_arguments {
    gpu_space space;
    int strides[2][SPACE_RANK];
    int height, width, element_size;
    int is_upper, has_shift;
} triangle_arguments;

/* Pointer 1 is the input, 2 the int64 length of each sequence and 3 an index_fault. The result has
 * the input's dense strides, and these two are among them. */
typedef struct reverse_arguments {
    int count, element_size;
    int samples, sample_stride, steps, step_stride;
} reverse_arguments;

/* One pass of a Fourier transform of lines, which joins `radix` transforms of `done` numbers each.
 * Pointer 1 is the input, 2 the `length` roots of unity and 3 the window. The roots, and the lines
 * between two passes, are dense float4s, as fourier.cl describes. The last pass writes `bins`
 * numbers of each line to a dense result. */
typedef struct fourier_arguments {
    int count, length, bins;
    int radix, done;
    int type, has_window;
    int is_mirrored; /* the input is the first half of a spectrum, and the result is real */
    float divisor;
    gpu_space lines; /* this and the rest describe the first pass's input */
    int line_strides[SPACE_RANK];
    int input_length, step, is_complex, part_stride;
} fourier_arguments;

#define MERGE_WAYS 8

/* A row's `count` entries, as sorted runs of `run_length`. The last run may be shorter. */
typedef struct gpu_runs {
    int count, run_length;
} gpu_runs;

/* One pass of a stable merge sort of the rows of pointer 1. It merges MERGE_WAYS runs into one, and
 * keeps as many of the best entries as the new run holds. An entry is an int64 key and an int32
 * place in the row. The pass reads those at pointers 3 and 4, and writes them at 0 and 2.
 *
 * The first pass reads the rows themselves, as runs of one. The last pass writes the elements at
 * pointer 0, and their places as int64 at pointer 2, both with the result's strides. */
typedef struct merge_arguments {
    gpu_space rows;
    int strides[2][SPACE_RANK]; /* of the result and the input */
    int result_step, step;      /* along a row */
    map_type type;
    int wants_largest;
    gpu_runs from, to;
    int is_first, is_last;
} merge_arguments;

#define SCATTER_REPLACE (-1)

/* Pointer 1 has the dense updates, which are slices of `slice` elements. Only the `length` slices
 * that are `step` slices apart can have the same target. For each such line, pointer 2 has the
 * int32 targets in ascending order, and pointer 3 the int64 number of the slice that goes to each.
 */
typedef struct scatter_arguments {
    int count, slice, length, step;
    int code; /* a map_code, or SCATTER_REPLACE */
    map_type type;
} scatter_arguments;

/* Pointer 1 is the input, which is dense and has the result's strides. For BatchNormalization,
 * pointers 2 to 5 are the scale, bias, mean and variance. */
typedef struct channels_arguments {
    int count, channels, channel_stride;
    int types[6];  /* for each pointer */
    float epsilon; /* LRN's bias */
    int is_lrn;
    int before, after; /* LRN's window */
    float scale, power;
} channels_arguments;

#endif
