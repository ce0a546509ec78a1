/* ONNX Runtime's variants of MaxPool and ConvTranspose, around the standard operators. */
#include "ops/core/compose.h"
#include "ops/nn/window.h"

#include <float.h>

static sard_status nhwc_max_pool_expand(builder *b, node *n) {
    int rank = compose_rank(b, n->inputs[0], "the input");
    value *x = compose_channels_first(b, n->inputs[0], rank), *y;
    compose_like(b, n, &op_max_pool, VALUES(x), &y, 1);
    return build_replace(b, n, compose_channels_last(b, y, rank));
}

const op_definition op_nhwc_max_pool = {
    .name = "NhwcMaxPool",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .expand = nhwc_max_pool_expand,
};

/* Where the mask is 0, the input counts as the lowest float. The Reshape refuses a mask that is
 * larger than the input. */
static sard_status masked_max_pool_expand(builder *b, node *n) {
    value *x = n->inputs[0], *y;
    compose_expect_type(b, x, "the input", TYPE(FLOAT32), "float32");
    value *mask = compose_cast(b, n->inputs[1], SARD_BOOL);
    value *masked = BUILD(b, op_where, mask, x, build_scalar(b, SARD_FLOAT32, -FLT_MAX));
    compose_like(b, n, &op_max_pool, VALUES(compose_reshape_like(b, masked, x)), &y, 1);
    return build_replace(b, n, y);
}

const op_definition op_max_pool_with_mask = {
    .name = "MaxpoolWithMask",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .expand = masked_max_pool_expand,
};

/* Unlike Slice and Pad, Split refuses margins that are negative or that overlap. */
static value *crop(builder *b, value *x, int axis, value *before, value *after) {
    value *kept = BUILD(b, op_sub, BUILD(b, op_sub, compose_size(b, x, axis), before), after);
    value *parts[3];
    build_node(b, &op_split, VALUES(x, SHAPE(b, before, kept, after)), WITH(SET_INT("axis", axis)),
               parts, 3);
    return parts[1];
}

/* The pads of a ConvTranspose crop its output. */
static sard_status dynamic_pads_expand(builder *b, node *n) {
    int auto_pad = ((const window_parameters *)n->parameters)->auto_pad;
    value *x = n->inputs[0], *weights = n->inputs[1], *bias = node_input(n, 3), *y;
    node_remove_attribute(n, "pads");
    compose_like(b, n, &op_conv_transpose, VALUES(x, weights, bias), &y, 1);
    if (auto_pad == PADDING_SAME_UPPER || auto_pad == PADDING_SAME_LOWER)
        return build_replace(b, n, y);
    int count = compose_rank(b, weights, "the weights") - 2;
    value *pads = compose_reshape(b, n->inputs[2], INTS(b, 2 * (int64_t)count));
    for (int i = 0; i < count; i++) {
        value *before = BUILD(b, op_gather, pads, INTS(b, i));
        y = crop(b, y, 2 + i, before, BUILD(b, op_gather, pads, INTS(b, count + i)));
    }
    return build_replace(b, n, y);
}

const op_definition op_conv_transpose_with_dynamic_pads = {
    .name = "ConvTransposeWithDynamicPads",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {3, 4},
    .outputs = {1, 1},
    .attributes = window_attributes,
    .expand = dynamic_pads_expand,
};
