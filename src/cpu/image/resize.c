/* Resize, as one pass along each axis that changes, in the layout of the input. Nearest takes any
 * type; the other modes take float32, and bytes, which are widened to it. */
#include "cpu/image/resize_kernels.h"

#include "cpu/movement/layout.h"
#include "cpu/quantized/quantize_kernels.h"
#include "cpu/steps.h"
#include "ops/image/resize.h"
#include "ops/index/positions.h"

#include <string.h>

enum {
    LONGEST_TABLE = 1 << 22,
    STRIP = 4096 /* elements at one position that are one piece of work */
};

typedef struct resize_task {
    const struct resize_kernels *kernels;
    const tensor *x, *y;
    int64_t outer, strips;
    resize_pass pass;
} resize_task;

static void interpolate_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const resize_task *task = arguments;
    const resize_pass *pass = &task->pass;
    for (int64_t run; begin < end; begin += run) {
        int64_t first = begin % pass->output, line = begin / pass->output;
        int64_t outer = line / task->strips, column = line % task->strips * STRIP;
        run = min_i64(end - begin, pass->output - first);
        task->kernels->interpolate(
            pass, (float *)task->x->data + outer * pass->input * pass->inner + column,
            (float *)task->y->data + outer * pass->output * pass->inner + column, first,
            first + run, min_i64(STRIP, pass->inner - column));
    }
}

static sard_status run_nearest(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    const resize_task *task = arguments;
    const resize_pass *pass = &task->pass;
    tensor y = *task->y;
    take_positions(&(op_call){.inputs = &task->x, .outputs = (tensor *[]){&y}, .runtime = runtime},
                   (selection){.outer = task->outer,
                               .size = pass->input,
                               .inner = pass->inner,
                               .count = pass->output,
                               .positions = pass->offsets});
    return SARD_OK;
}

/* Fills the pass's tables. For nearest, the offsets count positions and not elements. */
static void tabulate(binder *b, const resize_parameters *parameters, const resize_axis *axis,
                     resize_pass *pass) {
    size_t taps = (size_t)axis->taps, size = taps * (size_t)axis->output;
    int64_t *offsets = binder_allocate(b, size + taps, sizeof *offsets);
    float *weights = binder_allocate(b, size, sizeof *weights);
    double *exact = binder_allocate(b, taps, sizeof *exact);
    if (!offsets || !weights || !exact)
        return;
    int64_t *indices = offsets + size, unit = parameters->mode == RESIZE_NEAREST ? 1 : pass->inner;
    for (int64_t position = 0; position < axis->output; position++) {
        resize_taps(parameters, axis, position, indices, exact);
        for (int64_t tap = 0; tap < axis->taps; tap++) {
            offsets[tap * axis->output + position] = indices[tap] * unit;
            weights[tap * axis->output + position] = (float)exact[tap];
        }
    }
    pass->offsets = offsets;
    pass->weights = weights;
}

/* Axes that shrink go first, from the outermost, and the others then from the innermost. So the
 * passes along the last axis, which are the slowest, have the least to do. */
static int list_passes(const resize_axis *axes, int rank, int *passes) {
    int count = 0;
    for (int axis = 0; axis < rank; axis++)
        if (!axes[axis].is_identity && axes[axis].output < axes[axis].input)
            passes[count++] = axis;
    for (int axis = rank - 1; axis >= 0; axis--)
        if (!axes[axis].is_identity && axes[axis].output >= axes[axis].input)
            passes[count++] = axis;
    return count;
}

/* Nearest, for row-major planes that get wider: both axes take one pass. */
typedef struct stretch_task {
    const struct resize_kernels *kernels;
    const tensor *x, *y;
    resize_pass down, across;
    int32_t *columns;
} stretch_task;

static void stretch_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const stretch_task *task = arguments;
    int64_t plane = begin / task->down.output, row = begin % task->down.output;
    for (int64_t previous = -1, width = task->across.output; begin < end; begin++) {
        int64_t source = plane * task->down.input + task->down.offsets[row];
        float *y = (float *)task->y->data + begin * width;
        if (source == previous)
            memcpy(y, y - width, (size_t)width * sizeof *y);
        else
            task->kernels->stretch((float *)task->x->data + source * task->across.input,
                                   task->across.input, task->columns, y, width);
        previous = source;
        if (++row == task->down.output) {
            row = 0;
            plane++;
        }
    }
}

/* Returns false, having bound nothing, unless the two axes that change are innermost and can be
 * stretched. */
