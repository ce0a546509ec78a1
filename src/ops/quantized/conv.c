/* ConvInteger and QLinearConv. Padding stands for the input's zero point. */
#include "base/walk.h"
#include "ops/core/compose.h"
#include "ops/nn/window.h"
#include "ops/quantized/operands.h"

static sard_status check_channels(const op_call *call, int index) {
    const tensor *t = op_input(call, index);
    TRY(op_expect_rank(call, index, 0, 1));
    if (!t || t->rank == 0 || t->shape[0] == 1)
        return SARD_OK;
    return op_expect_shape(call, index, 1, &call->outputs[0]->shape[1]);
}

static sard_status quantized_conv_infer(const op_call *call) {
    const quantized_operands *where = call->node->op->detail;
    TRY(conv_infer_inputs(call, where->a.data, where->b.data, where->bias));
    const int scalars[] = {where->a.scale, where->a.zero_point, where->y.scale,
                           where->y.zero_point};
    for (size_t i = 0; i < COUNT_OF(scalars); i++)
        TRY(op_expect_scalar(call, scalars[i]));
    TRY(check_channels(call, where->b.scale));
    return check_channels(call, where->b.zero_point);
}

typedef struct conv_job {
    const op_call *call;
    window geometry;
    int64_t groups, depth; /* `depth` is the number of products in a sum */
    int16_t *weights;      /* less their zero points */
    int16_t *patches;      /* one for each worker */
} conv_job;

/* Of an input that has one element, or one for each channel; 0 if it is left out. */
static double channel_number(const op_call *call, int index, int64_t channel) {
    const tensor *t = op_input(call, index);
    return t ? element_float64(t->type, t->data, tensor_count(t) == 1 ? 0 : channel) : 0;
}

static int byte_at(const tensor *t, int64_t index) {
    return t->type == SARD_INT8 ? ((const int8_t *)t->data)[index]
                                : ((const uint8_t *)t->data)[index];
}

/* The inputs, less their zero point, that one position of one group's outputs reads. */
static void read_patch(const conv_job *job, int64_t sample_group, int64_t position,
                       int16_t *patch) {
    const quantized_operands *where = job->call->node->op->detail;
    const tensor *x = job->call->inputs[where->a.data], *w = job->call->inputs[where->b.data];
    const window *geometry = &job->geometry;
    int zero_point = (int)channel_number(job->call, where->a.zero_point, 0);
    int64_t channels = w->shape[1], taps = tensor_span(w, 2, w->rank);
    int64_t plane = tensor_span(x, 2, x->rank), starts[MAX_SPATIAL], place[MAX_SPATIAL] = {0};
    for (int i = geometry->rank - 1; i >= 0; i--) {
        const window_axis *axis = &geometry->axes[i];
        starts[i] = position % axis->output * axis->stride - axis->pad_begin;
        position /= axis->output;
    }
    for (int64_t tap = 0; channels > 0 && tap < taps; tap++) {
        int64_t offset = 0;
        for (int i = 0; offset >= 0 && i < geometry->rank; i++) {
            const window_axis *axis = &geometry->axes[i];
            int64_t at = starts[i] + place[i] * axis->dilation;
            offset = at >= 0 && at < axis->input ? offset * axis->input + at : -1;
        }
        for (int64_t channel = 0; channel < channels; channel++) {
            int64_t index = (sample_group * channels + channel) * plane + offset;
            patch[channel * taps + tap] =
                (int16_t)(offset < 0 ? 0 : byte_at(x, index) - zero_point);
        }
        index_next(geometry->rank, w->shape + 2, place);
    }
}

static void store_sum(const op_call *call, int64_t index, int64_t channel, int64_t sum) {
    const quantized_operands *where = call->node->op->detail;
    if (!op_input(call, where->y.scale)) {
        ((uint32_t *)call->outputs[0]->data)[index] = (uint32_t)sum;
        return;
    }
    float multiplier = (float)channel_number(call, where->a.scale, 0) *
                       (float)channel_number(call, where->b.scale, channel) /
                       (float)channel_number(call, where->y.scale, 0);
    requantize_store(call->outputs[0], index,
                     (double)sum + channel_number(call, where->bias, channel), multiplier,
                     channel_number(call, where->y.zero_point, 0));
}

