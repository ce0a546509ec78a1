#include "cpu/conv/convolution.h"

#include "cpu/steps.h"
#include "ops/nn/conv_transpose.h"

sard_status conv_geometry_measure(binder *b, const node *n, const dim *kernel,
                                  conv_geometry *result) {
    op_call call = binder_call(b, n);
    const tensor *x = call.inputs[0];
    window w;
    TRY((n->op == &op_conv_transpose ? conv_transpose_measure : window_measure)(&call, x, kernel,
                                                                                &w));
    *result = (conv_geometry){.depth = w.rank > 2 ? w.axes[0] : pointwise_axis(1),
                              .height = w.rank > 1 ? w.axes[w.rank - 2] : pointwise_axis(1),
                              .width = w.axes[w.rank - 1],
                              .batch = x->shape[0],
                              .channels = x->shape[1]};
    return SARD_OK;
}

const tensor *write_channels_last(binder *b, const value *v) {
    int64_t strides[MAX_RANK];
    strides_channels_last(binder_peek(b, v), strides);
    return binder_write(b, v, strides);
}

bool is_fast_convolution(const node *n, int most_rank) {
    if (n->op != &op_conv || !is_float32(n->inputs[1]))
        return false;
    return n->inputs[1]->facts.rank >= 3 && n->inputs[1]->facts.rank <= most_rank;
}

bool is_constant_convolution(const node *n) {
    return is_fast_convolution(n, 4) && n->inputs[1]->is_constant &&
           n->inputs[1]->facts.rank == 4 && tensor_count(&n->inputs[1]->facts) > 0;
}

bool is_pointwise_convolution(const node *n) {
    return is_constant_convolution(n) && tensor_span(&n->inputs[1]->facts, 2, 4) == 1 &&
           node_int(n, "group") == 1 && list_is_all(node_ints(n, "strides"), 1) &&
           list_is_all(node_ints(n, "pads"), 0);
}

sard_status convolution_claim(preparer *p, const step_kind *kind, node *n,
                              convolution_parameters **parameters) {
    step *s = preparer_add_step(p, kind, n, sizeof **parameters);
    if (!s)
        return fail_memory(p->error);
    *parameters = s->parameters;
    (*parameters)->weights = -1;
    return epilogue_extend(p, s, &(*parameters)->chain);
}

const tensor *convolution_bind_epilogue(binder *b, const step *s, bound_epilogue *result,
                                        int *fused_nodes) {
    const convolution_parameters *parameters = s->parameters;
    const node *n = s->nodes[0];
    int64_t strides[MAX_RANK];
    strides_channels_last(binder_peek(b, n->outputs[0]), strides);
    return epilogue_bind(b, s, &parameters->chain, binder_read_dense(b, node_input(n, 2)), strides,
                         1, result, fused_nodes);
}

static const epilogue *chain_of(const step *s) {
    return &((const convolution_parameters *)s->parameters)->chain;
}

bool varies_only_by_channel(binder *b, const step *s) {
    const epilogue *chain = chain_of(s);
    int axes = binder_peek(b, s->nodes[0]->outputs[0])->rank - 1; /* from the channels on */
    bool can = epilogue_fitting_ops(b, s, chain, 1) == chain->count;
    for (int i = 0; can && i < chain->count; i++) {
        const tensor *operand = binder_peek(b, epilogue_operand(s, &chain->ops[i]));
        can = !operand || tensor_count(operand) ==
                              (operand->rank < axes ? 1 : operand->shape[operand->rank - axes]);
    }
    return can;
}

bound_epilogue convolution_bind_band_epilogue(binder *b, const step *s) {
    tensor layout = *binder_peek(b, s->nodes[0]->outputs[0]);
    strides_channels_last(&layout, layout.strides);
    return epilogue_bind_ops(b, s, chain_of(s), chain_of(s)->count,
                             binder_read_dense(b, node_input(s->nodes[0], 2)), &layout, 1);
}

double convolution_flops(const tensor *y, const tensor *weights) {
    return 2 * (double)tensor_count(y) * (double)tensor_span(weights, 1, weights->rank);
}
