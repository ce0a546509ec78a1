/* The normalisations that compute statistics for each row. Lanes share a row as in reduce.cl. */

/* The scales or biases of four elements of a row. */
FUNCTION float4 load_affine(GLOBAL const char *data, const normalize_arguments *p, row_share own,
                            int at, int type) {
    int start = own.row % p->groups * (own.length / p->repeats);
    if (p->repeats == 1)
        return load_four(data, start + at, 1, own.length - at, type);
    float4 x = splat(0);
    NO_UNROLL
    for (int i = at; i < at + 4; i++)
        x = make_float4(x.y, x.z, x.w,
                        load_float(data, start + min(i, own.length - 1) / p->repeats, type));
    return x;
}

/* `sum` is that of a row's magnitudes for DIVISOR_L1, and otherwise that of its squares. */
FUNCTION float inverse_divisor(const normalize_arguments *p, float sum) {
    float count = (float)p->rows.length;
    if (p->divisor == DIVISOR_ROOT)
        return 1 / sqrtf(sum / count + p->epsilon);
    if (p->divisor == DIVISOR_DEVIATION)
        return 1 / (sqrtf(sum / count) + p->epsilon);
    return sum == 0 ? 0 : 1 / (p->divisor == DIVISOR_L1 ? sum : sqrtf(sum));
}

FUNCTION float4 apply_affine(GLOBAL const char *scales, GLOBAL const char *biases,
                             const normalize_arguments *p, row_share own, int at, float4 x) {
    if (!p->has_scale)
        return x;
    return multiply_add(x, load_affine(scales, p, own, at, p->scale_type),
                        p->has_bias ? load_affine(biases, p, own, at, p->bias_type) : splat(0));
}

/* This takes rows of any length, and reads each three times. */
KERNEL(normalize, normalize_arguments) {
    SHARED float found[GROUP_SIZE];
    row_share own = share_of_thread(&p.rows);
    /* This divisor's epsilon is too small to hide the mean's rounding. Summing the differences from
     * the first element gives a constant row its exact mean. */
    float mean = p.divisor == DIVISOR_DEVIATION && own.length > 0
                     ? load_float(POINTER(1), own.from, p.rows.type)
                     : 0;
    mean += reduce_row(POINTER(1), found, &p.rows, own, REDUCE_SUM, mean) / (float)p.rows.length;
    mean = p.centers ? mean : 0;
    float sum = reduce_row(POINTER(1), found, &p.rows, own,
                           p.divisor == DIVISOR_L1 ? REDUCE_L1 : REDUCE_SUM_SQUARE, mean);
    float4 factor = splat(inverse_divisor(&p, sum));
    FOR_EACH_FOUR(at, p.rows, own) {
        float4 x = times(less(load_share(POINTER(1), &p.rows, own, at), mean), factor);
        store_share(POINTER(0), POINTER(7), &p.rows, own.to + at, own.length - at,
                    apply_affine(POINTER(2), POINTER(3), &p, own, at, x));
    }
}

/* Sums a lane's `count` elements less `center`, or their squares. Its fours are `pitch` apart. */
FUNCTION float sum_held(const float4 *held, int count, int pitch, float center, int squares) {
    float sum = 0;
    UNROLL
    for (int i = 0; i < LAYER_NORM_FOURS; i++) {
        float4 x = less(held[i], center);
        if (i * pitch < count)
            sum += combine_four(REDUCE_SUM, squares ? times(x, x) : x, count - i * pitch);
    }
    return sum;
}

/* This reads each term once, and keeps the row in the registers of its lanes. */
KERNEL(layer_norm, layer_norm_arguments) {
    SHARED float found[GROUP_SIZE];
    const gpu_rows *rows = &p.norm.rows;
    row_share own = share_of_thread(rows);
    int first = 4 * own.lane, pitch = 4 * rows->lanes, count = own.length - first;
    float4 held[LAYER_NORM_FOURS];
    UNROLL
    for (int i = 0; i < LAYER_NORM_FOURS; i++)
        held[i] = splat(0);
    NO_UNROLL
    for (int t = 0; t < p.term_count && count > 0; t++) {
        const gpu_term *term = &p.terms[t];
        GLOBAL const char *data = t == 0 ? POINTER(1) : t == 1 ? POINTER(4) : POINTER(5);
        int start = offset_in(&rows->space, term->strides, own.row) + first * term->step;
        UNROLL
        for (int i = 0; i < LAYER_NORM_FOURS; i++)
            if (i * pitch < count)
                held[i] = plus(held[i], load_four(data, start + i * pitch * term->step, term->step,
                                                  count - i * pitch, term->type));
    }
    float sum = combine_lanes(found, rows, own, REDUCE_SUM, sum_held(held, count, pitch, 0, 0));
    float mean = p.norm.centers ? sum / (float)rows->length : 0;
    sum = combine_lanes(found, rows, own, REDUCE_SUM, sum_held(held, count, pitch, mean, 1));
    float4 factor = splat(inverse_divisor(&p.norm, sum));
    NO_UNROLL
    FOR_EACH_FOUR(at, *rows, own) {
        if (p.keeps_sum)
            store_four(POINTER(6), own.to + at, own.length - at, p.sum_type, held[0]);
        store_share(POINTER(0), POINTER(7), rows, own.to + at, own.length - at,
                    apply_affine(POINTER(2), POINTER(3), &p.norm, own, at,
                                 times(less(held[0], mean), factor)));
        shift_down(held, LAYER_NORM_FOURS, 1);
    }
}
