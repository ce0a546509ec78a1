#include "ops/ml/lookup.h"

#include <math.h>
#include <string.h>

static column column_of(sard_type type, const void *items, int64_t count) {
    return items ? (column){.type = type, .data = items, .count = count} : (column){0};
}

column column_of_ints(int_list list) {
    return column_of(SARD_INT64, list.items, list.count);
}

column column_of_floats(float_list list) {
    return column_of(SARD_FLOAT32, list.items, list.count);
}

column column_of_strings(string_list list) {
    return column_of(SARD_STRING, list.items, list.count);
}

column column_of_tensor(const tensor *t) {
    return t ? (column){.type = t->type, .data = t->data, .count = tensor_count(t)} : (column){0};
}

column column_or(column first, column second) {
    return first.count == 0 && second.type != SARD_TYPE_UNKNOWN ? second : first;
}

void column_copy(column from, int64_t index, const tensor *to, int64_t place) {
    size_t size = type_size(from.type);
    memcpy((char *)to->data + (size_t)place * size, (const char *)from.data + (size_t)index * size,
           size);
}

static int64_t code_of(sard_type key_type, sard_type type, const void *data, int64_t i) {
    if (!type_is_float(key_type))
        return element_int64(type, data, i);
    double number = element_float64(type, data, i) + 0.0; /* -0 becomes 0 */
    int64_t bits = -1;
    if (!isnan(number))
        memcpy(&bits, &number, sizeof bits);
    return bits;
}

typedef struct number_slot {
    int64_t code, place_after; /* the key's place plus 1, or 0 in an empty slot */
} number_slot;

/* The slot that has the code, or the empty one that it would take. The secret keeps a file from
 * choosing keys that collide. */
static inline number_slot *slot_of(const lookup *index, int64_t code) {
    uint64_t hash = ((uint64_t)code ^ index->secret) * 0x9e3779b97f4a7c15U;
    hash = (hash ^ hash >> 32) * index->secret >> 32;
    for (;; hash++) {
        number_slot *slot = &index->slots[hash & index->mask];
        /* As one test, so that whether a key is there costs no branch. */
        if (((uint64_t)(slot->code ^ code) & -(uint64_t)(slot->place_after != 0)) == 0)
            return slot;
    }
}

static sard_status index_numbers(lookup *index, arena *memory, sard_error *error) {
    column keys = index->keys;
    /* A short list can afford to make collisions rare. */
    int64_t wanted = max_i64(2 * keys.count, min_i64(16 * keys.count, 4096)), size = 1;
    while (size < wanted)
        size *= 2;
    index->mask = (uint64_t)size - 1;
    index->secret = hash_secretly("", 0) | 1;
    if (!(index->slots = arena_array(memory, (size_t)size, sizeof *index->slots)))
        return fail_memory(error);
    for (int64_t i = 0; i < keys.count; i++) {
        int64_t code = code_of(keys.type, keys.type, keys.data, i);
        *slot_of(index, code) = (number_slot){.code = code, .place_after = i + 1};
    }
    return SARD_OK;
}

sard_status lookup_build(lookup *index, column keys, arena *memory, sard_error *error) {
    *index = (lookup){.places.memory = memory, .keys = keys};
    if (!type_in(keys.type, TYPES_NUMERIC | TYPE(STRING)))
        return fail(error, SARD_INVALID_MODEL, "it needs a list of numbers or strings to look up");
    if (keys.type != SARD_STRING)
        return index_numbers(index, memory, error);
    const sard_string *strings = keys.data;
    for (int64_t i = 0; i < keys.count; i++)
        if (!table_put(&index->places, strings[i].data, strings[i].length, (void *)&strings[i]))
            return fail_memory(error);
    return SARD_OK;
}

int64_t lookup_find(const lookup *index, const tensor *x, int64_t i) {
    if (index->keys.type != SARD_STRING)
        return slot_of(index, code_of(index->keys.type, x->type, x->data, i))->place_after - 1;
    sard_string key = ((const sard_string *)x->data)[i];
    const sard_string *found = table_find(&index->places, key.data, key.length);
    return found ? found - (const sard_string *)index->keys.data : -1;
}

void lookup_find_all(const lookup *index, const tensor *x, int64_t first, int64_t count,
                     int64_t *places) {
    if (!type_in(index->keys.type, TYPES_INTEGER)) {
        for (int64_t i = 0; i < count; i++)
            places[i] = lookup_find(index, x, first + i);
        return;
    }
    const lookup numbers = *index;
    elements_read_int64(x->type, x->data, first, count, places);
    for (int64_t i = 0; i < count; i++)
        places[i] = slot_of(&numbers, places[i])->place_after - 1;
}

sard_status lookup_expect(const op_call *call, const lookup *index, const tensor *x) {
    type_set allowed = index->keys.type == SARD_STRING ? TYPE(STRING) : TYPES_NUMERIC;
    if (x->type != SARD_TYPE_UNKNOWN && !type_in(x->type, allowed))
        return op_fail(call, "the input is %s, but is looked up among keys that are %s",
                       sard_type_name(x->type), sard_type_name(index->keys.type));
    return SARD_OK;
}
