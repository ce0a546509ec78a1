/* GridSample, RoiAlign and DeformConv read an image at coordinates that only the run knows. */

/* `count` is the number of channels from `channel` on. */
typedef struct sampled_item {
    int sample, point, channel, count;
} sampled_item;

/* Neighbouring threads take items that are neighbours in the result. */
FUNCTION sampled_item sampled_item_of(const gpu_sampling *s, int item) {
    int fours = pieces_of(s->channels, 4), within = item % (fours * s->points);
    int channel = 4 * (s->is_channels_last ? within % fours : within / s->points);
    sampled_item own = {item / (fours * s->points),
                        s->is_channels_last ? within / fours : within % s->points, channel,
                        s->channels - channel};
    return own;
}

FUNCTION void store_sampled(GLOBAL char *y, const gpu_sampling *s, sampled_item own, float4 x) {
    int start = own.sample * s->channels * s->points;
    if (s->is_channels_last) {
        store_four(y, start + own.point * s->channels + own.channel, own.count, s->type, x);
        return;
    }
    NO_UNROLL
    for (int i = 0; i < min(own.count, 4); i++) {
        store_float(y, start + (own.channel + i) * s->points + own.point, s->type, x.x);
        x = make_float4(x.y, x.z, x.w, 0);
    }
}

/* Brings any number into [low, high]. NaN gives `low`. */
FUNCTION float confine(float x, float low, float high) {
    return x > high ? high : x > low ? x : low;
}

/* GridSample --------------------------------------------------------------------------------- */

#define FARTHEST_PIXEL 4503599627370496.0F /* 2^52, as on the CPU */

/* The input position that stands for `index`; -1 for a zero. */
FUNCTION int grid_source(const grid_sample_arguments *p, wide index, int size) {
    if (index >= 0 && index < size)
        return (int)index;
    if (p->padding == GRID_ZEROS)
        return -1;
    if (p->padding == GRID_BORDER || size == 1)
        return index < 0 ? 0 : size - 1;
    wide period = 2 * (wide)(size - p->aligns_corners);
    index = (index < 0 ? -index - !p->aligns_corners : index) % period;
    return (int)(index < size ? index : period - index - !p->aligns_corners);
}

/* The cubic weights are Keys', with a = -0.75. */
FUNCTION float grid_weight(int tap_bits, float distance) {
    float d = fabsf(distance);
    if (tap_bits < 2)
        return tap_bits == 0 ? 1 : 1 - d;
    return d <= 1 ? (1.25F * d - 2.25F) * d * d + 1 : -0.75F * (d - 1) * (d - 2) * (d - 2);
}

KERNEL(grid_sample, grid_sample_arguments) {
    const gpu_sampling *s = &p.image;
    if (ITEM >= s->count)
        return;
    sampled_item own = sampled_item_of(s, ITEM);
    int point = offset_in(&p.points, p.point_strides, own.sample * s->points + own.point);
    int taps = 1 << p.tap_bits, is_nan = 0;
    float coordinates[MAX_SAMPLED_AXES];
    UNROLL
    for (int axis = 0; axis < MAX_SAMPLED_AXES; axis++) {
        coordinates[axis] = 0;
        if (axis >= s->rank)
            continue;
        float given =
            load_float(POINTER(2), point + (s->rank - 1 - axis) * p.coordinate_stride, p.grid_type);
        /* A true fma rounds once, as the CPU does, so both take the same nearest pixel. */
        float at = exact_fma(given, 0.5F * (float)(s->sizes[axis] - p.aligns_corners),
                             0.5F * (float)(s->sizes[axis] - 1));
        is_nan |= at != at;
        at = confine(at, -FARTHEST_PIXEL, FARTHEST_PIXEL);
        coordinates[axis] = taps == 1 ? rintf(at) : at;
    }
    float4 sum = splat(is_nan && taps > 1 ? NAN : 0);
    NO_UNROLL
    for (int number = 0; number < 1 << (p.tap_bits * s->rank); number++) {
        int at = own.sample * s->sample_stride + own.channel * s->channel_stride, is_inside = 1;
        float weight = 1;
        UNROLL
        for (int axis = 0; axis < MAX_SAMPLED_AXES; axis++) {
            if (axis >= s->rank)
                continue;
            int shift = (number >> (p.tap_bits * axis)) % taps - (taps == 4);
            float whole = floorf(coordinates[axis]);
            int index = grid_source(&p, (wide)whole + shift, s->sizes[axis]);
            is_inside &= index >= 0;
            at += max(index, 0) * s->strides[axis];
            weight *= grid_weight(p.tap_bits, (float)shift - (coordinates[axis] - whole));
        }
        if (is_inside)
            sum =
                multiply_add(splat(weight),
                             load_four(POINTER(1), at, s->channel_stride, own.count, s->type), sum);
    }
    store_sampled(POINTER(0), s, own, sum);
}

