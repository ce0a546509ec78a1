/* Softmax, and the normalisations that compute statistics for each row. */
#include "gpu/steps/rows.h"
#include "ops/index/positions.h"
#include "ops/nn/standardize.h"

/* Softmax ------------------------------------------------------------------------------------ */

static sard_status softmax_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    int axis = axis_from_start(node_int(n, "axis"), binder_peek(b, n->inputs[0])->rank);
    softmax_arguments arguments = {.takes_log = n->op == &op_log_softmax};
    gpu_task work = {.kernel = KERNEL_softmax};
    gpu_bind_rows(b, n, 1U << axis, &arguments.rows, &work);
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
    gpu_bind_rows(b, n, axes_from(axis, x->rank), &arguments->rows, work);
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
    gpu_measure_row(&rows, 1U << 1, &arguments->rows);
    gpu_share_rows(&rows, &rows, 1U << 1, &arguments->rows, work);
}

/* Binds LpNormalization or MeanVarianceNormalization, which have no scale and no bias. */
static sard_status bind_unscaled(binder *b, const node *n) {
    op_call call = binder_call(b, n);
    normalize_arguments arguments = {.divisor = node_int(n, "p") == 1 ? DIVISOR_L1 : DIVISOR_L2};
    uint32_t mask = 1U << axis_from_start(node_int(n, "axis"), call.inputs[0]->rank);
    if (n->op == &op_mean_variance_normalization) {
        arguments =
            (normalize_arguments){.divisor = DIVISOR_DEVIATION, .epsilon = 1e-9F, .centers = true};
        TRY(mean_variance_axes(&call, &mask));
    }
    gpu_task work = {.kernel = KERNEL_normalize};
    gpu_bind_rows(b, n, mask, &arguments.rows, &work);
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool is_unscaled(const op_definition *op) {
    return op == &op_lp_normalization || op == &op_mean_variance_normalization;
}

static sard_status normalize_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    if (is_unscaled(n->op))
        return bind_unscaled(b, n);
    normalize_arguments arguments = {.epsilon = node_float(n, "epsilon"),
                                     .centers = n->op != &op_rms_normalization,
                                     .has_scale = true,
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
    return is_unscaled(n->op) || n->inputs[1]->facts.type == n->inputs[0]->facts.type;
}

const gpu_step_kind gpu_normalize = {
    .base = {.name = "normalize", .accepts = normalize_accepts, .bind = gpu_bind},
    .bind = normalize_bind,
    .knows = is_unscaled,
    .ops = {&op_layer_normalization, &op_rms_normalization, &op_group_normalization,
            &op_instance_normalization}};
