/* The rules that all attention kernels share: which keys a query sees, its sink, and when its
 * output is zero. */

FUNCTION int place_in(const gpu_matrices *m, int batch, int row, int column) {
    return offset_in(&m->batches, m->batch_strides, batch) + row * m->row_stride +
           column * m->column_stride;
}

/* The slots from `count` on may hold anything. `reach` is the end of the first query's keys, if
 * there were enough of them. */
typedef struct sample_keys {
    int count, reach;
} sample_keys;

FUNCTION sample_keys keys_of(const attention_arguments *p, GLOBAL const char *spans, int batch) {
    int count = p->keys, position = p->past_keys;
    if (p->has_spans) {
        GLOBAL const gpu_span *span = (GLOBAL const gpu_span *)spans + batch / p->heads;
        count = min(span->keys, count);
        position = span->position;
    }
    sample_keys keys = {count, p->is_causal ? position + 1 : count};
    return keys;
}

/* A query sees the keys from first_key up to end_key. Neither falls from one query to the next. */
FUNCTION int first_key(const attention_arguments *p, sample_keys keys, int query) {
    return p->has_window ? max(keys.reach + query * p->is_causal - p->window, 0) : 0;
}

FUNCTION int end_key(const attention_arguments *p, sample_keys keys, int query) {
    return min(keys.reach + query * p->is_causal, keys.count);
}

/* A running softmax starts with this as its largest score, and `has_sinks` as its total. */
FUNCTION float sink_of(const attention_arguments *p, GLOBAL const char *sinks, int batch) {
    const gpu_matrices *m = &p->matrices[SINKS_POINTER];
    if (p->reads_sinks)
        return load_float(sinks, place_in(m, batch, 0, 0), m->type);
    return p->has_sinks ? 0 : -INFINITY;
}

/* What is taken from the scores before the exponential. While every score so far is hidden, the
 * weights are zeros. */
FUNCTION float softmax_base(float largest) {
    return largest == -INFINITY ? 0 : largest;
}

FUNCTION int gives_zeros(const attention_arguments *p, float total) {
    return total == 0 ? p->zeroes_hidden_rows : total != total && p->zeroes_nan_rows;
}
