/* LinearAttention and CausalConvWithState, the two recurrent layers of hybrid language models. */
#include "gpu/steps/image.h"

#include "gpu/kernels/attention/arguments.h"
#include "ops/transformer/linear_attention.h"
#include "plan/device/constants.h"

#include <math.h>

_Static_assert(GROUP_SIZE == STATE_SIDE * STATE_SIDE, "a work-group is a square of threads");

static int width_of(const tensor *gate) {
    return gate ? (int)gate->shape[2] : 0;
}

static sard_status linear_attention_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *state = binder_peek(b, n->outputs[1]);
    if (tensor_count(state) == 0 || state->shape[2] > (int64_t)STATE_SIDE * STATE_SIDE)
        return gpu_bind_elsewhere(b, s, "its keys are empty or too long");
    gpu_task work = {.kernel = KERNEL_linear_attention,
                     .groups = tensor_span(state, 0, 2) * divide_up(state->shape[3], STATE_SIDE)};
    for (int i = 0; i < n->input_count; i++)
        work.tensors[1 + i] = binder_read_dense(b, n->inputs[i]);
    const tensor *y = work.tensors[0] = binder_write(b, n->outputs[0], NULL);
    work.tensors[7] = binder_write(b, n->outputs[1], NULL);
    work.flops = 8 * (double)tensor_count(y) * (double)state->shape[2];
    float scale = node_float(n, "scale");
    linear_attention_arguments arguments = {
        .tokens = (int)y->shape[1],
        .heads = (int)state->shape[1],
        .readers = (int)(node_int(n, "q_num_heads") / state->shape[1]),
        .rows = (int)state->shape[2],
        .columns = (int)state->shape[3],
        .type = gpu_type_of(y),
        .state_type = gpu_type_of(state),
        .has_past = work.tensors[1 + LINEAR_PAST_STATE] != NULL,
        .decays = width_of(work.tensors[1 + LINEAR_DECAY]),
        .betas = width_of(work.tensors[1 + LINEAR_BETA]),
        .scale = scale != 0 ? scale : 1 / sqrtf((float)state->shape[2])};
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool linear_attention_accepts(const node *n) {
    return n->op == &op_linear_attention && holds_type(n->outputs[0], GPU_FLOATS) &&
           holds_type(n->outputs[1], GPU_FLOATS);
}

const gpu_step_kind gpu_linear_attention = {
    .base = {.name = "linear_attention", .accepts = linear_attention_accepts, .bind = gpu_bind},
    .bind = linear_attention_bind,
    .ops = {&op_linear_attention}};

/* CausalConvWithState ------------------------------------------------------------------------ */

/* Gives the past state followed by the signal, channels-last. */
static const tensor *join_past(binder *b, const node *n, int64_t kept) {
    const tensor *x = binder_read(b, n->inputs[CAUSAL_SIGNAL]);
    const tensor *past = binder_read(b, node_input(n, CAUSAL_PAST_STATE));
    tensor layout = *x;
    layout.shape[2] += kept;
    strides_channels_last(&layout, layout.strides);
    const tensor *joined =
        binder_view(b, binder_scratch(b, x->type, tensor_count(&layout)), &layout, 0);
    if (past)
        binder_copy_part(b, joined, past, 2, 0);
    else if (kept > 0)
        gpu_emit_zeros(b, joined);
    binder_copy_part(b, joined, x, 2, kept);
    return joined;
}

/* The result is a depthwise convolution of the joined signal, and the state is that signal's end.
 */
static sard_status causal_conv_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *y = binder_peek(b, n->outputs[0]);
    int64_t kept = binder_peek(b, n->outputs[1])->shape[2], strides[MAX_RANK];
    window w = {.rank = 1,
                .axes = {{.input = y->shape[2] + kept,
                          .output = y->shape[2],
                          .kernel = kept + 1,
                          .stride = 1,
                          .dilation = 1}}};
    matmul_arguments problem = {.depth = (int)kept + 1, .window.channels = (int)y->shape[1]};
    if (tensor_span(y, 0, 2) * w.axes[0].input > GPU_MAX_ELEMENTS ||
        !gpu_convert_window(&w, &problem.window, (int[3]){0}))
        return gpu_bind_elsewhere(b, s, "its signal is too long");
    const tensor *joined = join_past(b, n, kept);
    gpu_depthwise_strides(binder_peek(b, n->inputs[CAUSAL_WEIGHTS]), strides);
    gpu_task work = {
        .tensors = {NULL, joined, binder_read_as(b, n->inputs[CAUSAL_WEIGHTS], strides)}};
    const tensor *bias = binder_read_dense(b, node_input(n, CAUSAL_BIAS));
    if (bias)
        gpu_add_epilogue_op(&problem.epilogue, &(epilogue_op){.code = EPILOGUE_ADD}, bias, &work)
            ->column_stride = 1;
    if (node_int(n, "activation"))
        gpu_add_epilogue_op(&problem.epilogue, &(epilogue_op){.code = EPILOGUE_SWISH, .alpha = 1},
                            NULL, &work);
    strides_channels_last(y, strides);
    work.tensors[0] = binder_write(b, n->outputs[0], strides);
    gpu_emit_depthwise(b, &work, &problem);

    tensor tail = *joined;
    tail.shape[2] = kept;
    binder_copy(b, binder_write(b, n->outputs[1], NULL),
                binder_view(b, joined, &tail, y->shape[2] * joined->strides[2]));
    return SARD_OK;
}

static bool causal_conv_accepts(const node *n) {
    return n->op == &op_causal_conv_with_state && holds_type(n->inputs[0], GPU_FLOATS);
}

/* It only places the weights, and leaves the node to `accepts`. */
static sard_status causal_conv_claim(preparer *p, node *n) {
    if (!causal_conv_accepts(n) || !n->inputs[CAUSAL_WEIGHTS]->is_constant)
        return SARD_OK;
    int64_t strides[MAX_RANK];
    gpu_depthwise_strides(&n->inputs[CAUSAL_WEIGHTS]->facts, strides);
    return preparer_place(p, n->inputs[CAUSAL_WEIGHTS], strides);
}

const gpu_step_kind gpu_causal_conv = {.base = {.name = "causal_conv",
                                                .claim = causal_conv_claim,
                                                .accepts = causal_conv_accepts,
                                                .bind = gpu_bind},
                                       .bind = causal_conv_bind,
                                       .ops = {&op_causal_conv_with_state}};
