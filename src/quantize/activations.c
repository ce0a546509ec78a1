#include "quantize/activations.h"

#include "base/log.h"
#include "ops/core/registry.h"
#include "quantize/weights.h"

#include <math.h>

/* The error that rounding may cause in a layer's result, over that result's mean magnitude. */
#define LOSS_LIMIT 0.05

/* Half of an int32 is left for the sum of products. */
#define LARGEST_BIAS 0x1p30F

typedef struct activation {
    byte_grid grid;
    value *rounded; /* after quantising and dequantising, once that is built */
} activation;

typedef struct converter {
    graph *g;
    const calibration *seen;
    arena memory;
    activation *activations; /* by the id of a value that is not new */
    int *count;
    sard_error *error;
} converter;

static weight_axes axes_of(const node *layer) {
    weight_axes axes = {0};
    weight_axes_of(layer, 1, &axes);
    return axes;
}

static int64_t channels_of(const node *layer) {
    return layer->inputs[1]->facts.shape[axes_of(layer).channel];
}

static value *round_to_grid(builder *b, value *v, byte_grid grid) {
    value *scale = build_scalar(b, SARD_FLOAT32, grid.scale);
    value *zero_point = build_scalar(b, SARD_UINT8, grid.zero_point);
    value *bytes = BUILD(b, op_quantize_linear, v, scale, zero_point);
    return BUILD(b, op_dequantize_linear, bytes, scale, zero_point);
}

static double relative_loss(double noise, const histogram *result) {
    return result->is_unbounded ? INFINITY : sqrt(noise) * result->count / result->magnitude_sum;
}

/* By how much the layer multiplies the mean square of independent errors in its input. */
static double noise_gain(const node *layer) {
    const tensor *weights = &layer->inputs[1]->facts;
    const float *numbers = weights->data;
    double sum = 0;
    for (int64_t i = 0, count = tensor_count(weights); i < count; i++)
        sum += (double)numbers[i] * numbers[i];
    return sum / (double)channels_of(layer);
}

/* Returns the bias if it is a constant with one element for each channel, else NULL. */
static value *bias_of(const node *layer) {
    value *bias = node_input(layer, 2);
    return bias && bias->is_constant && bias->facts.rank == 1 &&
                   bias->facts.shape[0] == channels_of(layer)
               ? bias
               : NULL;
}

static value *integer_bias(builder *b, const tensor *bias, float input_scale,
                           const float *weight_scales) {
    value *codes = build_constant(b, SARD_INT32, 1, bias->shape, NULL);
    value *scales = build_constant(b, SARD_FLOAT32, 1, bias->shape, NULL);
    for (int64_t i = 0; codes && scales && i < bias->shape[0]; i++) {
        float scale = input_scale * weight_scales[i];
        double code = rint((double)((const float *)bias->data)[i] / scale);
        ((float *)scales->facts.data)[i] = scale;
        elements_write_float64(SARD_INT32, codes->facts.data, i, 1, &code);
    }
    return build(b, &op_dequantize_linear, VALUES(codes, scales), WITH(SET_INT("axis", 0)));
}

/* The scale of the sums must be a normal number, and coarse enough for the bias to fit. */
static sard_status convert_operands(converter *c, node *layer, float input_scale, bool *is_done) {
    value *bias = bias_of(layer);
    float *least = arena_array(&c->memory, (size_t)channels_of(layer), sizeof *least);
    if (!least)
        return fail_memory(c->error);
    if (bias)
        TRY(value_load(c->g->module, bias, c->error));
    for (int64_t i = 0, count = channels_of(layer); i < count; i++) {
        float magnitude = bias ? fabsf(((const float *)bias->facts.data)[i]) : 0;
        least[i] = fmaxf(magnitude / LARGEST_BIAS, 0x1p-80F) / input_scale;
    }
    builder b = builder_before(layer, c->error);
    converted_weights form;
    TRY(weights_convert(&b, &layer->inputs[1]->facts, axes_of(layer), SARD_INT8, least, &form));
    *is_done = form.codes != NULL;
    if (!form.codes)
        return SARD_OK;
    value *weights = weights_to_float32(&b, &form);
    value *sums =
        bias ? integer_bias(&b, &bias->facts, input_scale, form.scales->facts.data) : NULL;
    TRY(b.status);
    node_set_input(layer, 1, weights);
    if (bias)
        node_set_input(layer, 2, sums);
    return SARD_OK;
}

/* Makes every reader except the graph's outputs take the rounded value, so only bytes are
 * stored. */
