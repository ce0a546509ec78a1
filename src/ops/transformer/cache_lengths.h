/* Where each sample's tokens lie in a key-value cache, and the positions by which they turn. This
 * is GroupQueryAttention's rule. The lengths are data, so nothing here depends on a shape.
 *
 * For one sample, with S tokens in the step:
 *
 *     keys     = last_keys[sample] + 1                how many the cache holds afterwards
 *     queries  = query_counts ? query_counts[sample] : S
 *     added    = new_keys > 0 ? queries : 0           the first of the new keys, which are stored
 *     start    = max(keys - added, 0)                 the slot of the first of them
 *     position = max(keys - queries, 0)               that of the first query
 *
 * So a first prompt that is padded on the right starts at 0, and its padding is stored but hidden.
 * A step without new keys reads a cache that another node has filled. */
#ifndef OPS_TRANSFORMER_CACHE_LENGTHS_H
#define OPS_TRANSFORMER_CACHE_LENGTHS_H

#include "base/error.h"
#include "base/tensor.h"

typedef struct cache_lengths {
    const tensor *last_keys;    /* dense int32, one for each sample */
    const tensor *query_counts; /* the same, or NULL */
    int64_t tokens, new_keys;   /* `new_keys` is `tokens` or 0 */
    /* Above 0 for a cache that is only as long as its past, and drops the keys that have left a
     * window of this size. It drops as many at a time as it can spare. */
    int64_t evicting_window;
    /* Only the host reads these. `total` is an int32 above every last key, and only the shape of
     * `past` counts. Without a past, that is NULL. */
    const tensor *total, *past;
} cache_lengths;

/* One sample's part in a step. All but `origin` count slots of the cache. */
typedef struct sample_span {
    int64_t keys, start, added, position;
    int64_t origin;  /* the position of the key in slot 0, which is 0 unless the cache evicts */
    int64_t dropped; /* how many slots the step evicts */
} sample_span;

/* What is done to the queries and the new keys before anything else: first RMS normalisation of
 * each head, and then rotary embedding. */
typedef struct head_encoding {
    const tensor *norms[2]; /* NULL, or the dense weights for the queries and for the keys */
    float epsilons[2];
    /* NULL, or dense [rows, pairs]. Pair i is the elements 2i and 2i + 1 of a head when
     * interleaved, and otherwise i and i + pairs. Later elements stay as they are. */
    const tensor *cosines, *sines;
    bool is_interleaved;
    /* Token i of a sample turns by the row `position + i`. If `positions` is given, as dense int64
     * [batch or 1, at least S], the row is positions[sample][i], or with `follows_first_position`
     * positions[0][0] + i. A token past the sample's query count takes row 0. */
    const tensor *positions;
    bool follows_first_position;
} head_encoding;

/* Fails if a length or a position is out of range. The functions below may then not be called. */
sard_status check_cache_lengths(const cache_lengths *lengths, const head_encoding *encoding,
                                sard_error *error);

sample_span cache_span(const cache_lengths *lengths, int64_t sample);

int64_t rotary_row(const cache_lengths *lengths, const head_encoding *encoding, int64_t sample,
                   int64_t token);

#endif
