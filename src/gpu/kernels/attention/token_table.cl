/* Reads a run's lengths and positions, checks them, and makes the token table. The other kernels
 * trust that table, so they stay inside the cache whatever the lengths hold. The rules are those of
 * ops/transformer/cache_lengths.h and fuse/attention.h. */

typedef struct table_inputs {
    GLOBAL char *faults;
    GLOBAL const char *first, *second, *positions, *total;
} table_inputs;

FUNCTION int is_in_range(table_inputs in, table_fault kind, wide number, int most) {
    if (number >= 0 && number <= most)
        return 1;
    record_fault(in.faults + 16 * kind, number, most);
    return 0;
}

FUNCTION int query_count(const table_arguments *p, table_inputs in, int sample) {
    return p->spans == SPANS_GROUPED && p->has_second ? (int)load_bits(in.second, sample, 4)
                                                      : p->tokens;
}

FUNCTION int has_good_lengths(const table_arguments *p, table_inputs in, int sample) {
    if (p->spans == SPANS_COUNTED)
        return (!p->has_first || is_in_range(in, FAULT_FIRST_LENGTH, load_bits(in.first, sample, 8),
                                             p->slots - p->new_keys)) &&
               (!p->has_second ||
                is_in_range(in, FAULT_SECOND_LENGTH, load_bits(in.second, sample, 8), p->slots));
    int last = (int)load_bits(in.first, sample, 4), queries = query_count(p, in, sample);
    return is_in_range(in, FAULT_FIRST_LENGTH, last,
                       min((int)load_bits(in.total, 0, 4), p->keys) - 1) &&
           (!p->has_second ||
            is_in_range(in, FAULT_SECOND_LENGTH, queries, min(p->tokens, last + 1))) &&
           is_in_range(in, FAULT_FIRST_LENGTH, last, p->past_keys + min(p->new_keys, queries) - 1);
}

/* The sample's lengths must be good. */
FUNCTION gpu_span span_of(const table_arguments *p, table_inputs in, int sample) {
    gpu_span span = {p->keys, p->past_keys, p->past_keys, p->new_keys};
    if (p->spans == SPANS_GROUPED) {
        int queries = query_count(p, in, sample);
        span.keys = (int)load_bits(in.first, sample, 4) + 1;
        span.position = max(span.keys - queries, 0);
        span.added = min(p->new_keys, queries);
        span.start = max(span.keys - span.added, 0);
        return span;
    }
    if (p->has_first)
        span.start = (int)load_bits(in.first, sample, 8);
    if (p->has_second) {
        int count = (int)load_bits(in.second, sample, 8);
        span.keys = min(span.keys, count);
        span.position = p->has_past ? span.position : count - p->tokens;
    }
    return span;
}

/* `index` counts the tokens of all samples. The result has not been checked. */
FUNCTION wide rotary_row(const table_arguments *p, table_inputs in, int index) {
    int sample = index / p->tokens, token = index % p->tokens;
    int queries = query_count(p, in, sample);
    if (token >= queries)
        return 0;
    if (p->rotation == ROTATION_IN_ORDER)
        return sample * p->sample_stride + token;
    if (p->rotation == ROTATION_LISTED)
        return load_bits(in.positions, sample * p->sample_stride + token, 8);
    if (p->rotation == ROTATION_FROM_FIRST) {
        wide first = load_bits(in.positions, 0, 8);
        return first < p->rows ? first + token : first;
    }
    wide position = load_bits(in.first, sample, 4) + 1 - queries;
    return (position > 0 ? position : 0) + token;
}

FUNCTION int is_any_set(LOCAL const int *flags) {
    int any = 0;
    for (int i = 0; i < GROUP_SIZE; i++)
        any |= flags[i];
    return any;
}

/* The first work-group checks everything and writes the spans. The others copy the angles. */
KERNEL(token_table, table_arguments) {
    SHARED int is_bad[GROUP_SIZE];
    table_inputs in;
    in.faults = POINTER(1);
    in.first = POINTER(2);
    in.second = POINTER(3);
    in.positions = POINTER(4);
    in.total = POINTER(7);
    int spans = GROUP == 0 && p.spans != SPANS_NONE ? p.samples : 0;
    int tokens = p.rotation != ROTATION_NONE ? p.samples * p.tokens : 0, is_good = 1;
    for (int sample = THREAD; sample < spans; sample += GROUP_SIZE)
        is_good &= has_good_lengths(&p, in, sample);
    for (int index = THREAD; GROUP == 0 && index < tokens; index += GROUP_SIZE)
        is_good &= is_in_range(in, FAULT_POSITION, rotary_row(&p, in, index), p.rows - 1);
    is_bad[THREAD] = !is_good;
    BARRIER();

    GLOBAL gpu_span *table = (GLOBAL gpu_span *)POINTER(0);
    for (int sample = THREAD; sample < spans; sample += GROUP_SIZE) {
        gpu_span span = {0, 0, p.slots, 0}; /* which neither writes nor clears a slot */
        if (!is_any_set(is_bad))
            span = span_of(&p, in, sample);
        table[sample] = span;
    }
    int item = ITEM - GROUP_SIZE;
    if (item < 0 || item >= tokens * p.pairs)
        return;
    wide row = rotary_row(&p, in, item / p.pairs);
    int is_inside = row >= 0 && row < p.rows;
    int at = is_inside ? (int)row * p.pairs + item % p.pairs : 0;
    GLOBAL float *angle = (GLOBAL float *)(table + p.samples) + item / p.pairs * p.pairs + item;
    angle[0] = is_inside ? load_float(POINTER(5), at, p.cosine_type) : 0;
    angle[p.pairs] = is_inside ? load_float(POINTER(6), at, p.sine_type) : 0;
}