static sard_status round_for_all(converter *c, value *v, byte_grid grid) {
    activation *state = &c->activations[v->id];
    if (state->rounded)
        return SARD_OK;
    builder b = builder_before(v->producer ? v->producer->next : c->g->first, c->error);
    b.name = v->name;
    use *readers = v->uses; /* a new reader goes before these */
    *state = (activation){grid, round_to_grid(&b, v, grid)};
    TRY(b.status);
    for (use *entry = readers, *next; entry; entry = next) {
        next = entry->next;
        if (entry->reader != c->g->results)
            node_set_input(entry->reader, use_index(entry), state->rounded);
    }
    return SARD_OK;
}

static bool is_integer_convolution(const node *n) {
    return n && n->op == &op_conv && n->inputs[0]->producer && n->inputs[1]->producer &&
           n->inputs[0]->producer->op == &op_dequantize_linear &&
           n->inputs[1]->producer->op == &op_dequantize_linear;
}

/* Lets the layers that make `v` give bytes too. Rounding before a MaxPool changes nothing. */
static sard_status round_sources(converter *c, const value *v, byte_grid grid) {
    const node *source = v->producer;
    if (source && source->op == &op_max_pool && value_only_reader(source->inputs[0]) &&
        source->inputs[0]->producer && source->inputs[0]->producer->op != &op_dequantize_linear)
        return round_for_all(c, source->inputs[0], grid);
    if (source && source->op == &op_relu)
        source = source->inputs[0]->producer;
    for (int i = 0; source && source->op == &op_add && i < 2; i++) {
        value *term = source->inputs[i];
        const histogram *seen = calibration_of(c->seen, c->g, term);
        if (!seen || !is_integer_convolution(term->producer) || !value_only_reader(term))
            continue;
        byte_grid own = histogram_fit(seen);
        if (own.scale > 0 && relative_loss(own.noise, seen) <= LOSS_LIMIT)
            TRY(round_for_all(c, term, own));
    }
    return SARD_OK;
}

/* Convolutions hand their results to each other as bytes. Around a matmul, as in a transformer, all
 * else stays float32. */
static sard_status round_input(converter *c, node *layer, value *input, byte_grid grid) {
    activation *state = &c->activations[input->id];
    if (!state->rounded && layer->op == &op_conv && input->producer) {
        TRY(round_sources(c, input, grid));
        TRY(round_for_all(c, input, grid));
    } else if (!state->rounded) {
        builder b = builder_before(layer, c->error);
        *state = (activation){grid, round_to_grid(&b, input, grid)};
        TRY(b.status);
    }
    node_set_input(layer, 0, state->rounded);
    return SARD_OK;
}

static sard_status make_static(converter *c, node *layer, value *input) {
    value *weights = layer->inputs[1];
    const activation *state = &c->activations[input->id];
    byte_grid grid =
        state->rounded ? state->grid : histogram_fit(calibration_of(c->seen, c->g, input));
    TRY(value_load(c->g->module, weights, c->error));
    double loss = relative_loss(grid.noise * noise_gain(layer),
                                calibration_of(c->seen, c->g, layer->outputs[0]));
    bool is_done = false;
    if (grid.scale > 0 && loss <= LOSS_LIMIT)
        TRY(convert_operands(c, layer, grid.scale, &is_done));
    value_unload(weights);
    *c->count += is_done;
    if (is_done)
        return round_input(c, layer, input, grid);
    log_message(SARD_LOG_INFO, "%s '%s' gets no fixed range: its input would lose too much",
                layer->op_type, layer->name);
    node_set_input(layer, 0, input);
    return SARD_OK;
}

/* The inputs are listed first, since converting one layer may change another's. */
static sard_status convert_layers(converter *c, node *const *layers, size_t count) {
    value **inputs = arena_array(&c->memory, count, sizeof(value *));
    c->activations = arena_array(&c->memory, (size_t)c->g->value_count, sizeof *c->activations);
    if (!inputs || !c->activations)
        return fail_memory(c->error);
    for (size_t i = 0; i < count; i++)
        inputs[i] = layers[i]->inputs[0];
    for (size_t i = 0; i < count; i++)
        TRY(make_static(c, layers[i], inputs[i]));
    return SARD_OK;
}

sard_status quantize_activations(graph *g, node *const *layers, size_t layer_count,
                                 const calibration *seen, int *count, sard_error *error) {
    converter c = {
        .g = g, .seen = seen, .memory = {.account = g->module->memory.account}, .error = error};
    c.count = count;
    sard_status status = convert_layers(&c, layers, layer_count);
    arena_destroy(&c.memory);
    return status;
}