/* RoiAlign ----------------------------------------------------------------------------------- */

#define MOST_BIN_SAMPLES 9223372036854775808.0F /* 2^63, as on the CPU */
#define LAST_BIN_SAMPLE 1073741824.0F           /* 2^30, which fits an int */

/* One bin's samples along one axis. Only those from `first` up to `end` can touch the image, which
 * bounds the work for a region of any size. */
typedef struct bin_samples {
    float start, spacing, count;
    int first, end;
} bin_samples;

/* `axis` is 0 for height and 1 for width. */
FUNCTION bin_samples samples_of_bin(const roi_align_arguments *p, GLOBAL const char *regions,
                                    int region, int axis, int bin) {
    int at = region * p->region_stride + (1 - axis) * p->coordinate_stride;
    float low = load_float(regions, at, p->image.type);
    float high = load_float(regions, at + 2 * p->coordinate_stride, p->image.type);
    float extent = (high - low) * p->scale;
    if (!p->is_half_pixel && !(extent > 1))
        extent = 1;
    float bins = (float)(axis == 0 ? p->bins_down : p->bins_across), width = extent / bins;
    /* OpenCL's division may be inexact, and must not add a sample to a bin of a whole width. */
    float needed = ceilf(width) - (float)((ceilf(width) - 1) * bins >= extent);
    bin_samples result;
    result.count =
        p->sampling_ratio > 0 ? (float)p->sampling_ratio : confine(needed, 0, MOST_BIN_SAMPLES);
    result.spacing = width / larger(result.count, 1);
    result.start = low * p->scale - 0.5F * (float)p->is_half_pixel + (float)bin * width +
                   0.5F * result.spacing;
    float end = smaller(result.count, LAST_BIN_SAMPLE), size = (float)p->image.sizes[axis];
    int ascends = result.spacing > 0;
    result.first = ascends ? (int)confine((-1 - result.start) / result.spacing - 1, 0, end) : 0;
    result.end = (int)(ascends ? confine((size - result.start) / result.spacing + 2, 0, end) : end);
    return result;
}

/* The pixel before a sample and the weight of the one after it. Outside the image the index is -1.
 */
FUNCTION gpu_tap locate_sample(bin_samples samples, int number, int size) {
    float at = samples.start + (float)number * samples.spacing;
    gpu_tap tap = {-1, 0};
    if (at >= -1 && at <= (float)size) {
        tap.index = min((int)larger(at, 0), size - 1);
        tap.weight = at > 0 && tap.index < size - 1 ? at - (float)tap.index : 0;
    }
    return tap;
}

