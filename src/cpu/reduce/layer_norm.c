/* LayerNormalization and RMSNormalization, with an epilogue when they act on the last axis. They
 * also take the Add of a residual before them, unless that is in a matmul's epilogue. */
#include "cpu/reduce/normalize_kernels.h"
#include "cpu/reduce/reduction.h"
#include "cpu/steps.h"
#include "ops/reduce/lanes.h"

typedef struct layer_task {
    const struct normalize_kernels *kernels;
    lane_layout lanes;
    const tensor *scale, *bias, *y;
    const tensor *residual, *sum; /* NULL without an Add */
    layer_rows rows;
    bound_epilogue epilogue;
} layer_task;

static void normalize_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const layer_task *task = arguments;
    layer_rows rows = task->rows;
    rows.x = task->lanes.x->data;
    rows.scale = task->scale->data;
    rows.bias = task->bias ? task->bias->data : NULL;
    rows.y = task->y->data;
    if (task->residual) {
        rows.residual = task->residual->data;
        rows.sum = task->sum->data;
    }
    rows.first = begin;
    rows.end = end;
    rows.epilogue = &task->epilogue;
    task->kernels->layer(&rows);
}

/* A scale or bias as one dense row, or as one for each row where it varies between them. */
static const tensor *read_per_column(binder *b, const value *v, const lane_layout *lanes,
                                     int first_axis, int64_t *row_stride) {
    if (!v)
        return NULL;
    const tensor *given = binder_peek(b, v), *x = lanes->x;
    int missing = x->rank - given->rank;
    bool varies = tensor_span(given, 0, first_axis - missing) > 1;
    *row_stride = varies ? lanes->length : 0;
    if (!varies && tensor_count(given) == lanes->length)
        return binder_read_dense(b, v);
    tensor wide = *x;
    for (int axis = 0; !varies && axis < first_axis; axis++)
        wide.shape[axis] = 1;
    const tensor *copy =
        binder_view(b, binder_scratch(b, SARD_FLOAT32, tensor_count(&wide)), &wide, 0);
    for (int axis = 0, own = -missing; axis < x->rank; axis++, own++)
        wide.strides[axis] = own < 0 || given->shape[own] == 1 ? 0 : given->strides[own];
    binder_copy(b, copy, binder_view(b, binder_read(b, v), &wide, 0));
    return copy;
}

/* Binds the step's first node, a normalisation, to a task whose `lanes` are set. */
static sard_status bind_normalization(binder *b, const step *s, layer_task *task) {
    const node *n = s->nodes[0];
    const tensor *x = task->lanes.x;
    int axis = bound_axis(b, n), fused_nodes;
    task->kernels = KERNELS(normalize, s->provider);
    task->rows = (layer_rows){.length = task->lanes.length,
                              .epsilon = node_float(n, "epsilon"),
                              .centers = n->op == &op_layer_normalization};
    task->scale = read_per_column(b, n->inputs[1], &task->lanes, axis, &task->rows.scale_stride);
    task->bias = read_per_column(b, node_input(n, 2), &task->lanes, axis, &task->rows.bias_stride);
    task->y = epilogue_bind(b, s, s->parameters ? s->parameters : &(const epilogue){0}, NULL,
                            x->strides, x->rank - 1, &task->epilogue, &fused_nodes);
    if (task->residual && !task->sum)
        task->sum = task->y;
    emit_ranges(b, task->rows.centers ? "layer_norm" : "rms_norm", normalize_rows, task,
                sizeof *task, task->lanes.outer, task->lanes.length + 32,
                6 * (double)tensor_count(x));
    return binder_bind_unfused(b, s, fused_nodes);
}