static bool bind_stretch(binder *b, const step *s, const resize_axis *axes, axis_order order) {
    const node *n = s->nodes[0];
    const tensor *x = binder_peek(b, n->inputs[0]);
    const resize_axis *down = &axes[order.axes[x->rank - 2]];
    const resize_axis *across = &axes[order.axes[x->rank - 1]];
    if (type_size(x->type) != 4 || down->is_identity || across->is_identity ||
        across->output < across->input)
        return false;
    stretch_task task = {.kernels = KERNELS(resize, s->provider),
                         .down = {.input = down->input, .output = down->output},
                         .across = {.input = across->input, .output = across->output},
                         .columns =
                             binder_allocate(b, (size_t)across->output, sizeof *task.columns)};
    tabulate(b, n->parameters, down, &task.down);
    tabulate(b, n->parameters, across, &task.across);
    if (!task.columns || !task.across.offsets)
        return false;
    for (int64_t i = 0; i < across->output; i++) {
        task.columns[i] = (int32_t)task.across.offsets[i];
        if (i > 0 && (uint32_t)(task.columns[i] - task.columns[i - 1]) > 1)
            return false;
    }
    task.x = read_in_order(b, n->inputs[0], order);
    task.y = write_in_order(b, n->outputs[0], order);
    emit_ranges(b, "resize_nearest", stretch_rows, &task, sizeof task,
                tensor_count(task.y) / across->output, across->output, 0);
    return true;
}

typedef struct byte_task {
    const struct quantize_kernels *kernels;
    const tensor *x, *y;
} byte_task;

static void convert_bytes(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const byte_task *task = arguments;
    bool widens = task->y->type == SARD_FLOAT32;
    byte_scale unit = byte_scale_of(&(byte_operand){.type = (widens ? task->x : task->y)->type});
    void *x = task->x->data, *y = task->y->data;
    if (widens)
        task->kernels->dequantize((uint8_t *)x + begin, (float *)y + begin, end - begin, unit);
    else
        task->kernels->quantize((float *)x + begin, (uint8_t *)y + begin, end - begin, unit);
}

/* Emits the widening of bytes to float32, or the rounding back, which saturates. Returns `y`. */
static const tensor *emit_conversion(binder *b, const step *s, const tensor *x, const tensor *y) {
    byte_task task = {.kernels = KERNELS(quantize, s->provider), .x = x, .y = y};
    emit_ranges(b, "resize_bytes", convert_bytes, &task, sizeof task, tensor_count(x), 1, 0);
    return y;
}

static sard_status resize_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    op_call call = binder_call(b, n);
    resize_axis axes[MAX_RANK];
    TRY(resize_measure(&call, axes));
    tensor current = *call.inputs[0];
    int passes[MAX_RANK], count = list_passes(axes, current.rank, passes);
    for (int i = 0; i < count; i++)
        if (axes[passes[i]].taps > LONGEST_TABLE / axes[passes[i]].output)
            return binder_bind_plain(b, n);
    if (count == 0) {
        binder_write_view(b, n->outputs[0], binder_read(b, n->inputs[0]), current.strides, 0);
        return SARD_OK;
    }
    bool grows = tensor_count(call.outputs[0]) > tensor_count(&current);
    axis_order order = grows ? order_for_larger(&current, n->outputs[0]) : order_of(&current);
    bool is_nearest = node_int(n, "mode") == RESIZE_NEAREST;
    if (is_nearest && count == 2 && bind_stretch(b, s, axes, order))
        return SARD_OK;
    resize_task task = {.kernels = KERNELS(resize, s->provider),
                        .y = read_in_order(b, n->inputs[0], order)};
    bool widens = !is_nearest && current.type != SARD_FLOAT32;
    if (widens) {
        current.type = SARD_FLOAT32;
        task.y =
            emit_conversion(b, s, task.y, binder_scratch(b, SARD_FLOAT32, tensor_count(&current)));
    }
    for (int i = 0; i < count; i++) {
        const resize_axis *axis = &axes[passes[i]];
        current.shape[passes[i]] = axis->output;
        strides_in_order(&current, order, current.strides);
        task.pass = (resize_pass){.input = axis->input,
                                  .output = axis->output,
                                  .inner = current.strides[passes[i]],
                                  .taps = axis->taps};
        tabulate(b, n->parameters, axis, &task.pass);
        task.outer = tensor_count(&current) / axis->output / task.pass.inner;
        task.strips = divide_up(task.pass.inner, STRIP);
        task.x = task.y;
        task.y = i + 1 < count || widens ? binder_scratch(b, current.type, tensor_count(&current))
                                         : write_in_order(b, n->outputs[0], order);
        if (is_nearest)
            binder_emit(b, "resize_nearest", run_nearest, &task, sizeof task, 0);
        else
            emit_ranges(b, "resize", interpolate_range, &task, sizeof task,
                        task.outer * task.strips * axis->output,
                        min_i64(task.pass.inner, STRIP) * axis->taps,
                        2 * (double)axis->taps * (double)tensor_count(&current));
    }
    if (widens)
        emit_conversion(b, s, task.y, write_in_order(b, n->outputs[0], order));
    return SARD_OK;
}

static bool resize_accepts(const node *n) {
    if (n->op != &op_resize || node_int(n, "coordinate_transformation_mode") == COORDINATES_CROP)
        return false;
    return node_int(n, "mode") == RESIZE_NEAREST
               ? is_movable(n->inputs[0])
               : type_in(n->inputs[0]->facts.type, TYPE(FLOAT32) | TYPE(INT8) | TYPE(UINT8));
}

const step_kind cpu_resize = {.name = "resize", .accepts = resize_accepts, .bind = resize_bind};
