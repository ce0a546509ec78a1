#include "ops/core/builder.h"

typedef struct concat_parameters {
    int64_t axis;
} concat_parameters;

static const attribute_rule concat_attributes[] = {
    RULE(concat_parameters, axis, INT, .is_required = true),
    {0},
};

static sard_status concat_upgrade(builder *b, node *n) {
    if (n->opset < 4 && !node_attribute(n, "axis") &&
        !node_set_attribute(n, (attribute)SET_INT("axis", 1)))
        return fail_memory(b->error);
    return SARD_OK;
}

/* The input that gives the result its other sizes: the first that surely adds something along the
 * axis, else the first that may, else `first`. */
static const tensor *leading_input(const op_call *call, const tensor *first, int joined) {
    const tensor *possible = NULL;
    for (int i = 0; i < call->input_count; i++) {
        const tensor *x = call->inputs[i];
        if (x->rank != first->rank || x->shape[joined] == 0)
            continue;
        if (dim_is_constant(x->shape[joined]))
            return x;
        possible = possible ? possible : x;
    }
    return possible ? possible : first;
}

/* Where it is not known which inputs count, two symbols say nothing. A constant is taken, and a
 * run is held to it. */
static bool merge_sizes(const op_call *call, const tensor *x, int joined, bool leader_counts) {
    tensor *y = call->outputs[0];
    for (int axis = 0; axis < y->rank; axis++) {
        dim size = x->rank < 0 ? dim_fresh(call->dims) : x->shape[axis];
        if (axis == joined || size == y->shape[axis])
            continue;
        if (dim_differs(size, y->shape[axis]))
            return false;
        y->shape[axis] = dim_merge(size, y->shape[axis]);
        if (!leader_counts && !dim_is_constant(y->shape[axis]))
            y->shape[axis] = dim_fresh(call->dims);
    }
    return true;
}

static sard_status check_against_facts(const op_call *call) {
    const tensor *y = call->outputs[0], *facts = &call->node->outputs[0]->facts;
    for (int axis = 0; facts->rank == y->rank && axis < y->rank; axis++)
        if (dim_differs(facts->shape[axis], y->shape[axis]))
            return op_fail(call, "the result would have the shape %s, but the model fixes %s",
                           SHAPE_OF(y), SHAPE_OF(facts));
    return SARD_OK;
}

/* As in ONNX Runtime, an input that adds nothing along the axis may have any other sizes. Decoders
 * are given such a past at their first step. */
static sard_status concat_infer(const op_call *call) {
    const tensor *first = NULL;
    for (int i = 0; i < call->input_count && !first; i++)
        first = call->inputs[i]->rank >= 0 ? call->inputs[i] : NULL;
    if (!first)
        return SARD_OK;
    int joined;
    TRY(op_axis(call, ((const concat_parameters *)call->parameters)->axis, first->rank, &joined));
    const tensor *leader = leading_input(call, first, joined);
    bool leader_counts = dim_is_constant(leader->shape[joined]) && leader->shape[joined] > 0;
    tensor *y = call->outputs[0];
    tensor_set_shape(y, leader->rank, leader->shape);
    dim total = 0;
    bool has_skipped = false;
    for (int i = 0; i < call->input_count; i++) {
        const tensor *x = call->inputs[i];
        bool is_skipped = x->rank == y->rank && x->shape[joined] == 0;
        has_skipped |= is_skipped;
        if ((x->rank >= 0 && x->rank != y->rank) ||
            (!is_skipped && !merge_sizes(call, x, joined, leader_counts)))
            return op_fail(call, "the shapes %s and %s (input %d) cannot be joined on axis %d",
                           SHAPE_OF(leader), SHAPE_OF(x), i, joined);
        total = dim_add(call->dims, total, x->rank < 0 ? dim_fresh(call->dims) : x->shape[joined]);
    }
    /* Should a leader that only may add something turn out not to, the first input leads. */
    for (int axis = 0; call->dims && !leader_counts && axis < y->rank; axis++)
        if (!dim_is_constant(y->shape[axis]) && y->shape[axis] != first->shape[axis])
            y->shape[axis] = dim_fresh(call->dims);
    y->shape[joined] = total;
    return has_skipped && !call->dims ? check_against_facts(call) : SARD_OK;
}

static sard_status concat_compute(const op_call *call) {
    tensor part = *call->outputs[0];
    int64_t axis = ((const concat_parameters *)call->parameters)->axis;
    axis += axis < 0 ? part.rank : 0;
    for (int i = 0; i < call->input_count; i++) {
        part.shape[axis] = call->inputs[i]->shape[axis];
        if (part.shape[axis] > 0)
            tensor_copy(&part, call->inputs[i]);
        part.data =
            (char *)part.data + type_bytes(part.type, part.shape[axis] * part.strides[axis]);
    }
    return SARD_OK;
}

const op_definition op_concat = {
    .name = "Concat",
    .inputs = {1, VARIADIC},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL, LIKE(0)},
    .flags = OP_ANY_RANK,
    .moved_inputs = EVERY_INPUT,
    .rows = ROWS_CONCAT,
    .attributes = concat_attributes,
    .upgrade = concat_upgrade,
    .infer = concat_infer,
    .compute = concat_compute,
};
