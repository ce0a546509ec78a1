/* A device has no integer matmul, and the only compressed weights that it reads have 16 bits. These
 * rewrites keep a quantised model's layers on the device, in float32 and with the same rounding. */
#include "ops/quantized/compressed_weight.h"
#include "ops/quantized/quantize.h"
#include "optimize/rewrite.h"

#include <float.h>

sard_status widen_for_device(rewriter *r, node *n) {
    compressed_weight weight;
    if (!compressed_weight_describe(n, &weight))
        return SARD_OK;
    if (type_in(weight.codes->facts.type, TYPES_HALF) && stays_compressed(n))
        return keep_weights_narrow(r, n);
    return fold_constants(r, n);
}

static value *number(builder *b, double real) {
    return build_scalar(b, SARD_FLOAT32, real);
}

static value *round_statically(builder *b, const node *quantize) {
    const value *given = node_input(quantize, 2);
    double zero_point = given ? element_float64(given->facts.type, given->facts.data, 0) : 0;
    double lowest = (quantize->outputs[0]->facts.type == SARD_INT8 ? -128 : 0) - zero_point;
    value *scale = build_constant(b, SARD_FLOAT32, 0, NULL, quantize->inputs[1]->facts.data);
    value *steps = BUILD(b, op_round, BUILD(b, op_div, quantize->inputs[0], scale));
    value *low = number(b, lowest), *high = number(b, lowest + 255);
    return BUILD(b, op_mul, BUILD(b, op_clip, steps, low, high), scale);
}

static value *round_dynamically(builder *b, value *x) {
    value *low = build(b, &op_reduce_min, VALUES(x), WITH(SET_INT("keepdims", 0)));
    value *high = build(b, &op_reduce_max, VALUES(x), WITH(SET_INT("keepdims", 0)));
    low = BUILD(b, op_min, low, number(b, 0));
    high = BUILD(b, op_max, high, number(b, 0));
    value *span = BUILD(b, op_sub, high, low);
    value *scale = BUILD(b, op_div, span, number(b, 255));
    scale = BUILD(b, op_max, scale, number(b, FLT_MIN)); /* for a tensor of zeros */
    low = BUILD(b, op_round, BUILD(b, op_div, low, scale));
    high = BUILD(b, op_add, low, number(b, 255));
    value *steps = BUILD(b, op_round, BUILD(b, op_div, x, scale));
    return BUILD(b, op_mul, BUILD(b, op_min, BUILD(b, op_max, steps, low), high), scale);
}

/* Replaces a quantise-dequantise pair, which only rounds, with float32 arithmetic. */
sard_status round_in_floats(rewriter *r, node *n) {
    if (n->op != &op_dequantize_linear || !converts_bytes_per_tensor(n))
        return SARD_OK;
    const node *fixed = made_by(n->inputs[0], &op_quantize_linear);
    const node *dynamic = made_by(n->inputs[0], &op_dynamic_quantize_linear);
    builder b = builder_before(n, r->error);
    if (converts_bytes_per_tensor(fixed) && !node_int(fixed, "precision") &&
        undoes_quantization(fixed, n))
        return replace_with_built(r, &b, n, round_statically(&b, fixed));
    if (dynamic && dynamic->output_count == 3 && n->inputs[0] == dynamic->outputs[0] &&
        n->inputs[1] == dynamic->outputs[1] && node_input(n, 2) == dynamic->outputs[2])
        return replace_with_built(r, &b, n, round_dynamically(&b, dynamic->inputs[0]));
    return decline(r, "it does not undo a quantisation");
}
