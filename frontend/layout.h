/* Facts about shapes and element types that every tensor format needs. */
#ifndef FRONTEND_LAYOUT_H
#define FRONTEND_LAYOUT_H

#include "sard.h"

#include <stdbool.h>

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

typedef struct shape_text {
    char text[128];
} shape_text;

/* Formats a shape as "1x3x224x224" or "scalar". A size that varies is "?". */
shape_text shape_format(int rank, const int64_t *sizes);

/* Bool does not count as an integer. */
bool type_is_integer(sard_type type);
bool type_is_unsigned(sard_type type);

/* The complex types do not count as floats. */
bool type_is_float(sard_type type);
bool type_is_complex(sard_type type);

#endif
