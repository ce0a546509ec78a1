/* The QuantizeLinear and DequantizeLinear of float32 that quantize.c leaves: those along an axis or
 * in blocks, and those of wider integers than bytes. */
#include "cpu/quantized/scaling/scaling_kernels.h"
#include "cpu/steps.h"
#include "ops/quantized/scale_layout.h"

typedef struct scaled_task {
    void (*convert)(const scaled_run *run);
    const tensor *x, *scales, *zero_points, *y;
    sard_type type; /* of the levels */
    scale_layout layout;
} scaled_task;

static void convert_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const scaled_task *task = arguments;
    int64_t x_size = (int64_t)type_size(task->x->type), y_size = (int64_t)type_size(task->y->type);
    int64_t level_size = (int64_t)type_size(task->type);
    for (scaled_run run = {.type = task->type}; begin < end; begin += run.count) {
        int64_t place = find_scales(task->layout, begin, &run.count, &run.shares_scale);
        run.count = min_i64(run.count, end - begin);
        run.x = (char *)task->x->data + begin * x_size;
        run.y = (char *)task->y->data + begin * y_size;
        run.scales = (float *)task->scales->data + place;
        if (task->zero_points)
            run.zero_points = (char *)task->zero_points->data + place * level_size;
        task->convert(&run);
    }
}

static sard_type level_type(const node *n) {
    return (n->op == &op_quantize_linear ? n->outputs[0] : n->inputs[0])->facts.type;
}

static sard_status scaled_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const struct scaling_kernels *kernels = KERNELS(scaling, s->provider);
    op_call call = binder_call(b, n);
    bool quantizes = n->op == &op_quantize_linear;
    scaled_task task = {.convert = quantizes ? kernels->quantize : kernels->dequantize,
                        .type = level_type(n),
                        .layout = scale_layout_of(&call)};
    tensor x = *binder_peek(b, n->inputs[0]);
    if (task.layout.length > 0)
        tensor_set_dense_strides(&x);
    int64_t strides[MAX_RANK];
    strides_like(&x, &x, strides);
    task.x = binder_read_as(b, n->inputs[0], strides);
    task.scales = binder_read_dense(b, n->inputs[1]);
    task.zero_points = binder_read_dense(b, node_input(n, 2));
    task.y = binder_write(b, n->outputs[0], strides);
    emit_ranges(b, quantizes ? "quantize_scaled" : "dequantize_scaled", convert_range, &task,
                sizeof task, tensor_count(&x), 1, 0);
    return SARD_OK;
}

static bool scaled_accepts(const node *n) {
    if (n->op != &op_quantize_linear && n->op != &op_dequantize_linear)
        return false;
    type_set levels = TYPE(INT8) | TYPE(UINT8) | TYPE(INT16) | TYPE(UINT16);
    if (!node_input(n, 2))
        levels |= TYPE(INT32);
    return type_in(level_type(n), levels) && is_float32(n->inputs[1]) &&
           is_float32(n->op == &op_quantize_linear ? n->inputs[0] : n->outputs[0]) &&
           !node_int(n, "precision");
}

const step_kind cpu_convert_scaled = {
    .name = "convert_scaled", .accepts = scaled_accepts, .bind = scaled_bind};
