/* Reads the lengths of an attention problem on the host, during a run. */
#include "fuse/attention.h"

#include "ops/core/invoke.h"
#include "ops/transformer/attention.h"

static int64_t item_of(const tensor *list, int64_t sample) {
    return ((const int64_t *)list->data)[sample];
}

static sample_span grouped_span(const attention_problem *p, int64_t sample) {
    sample_span span = cache_span(&p->lengths, sample);
    if (p->lengths.new_keys == 1) { /* the cache drops its oldest keys first */
        span.keys -= span.dropped;
        span.start -= span.dropped;
        span.position -= span.dropped;
        span.origin += span.dropped;
    }
    return span;
}

sample_span attention_span(const attention_problem *p, int64_t sample) {
    if (p->lengths.last_keys)
        return grouped_span(p, sample);
    const cache_half *keys = &p->update.keys;
    int64_t past = p->lengths.past ? p->lengths.past->shape[2] : 0;
    sample_span span = {.keys = keys->cache ? min_i64(p->keys, keys->cache->shape[2]) : p->keys,
                        .start = past,
                        .added = keys->recent ? keys->recent->shape[2] : 0,
                        .position = past};
    if (p->update.write_indices)
        span.start = item_of(p->update.write_indices, sample);
    if (p->key_counts)
        span.keys = min_i64(span.keys, item_of(p->key_counts, sample));
    if (p->key_counts && !p->lengths.past)
        span.position = item_of(p->key_counts, sample) - p->lengths.tokens;
    return span;
}

static sard_status check_lengths(const attention_problem *p, sard_error *error) {
    if (p->lengths.last_keys)
        return check_cache_lengths(&p->lengths, &p->update.encoding, error);
    const tensor *starts = p->update.write_indices;
    for (int64_t sample = 0; starts && sample < starts->shape[0]; sample++) {
        int64_t added = p->update.keys.recent->shape[2], start = item_of(starts, sample);
        if (start < 0 || start > p->all_keys - added)
            return fail(error, SARD_INVALID_ARGUMENT,
                        "%" PRId64 " positions from index %" PRId64
                        " do not fit in a cache of %" PRId64,
                        added, start, p->all_keys);
    }
    return p->key_counts ? check_key_counts(p->key_counts, p->all_keys, error) : SARD_OK;
}

sard_status attention_check_lengths(const attention_problem *problem, sard_error *error) {
    return op_blame(problem->source, check_lengths(problem, error), error);
}
