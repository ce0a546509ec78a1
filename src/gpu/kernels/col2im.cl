/* The second half of ConvTranspose. A matmul has made each input pixel's product with each tap, and
 * a thread adds those that land on four channels of its output pixel. */

/* The input positions from `first` up to `end` can reach an output position, which lies `reach`
 * after the first tap of input 0. */
typedef struct scatter_sources {
    int first, end, reach;
} scatter_sources;

FUNCTION scatter_sources sources_of(const gpu_window_axis *axis, int position) {
    int reach = position + axis->pad;
    scatter_sources sources = {
        pieces_of(max(reach - (axis->taps - 1) * axis->dilation, 0), axis->stride),
        min(reach / axis->stride + 1, axis->input), reach};
    return sources;
}

/* The tap through which this input reaches the output, or -1 if the output lies between two. */
FUNCTION int tap_from(const gpu_window_axis *axis, scatter_sources sources, int input) {
    int distance = sources.reach - input * axis->stride;
    return distance % axis->dilation == 0 ? distance / axis->dilation : -1;
}

KERNEL(col2im, col2im_arguments) {
    if (ITEM >= p.count)
        return;
    const gpu_window_axis *deep = &p.window.depth, *down = &p.window.height;
    const gpu_window_axis *across = &p.window.width;
    int fours = pieces_of(p.group_channels, 4), groups = p.window.channels / p.group_channels;
    int own = ITEM % fours * 4, count = p.group_channels - own, group = ITEM / fours % groups;
    int pixel = ITEM / fours / groups, line = pixel / across->output, slice = line / down->output;
    int taps = deep->taps * down->taps * across->taps;
    scatter_sources slices = sources_of(deep, slice % deep->output);
    scatter_sources rows = sources_of(down, line % down->output);
    scatter_sources columns = sources_of(across, pixel % across->output);
    float4 sum = splat(0);
    for (int z = slices.first; z < slices.end; z++) {
        int tap_slice = tap_from(deep, slices, z);
        for (int y = rows.first; tap_slice >= 0 && y < rows.end; y++) {
            int tap_row = tap_from(down, rows, y);
            int input_line = (slice / deep->output * deep->input + z) * down->input + y;
            for (int x = columns.first; tap_row >= 0 && x < columns.end; x++) {
                int tap = tap_from(across, columns, x);
                if (tap < 0)
                    continue;
                int at = (group * p.input_pixels + input_line * across->input + x) * taps +
                         (tap_slice * down->taps + tap_row) * across->taps + tap;
                sum = multiply_add(
                    splat(1),
                    load_four(POINTER(1), at * p.group_channels + own, 1, count, GPU_FLOAT32), sum);
            }
        }
    }
    int channel = group * p.group_channels + own;
    store_four(POINTER(0), pixel * p.window.channels + channel, count, p.type,
               epilogue_four(&p.epilogue, OPERANDS, pixel, channel, count, sum));
}
