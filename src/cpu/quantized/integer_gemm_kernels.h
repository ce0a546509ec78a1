/* Matmuls of bytes with exact sums, for any signs and zero points.
 *
 * The kernels multiply the bytes as they are, with B made signed, and take the zero points' share
 * off afterwards, by the sums of A's rows and of B's columns. Sums wrap as int32 does. */
#ifndef CPU_QUANTIZED_INTEGER_GEMM_KERNELS_H
#define CPU_QUANTIZED_INTEGER_GEMM_KERNELS_H

#include "cpu/conv/geometry.h"
#include "cpu/quantized/integer_epilogue.h"

/* A packed B starts with two int32 lists, each padded to whole vectors: every column's sum, less
 * its zero points; and those zero points. Panels follow as in gemm_kernels.h, but an element is the
 * bytes of `group` rows. For a depthwise convolution it is two rows as int16, less their zero
 * points, and there is one panel. */
typedef struct integer_block {
    int64_t rows, columns, depth;
    int64_t row, column; /* of the block, in the result */
    /* Row i of A is the patch of output pixel `first_row + i`, in a channels-last input, with
     * `channels` bytes from each position. A matrix is a window of 1 over its rows. */
    const conv_geometry *geometry;
    const uint8_t *a;
    int64_t first_row, channels;
    byte_scale a_scale;
    const uint8_t *b;
    int64_t b_column, b_columns; /* where the block starts in B, and B's width */
    bool b_has_zero_points;
    void *scratch; /* see scratch_bytes */
    bool has_rows; /* the scratch memory is as `multiply` left it, for the same rows of A */
    const integer_epilogue *epilogue;
} integer_block;

#define SLIDE_PADDING_PIXELS 17
#define WINOGRAD_SIDE ((int64_t)4) /* of a tile of outputs */
#define WINOGRAD_UNIT ((int64_t)16)

struct integer_gemm_kernels {
    int64_t lanes, panel, group;
    int64_t depth_unit; /* to which a panel's rows are padded with zeros */
    int64_t (*scratch_bytes)(int64_t rows, int64_t depth, int64_t depthwise_channels);
    void (*multiply)(const integer_block *block);
    /* Each column has its own channel, and `depth` is the window's size. */
    void (*depthwise)(const integer_block *block);
    /* A faster `depthwise` for the usual windows, or NULL. Its scratch memory holds
     * SLIDE_PADDING_PIXELS pixels. */
    bool (*can_slide)(const conv_geometry *g);
    void (*slide)(const integer_block *block);
    /* `multiply` for a dense 3x3 window with stride 1, or NULL. The block's rows are tiles.
     * Channels and columns are multiples of WINOGRAD_UNIT, and B has no zero points. */
    int64_t (*winograd_scratch_bytes)(int64_t tiles, int64_t channels);
    void (*winograd)(const integer_block *block);
};

DECLARE_KERNELS(integer_gemm);

#endif
