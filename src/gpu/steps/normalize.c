/* Softmax, and the normalisations that compute statistics for each row. A layer or RMS
 * normalisation also takes the Adds before it, unless a matmul has them in its epilogue. */
#include "gpu/steps/rows.h"
#include "ops/index/positions.h"
#include "ops/nn/standardize.h"

#include <string.h>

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
    .base = {.name = "softmax", .accepts = softmax_accepts, .bind = gpu_bind, .reads_narrow = true},
    .bind = softmax_bind,
    .ops = {&op_softmax, &op_log_softmax}};

/* Normalisation ------------------------------------------------------------------------------ */

/* Whether a scale or bias has one element for each of a row, and is the same for all rows. */
static bool covers_row(const tensor *t, const tensor *x, int axis) {
    int own = (int)max_i64(axis - (x->rank - t->rank), 0);
    return tensor_span(t, 0, own) == 1 && tensor_count(t) == tensor_span(x, axis, x->rank);
}

static bool affine_covers_row(binder *b, const node *n, int axis) {
    for (int i = 1; i < n->input_count; i++)
        if (n->inputs[i] &&
            !covers_row(binder_peek(b, n->inputs[i]), binder_peek(b, n->inputs[0]), axis))
            return false;
    return true;
}

static void read_affine(binder *b, const node *n, normalize_arguments *arguments, gpu_task *work) {
    work->tensors[2] = binder_read_dense(b, n->inputs[1]);
    work->tensors[3] = binder_read_dense(b, node_input(n, 2));
    arguments->scale_type = gpu_type_of(work->tensors[2]);
    arguments->bias_type = work->tensors[3] ? gpu_type_of(work->tensors[3]) : GPU_FLOAT32;
}

/* Lists the terms that the step's Adds sum, or the normalisation's input. Returns their number. */
static int list_terms(const step *s, const value *terms[MAX_NORM_TERMS]) {
    terms[0] = s->nodes[0]->inputs[0];
    for (int k = 0; k + 1 < s->node_count; k++) {
        const node *add = s->nodes[k];
        terms[k + 1] = add->inputs[k == 0 || add->inputs[0] == s->nodes[k - 1]->outputs[0]];
    }
    return s->node_count;
}

/* Emits the kernel that holds each row, which is the last axis, in registers. */
static void emit_layer_norm(binder *b, const step *s, normalize_arguments norm) {
    static const int pointers[MAX_NORM_TERMS] = {1, 4, 5};
    const node *n = step_last_node(s);
    const value *terms[MAX_NORM_TERMS], *sum = n->inputs[0];
    layer_norm_arguments arguments = {.term_count = list_terms(s, terms),
                                      .keeps_sum = s->node_count > 1 && sum->use_count > 1};
    tensor y = *binder_peek(b, n->outputs[0]);
    tensor_set_dense_strides(&y);
    const tensor *model = &y;
    for (int i = arguments.term_count - 1; i >= 0; i--)
        if (tensor_same_shape(binder_peek(b, terms[i]), &y))
            model = binder_peek(b, terms[i]);
    uint32_t mask = 1U << (y.rank - 1);
    int64_t strides[MAX_RANK];
    gpu_strides_for_rows(model, mask, strides);

    gpu_task work = {.kernel = KERNEL_layer_norm};
    gpu_write_rows(b, n->outputs[0], strides, &work);
    tensor starts = gpu_only_axes(work.tensors[0], ~mask);
    const tensor *measured[1 + MAX_NORM_TERMS] = {&starts};
    for (int i = 0; i < arguments.term_count; i++) {
        const tensor *t = binder_peek(b, terms[i]);
        bool varies = t->rank > 0 && t->shape[t->rank - 1] > 1;
        t = varies && t->strides[t->rank - 1] > 1 && tensor_same_shape(t, &y)
                ? binder_read_as(b, terms[i], strides)
                : binder_read(b, terms[i]);
        measured[1 + i] = work.tensors[pointers[i]] = t;
        arguments.terms[i] =
            (gpu_term){.type = gpu_type_of(t), .step = varies ? (int)t->strides[t->rank - 1] : 0};
    }
    if (arguments.keeps_sum) {
        work.tensors[6] = binder_write(b, sum, strides);
        arguments.sum_type = gpu_type_of(work.tensors[6]);
    }
    read_affine(b, n, &norm, &work);

    int row_strides[1 + MAX_NORM_TERMS][SPACE_RANK] = {0};
    gpu_measure_row(work.tensors[0], mask, &norm.rows);
    gpu_share_rows(work.tensors[0], work.tensors[0], mask, &norm.rows, &work);
    gpu_measure(1 + arguments.term_count, measured, &norm.rows.space, row_strides);
    memcpy(norm.rows.strides[0], row_strides[0], sizeof row_strides[0]);
    for (int i = 0; i < arguments.term_count; i++)
        memcpy(arguments.terms[i].strides, row_strides[1 + i], sizeof row_strides[0]);
    arguments.norm = norm;
    gpu_emit(b, &work, &arguments, sizeof arguments);
}

