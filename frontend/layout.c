#include "frontend/layout.h"

#include "frontend/failure.h"

#include <inttypes.h>
#include <stdio.h>

sard_status shape_append(tensor_shape *shape, int64_t size, sard_error *error) {
    if (size < 0)
        return FAIL(error, SARD_INVALID_ARGUMENT, "the shape has the size %" PRId64, size);
    if (shape->rank == SHAPE_MAX_RANK)
        return FAIL(error, SARD_UNSUPPORTED, "the shape has more than %d axes", SHAPE_MAX_RANK);
    shape->sizes[shape->rank++] = size;
    return SARD_OK;
}

sard_status shape_count(const tensor_shape *shape, size_t *count, sard_error *error) {
    size_t product = 1;
    bool is_empty = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->sizes[axis] == 0)
            is_empty = true;
        else if (__builtin_mul_overflow(product, shape->sizes[axis], &product) ||
                 product > SIZE_MAX / 256)
            return FAIL(error, SARD_UNSUPPORTED, "the shape %s is too large",
                        shape_format(shape->rank, shape->sizes).text);
    }
    *count = is_empty ? 0 : product;
    return SARD_OK;
}

tensor_shape shape_of(const sard_tensor *tensor) {
    tensor_shape shape = {.rank = sard_tensor_rank(tensor)};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = sard_tensor_shape(tensor)[axis];
    return shape;
}

shape_text shape_format(int rank, const int64_t *sizes) {
    shape_text result = {"scalar"};
    size_t used = 0;
    for (int axis = 0; axis < rank && used < sizeof result.text; axis++) {
        char size[24] = "?";
        if (sizes[axis] >= 0)
            snprintf(size, sizeof size, "%" PRId64, sizes[axis]);
        used += (size_t)snprintf(result.text + used, sizeof result.text - used, "%s%s",
                                 axis > 0 ? "x" : "", size);
    }
    return result;
}

bool type_is_unsigned(sard_type type) {
    return type == SARD_UINT2 || type == SARD_UINT4 || type == SARD_UINT8 || type == SARD_UINT16 ||
           type == SARD_UINT32 || type == SARD_UINT64;
}

bool type_is_integer(sard_type type) {
    return type_is_unsigned(type) || type == SARD_INT2 || type == SARD_INT4 || type == SARD_INT8 ||
           type == SARD_INT16 || type == SARD_INT32 || type == SARD_INT64;
}

bool type_is_complex(sard_type type) {
    return type == SARD_COMPLEX64 || type == SARD_COMPLEX128;
}

bool type_is_float(sard_type type) {
    return sard_type_bits(type) > 0 && !type_is_integer(type) && !type_is_complex(type) &&
           type != SARD_BOOL && type != SARD_STRING;
}
