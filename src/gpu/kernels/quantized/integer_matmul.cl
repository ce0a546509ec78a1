/* MatMulInteger and ConvInteger without tensor cores. OpenCL has no product of packed bytes, and a
 * GPU multiplies floats fastest. So the tiles hold each code less its zero point as a float, and
 * their sums move to integers while float32 still holds them exactly. */

/* Up to four codes less their zero point, and zeros after `count`. */
FUNCTION float4 load_centered(GLOBAL const char *data, int at, int count, int type, int zero) {
    float4 x = offset_by(widen_bytes(load_bytes(data, at, 1, count), type), (float)-zero);
    return make_float4(count > 0 ? x.x : 0, count > 1 ? x.y : 0, count > 2 ? x.z : 0,
                       count > 3 ? x.w : 0);
}

FUNCTION float4 fetch_centered_window(GLOBAL const char *image, const matmul_arguments *p,
                                      window_corner corner, int zero, int depth, int end) {
    int channels = p->window.channels / p->batches.count;
    if (channels % 4 == 0) {
        int at = depth < end ? place_in_image(&p->window, corner, channels, depth) : -1;
        return at < 0 ? splat(0) : load_centered(image, at, 4, p->a_type, zero);
    }
    float4 x = splat(0);
    NO_UNROLL
    for (int i = depth; i < depth + 4; i++) {
        int at = i < end ? place_in_image(&p->window, corner, channels, i) : -1;
        x = make_float4(x.y, x.z, x.w, at < 0 ? 0 : (float)(byte_at(image, at, p->a_type) - zero));
    }
    return x;
}

FUNCTION uint4 add_exactly(uint4 total, float4 x) {
    return make_uint4(total.x + (unsigned)(int)x.x, total.y + (unsigned)(int)x.y,
                      total.z + (unsigned)(int)x.z, total.w + (unsigned)(int)x.w);
}

/* Stores the first of four rows of sums, and moves the others down. */
FUNCTION void store_first_row(const integer_arguments *p, GLOBAL char *y, OPERAND_PARAMETERS,
                              const result_columns *columns, int row, uint4 *totals) {
    store_integer_sums(p, y, SAME_OPERANDS, columns, row, totals[0]);
    UNROLL
    for (int i = 0; i < 3; i++)
        totals[i] = totals[i + 1];
}

KERNEL(integer_gemm, integer_arguments) {
    SHARED float4 tiles[2 * TILE_DEPTH * PITCH(1)];
    const matmul_arguments *product = &p.product;
    output_tile own = tile_of_group(product, BLOCK_LINES);
    int row = own.row + THREAD / 4, column = min(own.column + THREAD / 4, product->columns - 1);
    int a_start = offset_in(&product->batches, product->a_batch_strides, own.batch) +
                  min(row, product->rows - 1) * product->a_row_stride;
    int b_start = offset_in(&product->batches, product->b_batch_strides, own.batch) +
                  column * product->b_column_stride;
    int a_zero = zero_point_of_a(&p, OPERANDS);
    int b_zero =
        column_sums_of(&p, POINTER(2))[p.weights.columns + b_start / product->b_column_stride];
    window_corner corner = {0, 0, 0, 0};
    if (p.is_convolution)
        corner = corner_of(product, row,
                           own.batch * (product->window.channels / product->batches.count));
    float4 sums[4];
    uint4 totals[4];
    UNROLL
    for (int i = 0; i < 4; i++)
        totals[i] = make_uint4(0, 0, 0, 0);

    tile_loop loop = start_tile_loop(product, own, 1, sums);
    NO_UNROLL
    while (has_trip(&loop)) {
        int at = loop.depth + THREAD % 4 * 4, count = loop.end - at;
        int moves_sums = (loop.depth - loop.begin) % EXACT_DEPTH == 0 || loop.depth >= loop.end;
        loop.a[0] = p.is_convolution
                        ? fetch_centered_window(POINTER(1), product, corner, a_zero, at, loop.end)
                        : load_centered(POINTER(1), a_start + at, count, product->a_type, a_zero);
        loop.b[0] = load_centered(POINTER(2), b_start + at, count, GPU_INT8, b_zero);
        end_trip(&loop, tiles, 1, 1, 1, sums);
        if (moves_sums) {
            UNROLL
            for (int i = 0; i < 4; i++) {
                totals[i] = add_exactly(totals[i], sums[i]);
                sums[i] = splat(0);
            }
        }
    }

    result_columns columns = columns_of(&p, OPERANDS, own.batch, own.column + THREAD_COLUMN * 4);
    int batches = p.is_convolution ? 1 : product->batches.count;
    int first_row = (own.part * batches + (p.is_convolution ? 0 : own.batch)) * product->rows;
    row = own.row + THREAD_ROW * 4;
    NO_UNROLL
    for (int i = row; i < min(row + 4, product->rows) && columns.count > 0; i++)
        store_first_row(&p, POINTER(0), OPERANDS, &columns, first_row + i, totals);
}

