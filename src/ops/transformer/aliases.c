/* ONNX Runtime's operators that ONNX has too. Each definition's `detail` is the standard one. */
#include "ops/core/compose.h"

/* Attributes that the standard operators lack, with the values at which they change nothing. */
static const struct {
    const char *name;
    int64_t neutral;
} extensions[] = {{"state_window", 0}, {"channels_last", 0}, {"dilation", 1}, {"ndim", 1}};

static sard_status renamed_expand(builder *b, node *n) {
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        const attribute *given = node_attribute(n, extensions[i].name);
        if (given && (given->kind != ATTRIBUTE_INT || given->integer != extensions[i].neutral))
            return fail(b->error, SARD_UNSUPPORTED, "%s must be %" PRId64, extensions[i].name,
                        extensions[i].neutral);
    }
    return compose_alias(b, n);
}

#define RENAMED_FIELDS(standard)                                                                   \
    .domain = DOMAIN_MICROSOFT, .detail = &(standard), .expand = renamed_expand

const op_definition op_microsoft_linear_attention = {
    .name = "LinearAttention",
    .inputs = {3, 6},
    .outputs = {2, 2},
    RENAMED_FIELDS(op_linear_attention),
};

const op_definition op_microsoft_causal_conv_with_state = {
    .name = "CausalConvWithState",
    .inputs = {2, 4},
    .outputs = {2, 2},
    RENAMED_FIELDS(op_causal_conv_with_state),
};
