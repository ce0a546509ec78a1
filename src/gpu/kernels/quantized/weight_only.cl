/* Products of floats with packed weights, and embeddings from them. */

/* Few rows ------------------------------------------------------------------------------------- */

/* A work-group reads two panels once. Its threads lie PANEL_COLUMNS across and SLICES deep, so a
 * warp loads 512 adjacent bytes. Each trip takes a chunk for each slice, while the next is on its
 * way. The input passes through local memory as floats, and each that is read serves two columns.
 */
#define SLICES (GROUP_SIZE / PANEL_COLUMNS)
#define SLICE_PITCH 9 /* in float4s; the spare one puts neighbouring slices in different banks */
#define ROW_PITCH (SLICES * SLICE_PITCH)

FUNCTION float add_products(float sum, float4 x, float4 y) {
    return fmaf(x.w, y.w, fmaf(x.z, y.z, fmaf(x.y, y.y, fmaf(x.x, y.x, sum))));
}

/* `rows` is a constant, and so is `type` where it is GPU_UINT4. */
FUNCTION void multiply_chunks(const gpu_weights *w, int type, int rows, LOCAL const float4 *x,
                              GLOBAL const char **starts, int depth, const uint4 *chunks,
                              const block_factors *blocks, float *sums) {
    float scales[2] = {scale_of(w, blocks[0]), scale_of(w, blocks[1])};
    float zeros[2] = {zero_point_of(w, blocks[0]), zero_point_of(w, blocks[1])};
    UNROLL
    for (int i = 0; i < (type == GPU_UINT4 ? 8 : 4); i += 2) {
        UNROLL
        for (int side = 0; side < 2; side++) {
            if (i > 0 && w->block_shift < chunk_shift(type)) {
                block_factors later = factors_at(w, starts[side], THREAD, depth + 4 * i);
                scales[side] = scale_of(w, later);
                zeros[side] = zero_point_of(w, later);
            }
            float zero = zeros[side];
            float4 low = widen_codes(w, type, codes_in_chunk(chunks[side], type, i), zero);
            float4 high = widen_codes(w, type, codes_in_chunk(chunks[side], type, i + 1), zero);
            UNROLL
            for (int row = 0; row < rows; row++) {
                float sum = add_products(add_products(0, x[row * ROW_PITCH + i], low),
                                         x[row * ROW_PITCH + i + 1], high);
                sums[2 * row + side] = fmaf(sum, scales[side], sums[2 * row + side]);
            }
        }
    }
}

/* Leaves the sums of each slice in `passing`, as [row, slice, side, column]. */
FUNCTION void sum_panels(const weight_only_gemv_arguments *p, int rows, int first_row,
                         GLOBAL const char *x, GLOBAL const char **starts, LOCAL float4 *passing) {
    const gpu_weights *w = &p->weights;
    int shift = chunk_shift(w->type), fours = 1 << (shift - 2), slice = THREAD / PANEL_COLUMNS;
    int own_four = THREAD % PANEL_COLUMNS;
    float sums[8];
    float4 next_x[4];
    uint4 next[2];
    block_factors next_blocks[2];
    UNROLL
    for (int i = 0; i < rows; i++) {
        sums[2 * i] = sums[2 * i + 1] = 0;
        next_x[i] = splat(0);
    }
    UNROLL
    for (int side = 0; side < 2; side++) {
        next[side] = make_uint4(0, 0, 0, 0);
        next_blocks[side].scale = next_blocks[side].zero = 0;
    }
    NO_UNROLL
    for (int first = 0; first < w->chunks + SLICES; first += SLICES) {
        uint4 chunks[2] = {next[0], next[1]};
        block_factors blocks[2] = {next_blocks[0], next_blocks[1]};
        int chunk = first + slice, depth = (chunk << shift) + 4 * own_four;
        UNROLL
        for (int i = 0; i < rows; i++)
            passing[i * ROW_PITCH + slice * SLICE_PITCH + own_four] = next_x[i];
        UNROLL
        for (int side = 0; side < 2; side++)
            if (chunk < w->chunks)
                next[side] = load_chunk(starts[side], chunk);
        UNROLL
        for (int side = 0; side < 2; side++)
            if (chunk < w->chunks)
                next_blocks[side] = factors_at(w, starts[side], THREAD, chunk << shift);
        UNROLL
        for (int i = 0; i < rows; i++) {
            int is_inside = own_four < fours && first_row + i < p->rows && depth < w->depth;
            next_x[i] = is_inside ? load_four(x, (first_row + i) * w->depth + depth, 1,
                                              w->depth - depth, p->x_type)
                                  : splat(0);
        }
        BARRIER();
        chunk -= SLICES;
        LOCAL const float4 *own_x = passing + slice * SLICE_PITCH;
        if (chunk >= 0 && chunk < w->chunks) {
            if (w->type == GPU_UINT4)
                multiply_chunks(w, GPU_UINT4, rows, own_x, starts, chunk << shift, chunks, blocks,
                                sums);
            else
                multiply_chunks(w, w->type, rows, own_x, starts, chunk << shift, chunks, blocks,
                                sums);
        }
        BARRIER();
    }
    UNROLL
    for (int i = 0; i < 2 * rows; i++)
        ((LOCAL float *)
             passing)[((i / 2 * SLICES + slice) * 2 + i % 2) * PANEL_COLUMNS + own_four] = sums[i];
    BARRIER();
}

