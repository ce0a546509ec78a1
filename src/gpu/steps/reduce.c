/* Reductions, softmax and normalisation. Each treats some axes of a tensor as one row. */
#include "ops/reduce/reduce.h"
#include "gpu/steps/steps.h"
#include "ops/index/positions.h"
#include "ops/reduce/lanes.h"

/* The tensor with only the axes of the mask left. */
static tensor only_axes(const tensor *t, uint32_t mask) {
    tensor part = *t;
    for (int axis = 0; axis < t->rank; axis++)
        if (!(mask >> axis & 1))
            part.shape[axis] = 1;
    return part;
}

/* Dense strides with the axes of the mask innermost and in order, and the others as in `x`. */
static void strides_for_rows(const tensor *x, uint32_t mask, int64_t *strides) {
    tensor row = only_axes(x, mask), others = only_axes(x, ~mask);
    tensor_set_dense_strides(&row);
    strides_like(&others, x, strides);
    for (int axis = 0; axis < x->rank; axis++)
        strides[axis] = mask >> axis & 1 ? row.strides[axis] : strides[axis] * tensor_count(&row);
}

/* False when the axes of the mask do not make one evenly spaced row. */
static bool measure_row(const tensor *x, uint32_t mask, gpu_rows *rows) {
    tensor row = only_axes(x, mask);
    gpu_space space;
    int strides[1][SPACE_RANK];
    gpu_measure(1, (const tensor *[]){&row}, &space, strides);
    *rows = (gpu_rows){.length = space.count, .step = strides[0][0], .is_half = is_half(x)};
    return space.rank == 1 || space.count == 0;
}

/* Places the rows of the task's result and input, which `y` and `x` view with one rank. */
static void share_rows(const tensor *y, const tensor *x, uint32_t mask, gpu_rows *rows,
                       gpu_task *work) {
    tensor starts = only_axes(y, ~mask);
    gpu_measure(2, (const tensor *[]){&starts, x}, &rows->space, rows->strides);
    rows->goes_across = rows->step != 1 && rows->strides[1][rows->space.rank - 1] == 1;
    /* Enough lanes that each has a few loads, but across the rows at least a warp's width. */
    int most = rows->goes_across && rows->space.count > 8 ? GROUP_SIZE / 32 : GROUP_SIZE;
    for (rows->lanes = 1; rows->lanes < most && rows->lanes * 16 < rows->length;)
        rows->lanes *= 2;
    work->groups = groups_for((int64_t)rows->space.count * rows->lanes);
    work->flops = (double)tensor_count(x);
}

/* Reads input 0 with contiguous rows, and writes the result likewise. */
static void bind_rows(binder *b, const node *n, uint32_t mask, gpu_rows *rows, gpu_task *work) {
    const tensor *x = binder_peek(b, n->inputs[0]);
    int64_t strides[MAX_RANK];
    strides_for_rows(x, mask, strides);
    bool fits = true;
    for (int axis = 0; axis < x->rank; axis++)
        fits &= !(mask >> axis & 1) || x->shape[axis] == 1 || x->strides[axis] == strides[axis];
    work->tensors[1] =
        fits ? binder_read(b, n->inputs[0]) : binder_read_as(b, n->inputs[0], strides);
    work->tensors[0] = binder_write(b, n->outputs[0], strides);
    measure_row(work->tensors[1], mask, rows);
    share_rows(work->tensors[0], work->tensors[1], mask, rows, work);
}

/* Reductions --------------------------------------------------------------------------------- */

static const struct {
    const op_definition *op;
    reduce_code code;
} reductions[] = {
    {&op_reduce_sum, REDUCE_SUM},
    {&op_reduce_mean, REDUCE_MEAN},
    {&op_global_average_pool, REDUCE_MEAN},
    {&op_reduce_l1, REDUCE_L1},
    {&op_reduce_l2, REDUCE_L2},
    {&op_reduce_sum_square, REDUCE_SUM_SQUARE},
    {&op_reduce_max, REDUCE_MAX},
    {&op_global_max_pool, REDUCE_MAX},
    {&op_reduce_min, REDUCE_MIN},
};

static int reduction_code(const op_definition *op) {
    for (size_t i = 0; i < COUNT_OF(reductions); i++)
        if (reductions[i].op == op)
            return (int)reductions[i].code;
    return -1;
}

static sard_status reduce_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    op_call call = binder_call(b, n);
    const tensor *x = call.inputs[0];
    uint32_t mask = axes_from(2, x->rank);
    if (n->op != &op_global_average_pool && n->op != &op_global_max_pool)
        TRY(reduce_axes(&call, &mask));
    reduce_arguments arguments = {.code = reduction_code(n->op)};
    int64_t strides[MAX_RANK];
    strides_for_rows(x, mask, strides);
    x = measure_row(x, mask, &arguments.rows) ? binder_read(b, n->inputs[0])
                                              : binder_read_as(b, n->inputs[0], strides);
    measure_row(x, mask, &arguments.rows);

    /* This is the result with its reduced axes at size 1, in the layout of the input. */
    tensor reduced = only_axes(x, ~mask);
    strides_like(&reduced, x, reduced.strides);
    bool keeps_axes = binder_peek(b, n->outputs[0])->rank == x->rank;
    for (int axis = 0, count = 0; axis < x->rank; axis++)
        if (keeps_axes || !(mask >> axis & 1))
            strides[count++] = reduced.strides[axis];
    gpu_task work = {.kernel = KERNEL_reduce,
                     .tensors = {binder_write(b, n->outputs[0], strides), x}};
    share_rows(&reduced, x, mask, &arguments.rows, &work);
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool reduce_knows(const op_definition *op) {
    return reduction_code(op) >= 0;
}

