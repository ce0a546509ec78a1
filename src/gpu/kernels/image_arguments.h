/* The arguments of the kernels that resample a tensor. The rules of arguments.h apply, and that
 * file must be included first. */
#ifndef GPU_KERNELS_IMAGE_ARGUMENTS_H
#define GPU_KERNELS_IMAGE_ARGUMENTS_H

/* An input position that an output position reads. An index of -1 stands for the fill value. */
typedef struct gpu_tap {
    int index;
    float weight;
} gpu_tap;

typedef struct gpu_resampled_axis {
    int size;   /* of the result, in items */
    int stride; /* of the input */
    /* The table has `taps` entries for each position, from `first_tap` on. An axis without taps is
     * copied as it is. */
    int taps, first_tap;
} gpu_resampled_axis;

/* Pointer 1 is the input, 2 a table of gpu_tap and 3 the fill value, which is one element. The
 * result is dense, and the axes are listed as they lie in it, innermost first. */
typedef struct resample_arguments {
    int count, rank, element_size, type;
    int length, width; /* the elements in the innermost axis, and in one item: 1 or 4 */
    int taps;          /* the product over all axes */
    int has_fill;      /* without pointer 3, the fill value is zero */
    gpu_resampled_axis axes[SPACE_RANK];
} resample_arguments;

/* Pointer 1 is float32, as [group, input pixel, tap, channel of the group]. The result is
 * channels-last. In the window, input i and tap k add to output i * stride - pad + k * dilation. */
typedef struct col2im_arguments {
    int count, type;
    int input_pixels; /* of the whole batch */
    int group_channels;
    gpu_window window; /* its channels are the result's */
    gpu_epilogue epilogue;
} col2im_arguments;

#define MAX_SAMPLED_AXES 3

/* The image at pointer 1, and a dense result of [samples, channels, points]. An item is four
 * channels of one point. */
typedef struct gpu_sampling {
    int count, type;
    int channels, points, is_channels_last; /* of the result */
    int sample_stride, channel_stride;
    int rank, sizes[MAX_SAMPLED_AXES], strides[MAX_SAMPLED_AXES]; /* the spatial axes */
} gpu_sampling;

/* In the order of the choices of GridSample's `padding_mode`. */
typedef enum grid_padding {
    GRID_ZEROS,
    GRID_BORDER,
    GRID_REFLECTION
} grid_padding;

/* Pointer 2 is the grid. */
typedef struct grid_sample_arguments {
    gpu_sampling image;
    gpu_space points; /* of all samples */
    int point_strides[SPACE_RANK], coordinate_stride, grid_type;
    int tap_bits; /* each axis has 1 << tap_bits taps: nearest, linear or cubic */
    int padding;  /* a grid_padding */
    int aligns_corners;
} grid_sample_arguments;

/* Pointer 2 holds the regions, 3 their batch indices and 4 an index_fault. */
typedef struct roi_align_arguments {
    gpu_sampling image;
    int batch, bins_down, bins_across;
    int region_stride, coordinate_stride, index_stride;
    int sampling_ratio, takes_max, is_half_pixel;
    float scale;
} roi_align_arguments;

/* Pointer 1 is the image, 2 the offsets and 3 the mask, all channels-last. The result lies as
 * [output pixel, tap, channel]. An item is four channels of one offset group. */
typedef struct deform_arguments {
    int count, type;
    int rank, offset_groups, has_mask;
    gpu_window window;
} deform_arguments;

#endif
