/* DynamicQuantizeLinear. */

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
