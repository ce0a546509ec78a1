/* Resize, Pad, Tile, and the moves between depth and space. The operators' own geometry fills a
 * table at bind, so the device reads exactly the elements that the CPU does. */
#include "gpu/steps/image.h"
#include "ops/image/resize.h"
#include "ops/shape/depth_to_space.h"
#include "ops/shape/extend.h"
#include "plan/device/constants.h"

/* One thread sums all the taps of its result, and a kernel cannot be interrupted. */
#define MOST_TAPS (1 << 20)

typedef struct resampling {
    gpu_task work;
    resample_arguments arguments;
    gpu_tap *tables[SPACE_RANK]; /* by axis of the tensors, for the caller to fill */
} resampling;

/* Whether the kernels can take these taps, of which an axis that is only copied has none. */
static bool taps_fit(const tensor *y, const int64_t *taps) {
    double entries = 0, product = 1;
    for (int axis = 0; axis < y->rank; axis++) {
        entries += (double)y->shape[axis] * (double)taps[axis];
        product *= (double)max_i64(taps[axis], 1);
    }
    return product <= MOST_TAPS && entries * sizeof(gpu_tap) <= GPU_MAX_ELEMENTS;
}

/* Reads the node's first input, and writes its result in the same layout and type. A narrow input
 * is widened first, unless it `may_stay_narrow`. Returns false if the binder has failed. */
static bool start_resampling(binder *b, const node *n, const int64_t *taps, bool may_stay_narrow,
                             resampling *job) {
    const tensor *y = binder_peek(b, n->outputs[0]);
    const tensor *x = may_stay_narrow ? binder_read(b, n->inputs[0])
                                      : binder_read_converted(b, n->inputs[0], NULL, y->type);
    int64_t strides[MAX_RANK], entries = 0;
    for (int axis = 0; axis < y->rank; axis++)
        entries += y->shape[axis] * taps[axis];
    gpu_tap *table = binder_allocate(b, (size_t)entries + 1, sizeof *table);
    if (!table)
        return false;
    strides_like(y, x, strides);
    *job = (resampling){
        .work = {.kernel = KERNEL_remap,
                 .tensors = {binder_write_as(b, n->outputs[0], strides, x->type), x,
                             binder_upload(b, table, (size_t)(entries + 1) * sizeof *table)}},
        .arguments = {.rank = (int)max_i64(y->rank, 1),
                      .element_size = (int)type_size(x->type),
                      .type = gpu_type_of(x),
                      .taps = 1,
                      .axes = {{.size = 1}}}};
    resample_arguments *p = &job->arguments;
    for (int axis = 0, first_tap = 0; axis < y->rank; axis++) {
        /* Axes of size 1 go outside the others, so that the innermost axis is a long one. */
        int place = 0;
        for (int other = 0; other < y->rank; other++)
            place += y->shape[axis] > 1 ? y->shape[other] > 1 && strides[other] < strides[axis]
                                        : y->shape[other] > 1 || other < axis;
        p->axes[place] = (gpu_resampled_axis){.size = (int)y->shape[axis],
                                              .stride = (int)x->strides[axis],
                                              .taps = (int)taps[axis],
                                              .first_tap = first_tap};
        p->taps *= (int)max_i64(taps[axis], 1);
        job->tables[axis] = table + first_tap;
        first_tap += (int)(y->shape[axis] * taps[axis]);
    }
    p->length = p->axes[0].size;
    p->width = p->axes[0].taps == 0 ? 4 : 1;
    p->axes[0].size = (int)divide_up(p->length, p->width);
    p->count = (int)(tensor_count(y) / p->length * p->axes[0].size);
    job->work.groups = groups_for(p->count);
    return true;
}

/* `fill` is one element on the device, or NULL for zero. */
static void emit_resampling(binder *b, resampling *job, const tensor *fill) {
    job->work.tensors[3] = fill;
    job->arguments.has_fill = fill != NULL;
    if (job->arguments.taps > 1) {
        job->work.kernel = KERNEL_interpolate;
        job->work.flops = 2 * (double)tensor_count(job->work.tensors[0]) * job->arguments.taps;
    }
    gpu_emit(b, &job->work, &job->arguments, sizeof job->arguments);
}

/* Resize ------------------------------------------------------------------------------------- */

static void tabulate(binder *b, const node *n, const resize_axis *axis, gpu_tap *table) {
    int64_t *indices = binder_allocate(b, (size_t)axis->taps, sizeof *indices);
    double *weights = binder_allocate(b, (size_t)axis->taps, sizeof *weights);
    for (int64_t position = 0; indices && weights && position < axis->output; position++) {
        bool is_inside = resize_taps(n->parameters, axis, position, indices, weights);
        for (int64_t i = 0; i < axis->taps; i++)
            *table++ =
                (gpu_tap){.index = is_inside ? (int)indices[i] : -1, .weight = (float)weights[i]};
    }
}

