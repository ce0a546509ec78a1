/* A node that scales and shifts each channel by constants is folded into the weights and bias of
 * the layer before it. */
#include "optimize/rewrite.h"

#include <float.h>
#include <math.h>

#define BLOCK 256

/* y = x * scale[c] + shift[c], where c is the place on axis 1. */
typedef struct channel_map {
    int64_t channels;
    double *scale, *shift;
} channel_map;

/* The weights seen as [groups, outer, channels in a group, inner]. */
typedef struct weight_layout {
    int64_t groups, outer, channels, inner;
} weight_layout;

static bool is_inference_batch_normalization(const node *n) {
    return n->op == &op_batch_normalization && n->output_count == 1 &&
           !node_int(n, "training_mode");
}

/* Whether a constant, broadcast over `rank` axes, varies along axis 1 at most. */
static bool is_per_channel(const value *v, int rank, int64_t channels) {
    const tensor *facts = &v->facts;
    if (!v->is_constant || facts->rank > rank || !type_in(facts->type, TYPES_FLOAT))
        return false;
    int axis = facts->rank - rank + 1;
    return tensor_count(facts) == 1 ||
           (tensor_count(facts) == channels && axis >= 0 && facts->shape[axis] == channels);
}

static bool is_channel_list(const value *v, int64_t channels) {
    return v->is_constant && v->facts.rank == 1 && v->facts.shape[0] == channels &&
           type_in(v->facts.type, TYPES_FLOAT);
}

static double at_channel(const value *v, int64_t channel) {
    return element_float64(v->facts.type, v->facts.data,
                           tensor_count(&v->facts) == 1 ? 0 : channel);
}

/* Returns the input that the node scales or shifts, or NULL for any other operator. */
static value *mapped_input(const node *n) {
    if (is_inference_batch_normalization(n) || n->op == &op_div)
        return n->inputs[0];
    if (n->op == &op_mul || n->op == &op_add || n->op == &op_sub)
        return n->inputs[n->inputs[0]->is_constant];
    return NULL;
}

static bool has_channel_constants(const node *n, const value *x) {
    const tensor *facts = &x->facts;
    if (facts->rank < 2 || !dim_is_constant(facts->shape[1]) || facts->shape[1] == 0)
        return false;
    if (n->op != &op_batch_normalization)
        return is_per_channel(other_input(n, x), facts->rank, facts->shape[1]);
    for (int i = 1; i < 5; i++)
        if (!is_channel_list(n->inputs[i], facts->shape[1]))
            return false;
    return true;
}

static void map_channel(const node *n, const value *x, int64_t channel, double *scale,
                        double *shift) {
    if (n->op == &op_batch_normalization) {
        *scale = at_channel(n->inputs[1], channel) /
                 sqrt(at_channel(n->inputs[4], channel) + node_float(n, "epsilon"));
        *shift = at_channel(n->inputs[2], channel) - at_channel(n->inputs[3], channel) * *scale;
        return;
    }
    double operand = at_channel(other_input(n, x), channel);
    bool is_negated = n->op == &op_sub && n->inputs[1] == x;
    *scale = n->op == &op_mul ? operand : n->op == &op_div ? 1 / operand : is_negated ? -1 : 1;
    *shift = n->op == &op_add || is_negated ? operand : n->op == &op_sub ? -operand : 0;
}

/* The caller frees `map->scale`, also after a failure. */
static sard_status read_map(rewriter *r, const node *n, const value *x, channel_map *map) {
    map->channels = x->facts.shape[1];
    map->scale =
        memory_allocate(r->unit->memory.account, 2 * (size_t)map->channels * sizeof(double));
    if (!map->scale)
        return fail_memory(r->error);
    map->shift = map->scale + map->channels;
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i] != x)
            TRY(value_load(r->unit, n->inputs[i], r->error));
    for (int64_t channel = 0; channel < map->channels; channel++)
        map_channel(n, x, channel, &map->scale[channel], &map->shift[channel]);
    return SARD_OK;
}

/* Whether the numbers, times `factor`, are all finite in the type. */
static bool all_fit(const double *numbers, int64_t count, double factor, sard_type type) {
    double largest = type == SARD_FLOAT16 ? 65504 : type == SARD_FLOAT64 ? DBL_MAX : FLT_MAX / 2;
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(numbers[i] * factor) <= largest))
            return false;
    return true;
}

