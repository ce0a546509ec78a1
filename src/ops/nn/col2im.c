#include "ops/nn/conv_transpose.h"

#include <string.h>

typedef struct col2im_job {
    const op_call *call;
    window w; /* one that scatters */
    dim taps, blocks;
} col2im_job;

static sard_status measure(const op_call *call, col2im_job *job) {
    dim_list image_shape, block_shape;
    TRY(op_dims(call, 1, &image_shape));
    TRY(op_dims(call, 2, &block_shape));
    if (image_shape.count != block_shape.count || image_shape.count < 1 ||
        image_shape.count > MAX_SPATIAL)
        return op_fail(call,
                       "image_shape has %d items and block_shape %d, but they must have the "
                       "same number, from 1 to %d",
                       image_shape.count, block_shape.count, MAX_SPATIAL);
    tensor image = {.rank = image_shape.count + 2};
    for (int i = 0; i < image_shape.count; i++) {
        dim size = image.shape[2 + i] = image_shape.items[i];
        if (dim_is_constant(size) && (size < 0 || size > MAX_ELEMENTS))
            return op_fail(call, "image_shape holds %" PRId64 ", but must be from 0 to 2^48", size);
    }
    *job = (col2im_job){.call = call, .taps = 1, .blocks = 1};
    TRY(window_measure(call, &image, block_shape.items, &job->w));
    for (int i = 0; i < job->w.rank; i++) {
        window_axis *axis = &job->w.axes[i];
        axis->input = axis->output;
        axis->output = image_shape.items[i];
        job->taps = dim_multiply(call->dims, job->taps, axis->kernel);
        job->blocks = dim_multiply(call->dims, job->blocks, axis->input);
    }
    return SARD_OK;
}

sard_status col2im_window(const op_call *call, window *result) {
    col2im_job job;
    TRY(measure(call, &job));
    *result = job.w;
    return SARD_OK;
}

static sard_status col2im_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    TRY(op_expect_rank(call, 0, 3, 3));
    col2im_job job;
    TRY(measure(call, &job));
    if (dim_is_constant(x->shape[1]) && dim_is_constant(job.taps) && x->shape[1] % job.taps != 0)
        return op_fail(call, "the input has %" PRId64 " rows, but must have a multiple of %" PRId64,
                       x->shape[1], job.taps);
    TRY(op_expect_shape(call, 0, 3, (dim[]){x->shape[0], x->shape[1], job.blocks}));
    window_shape(&job.w, x->shape[0], dim_divide(call->dims, x->shape[1], job.taps),
                 call->outputs[0]);
    return SARD_OK;
}

static void add_element(const tensor *y, int64_t to, const tensor *x, int64_t from) {
    int parts = type_in(x->type, TYPES_COMPLEX) ? 2 : 1;
    for (int64_t part = 0; part < parts; part++) {
        int64_t i = to * parts + part, j = from * parts + part;
        if (x->type == SARD_FLOAT64 || x->type == SARD_COMPLEX128)
            ((double *)y->data)[i] += ((const double *)x->data)[j];
        else if (x->type == SARD_COMPLEX64)
            ((float *)y->data)[i] += ((const float *)x->data)[j];
        else if (x->type == SARD_BOOL)
            ((uint8_t *)y->data)[i] |= ((const uint8_t *)x->data)[j];
        else
            ((uint64_t *)y->data)[i] += ((const uint64_t *)x->data)[j];
    }
}

static void fold_plane(const void *arguments, int64_t plane, int worker) {
    (void)worker;
    const col2im_job *job = arguments;
    const tensor *x = job->call->inputs[0], *y = job->call->outputs[0];
    int64_t size = tensor_span(y, 2, y->rank);
    int64_t rows = job->blocks ? job->blocks / job->w.axes[job->w.rank - 1].input : 0;
    memset((char *)y->data + type_bytes(y->type, plane * size), 0, type_bytes(y->type, size));
    for (int64_t tap = 0; rows && tap < job->taps; tap++) {
        for (int64_t row = 0; row < rows; row++) {
            scatter_run run = scatter_row(&job->w, tap, row);
            for (int64_t i = 0; i < run.count; i++)
                add_element(y, plane * size + run.to + i * run.to_step, x,
                            (plane * job->taps + tap) * job->blocks + run.from + i);
        }
    }
}

static sard_status col2im_compute(const op_call *call) {
    col2im_job job;
    TRY(measure(call, &job));
    parallel_for(call->runtime->pool, tensor_span(call->outputs[0], 0, 2), fold_plane, &job);
    return SARD_OK;
}

const op_definition op_col2im = {
    .name = "Col2Im",
    .since = 18,
    .inputs = {3, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_NUMERIC | TYPES_COMPLEX | TYPE(BOOL), TYPE(INT64)},
    .flags = OP_IN_FLOAT64 | OP_IN_INT64,
    .host_inputs = INPUT(1) | INPUT(2),
    .rows = ROWS_SAMPLES,
    .attributes = window_attributes,
    .setup = window_setup,
    .infer = col2im_infer,
    .compute = col2im_compute,
};
