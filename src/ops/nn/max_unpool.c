#include "ops/nn/conv_transpose.h"

#include <string.h>

/* The output's shape when output_shape is left out. */
static sard_status unpooled_shape(const op_call *call, tensor *result) {
    const tensor *x = call->inputs[0];
    window w;
    TRY(window_read(call, x, NULL, &w));
    for (int i = 0; i < w.rank; i++) {
        window_axis *axis = &w.axes[i];
        axis->output = dim_add(call->dims, scatter_extent(call->dims, axis),
                               -(axis->pad_begin + axis->pad_end));
        if (dim_is_constant(axis->output) && axis->output < 0)
            return op_fail(call, "the pads take more than the whole output");
    }
    window_shape(&w, x->shape[0], x->shape[1], result);
    return SARD_OK;
}

static sard_status max_unpool_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    TRY(op_expect_shape(call, 1, x->rank, x->shape));
    if (!op_input(call, 2))
        return unpooled_shape(call, y);
    TRY(op_expect_shape(call, 2, 1, (dim[]){x->rank}));
    dim_list wanted;
    TRY(op_dims(call, 2, &wanted));
    tensor_set_shape(y, x->rank, wanted.items);
    return SARD_OK;
}

/* The indices point into the output, as those of a MaxPool of that shape do. */
static sard_status max_unpool_compute(const op_call *call) {
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    const int64_t *indices = call->inputs[1]->data;
    size_t size = type_size(x->type);
    memset(y->data, 0, tensor_bytes(y));
    for (int64_t i = 0, count = tensor_count(x), limit = tensor_count(y); i < count; i++) {
        if (indices[i] < 0 || indices[i] >= limit)
            return op_fail(call, "the index %" PRId64 " is out of range for the shape %s",
                           indices[i], SHAPE_OF(y));
        char *to = (char *)y->data + (size_t)indices[i] * size;
        const char *from = (const char *)x->data + (size_t)i * size;
        if (size == 4) /* a constant size turns the memcpy into one move */
            memcpy(to, from, 4);
        else
            memcpy(to, from, size);
    }
    return SARD_OK;
}

const op_definition op_max_unpool = {
    .name = "MaxUnpool",
    .since = 9,
    .inputs = {2, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, TYPE(INT64)},
    .host_inputs = INPUT(2),
    .attributes = window_attributes,
    .setup = window_setup,
    .infer = max_unpool_infer,
    .compute = max_unpool_compute,
};
