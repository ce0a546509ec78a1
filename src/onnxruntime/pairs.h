/* Texts that an object owns, alone or by key. A function that fails changes nothing. */
#ifndef ONNXRUNTIME_PAIRS_H
#define ONNXRUNTIME_PAIRS_H

#include "onnxruntime/status.h"

/* Frees `*owned`, and puts a copy of `given` there. Either may be NULL. */
OrtStatus *text_replace(char **owned, const char *given);

/* Sorted by key. Start from `(OrtKeyValuePairs){0}`. */
struct OrtKeyValuePairs {
    char **keys, **texts;
    size_t count, key_capacity, text_capacity;
};

/* Adds or replaces. */
OrtStatus *pairs_put(OrtKeyValuePairs *pairs, const char *key, const char *given);

/* Fills `copy`, whose earlier contents are ignored. It is empty after a failure. */
OrtStatus *pairs_copy(OrtKeyValuePairs *copy, const OrtKeyValuePairs *pairs);

/* A copy that the caller releases with ReleaseKeyValuePairs. */
OrtStatus *pairs_give(const OrtKeyValuePairs *pairs, OrtKeyValuePairs **result);

void pairs_clear(OrtKeyValuePairs *pairs);

/* Refuses a NULL or an empty text among the `count` keys and texts that a caller has passed. */
OrtStatus *pairs_check(const char *const *keys, const char *const *texts, size_t count);

/* pairs_put for a configuration entry, within ONNX Runtime's limits on its lengths. */
OrtStatus *pairs_put_entry(OrtKeyValuePairs *entries, const char *key, const char *given);

/* Reads a whole decimal number. The message names `key`. */
OrtStatus *entry_integer(const char *key, const char *given, int *result);

#endif
