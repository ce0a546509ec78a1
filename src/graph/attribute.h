/* A node's attributes, as the file gave them. An operator reads them through its parameter struct:
 * see ops/core/parameters.h. */
#ifndef GRAPH_ATTRIBUTE_H
#define GRAPH_ATTRIBUTE_H

#include "base/tensor.h"

typedef enum attribute_kind {
    ATTRIBUTE_INT = 1,
    ATTRIBUTE_FLOAT,
    ATTRIBUTE_STRING,
    ATTRIBUTE_INTS,
    ATTRIBUTE_FLOATS,
    ATTRIBUTE_STRINGS,
    ATTRIBUTE_TENSOR,
    ATTRIBUTE_GRAPH,
    ATTRIBUTE_TYPE
} attribute_kind;

/* `items` is NULL when the attribute is absent, and not when it is empty. */
typedef struct int_list {
    const int64_t *items;
    int64_t count;
} int_list;

static inline bool list_is_all(int_list list, int64_t number) {
    for (int64_t i = 0; i < list.count; i++)
        if (list.items[i] != number)
            return false;
    return true;
}

typedef struct float_list {
    const float *items;
    int64_t count;
} float_list;

typedef struct string_list {
    const sard_string *items;
    int64_t count;
} string_list;

/* Everything that an attribute points to lives in the module's arena, or is static. */
typedef struct attribute {
    const char *name;
    attribute_kind kind;
    union {
        int64_t integer;
        float real;
        sard_string string; /* also NUL-terminated */
        int_list integers;
        float_list reals;
        string_list strings;
        const tensor *contents; /* dense, with no buffer. For a type: its kind and element type. */
        struct graph *graph;
    };
} attribute;

/* A view of the attribute's value: a number or a string has rank 0, and a list has rank 1. For a
 * graph or a type, the view's element type is SARD_TYPE_UNKNOWN. */
tensor attribute_as_tensor(const attribute *given);

#endif
