/* Resize, Pad and Tile. The host lists, for each position of each axis, the inputs that it reads.
 */

/* Returns where the item starts in the input along the axes without taps, and sets each other
 * axis's first entry in the table. `is_outside` says that the item gets the fill value. */
FUNCTION int find_taps(const resample_arguments *p, GLOBAL const gpu_tap *table, int item,
                       int *entries, int *is_outside) {
    int start = 0;
    *is_outside = 0;
    UNROLL
    for (int i = 0; i < SPACE_RANK; i++) {
        entries[i] = 0;
        if (i >= p->rank)
            continue;
        const gpu_resampled_axis *axis = &p->axes[i];
        int position = item % axis->size * (i == 0 ? p->width : 1);
        item /= axis->size;
        if (axis->taps == 0) {
            start += position * axis->stride;
        } else {
            entries[i] = axis->first_tap + position * axis->taps;
            *is_outside |= table[entries[i]].index < 0;
        }
    }
    return start;
}

/* Combines one tap of each axis into an offset in the input and a weight. `number` counts the
 * combinations. */
FUNCTION gpu_tap combine_taps(const resample_arguments *p, GLOBAL const gpu_tap *table,
                              const int *entries, int number) {
    gpu_tap combined = {0, 1};
    UNROLL
    for (int i = 0; i < SPACE_RANK; i++) {
        int taps = p->axes[i].taps;
        if (taps > 0) {
            gpu_tap own = table[entries[i] + number % taps];
            number /= taps;
            combined.index += own.index * p->axes[i].stride;
            combined.weight *= own.weight;
        }
    }
    return combined;
}

/* Copies elements of any size. Each axis has at most one tap. */
KERNEL(remap, resample_arguments) {
    if (ITEM >= p.count)
        return;
    GLOBAL const gpu_tap *table = (GLOBAL const gpu_tap *)POINTER(2);
    int entries[SPACE_RANK], is_outside, size = p.element_size;
    int from = find_taps(&p, table, ITEM, entries, &is_outside);
    int column = ITEM % p.axes[0].size * p.width, to = ITEM / p.axes[0].size * p.length + column;
    wide fill = is_outside && p.has_fill ? load_bits(POINTER(3), 0, size) : 0;
    if (!is_outside)
        from += combine_taps(&p, table, entries, 0).index;
    for (int i = 0; i < min(p.width, p.length - column); i++)
        store_bits(POINTER(0), to + i, size,
                   is_outside ? fill : load_bits(POINTER(1), from + i * p.axes[0].stride, size));
}

/* Sums over every axis in one pass, so that a 16-bit result is rounded only once. */
KERNEL(interpolate, resample_arguments) {
    if (ITEM >= p.count)
        return;
    GLOBAL const gpu_tap *table = (GLOBAL const gpu_tap *)POINTER(2);
    int entries[SPACE_RANK], is_outside, type = p.type;
    int start = find_taps(&p, table, ITEM, entries, &is_outside);
    int column = ITEM % p.axes[0].size * p.width, count = min(p.width, p.length - column);
    float4 sum = splat(is_outside && p.has_fill ? load_float(POINTER(3), 0, type) : 0);
    NO_UNROLL
    for (int number = 0; !is_outside && number < p.taps; number++) {
        gpu_tap tap = combine_taps(&p, table, entries, number);
        sum = multiply_add(splat(tap.weight),
                           load_four(POINTER(1), start + tap.index, p.axes[0].stride, count, type),
                           sum);
    }
    store_four(POINTER(0), ITEM / p.axes[0].size * p.length + column, count, type, sum);
}
