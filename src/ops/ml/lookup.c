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
        return type == SARD_INT64 ? ((const int64_t *)data)[i] : element_int64(type, data, i);
    double number = element_float64(type, data, i) + 0.0; /* -0 becomes 0 */
    int64_t bits = -1;
    if (!isnan(number))
        memcpy(&bits, &number, sizeof bits);
    return bits;
}

sard_status lookup_build(lookup *index, column keys, arena *memory, sard_error *error) {
    *index = (lookup){.places.memory = memory, .keys = keys};
    if (!type_in(keys.type, TYPES_NUMERIC | TYPE(STRING)))
        return fail(error, SARD_INVALID_MODEL, "it needs a list of numbers or strings to look up");
    const sard_string *strings = keys.type == SARD_STRING ? keys.data : NULL;
    int64_t *codes = arena_array(memory, strings ? 0 : (size_t)keys.count, sizeof *codes);
    bool fits = codes != NULL;
    for (int64_t i = 0; fits && i < keys.count; i++) {
        if (strings) {
            fits =
                table_put(&index->places, strings[i].data, strings[i].length, (void *)&strings[i]);
        } else {
            codes[i] = code_of(keys.type, keys.type, keys.data, i);
            fits = table_put(&index->places, &codes[i], sizeof *codes, &codes[i]);
        }
    }
    index->codes = codes;
    return fits ? SARD_OK : fail_memory(error);
}

int64_t lookup_find(const lookup *index, const tensor *x, int64_t i) {
    if (index->keys.type == SARD_STRING) {
        sard_string key = ((const sard_string *)x->data)[i];
        const sard_string *found = table_find(&index->places, key.data, key.length);
        return found ? found - (const sard_string *)index->keys.data : -1;
    }
    int64_t code = code_of(index->keys.type, x->type, x->data, i);
    const int64_t *found = table_find(&index->places, &code, sizeof code);
    return found ? found - index->codes : -1;
}

sard_status lookup_expect(const op_call *call, const lookup *index, const tensor *x) {
    type_set allowed = index->keys.type == SARD_STRING ? TYPE(STRING) : TYPES_NUMERIC;
    if (x->type != SARD_TYPE_UNKNOWN && !type_in(x->type, allowed))
        return op_fail(call, "the input is %s, but is looked up among keys that are %s",
                       sard_type_name(x->type), sard_type_name(index->keys.type));
    return SARD_OK;
}
