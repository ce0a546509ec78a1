#include "ops/core/builder.h"

static sard_status identity_expand(builder *b, node *n) {
    return build_replace(b, n, n->inputs[0]);
}

const op_definition op_identity = {
    .name = "Identity",
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {ANY_VALUE},
    .expand = identity_expand,
};
