#include "onnxruntime/pairs.h"

#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_KEY = 1024,
    LONGEST_ENTRY = 8192
};

OrtStatus *text_replace(char **owned, const char *given) {
    size_t size = given ? strlen(given) + 1 : 0;
    char *copy = given ? memory_allocate(NULL, size) : NULL;
    if (given && !copy)
        return status_memory();
    if (given)
        memcpy(copy, given, size);
    memory_free(*owned);
    *owned = copy;
    return NULL;
}

/* Whether the key is there. `*place` is where it is, or where it would go. */
static bool find_key(const OrtKeyValuePairs *pairs, const char *key, size_t *place) {
    size_t low = 0, high = pairs->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (strcmp(pairs->keys[middle], key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *place = low;
    return low < pairs->count && strcmp(pairs->keys[low], key) == 0;
}

static void move_tail(OrtKeyValuePairs *pairs, size_t to, size_t from) {
    size_t moved = pairs->count - from;
    memmove(pairs->keys + to, pairs->keys + from, moved * sizeof(char *));
    memmove(pairs->texts + to, pairs->texts + from, moved * sizeof(char *));
    pairs->count = to + moved;
}

static OrtStatus *reserve(char ***array, size_t *capacity, size_t count) {
    char **larger = memory_reserve(NULL, *array, capacity, count, sizeof *larger);
    if (!larger)
        return status_memory();
    *array = larger;
    return NULL;
}

OrtStatus *pairs_put(OrtKeyValuePairs *pairs, const char *key, const char *given) {
    size_t place;
    if (find_key(pairs, key, &place))
        return text_replace(&pairs->texts[place], given);
    CHECK(reserve(&pairs->keys, &pairs->key_capacity, pairs->count + 1));
    CHECK(reserve(&pairs->texts, &pairs->text_capacity, pairs->count + 1));
    char *own_key = NULL, *own_text = NULL;
    CHECK(text_replace(&own_key, key));
    OrtStatus *status = text_replace(&own_text, given);
    if (status) {
        memory_free(own_key);
        return status;
    }
    move_tail(pairs, place + 1, place);
    pairs->keys[place] = own_key;
    pairs->texts[place] = own_text;
    return NULL;
}

OrtStatus *pairs_put_entry(OrtKeyValuePairs *entries, const char *key, const char *given) {
    if (!*key || strlen(key) > LONGEST_KEY)
        return status_invalid("the key of an entry has 1 to %d bytes, not %zu", LONGEST_KEY,
                              strlen(key));
    if (strlen(given) > LONGEST_ENTRY)
        return status_invalid("the entry '%s' has %zu bytes, and the most is %d", key,
                              strlen(given), LONGEST_ENTRY);
    return pairs_put(entries, key, given);
}

OrtStatus *pairs_copy(OrtKeyValuePairs *copy, const OrtKeyValuePairs *pairs) {
    *copy = (OrtKeyValuePairs){0};
    OrtStatus *status = NULL;
    for (size_t i = 0; !status && i < pairs->count; i++)
        status = pairs_put(copy, pairs->keys[i], pairs->texts[i]);
    if (status)
        pairs_clear(copy);
    return status;
}

OrtStatus *pairs_give(const OrtKeyValuePairs *pairs, OrtKeyValuePairs **result) {
    OrtKeyValuePairs *copy = memory_allocate(NULL, sizeof *copy);
    OrtStatus *status = copy ? pairs_copy(copy, pairs) : status_memory();
    if (status)
        memory_free(copy);
    else
        *result = copy;
    return status;
}

void pairs_clear(OrtKeyValuePairs *pairs) {
    for (size_t i = 0; i < pairs->count; i++) {
        memory_free(pairs->keys[i]);
        memory_free(pairs->texts[i]);
    }
    memory_free(pairs->keys);
    memory_free(pairs->texts);
    *pairs = (OrtKeyValuePairs){0};
}

OrtStatus *pairs_check(const char *const *keys, const char *const *texts, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!keys || !texts || !keys[i] || !texts[i] || !*keys[i] || !*texts[i])
            return status_invalid("the key or the value of option %zu is NULL or empty", i);
    return NULL;
}

OrtStatus *entry_integer(const char *key, const char *given, int *result) {
    char *end;
    long long number = strtoll(given, &end, 10);
    if (end == given || *end || number < INT32_MIN || number > INT32_MAX)
        return status_invalid("%s takes a whole number, not '%s'", key, given);
    *result = (int)number;
    return NULL;
}

/* ONNX Runtime gives the functions below no way to report a failure. */

void CreateKeyValuePairs(OrtKeyValuePairs **result) {
    if (result)
        *result = memory_allocate_zeroed(NULL, sizeof **result);
}

void AddKeyValuePair(OrtKeyValuePairs *pairs, const char *key, const char *given) {
    if (pairs && key && *key && given)
        ReleaseStatus(pairs_put(pairs, key, given));
}

const char *GetKeyValue(const OrtKeyValuePairs *pairs, const char *key) {
    size_t place;
    return pairs && key && find_key(pairs, key, &place) ? pairs->texts[place] : NULL;
}

void GetKeyValuePairs(const OrtKeyValuePairs *pairs, const char *const **keys,
                      const char *const **texts, size_t *count) {
    if (!keys || !texts || !count)
        return;
    *keys = pairs ? (const char *const *)pairs->keys : NULL;
    *texts = pairs ? (const char *const *)pairs->texts : NULL;
    *count = pairs ? pairs->count : 0;
}

void RemoveKeyValuePair(OrtKeyValuePairs *pairs, const char *key) {
    size_t place;
    if (!pairs || !key || !find_key(pairs, key, &place))
        return;
    memory_free(pairs->keys[place]);
    memory_free(pairs->texts[place]);
    move_tail(pairs, place, place + 1);
}

void ReleaseKeyValuePairs(OrtKeyValuePairs *pairs) {
    if (pairs)
        pairs_clear(pairs);
    memory_free(pairs);
}
