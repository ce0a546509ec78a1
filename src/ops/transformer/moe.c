/* The attributes and shapes of MoE and QMoE. moe_plain.c has their kernel. */
#include "ops/transformer/moe.h"

#include "base/text.h"
#include "ops/core/resolve.h"

#include <math.h>

enum {
    QMOE_INPUTS = 21,
    ABSENT = QMOE_INPUTS,
    LARGEST_SIZE = 1 << 28 /* keeps the products of two sizes in range */
};

#define MOE_RULES                                                                                  \
    RULE(moe_parameters, k, INT, .integer = 1),                                                    \
        RULE(moe_parameters, normalize_routing_weights, INT),                                      \
        RULE(moe_parameters, use_sparse_mixer, INT),                                               \
        RULE(moe_parameters, activation_type, STRING,                                              \
             .choices = "relu|gelu|silu|identity|relu2|swiglu|geglu"),                             \
        RULE(moe_parameters, swiglu_fusion, INT),                                                  \
        RULE(moe_parameters, swiglu_limit_after_activation, INT),                                  \
        RULE(moe_parameters, activation_alpha, FLOAT, .real = 1),                                  \
        RULE(moe_parameters, activation_beta, FLOAT),                                              \
        RULE(moe_parameters, swiglu_limit, FLOAT, .real = INFINITY)

static const attribute_rule moe_attributes[] = {MOE_RULES, {0}};

static const attribute_rule qmoe_attributes[] = {
    MOE_RULES,
    RULE(moe_parameters, expert_weight_bits, INT, .integer = 4),
    RULE_NAMED("fc1_expert_weight_bits", moe_parameters, bits[MOE_FC1], INT, ),
    RULE_NAMED("fc2_expert_weight_bits", moe_parameters, bits[MOE_FC2], INT, ),
    RULE_NAMED("fc3_expert_weight_bits", moe_parameters, bits[MOE_FC3], INT, ),
    RULE(moe_parameters, block_size, INT),
    RULE(moe_parameters, accuracy_level, INT),
    RULE(moe_parameters, weights_prepacked, INT, .integer = -1),
    RULE(moe_parameters, quant_type, STRING, .string = "int"),
    {0},
};

static const moe_places float_places = {.weights = {2, 4, 6},
                                        .biases = {3, 5, 7},
                                        .scales = {ABSENT, ABSENT, ABSENT},
                                        .zero_points = {ABSENT, ABSENT, ABSENT},
                                        .router_weights = ABSENT};

static const moe_places quantized_places = {.weights = {2, 5, 8},
                                            .scales = {3, 6, 9},
                                            .biases = {4, 7, 10},
                                            .zero_points = {11, 12, 13},
                                            .router_weights = 14};

static sard_status choose_gating(const node *n, moe_parameters *given, sard_error *error) {
    bool has_fc3 = node_input(n, moe_places_of(n)->weights[MOE_FC3]) != NULL;
    bool needs_up = given->activation_type == MOE_SWIGLU || given->activation_type == MOE_GEGLU;
    if (given->swiglu_fusion < 0 || given->swiglu_fusion > 2)
        return fail(error, SARD_INVALID_MODEL,
                    "swiglu_fusion is %" PRId64 ", but must be 0, 1 or 2", given->swiglu_fusion);
    if (has_fc3 && needs_up && given->swiglu_fusion)
        return fail(error, SARD_INVALID_MODEL,
                    "fc3 has weights, but swiglu_fusion says that they are part of fc1");
    /* Files from before swiglu_fusion existed have neither it nor fc3, and are interleaved. */
    given->gating = has_fc3                     ? MOE_UP_IN_FC3
                    : !needs_up                 ? MOE_UNGATED
                    : given->swiglu_fusion == 2 ? MOE_UP_AFTER_GATE
                                                : MOE_UP_INTERLEAVED;
    return SARD_OK;
}

