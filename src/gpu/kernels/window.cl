/* Depthwise convolution and pooling. Each thread takes four channels of a pixel. */

/* A thread makes DEPTHWISE_COLUMNS neighbouring pixels from each weight that it loads. */
KERNEL(depthwise, depthwise_arguments) {
    if (ITEM >= p.count)
        return;
    const gpu_window_axis *deep = &p.window.depth, *down = &p.window.height;
    const gpu_window_axis *across = &p.window.width;
    int channels = p.window.channels, fours = pieces_of(channels, 4);
    int runs = pieces_of(across->output, DEPTHWISE_COLUMNS);
    int channel = ITEM % fours * 4, count = channels - channel;
    int column = ITEM / fours % runs * DEPTHWISE_COLUMNS, line = ITEM / fours / runs;
    int slice = line / down->output, sample = slice / deep->output;
    int front = slice % deep->output * deep->stride - deep->pad;
    int top = line % down->output * down->stride - down->pad;
    int left = column * across->stride - across->pad;
    float4 sums[DEPTHWISE_COLUMNS];
    UNROLL
    for (int i = 0; i < DEPTHWISE_COLUMNS; i++)
        sums[i] = splat(0);
    NO_UNROLL
    for (int tap_row = 0; tap_row < deep->taps * down->taps; tap_row++) {
        int tap_slice = deep->taps > 1 ? tap_row / down->taps : 0;
        int z = front + tap_slice * deep->dilation;
        int y = top + (tap_row - tap_slice * down->taps) * down->dilation;
        if (z < 0 || z >= deep->input || y < 0 || y >= down->input)
            continue;
        int start =
            ((sample * deep->input + z) * down->input + y) * across->input * channels + channel;
        NO_UNROLL
        for (int tap = 0; tap < across->taps; tap++) {
            float4 weight =
                load_four(POINTER(2), (tap_row * across->taps + tap) * channels + channel, 1, count,
                          p.weight_type);
            UNROLL
            for (int i = 0; i < DEPTHWISE_COLUMNS; i++) {
                int x = left + i * across->stride + tap * across->dilation;
                if (x >= 0 && x < across->input)
                    sums[i] =
                        multiply_add(load_four(POINTER(1), start + x * channels, 1, count, p.type),
                                     weight, sums[i]);
            }
        }
    }
    NO_UNROLL
    for (int i = column; i < min(column + DEPTHWISE_COLUMNS, across->output); i++) {
        int pixel = line * across->output + i;
        store_four(POINTER(0), pixel * channels + channel, count, p.result_type,
                   epilogue_four(&p.epilogue, OPERANDS, pixel, channel, count, sums[0]));
        shift_down(sums, DEPTHWISE_COLUMNS, 1);
    }
}

/* How many taps of the window that starts at `start` lie before `end`. */
FUNCTION int taps_before(const gpu_window_axis *axis, int start, int end) {
    return end > start ? min(pieces_of(end - start, axis->dilation), axis->taps) : 0;
}

/* Where the maximum lies once `x` has been seen at `place`. It is -1 before the first element, and
 * the first of equal numbers or of NaNs wins. */
FUNCTION int place_of_maximum(int so_far, float maximum, int place, float x) {
    return so_far < 0 || (!(x <= maximum) && maximum == maximum) ? place : so_far;
}

KERNEL(pool, pool_arguments) {
    if (ITEM >= p.count)
        return;
    const gpu_window_axis *deep = &p.window.depth, *down = &p.window.height;
    const gpu_window_axis *across = &p.window.width;
    int channels = p.window.channels, fours = pieces_of(channels, 4);
    int channel = ITEM % fours * 4, pixel = ITEM / fours, line = pixel / across->output;
    int slice = line / down->output, sample = slice / deep->output;
    int front = slice % deep->output * deep->stride - deep->pad;
    int top = line % down->output * down->stride - down->pad;
    int left = pixel % across->output * across->stride - across->pad;
    int first_slice = taps_before(deep, front, 0),
        end_slice = taps_before(deep, front, deep->input);
    int first_row = taps_before(down, top, 0), end_row = taps_before(down, top, down->input);
    int first = taps_before(across, left, 0), end = taps_before(across, left, across->input);
    float4 y = splat(p.is_maximum ? -INFINITY : 0);
    int places[4] = {-1, -1, -1, -1};
    for (int tap_slice = first_slice; tap_slice < end_slice; tap_slice++) {
        int z = front + tap_slice * deep->dilation;
        for (int tap_row = first_row; tap_row < end_row; tap_row++) {
            int row = top + tap_row * down->dilation;
            int start = ((sample * deep->input + z) * down->input + row) * across->input;
            for (int tap = first; tap < end; tap++) {
                int column = left + tap * across->dilation;
                float4 x = load_quantized(POINTER(1), (start + column) * channels + channel, 1,
                                          channels - channel, quantization_of(p.type, 1, 0));
                if (p.gives_places) {
                    int place = z * p.place_strides[0] + row * p.place_strides[1] +
                                column * p.place_strides[2];
                    places[0] = place_of_maximum(places[0], y.x, place, x.x);
                    places[1] = place_of_maximum(places[1], y.y, place, x.y);
                    places[2] = place_of_maximum(places[2], y.z, place, x.z);
                    places[3] = place_of_maximum(places[3], y.w, place, x.w);
                }
                y = p.is_maximum ? larger_four(y, x) : multiply_add(splat(1), x, y);
            }
        }
    }
    int plane = deep->input * down->input * across->input;
    UNROLL
    for (int i = 0; i < 4; i++)
        if (p.gives_places && channel + i < channels)
            store_bits(POINTER(2), pixel * channels + channel + i, 8,
                       places[i] < 0 ? -1 : (sample * channels + channel + i) * plane + places[i]);
    if (!p.is_maximum) {
        /* With ceil_mode a window may also run past the padding, which never counts. */
        float taps = p.counts_padding
                         ? (float)taps_before(deep, front, deep->input + p.pads_after[0]) *
                               (float)taps_before(down, top, down->input + p.pads_after[1]) *
                               (float)taps_before(across, left, across->input + p.pads_after[2])
                         : (float)(end_slice - first_slice) * (float)(end_row - first_row) *
                               (float)(end - first);
        taps = larger(taps, 1); /* a window that holds only padding gives 0 */
        y = make_float4(y.x / taps, y.y / taps, y.z / taps, y.w / taps);
    }
    store_quantized(POINTER(0), pixel * channels + channel, channels - channel,
                    quantization_of(p.result_type, 1, 0), y);
}
