/* ONNX Runtime's DynamicQuantizeLSTM, as an LSTM with dequantized weights. */
#include "ops/core/compose.h"

/* From [directions, inputs, gates] with a scale for each direction or each gate, to LSTM's form. */
static value *lstm_weights(builder *b, value *weights, value *scale, value *zero_point) {
    value *shape = INTS(b, 0, 1, -1), *levels = compose_cast(b, weights, SARD_FLOAT32);
    zero_point = BUILD(b, op_reshape, compose_cast(b, zero_point, SARD_FLOAT32), shape);
    levels = BUILD(b, op_sub, levels, zero_point);
    return compose_transpose(b, BUILD(b, op_mul, levels, BUILD(b, op_reshape, scale, shape)),
                             LIST(0, 2, 1));
}

/* The activations stay in floating point, where ONNX Runtime rounds them to 8 bits at each step. */
static sard_status lstm_expand(builder *b, node *n) {
    value *inputs[8], *outputs[3];
    for (int i = 0; i < 8; i++)
        inputs[i] = node_input(n, i);
    for (int i = 1; i <= 2; i++)
        inputs[i] = lstm_weights(b, inputs[i], node_input(n, 6 + 2 * i), node_input(n, 7 + 2 * i));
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