static sard_status moe_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)memory;
    moe_parameters *given = parameters;
    const moe_places *places = moe_places_of(n);
    if (given->k < 1)
        return fail(error, SARD_INVALID_MODEL, "k is %" PRId64 ", but must be at least 1",
                    given->k);
    if (given->use_sparse_mixer && given->k != 2)
        return fail(error, SARD_INVALID_MODEL, "k is %" PRId64 ", but the sparse mixer needs 2",
                    given->k);
    if (!(given->swiglu_limit >= 0))
        return fail(error, SARD_INVALID_MODEL, "swiglu_limit is %g, but must be at least 0",
                    given->swiglu_limit);
    for (int layer = 0; layer < MOE_LAYERS; layer++)
        if (!node_input(n, places->weights[layer]) &&
            (layer != MOE_FC3 || node_input(n, places->biases[layer]) ||
             node_input(n, places->scales[layer]) || node_input(n, places->zero_points[layer])))
            return fail(error, SARD_INVALID_MODEL, "the weights of fc%d are missing", layer + 1);
    return choose_gating(n, given, error);
}

static sard_status qmoe_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    moe_parameters *given = parameters;
    const moe_places *places = moe_places_of(n);
    if (!word_matches("int", given->quant_type.data, given->quant_type.length))
        return fail(error, SARD_UNSUPPORTED, "quant_type must be 'int'");
    if (given->weights_prepacked > 0)
        return fail(error, SARD_UNSUPPORTED, "the weights are packed for one of CUDA's kernels");
    for (int i = places->router_weights + 1; i < n->input_count; i++)
        if (n->inputs[i])
            return fail(error, SARD_INVALID_MODEL,
                        "input %d is given, but integer weights have no such scales", i);
    TRY(moe_setup(n, parameters, memory, error));
    for (int layer = 0; layer < MOE_LAYERS; layer++) {
        if (!given->bits[layer])
            given->bits[layer] = given->expert_weight_bits;
        if (!node_input(n, places->weights[layer]))
            continue;
        TRY(nbits_check_packing(given->bits[layer], given->block_size ? given->block_size : 16,
                                error));
        if (!node_input(n, places->scales[layer]))
            return fail(error, SARD_INVALID_MODEL, "the scales of fc%d are missing", layer + 1);
    }
    return SARD_OK;
}

static int64_t weights_in_element(int64_t bits) {
    return bits ? 8 / bits : 1;
}

quantized_matrix moe_layer(const node *n, int layer, const tensor *fc2, int64_t hidden_size) {
    const moe_parameters *given = n->parameters;
    const moe_places *places = moe_places_of(n);
    int64_t inner_size =
        fc2->shape[1] * fc2->shape[2] * weights_in_element(given->bits[MOE_FC2]) / hidden_size;
    bool holds_up = given->gating == MOE_UP_INTERLEAVED || given->gating == MOE_UP_AFTER_GATE;
    int64_t depth = layer == MOE_FC2 ? inner_size : hidden_size;
    return (quantized_matrix){
        .codes = node_input(n, places->weights[layer]),
        .scales = node_input(n, places->scales[layer]),
        .zero_points = node_input(n, places->zero_points[layer]),
        .count = fc2->shape[0],
        .columns = layer == MOE_FC2 ? hidden_size : inner_size * (1 + holds_up),
        .depth = depth,
        .bits = (int)given->bits[layer],
        .block_size = given->block_size ? given->block_size : depth,
        .block_stride = 1,
        .channel_stride = given->block_size ? divide_up(depth, given->block_size) : 1,
        .depth_stride = 1,
        .column_stride = depth,
        .is_nbits = true,
        .packs_zeros_by_column = !given->block_size};
}

static sard_status check_layer(const op_call *call, int layer, const quantized_matrix *m) {
    const moe_places *places = moe_places_of(call->node);
    const tensor *weights = call->inputs[places->weights[layer]];
    int64_t packed = weights_in_element(m->bits);
    if (m->depth % packed != 0)
        return op_fail(call, "the %" PRId64 " weights in a row of fc%d do not fill whole bytes",
                       m->depth, layer + 1);
    /* Older files declare the last two axes in the other order, but hold the same bytes. */
    bool is_legacy = weights->shape[1] == m->depth && m->columns % packed == 0 &&
                     weights->shape[2] == m->columns / packed;
    TRY(op_expect_shape(call, places->weights[layer], 3,
                        is_legacy ? (dim[]){m->count, m->depth, m->columns / packed}
                                  : (dim[]){m->count, m->columns, m->depth / packed}));
    TRY(op_expect_shape(call, places->biases[layer], 2, (dim[]){m->count, m->columns}));
    int rank = m->packs_zeros_by_column ? 2 : 3;
    TRY(op_expect_shape(call, places->scales[layer], rank,
                        (dim[]){m->count, m->columns, m->channel_stride}));
    return op_expect_shape(call, places->zero_points[layer], rank,
                           (dim[]){m->count, rank == 2 ? divide_up(m->columns, packed) : m->columns,
                                   divide_up(m->channel_stride, packed)});
}

