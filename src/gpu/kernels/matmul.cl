/* GEMM, and convolution as a GEMM that gathers its rows from the image. A work-group computes one
 * output tile, 64 or 128 on a side. It fetches the next input tiles while it multiplies a pair. */

/* Like fetch_lines, along the depth. `channels` are those of one group. */
FUNCTION float4 fetch_window(GLOBAL const char *image, const matmul_arguments *p,
                             window_corner corner, int channels, int depth, int end) {
    depth += THREAD % 4 * 4;
    if (channels % 4 == 0) {
        int at = depth < end ? place_in_image(&p->window, corner, channels, depth) : -1;
        return at < 0 ? splat(0) : load_four(image, at, 1, 4, p->a_type);
    }
    float4 x = splat(0);
    NO_UNROLL
    for (int i = depth; i < depth + 4; i++) {
        int at = i < end ? place_in_image(&p->window, corner, channels, i) : -1;
        x = make_float4(x.y, x.z, x.w, at < 0 ? 0 : load_float(image, at, p->a_type));
    }
    return x;
}

FUNCTION void sum_tile(const matmul_arguments *p, GLOBAL const char *a, GLOBAL const char *b,
                       LOCAL float4 *tiles, int blocks, int is_convolution, output_tile own,
                       float4 *sums) {
    int a_start = offset_in(&p->batches, p->a_batch_strides, own.batch);
    int b_start = offset_in(&p->batches, p->b_batch_strides, own.batch);
    strided_lines rows = {a_start + own.row * p->a_row_stride, p->rows - own.row, p->a_row_stride,
                          p->a_depth_stride};
    strided_lines columns = {b_start + own.column * p->b_column_stride, p->columns - own.column,
                             p->b_column_stride, p->b_depth_stride};
    int channels = p->window.channels / p->batches.count;
    window_corner corners[2];
    UNROLL
    for (int i = 0; i < blocks; i++)
        if (is_convolution)
            corners[i] = corner_of(p, own.row + i * BLOCK_LINES + THREAD / 4, own.batch * channels);

    tile_loop loop = start_tile_loop(p, own, blocks, sums);
    NO_UNROLL
    while (has_trip(&loop)) {
        UNROLL
        for (int i = 0; i < blocks; i++) {
            loop.a[i] = is_convolution
                            ? fetch_window(a, p, corners[i], channels, loop.depth, loop.end)
                            : fetch_lines(a, rows, i, loop.depth, loop.end, p->a_type);
            loop.b[i] = fetch_lines(b, columns, i, loop.depth, loop.end, p->b_type);
        }
        end_trip(&loop, tiles, blocks, is_convolution || rows.depth_stride == 1,
                 columns.depth_stride == 1, sums);
    }
}

FUNCTION void store_tile(const matmul_arguments *p, GLOBAL char *y, OPERAND_PARAMETERS, int blocks,
                         int is_convolution, output_tile own, float4 *sums) {
    NO_UNROLL
    for (int i = 0; i < 4 * blocks; i++) {
        NO_UNROLL
        for (int j = 0; j < blocks; j++) {
            float4 x = sums[0];
            if (j > 0)
                x = sums[1];
            store_sums(p, y, SAME_OPERANDS, is_convolution, own,
                       i / 4 * BLOCK_LINES + THREAD_ROW * 4 + i % 4,
                       j * BLOCK_LINES + THREAD_COLUMN * 4, x);
        }
        shift_down(sums, 4 * blocks * blocks, blocks);
    }
}

FUNCTION void multiply(const matmul_arguments *p, GLOBAL char *y, GLOBAL const char *a,
                       GLOBAL const char *b, OPERAND_PARAMETERS, LOCAL float4 *tiles, int blocks,
                       int is_convolution) {
    float4 sums[16];
    output_tile own = tile_of_group(p, blocks * BLOCK_LINES);
    sum_tile(p, a, b, tiles, blocks, is_convolution, own, sums);
    store_tile(p, y, SAME_OPERANDS, blocks, is_convolution, own, sums);
}

KERNEL(gemm_64, matmul_arguments) {
    SHARED float4 tiles[2 * TILE_DEPTH * PITCH(1)];
    multiply(&p, POINTER(0), POINTER(1), POINTER(2), OPERANDS, tiles, 1, 0);
}

KERNEL(gemm_128, matmul_arguments) {
    SHARED float4 tiles[2 * TILE_DEPTH * PITCH(2)];
    multiply(&p, POINTER(0), POINTER(1), POINTER(2), OPERANDS, tiles, 2, 0);
}

KERNEL(conv_64, matmul_arguments) {
    SHARED float4 tiles[2 * TILE_DEPTH * PITCH(1)];
    multiply(&p, POINTER(0), POINTER(1), POINTER(2), OPERANDS, tiles, 1, 1);
}

KERNEL(conv_128, matmul_arguments) {
    SHARED float4 tiles[2 * TILE_DEPTH * PITCH(2)];
    multiply(&p, POINTER(0), POINTER(1), POINTER(2), OPERANDS, tiles, 2, 1);
}

KERNEL(add_parts, parts_arguments) {
    int across = pieces_of(p.columns, 4), row = ITEM / across, column = ITEM % across * 4;
    if (row >= p.rows)
        return;
    int at = row * p.columns + column, count = p.columns - column;
    float4 sum = splat(0);
    for (int part = 0; part < p.parts; part++)
        sum = multiply_add(
            splat(1), load_four(POINTER(1), part * p.rows * p.columns + at, 1, count, GPU_FLOAT32),
            sum);
    store_four(POINTER(0), at, count, p.type,
               epilogue_four(&p.epilogue, OPERANDS, row, column, count, sum));
}