static bool reduce_accepts(const node *n) {
    return reduce_knows(n->op) && holds_type(n->inputs[0], GPU_FLOATS);
}

const gpu_step_kind gpu_reduce = {
    .base = {.name = "reduce", .accepts = reduce_accepts, .bind = gpu_bind},
    .bind = reduce_bind,
    .knows = reduce_knows};

/* Softmax ------------------------------------------------------------------------------------ */

static sard_status softmax_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    int axis = axis_from_start(node_int(n, "axis"), binder_peek(b, n->inputs[0])->rank);
    softmax_arguments arguments = {.takes_log = n->op == &op_log_softmax};
    gpu_task work = {.kernel = KERNEL_softmax};
    bind_rows(b, n, 1U << axis, &arguments.rows, &work);
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool softmax_accepts(const node *n) {
    return gpu_knows(&gpu_softmax, n->op) && holds_type(n->inputs[0], GPU_FLOATS);
}

const gpu_step_kind gpu_softmax = {
    .base = {.name = "softmax", .accepts = softmax_accepts, .bind = gpu_bind},
    .bind = softmax_bind,
    .ops = {&op_softmax, &op_log_softmax}};

/* Normalisation ------------------------------------------------------------------------------ */

/* Whether a scale or bias has one element for each of a row, and is the same for all rows. */
static bool covers_row(const tensor *t, const tensor *x, int axis) {
    int own = (int)max_i64(axis - (x->rank - t->rank), 0);
    return tensor_span(t, 0, own) == 1 && tensor_count(t) == tensor_span(x, axis, x->rank);
}

static bool bind_layer(binder *b, const node *n, normalize_arguments *arguments, gpu_task *work) {
    const tensor *x = binder_peek(b, n->inputs[0]);
    int axis = axis_from_start(node_int(n, "axis"), x->rank);
    for (int i = 1; i < n->input_count; i++)
        if (n->inputs[i] && !covers_row(binder_peek(b, n->inputs[i]), x, axis))
            return false;
    bind_rows(b, n, axes_from(axis, x->rank), &arguments->rows, work);
    return true;
}

/* Binds group or instance normalisation, where a row is one group of channels of one sample. */
static void bind_groups(binder *b, const node *n, normalize_arguments *arguments, gpu_task *work) {
    const tensor *x = work->tensors[1] = binder_read_dense(b, n->inputs[0]);
    work->tensors[0] = binder_write(b, n->outputs[0], NULL);
    arguments->groups =
        (int)(n->op == &op_group_normalization ? node_int(n, "num_groups") : x->shape[1]);
    arguments->repeats = (int)tensor_span(x, 2, x->rank);
    int64_t count = x->shape[0] * arguments->groups;
    tensor rows = tensor_reshaped(x, 2, (int64_t[]){count, tensor_count(x) / count});
    measure_row(&rows, 1U << 1, &arguments->rows);
    share_rows(&rows, &rows, 1U << 1, &arguments->rows, work);
}

static sard_status normalize_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    normalize_arguments arguments = {.epsilon = node_float(n, "epsilon"),
                                     .centers = n->op != &op_rms_normalization,
                                     .has_bias = node_input(n, 2) != NULL,
                                     .groups = 1,
                                     .repeats = 1};
    gpu_task work = {.kernel = KERNEL_normalize};
    if (n->op == &op_group_normalization || n->op == &op_instance_normalization)
        bind_groups(b, n, &arguments, &work);
    else if (!bind_layer(b, n, &arguments, &work))
        return gpu_bind_elsewhere(b, s, "its scale or bias does not match one row");
    work.tensors[2] = binder_read_dense(b, n->inputs[1]);
    work.tensors[3] = binder_read_dense(b, node_input(n, 2));
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool normalize_accepts(const node *n) {
    if (!gpu_knows(&gpu_normalize, n->op) || !holds_type(n->inputs[0], GPU_FLOATS))
        return false;
    for (int i = 1; i < n->output_count; i++)
        if (n->outputs[i]->use_count > 0)
            return false;
    return n->inputs[1]->facts.type == n->inputs[0]->facts.type;
}

const gpu_step_kind gpu_normalize = {
    .base = {.name = "normalize", .accepts = normalize_accepts, .bind = gpu_bind},
    .bind = normalize_bind,
    .ops = {&op_layer_normalization, &op_rms_normalization, &op_group_normalization,
            &op_instance_normalization}};
