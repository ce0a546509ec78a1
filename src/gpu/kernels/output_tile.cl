/* Where a tile of a matmul's result lies, and which part of the image a convolution reads for it.
 * The kernels on tensor cores use these too. */

typedef struct window_corner {
    int start; /* of the sample's image, and the group's first channel */
    int front, top, left;
} window_corner;

FUNCTION window_corner corner_of(const matmul_arguments *p, int row, int first_channel) {
    const gpu_window *w = &p->window;
    window_corner corner = {0, 0, w->height.input, 0}; /* a row past the end sees only padding */
    if (row < p->rows) {
        int line = row / w->width.output, slice = line / w->height.output;
        int pixels = w->depth.input * w->height.input * w->width.input;
        corner.start = slice / w->depth.output * pixels * w->channels + first_channel;
        corner.front = slice % w->depth.output * w->depth.stride - w->depth.pad;
        corner.top = line % w->height.output * w->height.stride - w->height.pad;
        corner.left = row % w->width.output * w->width.stride - w->width.pad;
    }
    return corner;
}

/* Where the window's element at this depth lies in the image; -1 in the padding. */
FUNCTION int place_in_image(const gpu_window *w, window_corner corner, int channels, int depth) {
    int tap = depth / channels, tap_row = tap / w->width.taps;
    int tap_slice = w->depth.taps > 1 ? tap_row / w->height.taps : 0;
    int z = corner.front + tap_slice * w->depth.dilation;
    int y = corner.top + (tap_row - tap_slice * w->height.taps) * w->height.dilation;
    int x = corner.left + (tap - tap_row * w->width.taps) * w->width.dilation;
    if (z < 0 || z >= w->depth.input || y < 0 || y >= w->height.input || x < 0 ||
        x >= w->width.input)
        return -1;
    int line = z * w->height.input + y;
    return corner.start + (line * w->width.input + x) * w->channels + depth - tap * channels;
}

/* One work-group's share of the result. */
typedef struct output_tile {
    int row, column, batch, part;
} output_tile;

FUNCTION output_tile tile_of_group(const matmul_arguments *p, int side) {
    int across = pieces_of(p->columns, side), down = pieces_of(p->rows, side);
    int outer = GROUP / across / down;
    output_tile own = {GROUP / across % down * side, GROUP % across * side,
                       outer % p->batches.count, outer / p->batches.count};
    return own;
}

/* Applies the epilogue to four sums and stores them, `down` and `across` from the tile's corner. */
FUNCTION void store_sums(const matmul_arguments *p, GLOBAL char *y, OPERAND_PARAMETERS,
                         int is_convolution, output_tile own, int down, int across, float4 x) {
    int row = own.row + down, column = own.column + across, count = p->columns - column;
    if (row >= p->rows || count <= 0)
        return;
    int width = is_convolution ? p->batches.count * p->columns : p->columns;
    row += is_convolution ? 0 : own.batch * p->rows;
    column += is_convolution ? own.batch * p->columns : 0;
    if (p->parts == 1)
        x = epilogue_four(&p->epilogue, SAME_OPERANDS, row, column, count, x);
    store_four(y, own.part * p->batches.count * p->rows * p->columns + row * width + column, count,
               p->parts == 1 ? p->y_type : GPU_FLOAT32, x);
}