static bool all_equal(const double *numbers, int64_t count, double number) {
    for (int64_t i = 0; i < count; i++)
        if (numbers[i] != number)
            return false;
    return true;
}

static value *build_channels(builder *b, sard_type type, int rank, const double *numbers,
                             int64_t count) {
    int64_t shape[MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = axis == 0 ? count : 1;
    value *constant = build_constant(b, type, rank, shape, NULL);
    if (constant)
        elements_write_float64(type, constant->facts.data, 0, count, numbers);
    return constant;
}

static double largest_magnitude(const tensor *weights) {
    double block[BLOCK], largest = 0;
    for (int64_t first = 0, total = tensor_count(weights); first < total; first += BLOCK) {
        int64_t count = min_i64(BLOCK, total - first);
        elements_read_float64(weights->type, weights->data, first, count, block);
        for (int64_t i = 0; i < count; i++)
            largest = fabs(block[i]) > largest ? fabs(block[i]) : largest;
    }
    return largest;
}

static void scale_weights(const tensor *weights, weight_layout layout, const double *scale) {
    double block[BLOCK];
    int64_t inner = 0, channel = 0, outer = 0;
    for (int64_t first = 0, total = tensor_count(weights); first < total; first += BLOCK) {
        int64_t count = min_i64(BLOCK, total - first);
        elements_read_float64(weights->type, weights->data, first, count, block);
        for (int64_t i = 0; i < count; i++) {
            block[i] *= scale[channel];
            if (++inner < layout.inner)
                continue;
            inner = 0;
            if (++channel < layout.channels)
                continue;
            channel = 0;
            if (++outer == layout.outer) {
                outer = 0;
                scale += layout.channels;
            }
        }
        elements_write_float64(weights->type, weights->data, first, count, block);
    }
}

static weight_layout layout_of(const node *layer) {
    const tensor *weights = &layer->inputs[1]->facts;
    bool has_channels_second =
        layer->op == &op_conv_transpose || (layer->op == &op_gemm && !node_int(layer, "transB"));
    if (!has_channels_second)
        return (weight_layout){.groups = 1,
                               .outer = 1,
                               .channels = weights->shape[0],
                               .inner = tensor_span(weights, 1, weights->rank)};
    int64_t groups = layer->op == &op_gemm ? 1 : node_int(layer, "group");
    return (weight_layout){.groups = groups,
                           .outer = weights->shape[0] / groups,
                           .channels = weights->shape[1],
                           .inner = tensor_span(weights, 2, weights->rank)};
}

static bool is_shared(const value *constant) {
    const buffer *counted = constant->facts.buffer;
    return constant->use_count > 1 || !counted || counted->references > 1;
}

static sard_status scale_layer(builder *b, node *layer, const double *scale) {
    value *weights = layer->inputs[1];
    if (is_shared(weights)) {
        const tensor *facts = &weights->facts;
        value *copy = build_constant(b, facts->type, facts->rank, facts->shape, facts->data);
        TRY(b->status);
        value_unload(weights);
        change_input(layer, 1, copy);
        weights = copy;
    }
    weights->stored = (file_range){0};
    scale_weights(&weights->facts, layout_of(layer), scale);
    return SARD_OK;
}

static sard_status fold_map(rewriter *r, node *n, node *layer, const channel_map *map) {
    value *weights = layer->inputs[1], *bias = node_input(layer, 2);
    sard_type type = weights->facts.type;
    double beta = layer->op == &op_gemm ? node_float(layer, "beta") : 1;
    if (bias)
        TRY(value_load(r->unit, bias, r->error));
    for (int64_t channel = 0; bias && channel < map->channels; channel++)
        map->shift[channel] += beta * at_channel(bias, channel) * map->scale[channel];
    if (!all_fit(map->shift, map->channels, 1, type))
        return decline(r, "the new bias would not be finite");

    builder b = builder_before(layer, r->error);
    if (!all_equal(map->scale, map->channels, 1)) {
        if (weights->narrow)
            return decline(r, "the weights stay in 16 bits");
        TRY(value_load(r->unit, weights, r->error));
        if (!afford(r, is_shared(weights) ? (double)tensor_bytes(&weights->facts) : 0,
                    2 * (double)tensor_count(&weights->facts)))
            return decline(r, "it is past the limit on folding");
        if (!all_fit(map->scale, map->channels, largest_magnitude(&weights->facts), type))
            return decline(r, "the new weights might not be finite");
        TRY(scale_layer(&b, layer, map->scale));
    }
    value *new_bias = build_channels(&b, type, 1, map->shift, map->channels);
    TRY(b.status);
    if (!bias && !node_resize_inputs(layer, 3))
        return fail_memory(r->error);
    change_input(layer, 2, new_bias);
    node_remove_attribute(layer, "beta");
    TRY(replace_node(r, n, layer->outputs[0]));
    return node_refresh(layer, r->error);
}

/* Each of these has weights as input 1, and a bias as input 2. */
static bool is_layer(const node *n) {
    return n && (n->op == &op_conv || n->op == &op_conv_transpose || n->op == &op_gemm ||
                 is_inference_batch_normalization(n));
}

static bool has_constant_weights(const node *layer, int64_t channels) {
    const value *weights = layer->inputs[1], *bias = node_input(layer, 2);
    if (!weights->is_constant || !type_in(weights->facts.type, TYPES_FLOAT) ||
        tensor_count(&weights->facts) == 0)
        return false;
    weight_layout layout = layout_of(layer);
    if (layout.groups * layout.channels != channels)
        return false;
    if (!bias)
        return true;
    if (bias->facts.type != weights->facts.type)
        return false;
    return layer->op == &op_gemm ? is_per_channel(bias, 2, channels)
                                 : is_channel_list(bias, channels);
}

sard_status fold_into_weights(rewriter *r, node *n) {
    value *x = mapped_input(n);
    if (!x || !is_layer(x->producer))
        return SARD_OK;
    if (!has_channel_constants(n, x))
        return decline(r, "its other inputs are not constants for each channel");
    if (value_only_reader(x) != n)
        return decline(r, "the layer's output has another reader");
    if (!has_constant_weights(x->producer, x->facts.shape[1]))
        return decline(
            r, "the layer's weights or bias are not floating-point constants for each channel");
    if (!afford(r, 0, 16 * (double)x->facts.shape[1]))
        return decline(r, "it is past the limit on folding");
    channel_map map;
    sard_status status = read_map(r, n, x, &map);
    if (status == SARD_OK)
        status = fold_map(r, n, x->producer, &map);
    memory_free(map.scale);
    return status;
}

static sard_status expand_map(rewriter *r, node *n, const channel_map *map) {
    value *x = n->inputs[0];
    sard_type type = x->facts.type;
    if (!all_fit(map->scale, map->channels, 1, type) ||
        !all_fit(map->shift, map->channels, 1, type))
        return decline(r, "its scale or shift would not be finite");
    builder b = builder_before(n, r->error);
    value *scaled = BUILD(&b, op_mul, x,
                          build_channels(&b, type, x->facts.rank - 1, map->scale, map->channels));
    value *shifted = BUILD(&b, op_add, scaled,
                           build_channels(&b, type, x->facts.rank - 1, map->shift, map->channels));
    return replace_with_built(r, &b, n, shifted);
}

/* Replaces BatchNormalization with Mul and Add, which providers can fuse with their neighbours. */
sard_status expand_batch_normalization(rewriter *r, node *n) {
    if (!is_inference_batch_normalization(n))
        return SARD_OK;
    const value *x = n->inputs[0];
    if (!has_channel_constants(n, x))
        return decline(r, "its statistics are not constants, or the channels are not known");
    if (!type_in(x->facts.type, TYPE(FLOAT32) | TYPE(FLOAT64)))
        return decline(r, "the product would be rounded too much before the shift");
    if (!afford(r, 16 * (double)x->facts.shape[1], 16 * (double)x->facts.shape[1]))
        return decline(r, "it is past the limit on folding");
    channel_map map;
    sard_status status = read_map(r, n, x, &map);
    if (status == SARD_OK)
        status = expand_map(r, n, &map);
    memory_free(map.scale);
    return status;
}
