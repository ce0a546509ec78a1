/* The operators of com.microsoft.nchwc, on values whose layout has been undone. */
#include "ops/nchwc/nchwc.h"

#include "ops/core/compose.h"
#include "ops/core/resolve.h"

#include <string.h>

bool is_nchwc(const node *n, const char *op_type) {
    return strcmp(n->domain, DOMAIN_NCHWC) == 0 && (!op_type || strcmp(n->op_type, op_type) == 0);
}

#define NCHWC_FIELDS(onnx_name)                                                                    \
    .name = (onnx_name), .domain = DOMAIN_NCHWC, .outputs = {1, 1}, .input_types = {TYPE(FLOAT32)}

typedef struct layout_parameters {
    int64_t block, channels, channels_last;
} layout_parameters;

static const attribute_rule layout_attributes[] = {
    RULE(layout_parameters, block, INT),
    RULE(layout_parameters, channels, INT),
    RULE(layout_parameters, channels_last, INT),
    {0},
};

static sard_status check_block(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)n, (void)memory;
    int64_t block = ((const layout_parameters *)parameters)->block;
    if (block != 8 && block != 16)
        return fail(error, SARD_INVALID_MODEL, "its block size is %" PRId64 ", not 8 or 16", block);
    return SARD_OK;
}

static sard_status reorder_input_expand(builder *b, node *n) {
    const layout_parameters *layout = n->parameters;
    value *x = layout->channels_last ? compose_channels_first(b, n->inputs[0], 4) : n->inputs[0];
    int64_t channels = fixed_size(x, 1);
    if (channels > 0 && channels % layout->block != 0)
        x = compose_pad(b, x, 1, INTS(b, layout->block - channels % layout->block));
    return build_replace(b, n, x);
}

const op_definition op_nchwc_reorder_input = {
    NCHWC_FIELDS("ReorderInput"),    .inputs = {1, 1},
    .attributes = layout_attributes, .setup = check_block,
    .expand = reorder_input_expand,
};

static sard_status reorder_output_expand(builder *b, node *n) {
    const layout_parameters *layout = n->parameters;
    value *x = n->inputs[0];
    int64_t padded = fixed_size(x, 1);
    if (layout->channels < 1 || (padded >= 0 && layout->channels > padded))
        return fail(b->error, SARD_INVALID_MODEL,
                    "it cannot take %" PRId64 " channels from an input of shape %s",
                    layout->channels, SHAPE_OF(&x->facts));
    if (layout->channels != padded) {
        value *start = INTS(b, 0);
        x = compose_slice(b, x, 1, start, INTS(b, layout->channels));
    }
    return build_replace(b, n, layout->channels_last ? compose_channels_last(b, x, 4) : x);
}

const op_definition op_nchwc_reorder_output = {
    NCHWC_FIELDS("ReorderOutput"),
    .inputs = {1, 1},
    .attributes = layout_attributes,
    .expand = reorder_output_expand,
};

/* In memory, the filters are [output blocks, input blocks, H, W, inputs, outputs]. Where there are
 * fewer input channels than a block holds, each is a block of its own. */
static value *plain_filters(builder *b, value *filters, int64_t block) {
    int64_t outputs = fixed_size(filters, 0), inputs = fixed_size(filters, 1),
            height = fixed_size(filters, 2), width = fixed_size(filters, 3);
    int64_t input_block = inputs < block ? 1 : block;
    if (filters->facts.rank != 4 || facts_count(&filters->facts) <= 0 || outputs % block != 0 ||
        inputs % input_block != 0)
        return compose_fail(b, SARD_INVALID_MODEL,
                            "its filters of shape %s are not in blocks of %" PRId64 " channels",
                            SHAPE_OF(&filters->facts), block);
    value *blocks = compose_reshape(
        b, filters,
        INTS(b, outputs / block, inputs / input_block, height * width, input_block, block));
    value *ordered = compose_transpose(b, blocks, LIST(0, 4, 1, 3, 2));
    return compose_reshape(b, ordered, INTS(b, outputs, inputs, height, width));
}

/* With plain filters, the node is a FusedConv. */
static sard_status conv_expand(builder *b, node *n) {
    value *filters =
        plain_filters(b, n->inputs[1], ((const layout_parameters *)n->parameters)->block);
    if (!filters)
        return b->status;
    node_set_input(n, 1, filters);
    n->op = &op_fused_conv;
    return node_refresh(n, b->error);
}

const op_definition op_nchwc_conv = {
    NCHWC_FIELDS("Conv"), .inputs = {2, 4},      .attributes = layout_attributes,
    .setup = check_block, .expand = conv_expand,
};

#define NCHWC_ALIAS(onnx_name, standard)                                                           \
    NCHWC_FIELDS(onnx_name), .inputs = {1, 1}, .detail = &(standard), .expand = compose_alias

const op_definition op_nchwc_max_pool = {NCHWC_ALIAS("MaxPool", op_max_pool)};
const op_definition op_nchwc_average_pool = {NCHWC_ALIAS("AveragePool", op_average_pool)};
const op_definition op_nchwc_global_max_pool = {NCHWC_ALIAS("GlobalMaxPool", op_global_max_pool)};
const op_definition op_nchwc_global_average_pool = {
    NCHWC_ALIAS("GlobalAveragePool", op_global_average_pool)};

typedef struct upsample_parameters {
    int_list scales;
    sard_string mode, coordinate_transformation_mode;
} upsample_parameters;

static const attribute_rule upsample_attributes[] = {
    RULE(upsample_parameters, scales, INTS, .is_required = true),
    RULE(upsample_parameters, mode, STRING, .string = "nearest"),
    RULE(upsample_parameters, coordinate_transformation_mode, STRING, .string = "asymmetric"),
    {0},
};

static sard_status upsample_expand(builder *b, node *n) {
    const upsample_parameters *given = n->parameters;
    value *scales =
        compose_cast(b, build_ints(b, given->scales.items, given->scales.count), SARD_FLOAT32);
    attribute mode = {.name = "mode", .kind = ATTRIBUTE_STRING, .string = given->mode};
    attribute coordinates = {.name = "coordinate_transformation_mode",
                             .kind = ATTRIBUTE_STRING,
                             .string = given->coordinate_transformation_mode};
    return build_replace(b, n,
                         build(b, &op_resize, VALUES(n->inputs[0], NULL, scales),
                               WITH(mode, coordinates, SET_TEXT("nearest_mode", "floor"))));
}

const op_definition op_nchwc_upsample = {
    NCHWC_FIELDS("Upsample"),
    .inputs = {1, 1},
    .attributes = upsample_attributes,
    .expand = upsample_expand,
};
