/* Brings every quantised layer to one form, for a provider with integer kernels:
 *
 *     MatMulInteger or ConvInteger, Add of an int32 bias, Cast, Mul, and perhaps QuantizeLinear.
 *
 * The scales are combined by nodes, which constant folding then removes. Where the Add could
 * overflow, it is done in int64. */
#include "ops/quantized/bias.h"
#include "ops/quantized/operands.h"
#include "optimize/rewrite.h"

#include <math.h>

typedef struct integer_layer {
    const node *source; /* for its attributes */
    value *a, *a_scale, *a_zero_point;
    value *b, *b_scale, *b_zero_point;
    value *integer_bias, *float_bias;
    double largest_sum; /* see bound_sums */
} integer_layer;

static bool is_convolution(const node *n) {
    return n->op == &op_conv || n->op == &op_qlinear_conv;
}

static bool is_single(const value *v) {
    return !v || facts_count(&v->facts) == 1;
}

static value *reshaped(builder *b, value *v, int rank) {
    int64_t sizes[MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = axis == 0 ? -1 : 1;
    return v ? BUILD(b, op_reshape, v, build_ints(b, sizes, rank)) : NULL;
}

/* One number, or one for each output channel, shaped to broadcast over the layer's result. */
static value *along_channels(builder *b, const integer_layer *layer, value *v) {
    int rank = is_convolution(layer->source) ? layer->b->facts.rank - 1 : 1;
    return reshaped(b, v, is_single(v) ? 0 : rank);
}

static value *integer_sums(builder *b, const integer_layer *layer) {
    value *weights =
        node_int(layer->source, "transB") ? BUILD(b, op_transpose, layer->b) : layer->b;
    value *a_zero_point = reshaped(b, layer->a_zero_point, 0);
    value *b_zero_point = reshaped(b, layer->b_zero_point, !is_single(layer->b_zero_point));
    value *inputs[] = {layer->a, weights, a_zero_point, b_zero_point}, *sums;
    const node *source = layer->source;
    compose_like(b, source, is_convolution(source) ? &op_conv_integer : &op_mat_mul_integer, inputs,
                 4, &sums, 1);
    return sums;
}

/* The layer's result in float32, divided by `y_scale` unless that is NULL. */
static value *scaled_sums(builder *b, const integer_layer *layer, value *y_scale) {
    value *scale =
        BUILD(b, op_mul, reshaped(b, layer->a_scale, 0), along_channels(b, layer, layer->b_scale));
    if (y_scale)
        scale = BUILD(b, op_div, scale, reshaped(b, y_scale, 0));
    value *y = integer_sums(b, layer);
    if (layer->integer_bias)
        y = build_biased_sums(b, y, layer->largest_sum,
                              along_channels(b, layer, layer->integer_bias), layer->integer_bias);
    y = BUILD(b, op_mul, compose_cast(b, y, SARD_FLOAT32), scale);
    if (layer->float_bias)
        y = BUILD(b, op_add, y, along_channels(b, layer, layer->float_bias));
    return y;
}

/* One multiplier stands for the three scales, as in QLinearConv. */
static sard_status replace_requantized(rewriter *r, node *n, const integer_layer *layer,
                                       value *y_scale, value *y_zero_point) {
    builder b = builder_before(n, r->error);
    b.name = layer->source->name;
    b.origin_type = node_origin_type(layer->source);
    value *y = scaled_sums(&b, layer, y_scale);
    y = build(&b, &op_quantize_linear,
              VALUES(y, build_scalar(&b, SARD_FLOAT32, 1), reshaped(&b, y_zero_point, 0)),
              WITH(SET_INT("output_dtype", n->outputs[0]->facts.type)));
    return replace_with_built(r, &b, n, y);
}

static bool holds_bytes(const value *v) {
    return type_in(v->facts.type, TYPES_BYTE);
}

bool quantizes_halves(const module *unit) {
    for (const graph *g = unit->graphs; g; g = g->next_in_module)
        for (const node *n = g->first; n; n = n->next)
            if (n->op == &op_quantize_linear && holds_bytes(n->outputs[0]) &&
                type_in(n->inputs[0]->facts.type, TYPES_HALF) && !is_fixed(n->inputs[0]))
                return true;
    return false;
}

static bool is_list(const value *v) {
    return is_single(v) || v->facts.rank == 1;
}

/* The axis of a layer's weights along which its outputs lie. */
static int channel_axis(const node *n, const tensor *weights) {
    return is_convolution(n) || node_int(n, "transB") ? 0 : weights->rank - 1;
}

static double at_channel(const value *v, int64_t channel) {
    return element_float64(v->facts.type, v->facts.data, is_single(v) ? 0 : channel);
}

/* Lowers the layer's bound on its sums to what its constant weights can reach. */
static sard_status weigh_channels(rewriter *r, integer_layer *layer, int64_t channels) {
    value *zero_points = layer->b_zero_point;
    const tensor *weights = &layer->b->facts;
    if (!layer->b->is_constant ||
        (zero_points &&
         (!zero_points->is_constant ||
          (!is_single(zero_points) && tensor_count(&zero_points->facts) != channels))) ||
        !afford(r, 0, (double)tensor_count(weights)))
        return SARD_OK;
    TRY(value_load(r->unit, layer->b, r->error));
    if (zero_points)
        TRY(value_load(r->unit, zero_points, r->error));
    double *totals = arena_array(&r->scratch, (size_t)channels, sizeof *totals);
    if (!totals)
        return fail_memory(r->error);
    int64_t run = tensor_span(weights, channel_axis(layer->source, weights) + 1, weights->rank);
    for (int64_t i = 0, count = tensor_count(weights); i < count; i++) {
        int64_t channel = i / run % channels;
        totals[channel] += fabs(element_float64(weights->type, weights->data, i) -
                                (zero_points ? at_channel(zero_points, channel) : 0));
    }
    double heaviest = 0;
    for (int64_t channel = 0; channel < channels; channel++)
        heaviest = fmax(heaviest, totals[channel]);
    layer->largest_sum = fmin(layer->largest_sum, 255 * heaviest);
    return SARD_OK;
}

/* Bounds the magnitude of the layer's sums. Where only a run knows their length, they are taken to
 * fit an int32, as the specification of QLinearMatMul and QLinearConv allows. */
static sard_status bound_sums(rewriter *r, integer_layer *layer) {
    const tensor *weights = &layer->b->facts;
    int axis = channel_axis(layer->source, weights);
    dim depth = axis == 0 ? dim_product(&r->unit->dims, weights->shape + 1, weights->rank - 1)
                          : weights->shape[axis - 1];
    layer->largest_sum = dim_is_constant(depth) ? (double)depth * LARGEST_BYTE_PRODUCT : INT32_MAX;
    return layer->largest_sum > INT32_MAX ? weigh_channels(r, layer, weights->shape[axis])
                                          : SARD_OK;
}

sard_status lower_qlinear(rewriter *r, node *n) {
    if (n->op != &op_qlinear_conv && n->op != &op_qlinear_mat_mul)
        return SARD_OK;
    value *const *in = n->inputs;
    integer_layer layer = {.source = n,
                           .a = in[0],
                           .a_scale = in[1],
                           .a_zero_point = in[2],
                           .b = in[3],
                           .b_scale = in[4],
                           .b_zero_point = in[5],
                           .integer_bias = node_input(n, 8)};
    if (!holds_bytes(layer.a) || !holds_bytes(layer.b) || !holds_bytes(n->outputs[0]) ||
        layer.a_scale->facts.type != SARD_FLOAT32)
        return decline(r, "it is not of 8-bit integers with float32 scales");
    if (!is_single(layer.a_scale) || !is_single(layer.a_zero_point) || !is_single(in[6]) ||
        !is_single(in[7]) || !is_list(layer.b_scale) || !is_list(layer.b_zero_point) ||
        layer.b->facts.rank < 2 || n->outputs[0]->facts.rank < 0)
        return decline(r, "its scales are not one, or one for each output channel");
    TRY(bound_sums(r, &layer));
    if (layer.largest_sum > INT32_MAX)
        return decline(r, "its sums could overflow an int32");
    return replace_requantized(r, n, &layer, in[6], in[7]);
}

/* Takes the bias as integers if it is quantised with the scale of the sums. */
static sard_status find_integer_bias(rewriter *r, integer_layer *layer, int64_t channels) {
    const node *widening = made_by(layer->float_bias, &op_dequantize_linear);
    if (!widening || widening->inputs[0]->facts.type != SARD_INT32)
        return SARD_OK;
    value *scale = widening->inputs[1], *zero_point = node_input(widening, 2);
    value *numbers[] = {layer->a_scale, layer->b_scale, scale, zero_point};
    for (size_t i = 0; i < COUNT_OF(numbers) && numbers[i]; i++) {
        if (numbers[i]->is_constant)
            TRY(value_load(r->unit, numbers[i], r->error));
        if (!is_known(numbers[i]) ||
            (!is_single(numbers[i]) && tensor_count(&numbers[i]->facts) != channels))
            return SARD_OK;
    }
    if (!afford(r, 0, 16 * (double)channels))
        return SARD_OK;
    for (int64_t channel = 0; channel < channels; channel++) {
        double wanted = at_channel(layer->a_scale, 0) * at_channel(layer->b_scale, channel);
        if (!(fabs(at_channel(scale, channel) - wanted) <= 0x1p-22 * fabs(wanted)) ||
            (zero_point && at_channel(zero_point, channel) != 0))
            return SARD_OK;
    }
    layer->integer_bias = widening->inputs[0];
    layer->float_bias = NULL;
    return SARD_OK;
}

/* Lowers a Conv, MatMul or Gemm whose input and weights both come from DequantizeLinear. */
sard_status lower_dequantized_layer(rewriter *r, node *n) {
    if (n->op != &op_conv && n->op != &op_mat_mul && n->op != &op_gemm)
        return SARD_OK;
    const node *a = made_by(n->inputs[0], &op_dequantize_linear),
               *b = made_by(n->inputs[1], &op_dequantize_linear);
    if (!a || !b || !is_fixed(b->inputs[0]))
        return SARD_OK;
    const tensor *weights = &b->inputs[0]->facts;
    if (!converts_bytes_per_tensor(a) || !converts_bytes(b) || facts_count(weights) <= 0 ||
        n->outputs[0]->facts.rank < 0 || (n->op != &op_conv && weights->rank != 2))
        return decline(r, "its operands are not 8-bit integers, with one scale for the input");
    int64_t axis = node_int(b, "axis");
    if (!converts_bytes_per_tensor(b) &&
        (axis < 0 ? axis + weights->rank : axis) != channel_axis(n, weights))
        return decline(r, "the weights' scales are not one for each output channel");
    integer_layer layer = {.source = n,
                           .a = a->inputs[0],
                           .a_scale = a->inputs[1],
                           .a_zero_point = node_input(a, 2),
                           .b = b->inputs[0],
                           .b_scale = b->inputs[1],
                           .b_zero_point = node_input(b, 2),
                           .float_bias = node_input(n, 2)};
    if (n->op == &op_gemm && (node_int(n, "transA") || node_float(n, "alpha") != 1 ||
                              node_float(n, "beta") != 1 || !is_list(layer.float_bias)))
        return decline(r, "the Gemm transposes A, scales, or adds more than a row");
    if (n->op == &op_gemm && layer.a->facts.rank != 2)
        return decline(r, "the Gemm's A is not known to be a matrix");
    TRY(bound_sums(r, &layer));
    if (layer.largest_sum > INT32_MAX)
        return decline(r, "its sums could overflow an int32");
    TRY(find_integer_bias(r, &layer, weights->shape[channel_axis(n, weights)]));
    node *quantize = only_read_by(n->outputs[0], &op_quantize_linear);
    if (converts_bytes_per_tensor(quantize) && quantize->inputs[0] == n->outputs[0] &&
        !layer.float_bias)
        return replace_requantized(r, quantize, &layer, quantize->inputs[1],
                                   node_input(quantize, 2));
    builder before = builder_before(n, r->error);
    return replace_with_built(r, &before, n, scaled_sums(&before, &layer, NULL));
}

static bool read_number(const value *v, double *number) {
    *number = v && is_known(v) ? at_channel(v, 0) : 0;
    return !v || is_known(v);
}

static bool undoes_quantization(const node *quantize, const node *dequantize) {
    double numbers[4];
    for (int i = 0; i < 4; i++)
        if (!read_number(node_input(i < 2 ? quantize : dequantize, 1 + i % 2), &numbers[i]))
            return false;
    return quantize->outputs[0]->facts.type == dequantize->inputs[0]->facts.type &&
           numbers[0] == numbers[2] && numbers[1] == numbers[3] && numbers[0] > 0x1p-100 &&
           numbers[0] < 0x1p100;
}

/* A node that only picks elements, between a DequantizeLinear and the QuantizeLinear that undoes
 * it, can pick among the bytes. */
sard_status skip_requantization(rewriter *r, node *n) {
    if (n->op != &op_quantize_linear || !converts_bytes_per_tensor(n) || !n->inputs[0]->producer)
        return SARD_OK;
    node *picker = n->inputs[0]->producer;
    bool picks = only_reshapes(picker) || picker->op == &op_transpose || picker->op == &op_slice ||
                 picker->op == &op_gather || picker->op == &op_max_pool;
    const node *dequantize =
        made_by(picks ? picker->inputs[0] : n->inputs[0], &op_dequantize_linear);
    if (!converts_bytes_per_tensor(dequantize))
        return SARD_OK;
    if (!undoes_quantization(n, dequantize))
        return decline(r, "the scales or zero points differ");
    if (!picks)
        return replace_node(r, n, dequantize->inputs[0]);
    if (picker->output_count > 1 || value_only_reader(picker->outputs[0]) != n)
        return decline(r, "the float32 elements have another reader");
    change_input(picker, 0, dequantize->inputs[0]);
    TRY(node_resolve(picker, r->error));
    return replace_node(r, n, picker->outputs[0]);
}

/* Moves the DequantizeLinear of a residual next to its Add. Then the layer that makes the Add's
 * other operand comes first, and can take both. */
sard_status delay_dequantization(rewriter *r, node *n) {
    for (int i = 0; n->op == &op_add && i < 2; i++) {
        const node *early = made_by(n->inputs[i], &op_dequantize_linear);
        if (!converts_bytes_per_tensor(early) || is_fixed(early->inputs[0]))
            continue;
        builder b = builder_before(n, r->error);
        b.name = early->name;
        b.origin_type = node_origin_type(early);
        value *late = build(&b, &op_dequantize_linear, early->inputs, early->input_count, NULL);
        TRY(b.status);
        change_input(n, i, late);
    }
    return SARD_OK;
}
