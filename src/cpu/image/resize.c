/* Resize, as one pass along each axis that changes, in the layout of the input. Nearest takes any
 * type; the other modes take float32. */
#include "cpu/image/resize_kernels.h"

#include "cpu/movement/layout.h"
#include "cpu/steps.h"
#include "ops/image/resize.h"
#include "ops/index/positions.h"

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
    resize_task task = {.kernels = KERNELS(resize, s->provider),
                        .y = read_in_order(b, n->inputs[0], order)};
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
        task.y = i + 1 < count ? binder_scratch(b, current.type, tensor_count(&current))
                               : write_in_order(b, n->outputs[0], order);
        if (is_nearest)
            binder_emit(b, "resize_nearest", run_nearest, &task, sizeof task, 0);
        else
            emit_ranges(b, "resize", interpolate_range, &task, sizeof task,
                        task.outer * task.strips * axis->output,
                        min_i64(task.pass.inner, STRIP) * axis->taps,
                        2 * (double)axis->taps * (double)tensor_count(&current));
    }
    return SARD_OK;
}

static bool resize_accepts(const node *n) {
    if (n->op != &op_resize || node_int(n, "coordinate_transformation_mode") == COORDINATES_CROP)
        return false;
    return node_int(n, "mode") == RESIZE_NEAREST ? is_movable(n->inputs[0])
                                                 : is_float32(n->inputs[0]);
}

const step_kind cpu_resize = {.name = "resize", .accepts = resize_accepts, .bind = resize_bind};
