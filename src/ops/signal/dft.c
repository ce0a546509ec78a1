/* DFT and STFT. The last axis holds a real number, or the two parts of a complex one. */
#include "ops/signal/dft.h"

#include "ops/core/builder.h"
#include "ops/signal/fft.h"
#include "ops/signal/size.h"

typedef struct dft_parameters {
    int64_t inverse, onesided;
} dft_parameters;

static sard_status expect_parts(const op_call *call, dim parts) {
    if (dim_differs(parts, 1) && dim_differs(parts, 2))
        return op_fail(call, "the input has shape %s, but its last size must be 1 or 2",
                       SHAPE_OF(call->inputs[0]));
    return SARD_OK;
}

static dim half_spectrum(const op_call *call, dim length) {
    return dim_add(call->dims, dim_divide(call->dims, length, 2), 1);
}

static const attribute_rule dft_attributes[] = {
    RULE(dft_parameters, inverse, INT),
    RULE(dft_parameters, onesided, INT),
    {0},
};

static sard_status dft_upgrade(builder *b, node *n) {
    if (n->opset >= 20)
        return SARD_OK;
    if (!node_attribute(n, "axis") && !node_set_attribute(n, (attribute)SET_INT("axis", 1)))
        return fail_memory(b->error);
    return build_input_from_attribute(b, n, "axis", 2);
}

sard_status dft_extent(const op_call *call, int *axis, dim *length) {
    const dft_parameters *parameters = call->parameters;
    const tensor *x = call->inputs[0], *given = op_input(call, 2);
    TRY(op_axis(call, given ? *(const int64_t *)given->data : -2, x->rank, axis));
    if (*axis == x->rank - 1)
        return op_fail(call,
                       "the last axis holds the parts of a number, and cannot be transformed");
    *length = x->shape[*axis];
    if (parameters->inverse && parameters->onesided)
        *length = dim_multiply(call->dims, dim_subtract(call->dims, *length, 1), 2);
    TRY(read_size(call, 1, "dft_length", 1, length));
    if (dim_is_constant(*length) && *length < 1)
        return op_fail(call, "the input %s is too short to transform", SHAPE_OF(x));
    return SARD_OK;
}

static sard_status dft_infer(const op_call *call) {
    const dft_parameters *parameters = call->parameters;
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    TRY(op_expect_rank(call, 0, 2, MAX_RANK));
    TRY(op_expect_scalar(call, 2));
    TRY(expect_parts(call, x->shape[x->rank - 1]));
    if (op_input(call, 2) && !op_known(call, 2)) {
        op_unknown_shape(call, y, x->rank);
    } else {
        int axis;
        dim length;
        TRY(dft_extent(call, &axis, &length));
        tensor_set_shape(y, x->rank, x->shape);
        y->shape[axis] =
            parameters->onesided && !parameters->inverse ? half_spectrum(call, length) : length;
    }
    y->shape[x->rank - 1] = parameters->onesided && parameters->inverse ? 1 : 2;
    return SARD_OK;
}

static lines lines_along(const tensor *t, int axis) {
    int64_t step = tensor_span(t, axis + 1, t->rank - 1);
    return (lines){.data = t->data,
                   .parts = (int)t->shape[t->rank - 1],
                   .length = t->shape[axis],
                   .step = step,
                   .outer = t->shape[axis] * step,
                   .inner = 1};
}

static sard_status dft_compute(const op_call *call) {
    const dft_parameters *parameters = call->parameters;
    int axis;
    int64_t length;
    TRY(dft_extent(call, &axis, &length));
    transform job = {.length = length,
                     .in = lines_along(call->inputs[0], axis),
                     .out = lines_along(call->outputs[0], axis),
                     .is_inverse = parameters->inverse,
                     .is_mirrored = parameters->inverse && parameters->onesided};
    job.inner_count = job.in.step;
    job.line_count = tensor_span(call->inputs[0], 0, axis) * job.inner_count;
    return call->inputs[0]->type == SARD_FLOAT64 ? transform_float64(call, &job)
                                                 : transform_float32(call, &job);
}

const op_definition op_dft = {
    .name = "DFT",
    .since = 17,
    .inputs = {1, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, TYPES_INDEX, TYPE(INT64)},
    .flags = OP_IN_FLOAT32,
    .host_inputs = INPUT(1) | INPUT(2),
    .attributes = dft_attributes,
    .upgrade = dft_upgrade,
    .infer = dft_infer,
    .compute = dft_compute,
};

static const attribute_rule stft_attributes[] = {
    RULE(dft_parameters, onesided, INT, .integer = 1),
    {0},
};

sard_status stft_extent(const op_call *call, dim *step, dim *length) {
    const tensor *window = op_input(call, 2);
    *step = 1;
    *length = window ? window->shape[0] : call->inputs[0]->shape[1];
    TRY(read_size(call, 1, "frame_step", 1, step));
    TRY(read_size(call, 3, "frame_length", 1, length));
    return op_expect_shape(call, 2, 1, length);
}

static sard_status stft_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    /* PyTorch exports real signals without the last axis. */
    TRY(op_expect_rank(call, 0, 2, 3));
    TRY(op_expect_rank(call, 2, 1, 1));
    TRY(expect_parts(call, x->rank == 3 ? x->shape[2] : 1));
    dim step, length;
    TRY(stft_extent(call, &step, &length));
    dim slack = dim_subtract(call->dims, x->shape[1], length);
    if (length == 0 || (dim_is_constant(slack) && slack < 0))
        return op_fail(call, "a frame of %" PRId64 " samples does not fit the signal %s", length,
                       SHAPE_OF(x));
    dim frames = dim_add(call->dims, dim_divide(call->dims, slack, step), 1);
    dim bins =
        ((const dft_parameters *)call->parameters)->onesided ? half_spectrum(call, length) : length;
    tensor_set_shape(call->outputs[0], 4, (const dim[]){x->shape[0], frames, bins, 2});
    return SARD_OK;
}

static sard_status stft_compute(const op_call *call) {
    const tensor *x = call->inputs[0], *window = op_input(call, 2), *y = call->outputs[0];
    int64_t step, length, frames = y->shape[1], bins = y->shape[2];
    TRY(stft_extent(call, &step, &length));
    transform job = {.in = {.data = x->data,
                            .parts = x->rank == 3 ? (int)x->shape[2] : 1,
                            .length = length,
                            .step = 1,
                            .outer = x->shape[1],
                            .inner = step},
                     .out = {.data = y->data,
                             .parts = 2,
                             .length = bins,
                             .step = 1,
                             .outer = frames * bins,
                             .inner = bins},
                     .length = length,
                     .line_count = y->shape[0] * frames,
                     .inner_count = frames,
                     .window = window ? window->data : NULL};
    /* In float32 a window's far bins can cancel to exactly zero, and exports that take the phase as
     * atan(imaginary / real) would give NaN. */
    return x->type == SARD_FLOAT64 ? transform_float64(call, &job) : transform_widened(call, &job);
}

const op_definition op_stft = {
    .name = "STFT",
    .since = 17,
    .inputs = {2, 4},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, TYPES_INDEX, LIKE(0), TYPES_INDEX},
    .flags = OP_IN_FLOAT32,
    .host_inputs = INPUT(1) | INPUT(3),
    .rows = ROWS_SAMPLES,
    .attributes = stft_attributes,
    .infer = stft_infer,
    .compute = stft_compute,
};
