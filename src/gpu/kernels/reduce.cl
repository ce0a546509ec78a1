/* Reductions and softmax. The threads that share a row are its lanes. They take four
 * elements each in turn, and then combine their results in local memory. */

typedef struct row_share {
    int row, lane;
    int first_thread, thread_step; /* of the row's lanes */
    int to, from;                  /* where the row starts */
    int length;                    /* 0 for a thread past the last row */
} row_share;

FUNCTION row_share share_of_thread(const gpu_rows *rows) {
    int together = GROUP_SIZE / rows->lanes;
    int place = rows->goes_across ? THREAD % together : THREAD / rows->lanes;
    row_share own = {GROUP * together + place,
                     rows->goes_across ? THREAD / together : THREAD % rows->lanes,
                     rows->goes_across ? place : place * rows->lanes,
                     rows->goes_across ? together : 1,
                     0,
                     0,
                     0};
    if (own.row < rows->space.count) {
        own.to = offset_in(&rows->space, rows->strides[0], own.row);
        own.from = offset_in(&rows->space, rows->strides[1], own.row);
        own.length = rows->length;
    }
    return own;
}

#define FOR_EACH_FOUR(at, rows, own)                                                               \
    for (int at = 4 * (own).lane; at < (own).length; at += 4 * (rows).lanes)

FUNCTION float4 load_share(GLOBAL const char *x, const gpu_rows *rows, row_share own, int at) {
    return load_four(x, own.from + at * rows->step, rows->step, own.length - at, rows->type);
}

FUNCTION void store_share(GLOBAL char *y, GLOBAL char *flag, const gpu_rows *rows, int at,
                          int count, float4 x) {
    if (rows->checks_range)
        check_range(flag, count, x);
    store_four(y, at, count, rows->result_type, x);
}

FUNCTION float neutral(int code) {
    return code == REDUCE_MAX       ? -INFINITY
           : code == REDUCE_MIN     ? INFINITY
           : code == REDUCE_PRODUCT ? 1
                                    : 0;
}

FUNCTION float combine(int code, float x, float y) {
    return code == REDUCE_MAX       ? larger(x, y)
           : code == REDUCE_MIN     ? smaller(x, y)
           : code == REDUCE_PRODUCT ? x * y
                                    : x + y;
}

/* Combines the first `count` elements, of which there is at least one. */
FUNCTION float combine_four(int code, float4 x, int count) {
    float none = neutral(code);
    return combine(code, combine(code, x.x, count > 1 ? x.y : none),
                   combine(code, count > 2 ? x.z : none, count > 3 ? x.w : none));
}

/* Gives every lane the row's result. All threads of the work-group must call it. */
FUNCTION float combine_lanes(LOCAL float *found, const gpu_rows *rows, row_share own, int code,
                             float x) {
    found[THREAD] = x;
    BARRIER();
    if (own.lane < 16) {
        for (int lane = own.lane + 16; lane < rows->lanes; lane += 16)
            x = combine(code, x, found[own.first_thread + lane * own.thread_step]);
        found[THREAD] = x;
    }
    BARRIER();
    x = neutral(code);
    for (int lane = 0; lane < min(rows->lanes, 16); lane++)
        x = combine(code, x, found[own.first_thread + lane * own.thread_step]);
    BARRIER();
    return x;
}

FUNCTION float4 less(float4 x, float y) {
    return make_float4(x.x - y, x.y - y, x.z - y, x.w - y);
}

FUNCTION float4 exp_of_four(float4 x) {
    return make_float4(expf(x.x), expf(x.y), expf(x.z), expf(x.w));
}

/* Reduces the row, with `center` subtracted from each element and no final division or root. */
FUNCTION float reduce_row(GLOBAL const char *data, LOCAL float *found, const gpu_rows *rows,
                          row_share own, int code, float center) {
    float result = neutral(code);
    FOR_EACH_FOUR(at, *rows, own) {
        float4 x = less(load_share(data, rows, own, at), center);
        if (code == REDUCE_SUM_SQUARE || code == REDUCE_L2)
            x = times(x, x);
        else if (code == REDUCE_L1)
            x = make_float4(fabsf(x.x), fabsf(x.y), fabsf(x.z), fabsf(x.w));
        else if (code == REDUCE_LOG_SUM_EXP)
            x = exp_of_four(x);
        result = combine(code, result, combine_four(code, x, own.length - at));
    }
    return combine_lanes(found, rows, own, code, result);
}

KERNEL(reduce, reduce_arguments) {
    SHARED float found[GROUP_SIZE];
    row_share own = share_of_thread(&p.rows);
    float largest = 0;
    if (p.code == REDUCE_LOG_SUM_EXP)
        largest = reduce_row(POINTER(1), found, &p.rows, own, REDUCE_MAX, 0);
    float result = reduce_row(POINTER(1), found, &p.rows, own, p.code, largest);
    if (p.code == REDUCE_LOG_SUM || p.code == REDUCE_LOG_SUM_EXP)
        result = fabsf(largest) < INFINITY ? largest + logf(result) : largest;
    if (own.lane == 0 && own.row < p.rows.space.count)
        store_share(POINTER(0), POINTER(7), &p.rows, own.to, 1,
                    splat(p.code == REDUCE_MEAN ? result / (float)p.rows.length
                          : p.code == REDUCE_L2 ? sqrtf(result)
                                                : result));
}

KERNEL(softmax, softmax_arguments) {
    SHARED float found[GROUP_SIZE];
    row_share own = share_of_thread(&p.rows);
    float largest = reduce_row(POINTER(1), found, &p.rows, own, REDUCE_MAX, 0), sum = 0;
    FOR_EACH_FOUR(at, p.rows, own) {
        float4 x = less(load_share(POINTER(1), &p.rows, own, at), largest);
        sum += combine_four(REDUCE_SUM, exp_of_four(x), own.length - at);
    }
    sum = combine_lanes(found, &p.rows, own, REDUCE_SUM, sum);
    FOR_EACH_FOUR(at, p.rows, own) {
        float4 x = less(load_share(POINTER(1), &p.rows, own, at), largest);
        store_share(POINTER(0), POINTER(7), &p.rows, own.to + at, own.length - at,
                    p.takes_log ? less(x, logf(sum)) : times(exp_of_four(x), splat(1 / sum)));
    }
}