static void convolve_position(const void *arguments, int64_t index, int worker) {
    const conv_job *job = arguments;
    const tensor *y = job->call->outputs[0];
    int64_t plane = tensor_span(y, 2, y->rank), filters = y->shape[1] / job->groups;
    int64_t sample_group = index / plane, position = index % plane;
    int16_t *patch = job->patches + worker * job->depth;
    read_patch(job, sample_group, position, patch);
    for (int64_t row = sample_group * filters; row < (sample_group + 1) * filters; row++) {
        int64_t channel = row % y->shape[1], sum = 0;
        const int16_t *weights = job->weights + channel * job->depth;
        for (int64_t i = 0; i < job->depth; i++)
            sum += patch[i] * weights[i];
        store_sum(job->call, row * plane + position, channel, sum);
    }
}

static double quantized_conv_work(const op_call *call) {
    const quantized_operands *where = call->node->op->detail;
    return conv_work_with(call, call->inputs[where->b.data]);
}

static sard_status quantized_conv_compute(const op_call *call) {
    const quantized_operands *where = call->node->op->detail;
    const tensor *w = call->inputs[where->b.data], *y = call->outputs[0];
    thread_pool *pool = call->runtime->pool;
    conv_job job = {
        .call = call,
        .groups = ((const window_parameters *)call->parameters)->group,
        .depth = tensor_span(w, 1, w->rank),
    };
    TRY(window_measure(call, call->inputs[where->a.data], w->shape + 2, &job.geometry));
    job.weights = op_scratch(call, tensor_count(w), sizeof(int16_t));
    job.patches = op_scratch(call, pool->threads * job.depth, sizeof(int16_t));
    if (!job.weights || !job.patches)
        return fail_memory(call->error);
    for (int64_t channel = 0; channel < w->shape[0]; channel++) {
        int zero_point = (int)channel_number(call, where->b.zero_point, channel);
        for (int64_t i = channel * job.depth; i < (channel + 1) * job.depth; i++)
            job.weights[i] = (int16_t)(byte_at(w, i) - zero_point);
    }
    parallel_for(pool, y->shape[0] * job.groups * tensor_span(y, 2, y->rank), convolve_position,
                 &job);
    return SARD_OK;
}

#define QUANTIZED_CONV_FIELDS                                                                      \
    .since = 10, .outputs = {1, 1}, .rows = ROWS_SAMPLES, .attributes = window_attributes,         \
    .setup = window_setup, .infer = quantized_conv_infer, .work = quantized_conv_work,             \
    .compute = quantized_conv_compute

const op_definition op_conv_integer = {
    .name = "ConvInteger",
    QUANTIZED_CONV_FIELDS,
    .inputs = {2, 4},
    .input_types = {TYPES_BYTE, TYPES_BYTE, LIKE(0), LIKE(1)},
    .output_types = {TYPE(INT32)},
    .detail = &integer_operands,
};

const op_definition op_qlinear_conv = {
    .name = "QLinearConv",
    QUANTIZED_CONV_FIELDS,
    .inputs = {8, 9},
    .input_types = {TYPES_BYTE, TYPE(FLOAT32), LIKE(0), TYPES_BYTE, TYPE(FLOAT32), LIKE(3),
                    TYPE(FLOAT32), TYPES_BYTE, TYPE(INT32)},
    .output_types = {LIKE(7)},
    .detail = &qlinear_operands,
};

typedef struct layout_parameters {
    int64_t channels_last;
} layout_parameters;

static const attribute_rule layout_attributes[] = {RULE(layout_parameters, channels_last, INT),
                                                   {0}};

/* With channels_last, the weights keep the standard layout. */
static sard_status channels_last_expand(builder *b, node *n) {
    if (!((const layout_parameters *)n->parameters)->channels_last)
        return compose_alias(b, n);
    int rank = compose_rank(b, n->inputs[qlinear_operands.b.data], "the weights");
    compose_expect_rank(b, n->inputs[0], "the input", rank, rank);
    value *inputs[9] = {compose_channels_first(b, n->inputs[0], rank)}, *y;
    for (int i = 1; i < n->input_count; i++)
        inputs[i] = n->inputs[i];
    compose_like(b, n, &op_qlinear_conv, inputs, n->input_count, &y, 1);
    return build_replace(b, n, compose_channels_last(b, y, rank));
}

const op_definition op_microsoft_qlinear_conv = {
    .name = "QLinearConv",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {8, 9},
    .outputs = {1, 1},
    .attributes = layout_attributes,
    .detail = &op_qlinear_conv,
    .expand = channels_last_expand,
};