/* Pointer 1 holds the parts, one after the other. The product is one matrix here. */
KERNEL(add_integer_parts, integer_arguments) {
    int across = pieces_of(p.product.columns, 4), row = ITEM / across;
    if (row >= p.product.rows)
        return;
    result_columns columns = columns_of(&p, OPERANDS, 0, ITEM % across * 4);
    uint4 total = make_uint4(0, 0, 0, 0);
    for (int part = 0; part < p.product.parts; part++) {
        GLOBAL const unsigned *sums = (GLOBAL const unsigned *)POINTER(1) +
                                      (part * p.product.rows + row) * columns.width + columns.first;
        total = make_uint4(total.x + sums[0], total.y + sums[columns.count > 1],
                           total.z + sums[columns.count > 2 ? 2 : 0],
                           total.w + sums[columns.count > 3 ? 3 : 0]);
    }
    store_integer_sums(&p, POINTER(0), OPERANDS, &columns, row, total);
}

/* The weights lie as [tap, channel], and the product's columns are the channels. A thread makes
 * DEPTHWISE_COLUMNS neighbouring pixels of four channels. There are at most EXACT_DEPTH taps. */
KERNEL(integer_depthwise, integer_arguments) {
    const gpu_window *w = &p.product.window;
    int fours = pieces_of(w->channels, 4), runs = pieces_of(w->width.output, DEPTHWISE_COLUMNS);
    int channel = ITEM % fours * 4, count = w->channels - channel;
    int column = ITEM / fours % runs * DEPTHWISE_COLUMNS, line = ITEM / fours / runs;
    if (line >= p.product.rows / w->width.output)
        return;
    int pixel = line * w->width.output + column;
    window_corner corner = corner_of(&p.product, pixel, channel);
    GLOBAL const int *zeros = column_sums_of(&p, POINTER(2)) + w->channels + channel;
    float4 b_offsets = splat(0), sums[DEPTHWISE_COLUMNS];
    if (p.has_zero_points)
        b_offsets = make_float4((float)-zeros[0], (float)-zeros[count > 1],
                                (float)-zeros[count > 2 ? 2 : 0], (float)-zeros[count > 3 ? 3 : 0]);
    float a_offset = (float)-zero_point_of_a(&p, OPERANDS);
    UNROLL
    for (int i = 0; i < DEPTHWISE_COLUMNS; i++)
        sums[i] = splat(0);
    NO_UNROLL
    for (int tap_row = 0; tap_row < w->depth.taps * w->height.taps; tap_row++) {
        int tap_slice = w->depth.taps > 1 ? tap_row / w->height.taps : 0;
        int z = corner.front + tap_slice * w->depth.dilation;
        int y = corner.top + (tap_row - tap_slice * w->height.taps) * w->height.dilation;
        if (z < 0 || z >= w->depth.input || y < 0 || y >= w->height.input)
            continue;
        int start = corner.start + (z * w->height.input + y) * w->width.input * w->channels;
        NO_UNROLL
        for (int tap = 0; tap < w->width.taps; tap++) {
            int at = (tap_row * w->width.taps + tap) * w->channels + channel;
            float4 weight = multiply_add(
                splat(1), widen_bytes(load_bytes(POINTER(2), at, 1, count), GPU_INT8), b_offsets);
            UNROLL
            for (int i = 0; i < DEPTHWISE_COLUMNS; i++) {
                int x = corner.left + i * w->width.stride + tap * w->width.dilation;
                if (x < 0 || x >= w->width.input)
                    continue;
                unsigned codes = load_bytes(POINTER(1), start + x * w->channels, 1, count);
                int type = p.product.a_type == GPU_INT8 ? GPU_INT8 : GPU_UINT8;
                sums[i] =
                    multiply_add(offset_by(widen_bytes(codes, type), a_offset), weight, sums[i]);
            }
        }
    }
    result_columns columns = columns_of(&p, OPERANDS, 0, channel);
    NO_UNROLL
    for (int i = 0; i < min(DEPTHWISE_COLUMNS, w->width.output - column); i++) {
        store_integer_sums(&p, POINTER(0), OPERANDS, &columns, pixel + i,
                           add_exactly(make_uint4(0, 0, 0, 0), sums[0]));
        shift_down(sums, DEPTHWISE_COLUMNS, 1);
    }
}

/* For weights that are not constants. A thread packs one column. */
KERNEL(pack_integers, pack_arguments) {
    if (ITEM >= p.packed.columns)
        return;
    int column = ITEM % p.matrix_columns, depth = p.taps * p.channels, sum = 0;
    int start = (ITEM - column) * depth + column * p.column_stride;
    int lowering = p.type == GPU_UINT8 ? 128 : 0;
    for (int k = 0; k < p.packed.padded_depth; k++) {
        int at = start + k % p.channels * p.channel_stride + k / p.channels;
        int code = k < depth ? byte_at(POINTER(1), at, p.type) - lowering : 0;
        POINTER(0)[ITEM * p.packed.column_stride + k * p.packed.depth_stride] = (char)code;
        sum += code;
    }
    GLOBAL int *sums = (GLOBAL int *)(POINTER(0) + p.packed.sums_at);
    sums[ITEM] = sum;
    sums[p.packed.columns + ITEM] =
        (p.zero_count > 0 ? byte_at(POINTER(2), column % p.zero_count, p.type) : 0) - lowering;
}
