/* Facts about shapes and element types that every tensor format needs. */
#ifndef FRONTEND_LAYOUT_H
#define FRONTEND_LAYOUT_H

#include "base/element.h"

/* This is NumPy's limit. The library has a limit of its own, which it checks. */
enum {
    SHAPE_MAX_RANK = 64
};

typedef struct tensor_shape {
    int rank;
    int64_t sizes[SHAPE_MAX_RANK];
} tensor_shape;

sard_status shape_append(tensor_shape *shape, int64_t size, sard_error *error);

/* Counts the elements. Fails if their size in bits could overflow. */
sard_status shape_count(const tensor_shape *shape, size_t *count, sard_error *error);

tensor_shape shape_of(const sard_tensor *tensor);

/* Unless `*tensor` is dense and on the host, points it to a copy that is. The caller releases
 * `*copy`, which starts as NULL. */
sard_status make_dense(const sard_tensor **tensor, sard_tensor **copy, sard_error *error);

typedef struct dimensions_text {
    char text[128];
} dimensions_text;

/* Formats a shape as the flags take it, such as "1x3x224x224", or as "scalar". A size that varies
 * is "?". */
dimensions_text shape_format(int rank, const int64_t *sizes);
dimensions_text dimensions_of(const sard_tensor *tensor);

/* These count the packed types too, but not bool. */
static inline bool type_is_unsigned(sard_type type) {
    return type_in(type, TYPES_UNSIGNED | TYPE(UINT4) | TYPE(UINT2));
}

static inline bool type_is_integer(sard_type type) {
    return type_is_unsigned(type) || type_in(type, TYPES_SIGNED | TYPE(INT4) | TYPE(INT2));
}

static inline bool type_is_complex(sard_type type) {
    return type_in(type, TYPES_COMPLEX);
}

#endif
