#include "graph/attribute.h"

static tensor view_of(sard_type type, int rank, const void *items, int64_t count) {
    return (tensor){.type = type, .rank = rank, .shape = {count}, .data = (void *)items};
}

tensor attribute_as_tensor(const attribute *given) {
    switch (given->kind) {
    case ATTRIBUTE_INT:
        return view_of(SARD_INT64, 0, &given->integer, 0);
    case ATTRIBUTE_FLOAT:
        return view_of(SARD_FLOAT32, 0, &given->real, 0);
    case ATTRIBUTE_STRING:
        return view_of(SARD_STRING, 0, &given->string, 0);
    case ATTRIBUTE_INTS:
        return view_of(SARD_INT64, 1, given->integers.items, given->integers.count);
    case ATTRIBUTE_FLOATS:
        return view_of(SARD_FLOAT32, 1, given->reals.items, given->reals.count);
    case ATTRIBUTE_STRINGS:
        return view_of(SARD_STRING, 1, given->strings.items, given->strings.count);
    case ATTRIBUTE_TENSOR:
        return *given->contents;
    default:
        return (tensor){.type = SARD_TYPE_UNKNOWN};
    }
}
