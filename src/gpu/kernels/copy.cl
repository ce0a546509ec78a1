/* The kernels that only move elements, of 1, 2, 4 or 8 bytes. Copies also convert floats. */

FUNCTION wide load_bits(GLOBAL const char *data, int at, int size) {
    return size == 4   ? ((GLOBAL const int *)data)[at]
           : size == 2 ? ((GLOBAL const short *)data)[at]
           : size == 8 ? ((GLOBAL const wide *)data)[at]
                       : ((GLOBAL const signed char *)data)[at];
}

FUNCTION void store_bits(GLOBAL char *data, int at, int size, wide bits) {
    if (size == 4)
        ((GLOBAL int *)data)[at] = (int)bits;
    else if (size == 2)
        ((GLOBAL short *)data)[at] = (short)bits;
    else if (size == 8)
        ((GLOBAL wide *)data)[at] = bits;
    else
        data[at] = (char)bits;
}

/* Stores the first `count` of four elements, `step` apart. */
FUNCTION void store_converted(GLOBAL char *data, GLOBAL char *flag, gpu_conversion conversion,
                              int at, int step, int count, float4 x) {
    if (conversion.checks_range)
        check_range(flag, count, x);
    NO_UNROLL
    for (int i = 0; i < (step == 1 ? 1 : count); i++) {
        store_four(data, at + i * step, step == 1 ? count : 1, conversion.to_type, x);
        x = make_float4(x.y, x.z, x.w, 0);
    }
}

KERNEL(copy, copy_arguments) {
    if (ITEM >= p.space.items.count)
        return;
    int size = p.element_size, last = p.space.items.rank - 1;
    int count = min(left_in_row(&p.space, ITEM), 4);
    int target = offset_of_four(&p.space, p.strides[0], ITEM);
    int source = offset_of_four(&p.space, p.strides[1], ITEM);
    if (p.conversion.to_type != p.conversion.from_type) {
        store_converted(
            POINTER(0), POINTER(7), p.conversion, target, p.strides[0][last], count,
            load_four(POINTER(1), source, p.strides[1][last], count, p.conversion.from_type));
        return;
    }
    GLOBAL char *to = POINTER(0) + (wide)target * size;
    GLOBAL const char *from = POINTER(1) + (wide)source * size;
    int is_whole = count == 4 && p.strides[0][last] == 1 && p.strides[1][last] == 1 &&
                   (((size_t)to | (size_t)from) & (size_t)(4 * size - 1)) == 0;
    if (is_whole && size == 4)
        *(GLOBAL float4 *)to = *(GLOBAL const float4 *)from;
    else if (is_whole && size < 4)
        store_bits(to, 0, 4 * size, load_bits(from, 0, 4 * size));
    else
        for (int i = 0; i < count; i++)
            store_bits(to, i * p.strides[0][last], size,
                       load_bits(from, i * p.strides[1][last], size));
}

KERNEL(transpose, transpose_arguments) {
    SHARED wide tile[TRANSPOSE_TILE][TRANSPOSE_TILE + 1];
    int across = pieces_of(p.columns, TRANSPOSE_TILE), down = pieces_of(p.rows, TRANSPOSE_TILE);
    int column = GROUP % across * TRANSPOSE_TILE, row = GROUP / across % down * TRANSPOSE_TILE;
    int batch = GROUP / across / down, lane = THREAD % TRANSPOSE_TILE;
    int converts = p.conversion.to_type != p.conversion.from_type;
    int start = offset_in(&p.batches, p.strides[1], batch);
    for (int i = THREAD / TRANSPOSE_TILE; i < TRANSPOSE_TILE; i += GROUP_SIZE / TRANSPOSE_TILE) {
        if (column + i >= p.columns || row + lane >= p.rows)
            continue;
        int at = start + (column + i) * p.from_column_stride + row + lane;
        tile[i][lane] = converts
                            ? (wide)float_bits(load_float(POINTER(1), at, p.conversion.from_type))
                            : load_bits(POINTER(1), at, p.element_size);
    }
    BARRIER();
    start = offset_in(&p.batches, p.strides[0], batch);
    for (int i = THREAD / TRANSPOSE_TILE; i < TRANSPOSE_TILE; i += GROUP_SIZE / TRANSPOSE_TILE) {
        if (row + i >= p.rows || column + lane >= p.columns)
            continue;
        int at = start + (row + i) * p.to_row_stride + column + lane;
        if (converts)
            store_converted(POINTER(0), POINTER(7), p.conversion, at, 1, 1,
                            splat(float_from_bits((unsigned)tile[lane][i])));
        else
            store_bits(POINTER(0), at, p.element_size, tile[lane][i]);
    }
}

/* The first thread to meet a bad index records it in the index_fault. */
FUNCTION void record_fault(GLOBAL char *fault, wide index, int size) {
    if (claim_flag((GLOBAL int *)fault)) {
        store_bits(fault, 1, 4, size);
        store_bits(fault, 1, 8, index);
    }
}

/* An element with a bad index becomes zero. */
KERNEL(gather, gather_arguments) {
    if (ITEM >= p.space.count)
        return;
    int at = offset_in(&p.space, p.strides[1], ITEM);
    int tuple = offset_in(&p.space, p.strides[2], ITEM);
    for (int i = 0; i < p.tuple_length; i++) {
        wide index = load_bits(POINTER(2), tuple + i * p.tuple_step, p.index_size);
        int size = p.axis_sizes[i];
        if (index < (p.refuses_negative ? 0 : -size) || index >= size) {
            record_fault(POINTER(3), index, size);
            store_bits(POINTER(0), ITEM, p.element_size, 0);
            return;
        }
        at += ((int)index + (index < 0 ? size : 0)) * p.axis_strides[i];
    }
    store_bits(POINTER(0), ITEM, p.element_size,
               p.gives_offsets ? at : load_bits(POINTER(1), at, p.element_size));
}

/* A sequence with a bad length stays as it is. */
KERNEL(reverse_sequence, reverse_arguments) {
    if (ITEM >= p.count)
        return;
    wide length = load_bits(POINTER(2), ITEM / p.sample_stride % p.samples, 8);
    int step = ITEM / p.step_stride % p.steps, from = ITEM;
    if (length < 0 || length > p.steps)
        record_fault(POINTER(3), length, p.steps);
    else if (step < length)
        from += ((int)length - 1 - step - step) * p.step_stride;
    store_bits(POINTER(0), ITEM, p.element_size, load_bits(POINTER(1), from, p.element_size));
}
