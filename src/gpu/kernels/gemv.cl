/* A matmul of few rows, which takes as long as reading B does. A work-group takes one row and a few
 * columns. Each thread has GEMV_LOADS loads of 16 bytes on their way at once, and neighbouring
 * threads read neighbouring bytes, along whichever axis of B is contiguous. */

#define GEMV_LOADS 4

/* The 16 bytes from element `at` on, with zeros after the first `count` elements. */
FUNCTION uint4 load_vector(GLOBAL const char *data, int at, int count, int size) {
    GLOBAL const unsigned short *first = (GLOBAL const unsigned short *)(data + (wide)at * size);
    int halves = min(count, 8) * size / 2;
    if (halves >= 8 && (size_t)first % 16 == 0)
        return *(GLOBAL const uint4 *)first;
    GLOBAL const unsigned *words = (GLOBAL const unsigned *)first;
    if (halves >= 8 && (size_t)first % 4 == 0)
        return make_uint4(words[0], words[1], words[2], words[3]);
    unsigned_wide low = 0, high = 0;
    NO_UNROLL
    for (int i = 0; i < min(halves, 8); i++) {
        unsigned_wide bits = (unsigned_wide)first[i] << i % 4 * 16;
        low |= i < 4 ? bits : 0;
        high |= i < 4 ? 0 : bits;
    }
    return make_uint4((unsigned)low, (unsigned)(low >> 32), (unsigned)high, (unsigned)(high >> 32));
}

FUNCTION float4 widen_pairs(unsigned first, unsigned second, int type) {
    if (type == GPU_FLOAT16)
        return make_float4(from_half(first), from_half(first >> 16), from_half(second),
                           from_half(second >> 16));
    return make_float4(float_from_bits(first << 16), float_from_bits(first & 0xffff0000),
                       float_from_bits(second << 16), float_from_bits(second & 0xffff0000));
}

/* Adds A times a vector of B that lies at this depth to the two fours of sums. */
FUNCTION void multiply_vector(const matmul_arguments *p, GLOBAL const char *a, int a_start,
                              int depth, int end, uint4 b, float4 *sums) {
    int along_depth = p->b_depth_stride == 1, step = p->a_depth_stride;
    int at = a_start + depth * step;
    float4 x = along_depth ? load_four(a, at, step, end - depth, p->a_type)
                           : splat(load_float(a, at, p->a_type));
    if (p->b_type == GPU_FLOAT32) {
        sums[0] = multiply_add(x,
                               make_float4(float_from_bits(b.x), float_from_bits(b.y),
                                           float_from_bits(b.z), float_from_bits(b.w)),
                               sums[0]);
        return;
    }
    float4 later = along_depth ? load_four(a, at + 4 * step, step, end - depth - 4, p->a_type) : x;
    sums[0] = multiply_add(x, widen_pairs(b.x, b.y, p->b_type), sums[0]);
    sums[1] = multiply_add(later, widen_pairs(b.z, b.w, p->b_type), sums[1]);
}

FUNCTION float4 add_slices(LOCAL const float4 *sums, int slices, int pitch) {
    float4 total = splat(0);
    UNROLL_BY_FOUR
    for (int slice = 0; slice < slices; slice++)
        total = multiply_add(splat(1), sums[slice * pitch], total);
    return total;
}

KERNEL(gemv, matmul_arguments) {
    SHARED float4 passing[2 * GROUP_SIZE]; /* the sums, as [slice of the depth, column] */
    int along_depth = p.b_depth_stride == 1, width = GEMV_COLUMNS(along_depth);
    int size = p.b_type == GPU_FLOAT32 ? 4 : 2, length = 16 / size;
    int across = pieces_of(p.columns, width), outer = GROUP / p.rows / across;
    output_tile own = {GROUP % p.rows, GROUP / p.rows % across * width, outer % p.batches.count,
                       outer / p.batches.count};
    int slices = along_depth ? GROUP_SIZE / width : GROUP_SIZE * length / width;
    int slice = along_depth ? THREAD % slices : THREAD * length / width;
    int column = along_depth ? THREAD / slices : THREAD * length % width;
    int columns = p.columns - own.column - column, run = along_depth ? length : 1;
    int a_start = offset_in(&p.batches, p.a_batch_strides, own.batch) + own.row * p.a_row_stride;
    int b_start = offset_in(&p.batches, p.b_batch_strides, own.batch) +
                  (own.column + column) * p.b_column_stride;
    int begin = own.part * p.part_depth, end = columns > 0 ? min(begin + p.part_depth, p.depth) : 0;
    float4 sums[2] = {splat(0), splat(0)};
    NO_UNROLL
    for (int first = begin + slice * run; first < end; first += GEMV_LOADS * slices * run) {
        uint4 vectors[GEMV_LOADS];
        UNROLL
        for (int i = 0; i < GEMV_LOADS; i++) {
            int depth = min(first + i * slices * run, end);
            vectors[i] = load_vector(POINTER(2), b_start + depth * p.b_depth_stride,
                                     along_depth || depth == end ? end - depth : columns, size);
        }
        UNROLL
        for (int i = 0; i < GEMV_LOADS; i++)
            if (first + i * slices * run < end)
                multiply_vector(&p, POINTER(1), a_start, first + i * slices * run, end, vectors[i],
                                sums);
    }

    int at = slice * width + column;
    if (along_depth) {
        float4 both = multiply_add(splat(1), sums[0], sums[1]);
        ((LOCAL float *)passing)[at] = (both.x + both.y) + (both.z + both.w);
    } else {
        passing[at / 4] = sums[0];
        if (length == 8)
            passing[at / 4 + 1] = sums[1];
    }
    BARRIER();
    if (THREAD < width / 4)
        store_sums(&p, POINTER(0), OPERANDS, 0, own, 0, 4 * THREAD,
                   add_slices(passing + THREAD, slices, width / 4));
}
