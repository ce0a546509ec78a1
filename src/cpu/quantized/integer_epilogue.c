#include "cpu/quantized/integer_epilogue_bind.h"

#include "cpu/steps.h"

byte_operand read_byte_operand(binder *b, const node *n) {
    const value *bytes = n->op == &op_quantize_linear ? n->outputs[0] : n->inputs[0];
    return (byte_operand){.scale = binder_read(b, n->inputs[1]),
                          .zero_point = binder_read(b, node_input(n, 2)),
                          .type = bytes->facts.type};
}

/* Leaves `operand` as it is unless the node's other input is one number, or a row of them. */
static bool bind_columns(binder *b, const step *s, int place, int column_axis,
                         column_operand *operand) {
    const tensor *numbers = integer_epilogue_read_row(b, s, place, column_axis);
    if (numbers)
        *operand = (column_operand){.numbers = numbers, .varies = tensor_count(numbers) > 1};
    return numbers != NULL;
}

static bool bind_residual(binder *b, const step *s, const integer_epilogue_nodes *places,
                          const tensor *layout, integer_epilogue *result) {
    const node *other = s->nodes[places->residual + 1];
    if (!tensor_same_shape(binder_peek(b, other->inputs[0]), layout)) {
        decline_fusion(s->kind->name, other, "the residual does not have the result's shape");
        return false;
    }
    result->other = binder_read_as(b, other->inputs[0], layout->strides);
    result->dequantized = read_byte_operand(b, s->nodes[places->residual]);
    result->other_scale = read_byte_operand(b, other);
    result->requantized = read_byte_operand(b, step_last_node(s));
    result->low = places->low;
    result->high = places->high;
    return true;
}

static int bind_parts(binder *b, const step *s, const integer_epilogue_nodes *places,
                      const tensor *layout, int column_axis, integer_epilogue *result) {
    column_operand *bias = places->widen ? &result->wide_bias : &result->bias;
    if (places->bias && !bind_columns(b, s, places->bias, column_axis, bias)) {
        decline_fusion(s->kind->name, s->nodes[places->bias], "the bias is not a scalar or a row");
        return places->widen ? places->widen : places->bias;
    }
    if (!places->cast)
        return s->node_count;
    const epilogue *chain = &places->chain;
    int count = epilogue_fitting_ops(b, s, chain, column_axis);
    bool scales = count > 0 && chain->ops[0].code == EPILOGUE_MULTIPLY &&
                  bind_columns(b, s, chain->ops[0].node, column_axis, &result->scale);
    epilogue rest = {.count = count - scales};
    for (int i = 0; i < rest.count; i++)
        rest.ops[i] = chain->ops[i + scales];
    result->floats = epilogue_bind_ops(b, s, &rest, rest.count, NULL, layout, column_axis);
    if (count < chain->count)
        return chain->ops[count].node;
    if (places->quantize)
        result->quantized = read_byte_operand(b, s->nodes[places->quantize]);
    return places->residual && !bind_residual(b, s, places, layout, result) ? places->residual
                                                                            : s->node_count;
}

int integer_epilogue_bind(binder *b, const step *s, const integer_epilogue_nodes *places,
                          const int64_t *strides, int column_axis, integer_epilogue *result) {
    tensor layout = *binder_peek(b, s->nodes[0]->outputs[0]);
    tensor_set_dense_strides(&layout);
    for (int axis = 0; strides && axis < layout.rank; axis++)
        layout.strides[axis] = strides[axis];
    *result = (integer_epilogue){.columns = layout.shape[column_axis]};
    int fused_nodes = bind_parts(b, s, places, &layout, column_axis, result);
    result->y = binder_write(b, s->nodes[fused_nodes - 1]->outputs[0], layout.strides);
    return fused_nodes;
}
