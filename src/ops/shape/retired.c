/* Experimental operators that ONNX withdrew. Old files carry them, and ONNX Runtime runs them. */
#include "ops/core/compose.h"

const op_definition op_dynamic_slice = {
    .name = "DynamicSlice",
    .inputs = {3, 4},
    .outputs = {1, 1},
    .detail = &op_slice,
    .expand = compose_alias,
};

typedef struct crop_parameters {
    int_list border; /* left, top, right, bottom */
    int_list scale;  /* the height and width that are kept, in place of the last two borders */
} crop_parameters;

static const attribute_rule crop_attributes[] = {
    RULE(crop_parameters, border, INTS, .is_required = true),
    RULE(crop_parameters, scale, INTS),
    {0},
};

static sard_status crop_expand(builder *b, node *n) {
    const crop_parameters *given = n->parameters;
    if (given->border.count != 4 || (given->scale.count != 0 && given->scale.count != 2))
        return fail(b->error, SARD_INVALID_MODEL, "border must have 4 items, and scale 2");
    const int64_t *border = given->border.items;
    value *x = n->inputs[0], *starts = INTS(b, border[1], border[0]), *ends;
    if (given->scale.count) {
        ends = BUILD(b, op_add, starts, build_ints(b, given->scale.items, 2));
    } else {
        value *sizes = SHAPE(b, compose_size(b, x, 2), compose_size(b, x, 3));
        ends = BUILD(b, op_sub, sizes, INTS(b, border[3], border[2]));
    }
    return build_replace(b, n, BUILD(b, op_slice, x, starts, ends, INTS(b, 2, 3)));
}

const op_definition op_crop = {
    .name = "Crop",
    .inputs = {1, 1},
    .outputs = {1, 1},
    .attributes = crop_attributes,
    .expand = crop_expand,
};
