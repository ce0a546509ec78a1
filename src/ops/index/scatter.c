/* ScatterElements, ScatterND, TensorScatter and the older Scatter. Updates are applied in order, so
 * with repeated indices the last one stays. */
#include "ops/core/builder.h"
#include "ops/core/registry.h"
#include "ops/elementwise/binary.h"
#include "ops/index/positions.h"

#include <math.h>
#include <string.h>

enum {
    REDUCTION_NONE,
    REDUCTION_ADD,
    REDUCTION_MULTIPLY,
    REDUCTION_MAX
};

typedef struct scatter_parameters {
    int64_t axis;
    int reduction;
    int mode; /* TensorScatter's: 1 for circular */
} scatter_parameters;

/* ScatterND uses these rules without the first. */
static const attribute_rule scatter_attributes[] = {
    RULE(scatter_parameters, axis, INT),
    RULE(scatter_parameters, reduction, STRING, .choices = "none|add|mul|max|min"),
    {0},
};

static const scatter_parameters *parameters_of(const op_call *call) {
    return call->parameters;
}

static sard_status expect_reducible(const op_call *call) {
    int reduction = parameters_of(call)->reduction;
    sard_type type = call->inputs[0]->type;
    if ((type == SARD_STRING && reduction != REDUCTION_NONE) ||
        (type_in(type, TYPES_COMPLEX) && reduction > REDUCTION_MULTIPLY))
        return op_fail(call, "this reduction has no meaning for %s", sard_type_name(type));
    return SARD_OK;
}

static void reduce_complex(int reduction, sard_type type, void *to, const void *from,
                           int64_t count) {
    sard_type part = type == SARD_COMPLEX64 ? SARD_FLOAT32 : SARD_FLOAT64;
    for (int64_t i = 0; i < 2 * count; i += 2) {
        double a[2], b[2];
        elements_read_float64(part, to, i, 2, a);
        elements_read_float64(part, from, i, 2, b);
        double sum[] = {a[0] + b[0], a[1] + b[1]};
        double product[] = {a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]};
        elements_write_float64(part, to, i, 2, reduction == REDUCTION_ADD ? sum : product);
    }
}

static float reduce_float(int reduction, float a, float b) {
    if (reduction == REDUCTION_ADD)
        return a + b;
    if (reduction == REDUCTION_MULTIPLY)
        return a * b;
    if (isnan(a))
        return a;
    if (reduction == REDUCTION_MAX)
        return a > b ? a : b;
    return a < b ? a : b;
}

/* Copies the data, then applies `count` updates of `length` elements each. */
static sard_status apply_updates(const op_call *call, const int64_t *positions, int64_t count,
                                 int64_t length) {
    static const binary_operation operations[] = {BINARY_ADD, BINARY_MULTIPLY, BINARY_MAXIMUM,
                                                  BINARY_MINIMUM};
    const tensor *y = call->outputs[0];
    int reduction = parameters_of(call)->reduction;
    int64_t bytes = (int64_t)type_bytes(y->type, length);
    tensor_copy(y, call->inputs[0]);
    for (int64_t i = 0; i < count; i++) {
        char *to = (char *)y->data + positions[i] * bytes;
        const char *from = (const char *)call->inputs[2]->data + i * bytes;
        if (reduction == REDUCTION_NONE && bytes == sizeof(float))
            memcpy(to, from, sizeof(float));
        else if (y->type == SARD_FLOAT32 && length == 1)
            *(float *)to = reduce_float(reduction, *(float *)to, *(const float *)from);
        else if (reduction == REDUCTION_ADD && y->type == SARD_INT64 && length == 1)
            *(uint64_t *)to += *(const uint64_t *)from;
        else if (reduction == REDUCTION_NONE)
            memcpy(to, from, (size_t)bytes);
        else if (type_in(y->type, TYPES_COMPLEX))
            reduce_complex(reduction, y->type, to, from, length);
        else
            binary_combine(operations[reduction - REDUCTION_ADD], y->type, to, to, from, length);
        if (i % 16384 == 16383)
            TRY(op_poll(call));
    }
    return SARD_OK;
}

static sard_status scatter_elements_infer(const op_call *call) {
    const tensor *indices = call->inputs[1];
    TRY(expect_reducible(call));
    TRY(expect_element_indices(call, parameters_of(call)->axis));
    if (indices->rank >= 0)
        TRY(op_expect_shape(call, 2, indices->rank, indices->shape));
    return op_infer_same(call);
}

static sard_status scatter_elements_compute(const op_call *call) {
    int64_t *positions;
    TRY(positions_of_elements(call, parameters_of(call)->axis, &positions));
    return apply_updates(call, positions, tensor_count(call->inputs[1]), 1);
}

