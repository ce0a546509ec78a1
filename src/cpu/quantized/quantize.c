/* QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear between float32 and bytes, with one
 * scale. The result lies as the input does. */
#include "cpu/quantized/integer_epilogue_bind.h"
#include "cpu/steps.h"

typedef struct convert_task {
    const struct quantize_kernels *kernels;
    const tensor *x, *y;
    byte_operand bytes;
    const tensor *extremes; /* a pair for each worker, if the scale follows from the input */
} convert_task;

static void convert_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const convert_task *task = arguments;
    byte_scale scale = byte_scale_of(&task->bytes);
    void *x = task->x->data, *y = task->y->data;
    if (task->x->type == SARD_FLOAT32)
        task->kernels->quantize((float *)x + begin, (uint8_t *)y + begin, end - begin, scale);
    else
        task->kernels->dequantize((uint8_t *)x + begin, (float *)y + begin, end - begin, scale);
}

static void measure_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    const convert_task *task = arguments;
    task->kernels->measure((float *)task->x->data + begin, end - begin,
                           (float *)task->extremes->data + 2 * (int64_t)worker);
}

static sard_status run_convert(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const convert_task *task = arguments;
    int64_t count = tensor_count(task->x);
    int64_t grain = round_up(grain_for(count, 1, runtime->pool->threads), 64);
    if (task->extremes) {
        float *extremes = task->extremes->data, range[2] = {0};
        for (int64_t i = 0; i < tensor_count(task->extremes); i++)
            extremes[i] = 0;
        parallel_ranges(runtime->pool, count, grain, measure_range, task);
        task->kernels->measure(extremes, tensor_count(task->extremes), range);
        dynamic_quantization(range[0], range[1], task->bytes.scale->data,
                             task->bytes.zero_point->data);
    }
    parallel_ranges(runtime->pool, count, grain, convert_range, task);
    return SARD_OK;
}

static sard_status convert_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    int64_t strides[MAX_RANK];
    strides_like(binder_peek(b, n->inputs[0]), binder_peek(b, n->inputs[0]), strides);
    convert_task task = {.kernels = KERNELS(quantize, s->provider),
                         .x = binder_read_as(b, n->inputs[0], strides),
                         .y = binder_write(b, n->outputs[0], strides)};
    const char *name = n->op == &op_quantize_linear ? "quantize" : "dequantize";
    if (n->op == &op_dynamic_quantize_linear) {
        name = "quantize_dynamic";
        task.bytes = (byte_operand){.scale = binder_write(b, n->outputs[1], NULL),
                                    .zero_point = binder_write(b, n->outputs[2], NULL),
                                    .type = SARD_UINT8};
        task.extremes = binder_scratch(b, SARD_FLOAT32, 2 * (int64_t)binder_threads(b));
    } else {
        task.bytes = read_byte_operand(b, n);
    }
    binder_emit(b, name, run_convert, &task, sizeof task, 0);
    return SARD_OK;
}

static bool convert_accepts(const node *n) {
    return n->op == &op_dynamic_quantize_linear || converts_bytes_per_tensor(n);
}

const step_kind cpu_convert = {.name = "convert", .accepts = convert_accepts, .bind = convert_bind};
