/* Conversions to and from 8-bit types, with the elementwise work between them. */

/* Such a quotient is never halfway between two floats of the type. */
FUNCTION float round_quotient(float x, int type) {
    unsigned unit = type == GPU_FLOAT16 ? 1 << 13 : 1 << 16;
    return x != x ? x : float_from_bits((float_bits(x) + unit / 2) & -unit);
}

KERNEL(convert, convert_arguments) {
    if (ITEM >= p.space.items.count)
        return;
    int last = p.space.items.rank - 1, count = left_in_row(&p.space, ITEM);
    float4 x = load_quantized(POINTER(1), offset_of_four(&p.space, p.strides[1], ITEM),
                              p.strides[1][last], count, p.x);
    NO_UNROLL
    for (int i = 0; i < p.epilogue.count; i++) {
        const gpu_epilogue_op *op = &p.epilogue.ops[i];
        const int *strides = p.strides[FIRST_OPERAND + op->operand];
        int at = op->operand >= 0 ? offset_of_four(&p.space, strides, ITEM) : 0;
        if (op->code == EPILOGUE_ROUND_QUOTIENT)
            x = make_float4(round_quotient(x.x, op->type), round_quotient(x.y, op->type),
                            round_quotient(x.z, op->type), round_quotient(x.w, op->type));
        else
            x = apply_quantized_op(op, OPERANDS, at, strides[last], count, x);
    }
    store_quantized(POINTER(0), offset_of_four(&p.space, p.strides[0], ITEM), count, p.y, x);
}

/* A range is its lowest number, negated, and its highest. It holds 0, and never NaN. */
FUNCTION float wider(float end, float x) {
    return x > end ? x : end;
}

KERNEL(dynamic_quantize, dynamic_quantize_arguments) {
    SHARED float below[GROUP_SIZE];
    SHARED float above[GROUP_SIZE];
    GLOBAL float *ranges = (GLOBAL float *)POINTER(2);
    int fours = pieces_of(p.count, 4), threads = p.groups * GROUP_SIZE;
    float low = 0, high = 0;
    for (int i = ITEM; p.measures && i < fours; i += threads) {
        float4 x = load_four(POINTER(1), 4 * i, 1, p.count - 4 * i, GPU_FLOAT32);
        low = wider(wider(wider(wider(low, -x.x), -x.y), -x.z), -x.w);
        high = wider(wider(wider(wider(high, x.x), x.y), x.z), x.w);
    }
    if (!p.measures && THREAD < p.ranges) {
        low = ranges[2 * THREAD];
        high = ranges[2 * THREAD + 1];
    }
    below[THREAD] = low;
    above[THREAD] = high;
    BARRIER();
    for (int apart = GROUP_SIZE / 2; apart > 0; apart /= 2) {
        if (THREAD < apart) {
            below[THREAD] = wider(below[THREAD], below[THREAD + apart]);
            above[THREAD] = wider(above[THREAD], above[THREAD + apart]);
        }
        BARRIER();
    }
    low = below[0];
    high = above[0];
    if (p.measures && THREAD == 0) {
        ranges[2 * GROUP] = low;
        ranges[2 * GROUP + 1] = high;
    }
    if (p.measures)
        return;
    float scale = high + low == 0 ? 1 : (high + low) / 255;
    gpu_quantization to = quantization_of(GPU_UINT8, scale, saturate_code(rintf(low / scale), 0));
    if (ITEM == 0) {
        *(GLOBAL float *)POINTER(3) = scale;
        *(GLOBAL unsigned char *)POINTER(4) = (unsigned char)to.zero;
    }
    for (int i = ITEM; i < fours; i += threads)
        store_quantized(POINTER(0), 4 * i, p.count - 4 * i, to,
                        load_four(POINTER(1), 4 * i, 1, p.count - 4 * i, GPU_FLOAT32));
}