/* Binds the Add alone, unless it adds two dense tensors of one shape. */
static sard_status bind_with_residual(binder *b, const step *s) {
    const node *add = s->nodes[0];
    const value *sum = add->outputs[0];
    const tensor *left = binder_peek(b, add->inputs[0]), *right = binder_peek(b, add->inputs[1]);
    if (tensor_count(left) == 0 || !tensor_same_shape(left, right) || !tensor_is_dense(left) ||
        !tensor_is_dense(right))
        return binder_bind_unfused(b, s, 0);
    layer_task task = {
        .lanes = read_lanes_as_rows(b, add->inputs[0], axes_from(left->rank - 1, left->rank)),
        .residual = binder_read(b, add->inputs[1]),
        .sum = sum->use_count > 1 ? binder_write(b, sum, NULL) : NULL};
    step normalization = {
        .provider = s->provider, .kind = s->kind, .nodes = s->nodes + 1, .node_count = 1};
    return bind_normalization(b, &normalization, &task);
}

static sard_status layer_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    if (n->op == &op_add)
        return bind_with_residual(b, s);
    const tensor *x = binder_peek(b, n->inputs[0]);
    if (tensor_count(x) == 0)
        return s->node_count > 1 ? binder_bind_unfused(b, s, 0) : binder_bind_plain(b, n);
    layer_task task = {
        .lanes = read_lanes_as_rows(b, n->inputs[0], axes_from(bound_axis(b, n), x->rank))};
    return bind_normalization(b, s, &task);
}

static bool normalizes_layer(const node *n) {
    return n->op == &op_layer_normalization || n->op == &op_rms_normalization;
}

/* Returns NULL for a normalisation that the kernel can run. */
static const char *why_not_layer(const node *n) {
    for (int i = 1; i < n->output_count; i++)
        if (n->outputs[i]->use_count > 0)
            return "its mean or deviation is read";
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i] && !is_float32(n->inputs[i]))
            return "an input is not float32";
    return NULL;
}

static bool layer_accepts(const node *n) {
    return normalizes_layer(n) && !why_not_layer(n);
}

static bool acts_on_last_axis(const node *n) {
    int64_t axis = node_int(n, "axis");
    return axis == -1 || (axis >= 0 && axis == n->inputs[0]->facts.rank - 1);
}

/* Whether a normalisation can run as soon as its input is there, and loses no epilogue by it. */
static bool can_join_sum(const preparer *p, const node *n) {
    if (!preparer_is_free(p, n) || !layer_accepts(n) || !acts_on_last_axis(n))
        return false;
    for (int i = 1; i < n->input_count; i++)
        if (n->inputs[i] && !n->inputs[i]->is_constant)
            return false;
    const node *follower = preparer_follower(p, n->outputs[0]);
    return !follower || !epilogue_knows(follower->op);
}

static sard_status claim_residual(preparer *p, node *add) {
    if (!p->fuses || add->inputs[0]->is_constant || add->inputs[1]->is_constant)
        return SARD_OK;
    for (const use *entry = add->outputs[0]->uses; entry; entry = entry->next) {
        if (!can_join_sum(p, entry->reader))
            continue;
        step *s = preparer_add_step(p, &cpu_layer_norm, add, 0);
        if (!s)
            return fail_memory(p->error);
        TRY(preparer_take(p, s, entry->reader));
        s->position = add->position; /* other readers of the sum may come first */
        break;
    }
    return SARD_OK;
}

static sard_status layer_claim(preparer *p, node *n) {
    if (n->op == &op_add)
        return claim_residual(p, n);
    if (!normalizes_layer(n))
        return SARD_OK;
    const char *reason = why_not_layer(n);
    if (!reason && !acts_on_last_axis(n))
        reason = "it takes an epilogue only when it acts on the last axis alone";
    if (reason)
        return decline_fusion(cpu_layer_norm.name, n, reason);
    step *s = preparer_add_step(p, &cpu_layer_norm, n, sizeof(epilogue));
    return s ? epilogue_extend(p, s, s->parameters) : fail_memory(p->error);
}

const step_kind cpu_layer_norm = {
    .name = "layer_norm", .claim = layer_claim, .accepts = layer_accepts, .bind = layer_bind};