/* Binds group or instance normalisation, where a row is one group of channels of one sample. */
static void bind_groups(binder *b, const node *n, normalize_arguments *arguments, gpu_task *work) {
    const tensor *x = work->tensors[1] = binder_read_dense(b, n->inputs[0]);
    gpu_write_rows(b, n->outputs[0], NULL, work);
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

static bool normalizes_layer(const node *n) {
    return n->op == &op_layer_normalization || n->op == &op_rms_normalization;
}

static sard_status normalize_bind(binder *b, const step *s) {
    const node *n = step_last_node(s);
    if (is_unscaled(n->op))
        return bind_unscaled(b, n);
    normalize_arguments arguments = {.epsilon = node_float(n, "epsilon"),
                                     .centers = n->op != &op_rms_normalization,
                                     .has_scale = true,
                                     .has_bias = node_input(n, 2) != NULL,
                                     .groups = 1,
                                     .repeats = 1};
    gpu_task work = {.kernel = KERNEL_normalize};
    const tensor *x = binder_peek(b, n->inputs[0]);
    int axis = axis_from_start(node_int(n, "axis"), x->rank);
    if (!normalizes_layer(n)) {
        bind_groups(b, n, &arguments, &work);
    } else if (!affine_covers_row(b, n, axis)) {
        return gpu_bind_elsewhere(b, s, "its scale or bias does not match one row");
    } else if (axis == x->rank - 1 && x->shape[axis] <= 4 * LAYER_NORM_FOURS * GROUP_SIZE) {
        emit_layer_norm(b, s, arguments);
        return SARD_OK;
    } else if (s->node_count > 1) {
        return gpu_bind_elsewhere(b, s, "its rows are too long, or have several axes");
    } else {
        gpu_bind_rows(b, n, axes_from(axis, x->rank), &arguments.rows, &work);
    }
    read_affine(b, n, &arguments, &work);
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

/* Finds a free normalisation of the value whose other inputs are constants, so that it can run as
 * soon as the value is there. */
static node *normalization_of(const preparer *p, const value *v) {
    for (const use *entry = v->uses; entry; entry = entry->next) {
        node *n = entry->reader;
        if (use_index(entry) == 0 && preparer_is_free(p, n) && normalizes_layer(n) &&
            normalize_accepts(n) && n->inputs[1]->is_constant &&
            (!node_input(n, 2) || n->inputs[2]->is_constant))
            return n;
    }
    return NULL;
}

/* Takes one or two Adds with the normalisation of their sum. */
static sard_status normalize_claim(preparer *p, node *n) {
    if (n->op != &op_add || !p->fuses)
        return SARD_OK;
    node *next = preparer_follower(p, n->outputs[0]);
    node *last = next && next->op == &op_add ? next : n;
    node *norm = normalization_of(p, last->outputs[0]);
    if (!norm)
        return SARD_OK;
    step *s = preparer_add_step(p, &gpu_normalize.base, n, 0);
    if (!s)
        return fail_memory(p->error);
    if (last != n)
        TRY(preparer_take(p, s, last));
    TRY(preparer_take(p, s, norm));
    s->position = last->position; /* other readers of the sum may come before the normalisation */
    return SARD_OK;
}

const gpu_step_kind gpu_normalize = {.base = {.name = "normalize",
                                              .claim = normalize_claim,
                                              .accepts = normalize_accepts,
                                              .bind = gpu_bind,
                                              .reads_narrow = true},
                                     .bind = normalize_bind,
                                     .knows = is_unscaled,
                                     .ops = {&op_layer_normalization, &op_rms_normalization,
                                             &op_group_normalization, &op_instance_normalization}};