/* The maximum is over the weighted corners of each sample. A sample outside counts as 0. */
KERNEL(roi_align, roi_align_arguments) {
    const gpu_sampling *s = &p.image;
    if (ITEM >= s->count)
        return;
    sampled_item own = sampled_item_of(s, ITEM);
    wide index = load_bits(POINTER(3), own.sample * p.index_stride, 8);
    if (index < 0 || index >= p.batch) {
        record_fault(POINTER(4), index, p.batch);
        store_sampled(POINTER(0), s, own, splat(0));
        return;
    }
    int start = (int)index * s->sample_stride + own.channel * s->channel_stride;
    bin_samples down = samples_of_bin(&p, POINTER(2), own.sample, 0, own.point / p.bins_across);
    bin_samples across = samples_of_bin(&p, POINTER(2), own.sample, 1, own.point % p.bins_across);
    float4 y = splat(p.takes_max ? -INFINITY : 0);
    wide inside = 0;
    for (int i = down.first; i < down.end; i++) {
        gpu_tap row = locate_sample(down, i, s->sizes[0]);
        for (int j = across.first; row.index >= 0 && j < across.end; j++) {
            gpu_tap column = locate_sample(across, j, s->sizes[1]);
            inside += column.index >= 0;
            NO_UNROLL
            for (int corner = 0; column.index >= 0 && corner < 4; corner++) {
                int at = start + min(row.index + corner / 2, s->sizes[0] - 1) * s->strides[0] +
                         min(column.index + corner % 2, s->sizes[1] - 1) * s->strides[1];
                float4 weight = splat((corner / 2 ? row.weight : 1 - row.weight) *
                                      (corner % 2 ? column.weight : 1 - column.weight));
                float4 x = load_four(POINTER(1), at, s->channel_stride, own.count, s->type);
                y = p.takes_max ? larger_four(y, times(weight, x)) : multiply_add(weight, x, y);
            }
        }
    }
    float total = larger(down.count * across.count, 1);
    if (!p.takes_max)
        y = times(y, splat(1 / total));
    else if ((float)inside < total)
        y = larger_four(y, splat(0));
    store_sampled(POINTER(0), s, own, y);
}

/* DeformConv --------------------------------------------------------------------------------- */

/* The pixel before a tap that has been moved, and the weight of the one after it. The offset is
 * split first, so that a large position costs its fraction no bits. */
FUNCTION gpu_tap move_tap(const gpu_window_axis *axis, int position, int tap, float offset) {
    float moved = confine(offset, -4e9F, 4e9F), whole = floorf(moved);
    wide index = (wide)whole + (position * axis->stride - axis->pad + tap * axis->dilation);
    gpu_tap result = {index < -1 || index >= axis->input ? -2 : (int)index, moved - whole};
    return result;
}

/* Samples the patches of a convolution, linearly and with zeros around the image. */
KERNEL(deform, deform_arguments) {
    if (ITEM >= p.count)
        return;
    const gpu_window *w = &p.window;
    int width = w->channels / p.offset_groups, fours = pieces_of(width, 4);
    int taps = w->depth.taps * w->height.taps * w->width.taps;
    int group = ITEM / fours % p.offset_groups, patch = ITEM / fours / p.offset_groups;
    int channel = group * width + ITEM % fours * 4, count = width - ITEM % fours * 4;
    int pixel = patch / taps, tap = patch % taps;
    int field = (pixel * p.offset_groups + group) * taps + tap, is_nan = 0;
    gpu_tap moved[3]; /* from the innermost axis */
    int sizes[3];
    UNROLL
    for (int i = 0; i < 3; i++) {
        const gpu_window_axis *axis = i == 0 ? &w->width : i == 1 ? &w->height : &w->depth;
        float offset =
            i < p.rank ? load_float(POINTER(2), (field + 1) * p.rank - 1 - i, p.type) : 0;
        is_nan |= offset != offset;
        moved[i] = move_tap(axis, pixel % axis->output, tap % axis->taps, offset);
        sizes[i] = axis->input;
        pixel /= axis->output;
        tap /= axis->taps;
    }
    float4 sum = splat(is_nan ? NAN : 0);
    NO_UNROLL
    for (int corner = 0; corner < 1 << p.rank; corner++) {
        int at = pixel, is_inside = 1; /* `pixel` is now the sample */
        float weight = 1;
        UNROLL
        for (int i = 2; i >= 0; i--) {
            int is_after = corner >> i & 1, index = moved[i].index + is_after;
            is_inside &= index >= 0 && index < sizes[i];
            at = at * sizes[i] + (is_inside ? index : 0);
            weight *= is_after ? moved[i].weight : 1 - moved[i].weight;
        }
        if (is_inside)
            sum = multiply_add(splat(weight),
                               load_four(POINTER(1), at * w->channels + channel, 1, count, p.type),
                               sum);
    }
    if (p.has_mask)
        sum = times(sum, splat(load_float(POINTER(3), field, p.type)));
    store_four(POINTER(0), patch * w->channels + channel, count, p.type, sum);
}