static sard_status resize_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const resize_parameters *parameters = n->parameters;
    const tensor *y = binder_peek(b, n->outputs[0]);
    const tensor *roi = binder_peek(b, node_input(n, RESIZE_ROI));
    if (parameters->coordinate_transformation_mode == COORDINATES_CROP && roi &&
        tensor_count(roi) > 0 && !(roi->data && tensor_is_dense(roi)))
        return gpu_bind_elsewhere(b, s, "its roi is not known before the run");
    op_call call = binder_call(b, n);
    resize_axis axes[MAX_RANK];
    TRY(resize_measure(&call, axes));
    int64_t taps[MAX_RANK] = {0};
    for (int axis = 0; axis < y->rank; axis++)
        taps[axis] = axes[axis].is_identity ? 0 : axes[axis].taps;
    if (!taps_fit(y, taps))
        return gpu_bind_elsewhere(b, s, "its filter has too many taps");
    resampling job;
    double *outside = binder_allocate(b, 1, sizeof *outside); /* holds any movable element */
    /* A cubic filter may overshoot the input's range, and so may the extrapolation value. */
    bool may_stay_narrow = parameters->coordinate_transformation_mode != COORDINATES_CROP &&
                           (node_int(n, "mode") == RESIZE_NEAREST ||
                            (node_int(n, "mode") == RESIZE_LINEAR &&
                             binder_storage_type(b, n->outputs[0]) != y->type));
    if (!outside || !start_resampling(b, n, taps, may_stay_narrow, &job))
        return SARD_OK;
    for (int axis = 0; axis < y->rank; axis++)
        if (taps[axis] > 0)
            tabulate(b, n, &axes[axis], job.tables[axis]);
    resize_extrapolation(parameters, job.work.tensors[0]->type, outside);
    emit_resampling(b, &job, binder_upload(b, outside, sizeof *outside));
    return SARD_OK;
}

static bool resize_accepts(const node *n) {
    return n->op == &op_resize &&
           holds_type(n->inputs[0],
                      node_int(n, "mode") == RESIZE_NEAREST ? GPU_MOVABLE : GPU_FLOATS);
}

const gpu_step_kind gpu_resize = {
    .base = {.name = "resize", .accepts = resize_accepts, .bind = gpu_bind, .reads_narrow = true},
    .bind = resize_bind,
    .ops = {&op_resize}};

/* Pad and Tile ------------------------------------------------------------------------------- */

static sard_status pad_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *x = binder_peek(b, n->inputs[0]), *y = binder_peek(b, n->outputs[0]);
    extend_axis axes[MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        axes[axis] = (extend_axis){.length = x->shape[axis]};
    op_call call = binder_call(b, n);
    if (n->op == &op_pad)
        TRY(pad_measure(&call, axes));
    int64_t taps[MAX_RANK] = {0};
    for (int axis = 0; axis < x->rank; axis++)
        taps[axis] = axes[axis].place != 0 || axes[axis].length != x->shape[axis] ||
                     y->shape[axis] != x->shape[axis];
    if (!taps_fit(y, taps))
        return gpu_bind_elsewhere(b, s, "an axis is too long");
    resampling job;
    const value *fill = node_input(n, 2);
    if (fill && fill->is_constant && fill->facts.data && fill->facts.type == SARD_FLOAT32 &&
        tensor_count(&fill->facts) == 1 && *(const uint32_t *)fill->facts.data == 0)
        fill = NULL;
    if (!start_resampling(b, n, taps, !fill, &job))
        return SARD_OK;
    extend_mode mode = n->op == &op_pad ? (extend_mode)node_int(n, "mode") : EXTEND_WRAP;
    for (int axis = 0; axis < x->rank; axis++) {
        for (int64_t position = 0; taps[axis] > 0 && position < y->shape[axis]; position++) {
            int64_t at = extend_source_position(&axes[axis], mode, position);
            job.tables[axis][position].index = at < 0 ? -1 : (int)(axes[axis].first + at);
        }
    }
    emit_resampling(b, &job, binder_read_converted(b, fill, NULL, x->type));
    return SARD_OK;
}

static bool pad_accepts(const node *n) {
    return gpu_knows(&gpu_pad, n->op) && holds_type(n->inputs[0], GPU_MOVABLE);
}

const gpu_step_kind gpu_pad = {
    .base = {.name = "pad", .accepts = pad_accepts, .bind = gpu_bind, .reads_narrow = true},
    .bind = pad_bind,
    .ops = {&op_pad, &op_tile}};

/* DepthToSpace and SpaceToDepth -------------------------------------------------------------- */

static sard_status depth_to_space_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *x = binder_read(b, n->inputs[0]);
    int64_t strides[MAX_RANK];
    strides_like(binder_peek(b, n->outputs[0]), x, strides);
    const tensor *y = binder_write_as(b, n->outputs[0], strides, x->type);
    tensor to = *y, from = *x;
    bool to_space = n->op == &op_depth_to_space;
    view_as_blocks(n, to_space ? &to : &from, to_space ? &from : &to);
    binder_copy(b, binder_view(b, y, &to, 0), binder_view(b, x, &from, 0));
    return SARD_OK;
}

static bool depth_to_space_accepts(const node *n) {
    return gpu_knows(&gpu_depth_to_space, n->op) && holds_type(n->inputs[0], GPU_MOVABLE);
}

const gpu_step_kind gpu_depth_to_space = {.base = {.name = "depth_to_space",
                                                   .accepts = depth_to_space_accepts,
                                                   .bind = gpu_bind,
                                                   .reads_narrow = true},
                                          .bind = depth_to_space_bind,
                                          .ops = {&op_depth_to_space, &op_space_to_depth}};
