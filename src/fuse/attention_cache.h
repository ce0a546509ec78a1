/* The part of an attention problem that writes a key-value cache. See attention.h. */
#ifndef FUSE_ATTENTION_CACHE_H
#define FUSE_ATTENTION_CACHE_H

#include "ops/transformer/cache_lengths.h"

/* The keys or the values. The tensors are [batch, key heads, tokens or slots, size]. Their last
 * axis has stride 1, and the other strides are arbitrary. */
typedef struct cache_half {
    const tensor *recent; /* the new ones; NULL if the step stores none */
    const tensor *cache;  /* what the attention reads; it already holds the past */
    /* The cache is a new tensor, whose slots from `start + added` on must become zeros. Without
     * this flag they are not to be touched, so that a token's cost does not depend on them. */
    bool clears_rest;

    /* Only the host gets problems with the next two. */
    const tensor *scales; /* of a quantised cache: dense float32, one or one for each channel */
    /* The present of an evicting cache, where `cache` is longer so as to hold several new tokens.
     * After the attention, it gets the slots from `dropped` on, and `clears_rest` applies to it.
     * Without it, those slots move to the start of `cache` before anything is stored. */
    const tensor *retained;
} cache_half;

/* For each sample and each token i below `added`, the step encodes the new key, and stores it and
 * the new value in slot `start + i`. It also encodes every query. The attention comes after all of
 * this. sample_span has these numbers. */
typedef struct cache_update {
    cache_half keys, values;
    head_encoding encoding;
    /* Both are NULL if the queries need no encoding. Otherwise they are [batch, heads, tokens,
     * size], laid out as a cache_half's tensors are, and the attention reads the second. */
    const tensor *query, *encoded_query;
    /* TensorScatter's dense int64 `start` for each sample, or NULL. It is an error if that is
     * negative, or if the new keys end past the last slot. */
    const tensor *write_indices;
} cache_update;

#endif