const op_definition op_scatter_elements = {
    .name = "ScatterElements",
    .since = 11,
    .inputs = {3, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPES_INDEX, LIKE(0)},
    .flags = OP_ANY_RANK,
    .rows = ROWS_GATHER_ELEMENTS,
    .attributes = scatter_attributes,
    .infer = scatter_elements_infer,
    .compute = scatter_elements_compute,
};

static sard_status scatter_expand(builder *b, node *n) {
    int64_t axis = ((const scatter_parameters *)n->parameters)->axis;
    return build_replace(b, n,
                         build(b, &op_scatter_elements, n->inputs, 3, WITH(SET_INT("axis", axis))));
}

const op_definition op_scatter = {
    .name = "Scatter",
    .since = 9,
    .inputs = {3, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPES_INDEX, LIKE(0)},
    .attributes = (const attribute_rule[]){RULE(scatter_parameters, axis, INT), {0}},
    .expand = scatter_expand,
};

static sard_status scatter_nd_infer(const op_call *call) {
    tensor slices;
    TRY(expect_reducible(call));
    TRY(shape_of_slices(call, 0, &slices));
    if (slices.rank >= 0)
        TRY(op_expect_shape(call, 2, slices.rank, slices.shape));
    return op_infer_same(call);
}

static sard_status scatter_nd_compute(const op_call *call) {
    int64_t *positions, count, length;
    TRY(positions_of_slices(call, 0, &positions, &count, &length));
    return apply_updates(call, positions, count, length);
}

const op_definition op_scatter_nd = {
    .name = "ScatterND",
    .since = 11,
    .inputs = {3, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPES_INDEX, LIKE(0)},
    .flags = OP_ANY_RANK,
    .attributes = scatter_attributes + 1,
    .infer = scatter_nd_infer,
    .compute = scatter_nd_compute,
};

static const attribute_rule tensor_scatter_attributes[] = {
    RULE(scatter_parameters, axis, INT, .integer = -2),
    RULE(scatter_parameters, mode, STRING, .choices = "linear|circular"),
    {0},
};

static sard_status tensor_scatter_infer(const op_call *call) {
    const tensor *update = call->inputs[1];
    tensor expected = *call->inputs[0];
    int axis;
    TRY(op_axis(call, parameters_of(call)->axis, expected.rank, &axis));
    if (axis == 0)
        return op_fail(call, "the sequence axis cannot be the batch axis, 0");
    TRY(op_expect_rank(call, 1, expected.rank, expected.rank));
    if (dim_differs(update->shape[axis], expected.shape[axis]) &&
        update->shape[axis] > expected.shape[axis])
        return op_fail(call, "the update %s is longer than the cache %s", SHAPE_OF(update),
                       SHAPE_OF(&expected));
    expected.shape[axis] = update->shape[axis];
    TRY(op_expect_shape(call, 1, expected.rank, expected.shape));
    TRY(op_expect_shape(call, 2, 1, expected.shape));
    return op_infer_same(call);
}

static sard_status tensor_scatter_compute(const op_call *call) {
    const tensor *update = call->inputs[1], *starts = op_input(call, 2), *y = call->outputs[0];
    int axis = axis_from_start(parameters_of(call)->axis, y->rank);
    int64_t capacity = y->shape[axis], length = update->shape[axis];
    int64_t bytes = (int64_t)type_bytes(y->type, tensor_span(y, axis + 1, y->rank));
    int64_t per_sample = tensor_span(y, 1, axis);
    if (y->data != call->inputs[0]->data) /* the planner may update a cache in place */
        tensor_copy(y, call->inputs[0]);
    for (int64_t row = 0; row < y->shape[0] * per_sample; row++) {
        int64_t start = starts ? ((const int64_t *)starts->data)[row / per_sample] : 0;
        if (parameters_of(call)->mode)
            start = (start % capacity + capacity) % capacity;
        else if (start < 0 || start > capacity - length)
            return op_fail(call,
                           "%" PRId64 " positions from index %" PRId64
                           " do not fit in a cache of %" PRId64,
                           length, start, capacity);
        char *to = (char *)y->data + row * capacity * bytes;
        const char *from = (const char *)update->data + row * length * bytes;
        int64_t before_end = min_i64(length, capacity - start);
        memcpy(to + start * bytes, from, (size_t)(before_end * bytes));
        memcpy(to, from + before_end * bytes, (size_t)((length - before_end) * bytes));
    }
    return SARD_OK;
}

const op_definition op_tensor_scatter = {
    .name = "TensorScatter",
    .since = 24,
    .inputs = {2, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, LIKE(0), TYPE(INT64)},
    .attributes = tensor_scatter_attributes,
    .infer = tensor_scatter_infer,
    .compute = tensor_scatter_compute,
};
