#include "ops/transformer/cache_lengths.h"

#include "base/checked.h"

static int64_t item_of(const tensor *list, int64_t index) {
    return ((const int32_t *)list->data)[index];
}

static int64_t query_count(const cache_lengths *lengths, int64_t sample) {
    return lengths->query_counts ? item_of(lengths->query_counts, sample) : lengths->tokens;
}

/* How many keys the cache has dropped by the time that it has seen `count`. */
static int64_t evicted_keys(const cache_lengths *lengths, int64_t count) {
    if (lengths->evicting_window == 0 || count <= lengths->past->shape[2])
        return 0;
    int64_t capacity = lengths->past->shape[2];
    return round_up(count - capacity, capacity - lengths->evicting_window + 1);
}

sample_span cache_span(const cache_lengths *lengths, int64_t sample) {
    int64_t keys = item_of(lengths->last_keys, sample) + 1, queries = query_count(lengths, sample);
    int64_t added = lengths->new_keys > 0 ? queries : 0;
    if (lengths->evicting_window > 0)
        added = min_i64(added, keys);
    int64_t start = max_i64(keys - added, 0), origin = evicted_keys(lengths, start);
    return (sample_span){.keys = keys - origin,
                         .start = start - origin,
                         .added = added,
                         .position = max_i64(keys - queries, 0) - origin,
                         .origin = origin,
                         .dropped = evicted_keys(lengths, keys) - origin};
}

int64_t rotary_row(const cache_lengths *lengths, const head_encoding *encoding, int64_t sample,
                   int64_t token) {
    const tensor *positions = encoding->positions;
    int64_t queries = query_count(lengths, sample);
    if (token >= queries)
        return 0;
    if (!positions)
        return max_i64(item_of(lengths->last_keys, sample) + 1 - queries, 0) + token;
    const int64_t *rows = positions->data;
    if (encoding->follows_first_position)
        return rows[0] > INT64_MAX - token ? rows[0] : rows[0] + token;
    return rows[sample % positions->shape[0] * positions->shape[1] + token];
}

static sard_status check_sample(const cache_lengths *lengths, int64_t sample, sard_error *error) {
    int64_t last = item_of(lengths->last_keys, sample), total = item_of(lengths->total, 0);
    if (last < 0 || last >= total)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "seqlens_k holds %" PRId64
                    ", which is out of range for a total_sequence_length of %" PRId64,
                    last, total);
    int64_t queries = query_count(lengths, sample);
    if (lengths->query_counts && (queries < 0 || queries > min_i64(lengths->tokens, last + 1)))
        return fail(error, SARD_INVALID_ARGUMENT,
                    "query_seqlens holds %" PRId64 ", which is out of range for %" PRId64
                    " tokens and %" PRId64 " keys",
                    queries, lengths->tokens, last + 1);
    int64_t start = cache_span(lengths, sample).start;
    int64_t held = lengths->past ? lengths->past->shape[2] : 0;
    if (start > held)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "seqlens_k holds %" PRId64 ", which is out of range: it needs %" PRId64
                    " past keys, but the past has %" PRId64,
                    last, start, held);
    return SARD_OK;
}

sard_status check_cache_lengths(const cache_lengths *lengths, const head_encoding *encoding,
                                sard_error *error) {
    for (int64_t sample = 0; sample < tensor_count(lengths->last_keys); sample++) {
        TRY(check_sample(lengths, sample, error));
        for (int64_t token = 0; encoding->cosines && token < lengths->tokens; token++) {
            int64_t row = rotary_row(lengths, encoding, sample, token);
            if (row < 0 || row >= encoding->cosines->shape[0])
                return fail(error, SARD_INVALID_ARGUMENT,
                            "position %" PRId64 " is out of range for %" PRId64 " positions", row,
                            encoding->cosines->shape[0]);
        }
    }
    return SARD_OK;
}