static sard_status check_layers(const op_call *call, const tensor *fc2, int64_t hidden_size) {
    const moe_parameters *given = call->parameters;
    if (given->k > fc2->shape[0])
        return op_fail(call, "k is %" PRId64 ", but there are %" PRId64 " experts", given->k,
                       fc2->shape[0]);
    bool is_in_range = hidden_size >= 1 && hidden_size <= LARGEST_SIZE;
    for (int axis = 0; axis < 3; axis++)
        is_in_range &= fc2->shape[axis] <= LARGEST_SIZE;
    int64_t inner_size = is_in_range ? moe_layer(call->node, MOE_FC2, fc2, hidden_size).depth : 0;
    if (inner_size < 1 || inner_size > LARGEST_SIZE)
        return op_fail(call, "fc2's weights have shape %s, but the hidden size is %" PRId64,
                       SHAPE_OF(fc2), hidden_size);
    for (int layer = 0; layer < MOE_LAYERS; layer++) {
        quantized_matrix matrices = moe_layer(call->node, layer, fc2, hidden_size);
        if (matrices.codes)
            TRY(check_layer(call, layer, &matrices));
    }
    return SARD_OK;
}

static sard_status moe_infer(const op_call *call) {
    const moe_places *places = moe_places_of(call->node);
    TRY(op_expect_rank(call, MOE_INPUT, 2, 3));
    for (int layer = 0; layer < MOE_LAYERS; layer++)
        TRY(op_expect_rank(call, places->weights[layer], 3, 3));
    const tensor *x = call->inputs[MOE_INPUT], *fc2 = call->inputs[places->weights[MOE_FC2]];
    dim routes[] = {dim_product(call->dims, x->shape, x->rank - 1), fc2->shape[0]};
    TRY(op_expect_shape(call, MOE_LOGITS, 2, routes));
    TRY(op_expect_shape(call, places->router_weights, 2, routes));
    dim hidden_size = x->shape[x->rank - 1];
    bool has_sizes = dim_is_constant(hidden_size);
    for (int layer = 0; layer < MOE_LAYERS; layer++) {
        const tensor *weights = op_input(call, places->weights[layer]);
        has_sizes &= !weights || facts_count(weights) >= 0;
    }
    if (has_sizes)
        TRY(check_layers(call, fc2, hidden_size));
    return op_infer_same(call);
}

#define COMPUTED (TYPES_HALF | TYPE(FLOAT32))

const op_definition op_moe = {
    .name = "MoE",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {3, 8},
    .outputs = {1, 1},
    /* The weights stay in 16 bits when the graph is widened. */
    .input_types = {COMPUTED, LIKE(0), COMPUTED, LIKE(0), COMPUTED, LIKE(0), COMPUTED, LIKE(0)},
    .flags = OP_IN_FLOAT32,
    .attributes = moe_attributes,
    .detail = &float_places,
    .setup = moe_setup,
    .infer = moe_infer,
    .compute = moe_compute,
    .work = op_work_unbounded,
};

const op_definition op_qmoe = {
    .name = "QMoE",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {3, QMOE_INPUTS},
    .outputs = {1, 1},
    .input_types = {COMPUTED, LIKE(0), TYPE(UINT8), COMPUTED, LIKE(0), TYPE(UINT8), COMPUTED,
                    LIKE(0), TYPE(UINT8), COMPUTED, LIKE(0), TYPE(UINT8), TYPE(UINT8), TYPE(UINT8),
                    LIKE(0)},
    .flags = OP_IN_FLOAT32,
    .attributes = qmoe_attributes,
    .detail = &quantized_places,
    .setup = qmoe_setup,
    .infer = moe_infer,
    .compute = moe_compute,
    .work = op_work_unbounded,
};
