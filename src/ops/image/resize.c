/* The definitions of Resize and of Upsample, which it replaced. */
#include "ops/image/resize.h"

#include "ops/core/builder.h"
#include "ops/core/registry.h"
#include "ops/core/resolve.h"

static const attribute_rule resize_attributes[] = {
    RULE(resize_parameters, mode, STRING, .choices = "nearest|linear|cubic"),
    RULE(resize_parameters, coordinate_transformation_mode, STRING,
         .choices = "half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|"
                    "tf_crop_and_resize|tf_half_pixel_for_nn"),
    RULE(resize_parameters, nearest_mode, STRING,
         .choices = "round_prefer_floor|round_prefer_ceil|floor|ceil"),
    RULE(resize_parameters, keep_aspect_ratio_policy, STRING,
         .choices = "stretch|not_larger|not_smaller"),
    RULE(resize_parameters, antialias, INT),
    RULE(resize_parameters, exclude_outside, INT),
    RULE(resize_parameters, cubic_coeff_a, FLOAT, .real = -0.75F),
    RULE(resize_parameters, extrapolation_value, FLOAT),
    RULE(resize_parameters, axes, INTS),
    {0},
};

typedef struct upsample_parameters {
    int mode;
    float height_scale, width_scale;
} upsample_parameters;

static const attribute_rule upsample_attributes[] = {
    RULE(upsample_parameters, mode, STRING, .choices = "nearest|linear|bilinear"),
    RULE(upsample_parameters, height_scale, FLOAT),
    RULE(upsample_parameters, width_scale, FLOAT),
    {0},
};

static value *build_asymmetric(builder *b, value *x, value *scales, attribute method) {
    return build(b, &op_resize, VALUES(x, NULL, scales),
                 WITH(SET_TEXT("coordinate_transformation_mode", "asymmetric"), method));
}

static bool may_shrink(const tensor *scales) {
    bool shrinks = !scales->data || scales->type != SARD_FLOAT32;
    for (int64_t i = 0; !shrinks && i < tensor_count(scales); i++)
        shrinks = ((const float *)scales->data)[i] < 1;
    return shrinks;
}

/* Upsample, and Resize of opset 10. Nearest rounds up along an axis that shrinks, else down. */
static sard_status replace_old(builder *b, node *n, int mode) {
    value *x = n->inputs[0], *scales = n->inputs[1];
    if (mode != RESIZE_NEAREST)
        return build_replace(b, n,
                             build_asymmetric(b, x, scales, (attribute)SET_TEXT("mode", "linear")));
    if (n->op == &op_resize && may_shrink(&scales->facts)) {
        value *one = build_scalar(b, SARD_FLOAT32, 1);
        x = build_asymmetric(b, x, BUILD(b, op_min, scales, one),
                             (attribute)SET_TEXT("nearest_mode", "ceil"));
        scales = BUILD(b, op_max, scales, one);
    }
    return build_replace(
        b, n, build_asymmetric(b, x, scales, (attribute)SET_TEXT("nearest_mode", "floor")));
}

static sard_status upsample_upgrade(builder *b, node *n) {
    if (n->opset >= 7)
        return build_input_from_attribute(b, n, "scales", 1);
    upsample_parameters given;
    TRY(parameters_fill(n, upsample_attributes, &given, b->error));
    float scales[] = {1, 1, given.height_scale, given.width_scale};
    if (n->input_count == 1) {
        if (!node_resize_inputs(n, 2))
            return fail_memory(b->error);
        node_set_input(n, 1, build_constant(b, SARD_FLOAT32, 1, (int64_t[]){4}, scales));
    }
    return SARD_OK;
}

static sard_status upsample_expand(builder *b, node *n) {
    return replace_old(b, n, ((const upsample_parameters *)n->parameters)->mode);
}

static sard_status resize_upgrade(builder *b, node *n) {
    if (n->opset < 11) {
        upsample_parameters old;
        TRY(parameters_fill(n, upsample_attributes, &old, b->error));
        if (n->input_count != 2 || n->output_count != 1 || !n->inputs[0] || !n->inputs[1])
            return fail(b->error, SARD_INVALID_MODEL, "in opset 10 it has 2 inputs and 1 output");
        return replace_old(b, n, old.mode);
    }
    /* Opset 11 has empty tensors in place of inputs that are left out. */
    for (int i = 1; i < n->input_count; i++)
        if (n->inputs[i] && facts_count(&n->inputs[i]->facts) == 0)
            node_set_input(n, i, NULL);
    resize_parameters given;
    TRY(parameters_fill(n, resize_attributes, &given, b->error));
    /* This is the form in which tf2onnx wrote a mode that opset 13 dropped. */
    if (given.coordinate_transformation_mode == COORDINATES_HALF_PIXEL_FOR_NN &&
        given.mode == RESIZE_NEAREST && given.nearest_mode == ROUND_FLOOR) {
        node_remove_attribute(n, "coordinate_transformation_mode");
        *node_attribute(n, "nearest_mode") =
            (attribute)SET_TEXT("nearest_mode", "round_prefer_ceil");
    }
    return SARD_OK;
}

static sard_status resize_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    if (type_in(x->type, TYPE(STRING) | TYPES_COMPLEX) &&
        ((const resize_parameters *)call->parameters)->mode != RESIZE_NEAREST)
        return op_fail(call, "the mode must be nearest for %s", sard_type_name(x->type));
    bool is_measurable = x->rank >= 0;
    for (int i = RESIZE_SCALES; i < call->input_count; i++)
        is_measurable &= !call->inputs[i] || facts_count(call->inputs[i]) >= 0;
    if (!is_measurable) {
        op_unknown_shape(call, y, x->rank);
        return SARD_OK;
    }
    resize_axis axes[MAX_RANK];
    TRY(resize_measure(call, axes));
    y->rank = x->rank;
    for (int axis = 0; axis < y->rank; axis++)
        y->shape[axis] = axes[axis].output;
    return SARD_OK;
}

#define TYPES_RESIZABLE (TYPES_NUMERIC | TYPES_COMPLEX | TYPE(BOOL) | TYPE(STRING))

const op_definition op_resize = {
    .name = "Resize",
    .since = 10,
    .inputs = {1, 4},
    .outputs = {1, 1},
    .input_types = {TYPES_RESIZABLE, TYPES_FLOAT, TYPE(FLOAT32), TYPE(INT64)},
    .flags = OP_ANY_RANK,
    .host_inputs = INPUT(RESIZE_SCALES) | INPUT(RESIZE_SIZES),
    .rows = ROWS_RESIZE,
    .attributes = resize_attributes,
    .upgrade = resize_upgrade,
    .infer = resize_infer,
    .compute = resize_compute,
};

const op_definition op_upsample = {
    .name = "Upsample",
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_RESIZABLE, TYPE(FLOAT32)},
    .attributes = upsample_attributes,
    .upgrade = upsample_upgrade,
    .expand = upsample_expand,
};
