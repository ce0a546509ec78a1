#include "ops/shape/reshape.h"

#include "ops/core/builder.h"

typedef struct reshape_parameters {
    int64_t allowzero;
} reshape_parameters;

static const attribute_rule reshape_attributes[] = {
    RULE(reshape_parameters, allowzero, INT),
    {0},
};

/* The strides with which `shape` views the elements of `source` in row-major order, if any do. */
static bool reshape_strides(const tensor *source, int rank, const int64_t *shape,
                            int64_t *strides) {
    /* From the last axis, each new axis takes its elements out of a run of old axes with no gaps.
     */
    int next = source->rank - 1;
    int64_t stride = 1, left = 1;
    for (int axis = rank - 1; axis >= 0; axis--) {
        if (shape[axis] == 0)
            return false;
        while (left % shape[axis] != 0) {
            if (next < 0 || source->shape[next] == 0)
                return false;
            if (left == 1)
                stride = source->strides[next];
            else if (source->shape[next] != 1 && source->strides[next] != stride * left)
                return false;
            left *= source->shape[next--];
        }
        strides[axis] = stride;
        stride *= shape[axis];
        left /= shape[axis];
    }
    return true;
}

bool reshape_view(const op_call *call, int output, int64_t *strides, int64_t *offset) {
    const tensor *y = call->outputs[output];
    *offset = 0;
    return reshape_strides(call->inputs[0], y->rank, y->shape, strides);
}

static sard_status reshape_upgrade(builder *b, node *n) {
    return n->opset < 5 ? build_input_from_attribute(b, n, "shape", 1) : SARD_OK;
}

/* A computed size may turn out to be 0, and so stand for the input's. */
static void doubt_sizes(const op_call *call) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    for (int axis = 0; axis < y->rank && (x->rank < 0 || axis < x->rank); axis++)
        if (!dim_is_constant(y->shape[axis]) &&
            !dim_zero_implies(call->dims, y->shape[axis], x->rank < 0 ? 1 : x->shape[axis]))
            y->shape[axis] = dim_fresh(call->dims);
}

/* Where the listed sizes make up the input's count, a size that is copied in place of a 0 spoils
 * that count, unless a second size is 0 too. A model with attention is not asked to allow for that,
 * since its fusions rest on these sizes. */
static bool may_have_two_zeros(const op_call *call) {
    const tensor *y = call->outputs[0];
    int count = 0;
    for (int axis = 0; axis < y->rank; axis++)
        count += !dim_is_constant(y->shape[axis]) || y->shape[axis] == 0;
    return count > 1 && !call->node->owner->module->has_attention;
}

/* Beside a size of 0, any number would do for a -1. It gets the one that it has in a tensor that is
 * not empty, so that an empty batch runs and the facts, in which sizes cancel, hold. That number is
 * known if it is a constant, or if every 0 is the input's own. */
static sard_status derive_beside_zero(const op_call *call, int derived) {
    const tensor *x = call->inputs[0];
    const tensor *x_facts = &call->node->inputs[0]->facts,
                 *y_facts = &call->node->outputs[0]->facts;
    tensor *y = call->outputs[0];
    bool has_facts = x_facts->rank == x->rank && y_facts->rank == y->rank;
    if (has_facts && dim_is_constant(y_facts->shape[derived])) {
        y->shape[derived] = y_facts->shape[derived];
        return SARD_OK;
    }
    bool is_clear = true;
    dim count = 1, listed = 1;
    for (int axis = 0; axis < max_i64(x->rank, y->rank); axis++) {
        dim from = axis < x->rank ? x->shape[axis] : 1, to = axis < y->rank ? y->shape[axis] : 1;
        if (to == 0) {
            is_clear &= from == 0 && (!has_facts || x_facts->shape[axis] == y_facts->shape[axis]);
        } else {
            count = dim_multiply(NULL, count, from);
            listed = dim_multiply(NULL, listed, to);
        }
    }
    if (!is_clear || count % listed != 0)
        return op_fail(call, "beside a size of 0, the size of -1 does not follow from the shape %s",
                       SHAPE_OF(x));
    y->shape[derived] = count / listed;
    return SARD_OK;
}

/* Copies the listed sizes, with 1 in place of the one that is to be derived. */
static sard_status take_sizes(const op_call *call, const dim_list *target, int *derived) {
    const reshape_parameters *parameters = call->parameters;
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    y->rank = target->count;
    for (int axis = 0; axis < y->rank; axis++) {
        dim size = target->items[axis];
        if (size == -1) {
            if (*derived >= 0)
                return op_fail(call, "more than one size is -1");
            *derived = axis;
            size = 1;
        } else if (size == 0 && !parameters->allowzero) {
            if (x->rank >= 0 && axis >= x->rank)
                return op_fail(call, "size %d is 0, but the input %s has no such axis to copy",
                               axis, SHAPE_OF(x));
            size = x->rank < 0 ? dim_fresh(call->dims) : x->shape[axis];
        } else if (!dim_is_nonnegative(call->dims, size)) {
            if (dim_is_constant(size))
                return op_fail(call, "size %d is %" PRId64, axis, size);
            size = dim_fresh(call->dims);
        }
        y->shape[axis] = size;
    }
    return SARD_OK;
}

static sard_status reshape_infer(const op_call *call) {
    const tensor *x = call->inputs[0], *sizes = call->inputs[1];
    tensor *y = call->outputs[0];
    if (sizes->rank < 0 || (sizes->rank > 0 && !dim_is_constant(sizes->shape[0])))
        return SARD_OK;
    dim_list target;
    TRY(op_dims(call, 1, &target));
    TRY(op_check_rank(call, target.count));
    int derived = -1;
    TRY(take_sizes(call, &target, &derived));

    dim count = x->rank < 0 ? dim_fresh(call->dims) : dim_product(call->dims, x->shape, x->rank);
    dim listed = dim_product(call->dims, y->shape, y->rank);
    if (call->dims && !((const reshape_parameters *)call->parameters)->allowzero &&
        (derived >= 0 || listed != count || may_have_two_zeros(call))) {
        doubt_sizes(call);
        listed = dim_product(call->dims, y->shape, y->rank);
    }
    if (derived >= 0 && listed == 0 && call->dims) {
        y->shape[derived] = dim_fresh(call->dims);
    } else if (derived >= 0 && listed == 0) {
        TRY(derive_beside_zero(call, derived));
    } else if (derived >= 0) {
        y->shape[derived] = dim_divide(call->dims, count, listed);
        listed = dim_multiply(call->dims, listed, y->shape[derived]);
    }
    if (dim_differs(count, listed))
        return op_fail(call, "an input of shape %s cannot take the shape %s", SHAPE_OF(x),
                       shape_to_text(target.count, target.items).text);
    return SARD_OK;
}

const op_definition op_reshape = {
    .name = "Reshape",
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, TYPE(INT64)},
    .flags = OP_ANY_RANK,
    .host_inputs = INPUT(1),
    .moved_inputs = INPUT(0),
    .rows = ROWS_RESHAPE,
    .attributes = reshape_attributes,
    .upgrade = reshape_upgrade,
    .infer = reshape_infer,
    .compute = op_compute_view,
    .view = reshape_view,
};
