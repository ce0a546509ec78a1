#include "frontend/layout.h"

#include "base/text.h"
#include "frontend/failure.h"

#include <string.h>

sard_status shape_append(tensor_shape *shape, int64_t size, sard_error *error) {
    if (size < 0)
        return fail(error, SARD_INVALID_ARGUMENT, "the shape has the size %" PRId64, size);
    if (shape->rank == SHAPE_MAX_RANK)
        return fail(error, SARD_UNSUPPORTED, "the shape has more than %d axes", SHAPE_MAX_RANK);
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
            return fail(error, SARD_UNSUPPORTED, "the shape %s is too large",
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

sard_status make_dense(const sard_tensor **tensor, sard_tensor **copy, sard_error *error) {
    bool is_dense = strcmp(sard_tensor_device(*tensor, NULL), "cpu") == 0;
    const int64_t *sizes = sard_tensor_shape(*tensor), *strides = sard_tensor_strides(*tensor);
    uint64_t step = 1;
    for (int axis = sard_tensor_rank(*tensor) - 1; axis >= 0; step *= (uint64_t)sizes[axis--])
        is_dense &= sizes[axis] == 1 || (uint64_t)strides[axis] == step;
    if (is_dense)
        return SARD_OK;
    TRY(sard_tensor_convert(*tensor, sard_tensor_type(*tensor), copy, error));
    *tensor = *copy;
    return SARD_OK;
}

dimensions_text shape_format(int rank, const int64_t *sizes) {
    dimensions_text result = {"scalar"};
    sizes_format(result.text, sizeof result.text, "x", rank, sizes);
    return result;
}

dimensions_text dimensions_of(const sard_tensor *tensor) {
    return shape_format(sard_tensor_rank(tensor), sard_tensor_shape(tensor));
}
