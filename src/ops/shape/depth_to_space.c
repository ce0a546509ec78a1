/* DepthToSpace and SpaceToDepth. */
#include "ops/shape/depth_to_space.h"

#include "ops/core/registry.h"

typedef struct depth_parameters {
    int64_t blocksize;
    int mode; /* 1 for CRD, where a block's elements are neighbouring channels */
} depth_parameters;

/* SpaceToDepth uses these rules without the first. */
static const attribute_rule depth_attributes[] = {
    RULE(depth_parameters, mode, STRING, .choices = "DCR|CRD"),
    RULE(depth_parameters, blocksize, INT, .is_required = true),
    {0},
};

static sard_status depth_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)n, (void)memory;
    int64_t block = ((const depth_parameters *)parameters)->blocksize;
    if (block < 1 || block > 1 << 24)
        return fail(error, SARD_INVALID_MODEL, "blocksize is %" PRId64 ", but must be 1 to %d",
                    block, 1 << 24);
    return SARD_OK;
}

static sard_status depth_infer(const op_call *call) {
    bool to_space = call->node->op == &op_depth_to_space;
    int64_t block = ((const depth_parameters *)call->parameters)->blocksize;
    const tensor *x = call->inputs[0];
    TRY(op_expect_rank(call, 0, 4, 4));
    TRY(op_infer_same(call));
    for (int axis = 1; axis < 4; axis++) {
        int64_t factor = axis == 1 ? block * block : block;
        dim size = x->shape[axis];
        bool shrinks = (axis == 1) == to_space;
        if (shrinks && dim_is_constant(size) && size % factor != 0)
            return op_fail(call, "axis %d of %s is not a multiple of %" PRId64, axis, SHAPE_OF(x),
                           factor);
        call->outputs[0]->shape[axis] =
            shrinks ? dim_divide(call->dims, size, factor) : dim_multiply(call->dims, size, factor);
    }
    return SARD_OK;
}

void view_as_blocks(const node *n, tensor *space, tensor *depth) {
    const depth_parameters *parameters = n->parameters;
    const int64_t *wide = space->strides, *deep = depth->strides;
    int64_t block = parameters->blocksize, channels = space->shape[1];
    int64_t within = parameters->mode ? deep[1] : channels * deep[1];
    int64_t across = parameters->mode ? block * block * deep[1] : deep[1];
    int64_t shape[] = {space->shape[0], channels, depth->shape[2], block, block, depth->shape[3]};
    int64_t space_strides[] = {wide[0], wide[1], block * wide[2],
                               wide[2], wide[3], block * wide[3]};
    int64_t depth_strides[] = {deep[0], across, deep[2], block * within, within, deep[3]};
    tensor_set_shape(space, 6, shape);
    tensor_set_shape(depth, 6, shape);
    for (int axis = 0; axis < 6; axis++) {
        space->strides[axis] = space_strides[axis];
        depth->strides[axis] = depth_strides[axis];
    }
}

static sard_status depth_compute(const op_call *call) {
    tensor x = *call->inputs[0], y = *call->outputs[0];
    bool to_space = call->node->op == &op_depth_to_space;
    view_as_blocks(call->node, to_space ? &y : &x, to_space ? &x : &y);
    tensor_copy(&y, &x);
    return SARD_OK;
}

#define DEPTH_FIELDS                                                                               \
    .inputs = {1, 1}, .outputs = {1, 1}, .input_types = {TYPES_ALL}, .rows = ROWS_SAMPLES,         \
    .setup = depth_setup, .infer = depth_infer, .compute = depth_compute

const op_definition op_depth_to_space = {
    .name = "DepthToSpace",
    DEPTH_FIELDS,
    .attributes = depth_attributes,
};

const op_definition op_space_to_depth = {
    .name = "SpaceToDepth",
    DEPTH_FIELDS,
    .attributes = depth_attributes + 1,
};
