/* ONNX Runtime's DynamicQuantizeLSTM, as an LSTM with dequantized weights. */
#include "ops/core/compose.h"
#include "ops/quantized/quantize.h"
#include "ops/recurrent/recurrent.h"

/* From [directions, inputs, gates] with a scale for each direction or each gate, to LSTM's form. */
static value *lstm_weights(builder *b, value *weights, value *scale, value *zero_point) {
    value *shape = INTS(b, 0, 1, -1), *levels = compose_cast(b, weights, SARD_FLOAT32);
    zero_point = BUILD(b, op_reshape, compose_cast(b, zero_point, SARD_FLOAT32), shape);
    levels = BUILD(b, op_sub, levels, zero_point);
    return compose_transpose(b, BUILD(b, op_mul, levels, BUILD(b, op_reshape, scale, shape)),
                             LIST(0, 2, 1));
}

/* From a number for each direction or each gate, to one for each block of state_weights. */
static value *for_each_gate(builder *b, value *numbers, int64_t gates) {
    return BUILD(b, op_expand, BUILD(b, op_reshape, numbers, INTS(b, 0, -1, 1)),
                 INTS(b, 1, gates, 1));
}

/* lstm_weights for R, as one DequantizeLinear if the operands allow. */
static value *state_weights(builder *b, value *weights, value *scale, value *zero_point) {
    int64_t size = weights && weights->facts.rank == 3 ? fixed_size(weights, 1) : 0;
    int64_t gates = size > 0 ? fixed_size(weights, 2) : 0;
    if (gates <= 0 || !scale || !zero_point || !type_in(weights->facts.type, TYPES_BYTE) ||
        zero_point->facts.type != weights->facts.type || scale->facts.type != SARD_FLOAT32 ||
        fixed_size(scale, 0) != fixed_size(weights, 0) ||
        fixed_size(zero_point, 0) != fixed_size(weights, 0))
        return lstm_weights(b, weights, scale, zero_point);
    return build(b, &op_dequantize_linear,
                 VALUES(compose_transpose(b, weights, LIST(0, 2, 1)),
                        for_each_gate(b, scale, gates), for_each_gate(b, zero_point, gates)),
                 WITH(SET_INT("axis", 2), SET_INT("block_size", size)));
}

static bool is_constant_for_each_gate(const value *numbers, const tensor *codes) {
    return numbers->is_constant && numbers->facts.rank == 3 &&
           tensor_span(&numbers->facts, 0, 2) == tensor_span(codes, 0, 2) &&
           numbers->facts.shape[2] == 1;
}

bool dequantizes_state_weights(const node *n) {
    if (n->op != &op_dequantize_linear || !n->inputs[0]->is_constant ||
        n->outputs[0]->facts.type != SARD_FLOAT32 || n->outputs[0]->use_count != 1)
        return false;
    const tensor *codes = &n->inputs[0]->facts;
    const use *entry = n->outputs[0]->uses;
    const value *zero_points = node_input(n, 2);
    return entry->reader->op == &op_lstm && use_index(entry) == RECURRENT_R && codes->rank == 3 &&
           tensor_count(codes) > 0 && type_in(codes->type, TYPES_BYTE) &&
           node_int(n, "axis") == 2 && node_int(n, "block_size") == codes->shape[2] &&
           n->inputs[1]->facts.type == SARD_FLOAT32 &&
           is_constant_for_each_gate(n->inputs[1], codes) &&
           (!zero_points || is_constant_for_each_gate(zero_points, codes));
}

/* This expansion keeps the activations in floating point. ONNX Runtime rounds them to 8 bits. */
static sard_status lstm_expand(builder *b, node *n) {
    value *inputs[8], *outputs[3];
    for (int i = 0; i < 8; i++)
        inputs[i] = node_input(n, i);
    inputs[RECURRENT_W] = lstm_weights(b, inputs[RECURRENT_W], node_input(n, 8), node_input(n, 9));
    inputs[RECURRENT_R] =
        state_weights(b, inputs[RECURRENT_R], node_input(n, 10), node_input(n, 11));
    compose_like(b, n, &op_lstm, inputs, 8, outputs, 3);
    return compose_replace(b, n, outputs, 3);
}

const op_definition op_dynamic_quantize_lstm = {
    .name = "DynamicQuantizeLSTM",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {3, 12},
    .outputs = {1, 3},
    .expand = lstm_expand,
};
