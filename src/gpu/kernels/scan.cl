/* Searches, integer reductions and running sums and products. Lanes share a row, as they do in
 * reduce.cl. */

#define NAN_KEY 0x7FFFFFFF

/* Gives a key that compares as the element does. Both zeros have one key, and so has every NaN,
 * above infinity. */
FUNCTION wide order_key(GLOBAL const char *data, int at, map_type type) {
    if (type.kind != CLASS_FLOAT)
        return load_integer(data, at, type);
    int bits = (int)load_bits(data, at, type.size);
    int magnitude = bits & (type.size == 2 ? 0x7FFF : 0x7FFFFFFF);
    if (magnitude > (type.float_type == GPU_FLOAT16 ? 0x7C00
                     : type.size == 2               ? 0x7F80
                                                    : 0x7F800000))
        return NAN_KEY;
    return bits < 0 ? -magnitude : magnitude;
}

/* The result for part of a row. The place is -1 if that part has no elements. */
typedef struct partial_result {
    wide value;
    int place;
} partial_result;

/* A search looks for the largest key, and a NaN wins it in both directions. */
FUNCTION wide wide_term(const reduce_wide_arguments *p, wide x) {
    if (p->gives_place)
        return p->code == REDUCE_MAX || (p->type.kind == CLASS_FLOAT && x == NAN_KEY) ? x : ~x;
    if (p->code == REDUCE_SUM_SQUARE)
        return map_integers(MAP_MULTIPLY, x, x);
    return p->code == REDUCE_L1 && x < 0 ? map_integers(MAP_NEGATE, x, 0) : x;
}

FUNCTION partial_result join_partials(const reduce_wide_arguments *p, partial_result x, wide value,
                                      int place) {
    if (place < 0)
        return x;
    int wins = value > x.value || (value == x.value && (place > x.place) == p->takes_last);
    if (x.place < 0 || (p->gives_place && wins)) {
        x.value = value;
        x.place = place;
    } else if (!p->gives_place) {
        x.value = map_integers(p->code == REDUCE_MAX       ? MAP_MAX
                               : p->code == REDUCE_MIN     ? MAP_MIN
                               : p->code == REDUCE_PRODUCT ? MAP_MULTIPLY
                                                           : MAP_ADD,
                               x.value, value);
    }
    return x;
}

KERNEL(reduce_wide, reduce_wide_arguments) {
    SHARED wide values[GROUP_SIZE];
    SHARED int places[GROUP_SIZE];
    row_share own = share_of_thread(&p.rows);
    partial_result result = {0, -1};
    for (int at = own.lane; at < own.length; at += p.rows.lanes) {
        wide x = order_key(POINTER(1), own.from + at * p.rows.step, p.type);
        result = join_partials(&p, result, wide_term(&p, x), at);
    }
    values[THREAD] = result.value;
    places[THREAD] = result.place;
    BARRIER();
    if (own.lane != 0 || own.length == 0)
        return;
    for (int lane = 1; lane < p.rows.lanes; lane++) {
        int other = THREAD + lane * own.thread_step;
        result = join_partials(&p, result, values[other], places[other]);
    }
    if (p.gives_place)
        store_bits(POINTER(0), own.to, 8, result.place);
    else
        store_bits(POINTER(0), own.to, p.type.size,
                   p.code == REDUCE_MEAN ? result.value / own.length : result.value);
}

/* Only the member that suits the element type is used. */
typedef struct running_sum {
    unsigned_wide integer;
    float real;
} running_sum;

FUNCTION running_sum accumulate(const scan_arguments *p, running_sum sum, unsigned_wide integer,
                                float real) {
    sum.integer = p->multiplies ? sum.integer * integer : sum.integer + integer;
    sum.real = p->multiplies ? sum.real * real : sum.real + real;
    return sum;
}

FUNCTION running_sum add_element(const scan_arguments *p, running_sum sum, GLOBAL const char *data,
                                 int at) {
    if (p->type.kind == CLASS_FLOAT)
        return accumulate(p, sum, 0, load_float(data, at, p->type.float_type));
    return accumulate(p, sum, (unsigned_wide)load_integer(data, at, p->type), 0);
}

/* Each lane sums one stretch of the row, and then goes over it again, starting from the sum of the
 * stretches before it. */
KERNEL(scan, scan_arguments) {
    SHARED unsigned_wide integers[GROUP_SIZE];
    SHARED float reals[GROUP_SIZE];
    row_share own = share_of_thread(&p.rows);
    int stretch = pieces_of(p.rows.length, p.rows.lanes);
    int first = own.lane * stretch, end = min(first + stretch, own.length);
    running_sum total = {(unsigned_wide)p.multiplies, (float)p.multiplies}, sum = total;
    for (int i = first; i < end; i++) {
        int at = p.is_reversed ? own.length - 1 - i : i;
        total = add_element(&p, total, POINTER(1), own.from + at * p.rows.step);
    }
    integers[THREAD] = total.integer;
    reals[THREAD] = total.real;
    BARRIER();
    for (int other = own.first_thread; other < THREAD; other += own.thread_step)
        sum = accumulate(&p, sum, integers[other], reals[other]);
    for (int i = first; i < end; i++) {
        int at = p.is_reversed ? own.length - 1 - i : i, to = own.to + at * p.result_step;
        running_sum before = sum;
        sum = add_element(&p, sum, POINTER(1), own.from + at * p.rows.step);
        if (p.type.kind == CLASS_FLOAT)
            store_float(POINTER(0), to, p.type.float_type, p.is_exclusive ? before.real : sum.real);
        else
            store_bits(POINTER(0), to, p.type.size,
                       (wide)(p.is_exclusive ? before.integer : sum.integer));
    }
}
