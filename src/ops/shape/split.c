#include "ops/core/builder.h"
#include "ops/core/registry.h"

typedef struct split_parameters {
    int64_t axis, num_outputs;
} split_parameters;

static const attribute_rule split_attributes[] = {
    RULE(split_parameters, axis, INT),
    RULE(split_parameters, num_outputs, INT),
    {0},
};

static sard_status split_upgrade(builder *b, node *n) {
    if (n->opset < 2 && node_input(n, 1)) /* the sizes had the type of the data */
        node_set_input(n, 1, build(b, &op_cast, n->inputs + 1, 1, WITH(SET_INT("to", SARD_INT64))));
    const attribute *sizes = node_attribute(n, "split");
    if (sizes && sizes->kind == ATTRIBUTE_INTS && sizes->integers.count == 0)
        node_remove_attribute(n, "split");
    if (n->opset < 13)
        TRY(build_input_from_attribute(b, n, "split", 1));
    if (n->opset < 18 && !node_input(n, 1) &&
        !node_set_attribute(n, (attribute)SET_INT("num_outputs", n->output_count)))
        return fail_memory(b->error);
    return SARD_OK;
}

static sard_status split_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)memory;
    int64_t count = ((const split_parameters *)parameters)->num_outputs;
    if (node_attribute(n, "num_outputs") && count != n->output_count)
        return fail(error, SARD_INVALID_MODEL, "num_outputs is %" PRId64 ", but it has %d outputs",
                    count, n->output_count);
    return SARD_OK;
}

/* From opset 18 on, the last part may be smaller than the others. */
static sard_status split_evenly(const op_call *call, int axis) {
    dim_table *dims = call->dims;
    dim whole = call->inputs[0]->shape[axis];
    int count = call->output_count;
    dim part = dim_divide(dims, whole, count), last = part;
    if (call->node->opset >= 18 && dim_multiply(dims, part, count) != whole) {
        part = dim_divide(dims, dim_add(dims, whole, count - 1), count);
        last = dim_subtract(dims, whole, dim_multiply(dims, part, count - 1));
    }
    if (dim_is_constant(whole) && (last < 0 || part * (count - 1) + last != whole))
        return op_fail(call, "axis %d has size %" PRId64 ", which does not split into %d parts",
                       axis, whole, count);
    for (int i = 0; i < count; i++)
        call->outputs[i]->shape[axis] = i + 1 < count ? part : last;
    return SARD_OK;
}

static sard_status split_as_listed(const op_call *call, int axis) {
    const tensor *sizes = call->inputs[1];
    if (tensor_count(sizes) != call->output_count)
        return op_fail(call, "there are %" PRId64 " sizes for %d outputs", tensor_count(sizes),
                       call->output_count);
    dim total = 0, whole = call->inputs[0]->shape[axis];
    for (int i = 0; i < call->output_count; i++) {
        dim size = sizes->data ? ((const dim *)sizes->data)[i] : dim_fresh(call->dims);
        if (size < 0 && (op_known(call, 1) || dim_is_constant(size)))
            return op_fail(call, "size %d is %" PRId64, i, size);
        call->outputs[i]->shape[axis] = size;
        total = dim_add(call->dims, total, size);
    }
    if (dim_differs(total, whole))
        return op_fail(call, "the sizes add up to %" PRId64 ", but axis %d has size %" PRId64,
                       total, axis, whole);
    return SARD_OK;
}

static sard_status split_infer(const op_call *call) {
    const tensor *sizes = op_input(call, 1);
    int axis;
    TRY(op_axis(call, ((const split_parameters *)call->parameters)->axis, call->inputs[0]->rank,
                &axis));
    TRY(op_expect_rank(call, 1, 0, 1));
    TRY(op_infer_same(call));
    return sizes && tensor_count(sizes) > 0 ? split_as_listed(call, axis)
                                            : split_evenly(call, axis);
}

static bool split_view(const op_call *call, int output, int64_t *strides, int64_t *offset) {
    const tensor *x = call->inputs[0];
    int64_t axis = ((const split_parameters *)call->parameters)->axis;
    axis += axis < 0 ? x->rank : 0;
    for (int i = 0; i < x->rank; i++)
        strides[i] = x->strides[i];
    /* `*offset` is that of the last part before this one that was not empty. */
    int earlier = output - 1;
    while (earlier >= 0 && call->outputs[earlier]->shape[axis] == 0)
        earlier--;
    if (earlier >= 0)
        *offset += call->outputs[earlier]->shape[axis] * x->strides[axis];
    return true;
}

const op_definition op_split = {
    .name = "Split",
    .inputs = {1, 2},
    .outputs = {1, VARIADIC},
    .input_types = {TYPES_ALL, TYPE(INT64)},
    .host_inputs = INPUT(1),
    .moved_inputs = INPUT(0),
    .rows = ROWS_ALONG_AXIS,
    .attributes = split_attributes,
    .upgrade = split_upgrade,
    .setup = split_setup,
    .infer = split_infer,
    .compute = op_compute_view,
    .view = split_view,
};