/* Work-groups that share weights are neighbours, so that all but the first find them in cache. */
FUNCTION void multiply_few_rows(const weight_only_gemv_arguments *p, int rows, GLOBAL char *y,
                                GLOBAL const char *x, GLOBAL const char *packed, OPERAND_PARAMETERS,
                                LOCAL float4 *passing) {
    int width = p->is_gated ? PANEL_COLUMNS : 2 * PANEL_COLUMNS, down = pieces_of(p->rows, rows);
    int first_row = GROUP % down * rows, first = GROUP / down * width, matrix = 0;
    for (; first >= p->columns[matrix]; matrix++)
        first -= pieces_of(p->columns[matrix], width) * width;
    int columns = p->columns[matrix], column = first + THREAD % PANEL_COLUMNS;
    if (matrix > 0) {
        packed = pick_operand(SAME_OPERANDS, WEIGHTS_OF(matrix) - FIRST_OPERAND);
        y = (GLOBAL char *)pick_operand(SAME_OPERANDS, RESULT_OF(matrix) - FIRST_OPERAND);
    }
    GLOBAL const char *starts[2];
    starts[0] = starts[1] = column_in(&p->weights, packed, column);
    if (p->is_gated)
        starts[1] = column_in(&p->weights,
                              pick_operand(SAME_OPERANDS, WEIGHTS_OF(1) - FIRST_OPERAND), column);
    else if (first + PANEL_COLUMNS < columns)
        starts[1] += p->weights.panel_bytes;
    sum_panels(p, rows, first_row, x, starts, passing);

    int row = first_row + THREAD / 4, across = THREAD % 4 * 4, count = columns - first - across;
    if (THREAD >= 4 * rows || row >= p->rows || across >= width || count <= 0)
        return;
    LOCAL const float4 *sums = passing + THREAD / 4 * SLICES * 4 + THREAD % 4;
    float4 result = epilogue_four(&p->epilogue, SAME_OPERANDS, row, first + across, count,
                                  add_slices(sums, SLICES, 4));
    if (p->is_gated)
        result = times(result, add_slices(sums + 2, SLICES, 4));
    store_four(y, row * columns + first + across, count, p->y_types[matrix], result);
}

SMALL_KERNEL(weight_only_gemv_1, weight_only_gemv_arguments) {
    SHARED float4 passing[ROW_PITCH];
    multiply_few_rows(&p, 1, POINTER(0), POINTER(1), POINTER(2), OPERANDS, passing);
}

KERNEL(weight_only_gemv_4, weight_only_gemv_arguments) {
    SHARED float4 passing[4 * ROW_PITCH];
    multiply_few_rows(&p, 4, POINTER(0), POINTER(1), POINTER(2), OPERANDS, passing);
}

/* Many rows ------------------------------------------------------------------------------------ */

/* As the GEMM of matmul.cl, with weights that are widened on their way into the tile. */
KERNEL(weight_only_gemm, weight_only_gemm_arguments) {
    SHARED float4 tiles[2 * TILE_DEPTH * PITCH(1)];
    const matmul_arguments *product = &p.product;
    output_tile own = tile_of_group(product, BLOCK_LINES);
    strided_lines rows = {own.row * product->depth, product->rows - own.row, product->depth, 1};
    int column = min(own.column + THREAD / 4, product->columns - 1);
    float4 sums[4];
    tile_loop loop = start_tile_loop(product, own, 1, sums);
    NO_UNROLL
    while (has_trip(&loop)) {
        int at = loop.depth + THREAD % 4 * 4;
        loop.a[0] = fetch_lines(POINTER(1), rows, 0, loop.depth, loop.end, product->a_type);
        loop.b[0] = at < loop.end ? fetch_weights(&p.weights, POINTER(2), column, at) : splat(0);
        end_trip(&loop, tiles, 1, 1, 1, sums);
    }
    store_tile(product, POINTER(0), OPERANDS, 1, 0, own, sums);
}

/* Embeddings ----------------------------------------------------------------------------------- */

/* A row with a bad index becomes zeros. */
KERNEL(embedding, embedding_arguments) {
    int length = p.weights.depth, fours = pieces_of(length, 4);
    int row = ITEM / fours, depth = ITEM % fours * 4;
    if (row >= p.count)
        return;
    wide index = load_bits(POINTER(2), row, p.index_size);
    float4 x = splat(0);
    if (index < -p.columns || index >= p.columns)
        record_fault(POINTER(3), index, p.columns);
    else
        x = fetch_weights(&p.weights, POINTER(1), (int)index + (index < 0 ? p.columns : 0), depth);
    store_four(POINTER(0), row * length + depth, length - depth, p.type, x);
}
