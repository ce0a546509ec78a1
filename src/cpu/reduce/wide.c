/* The steps that accumulate in 64 bits: CumSum, CumProd, LpNormalization,
 * MeanVarianceNormalization, and the reductions that reduce.c leaves. */
#include "cpu/reduce/reduction.h"
#include "cpu/reduce/wide_kernels.h"
#include "cpu/steps.h"
#include "ops/nn/standardize.h"
#include "ops/reduce/reduce.h"

#include <math.h>

enum {
    STRIP = 128,      /* lanes that a kernel takes in one call, at most */
    ROW_STRIP = 4096, /* elements of the rows in one call, which stay in cache for a second pass */
};

typedef struct wide_task wide_task;

/* Does a step's work on some lanes, of which the first is number `first`. */
typedef void strip_function(const wide_task *task, wide_block *block, int64_t first);

struct wide_task {
    const struct wide_kernels *kernels;
    const node *source;
    strip_function *visit;
    wide_code code;
    lane_layout lanes;
    const tensor *y;
    bool by_rows;
    bool is_reversed, is_exclusive; /* of a scan */
    int64_t strip, strips; /* the lanes of one piece of work, and the pieces side by side */
};

static void visit_strips(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const wide_task *task = arguments;
    const lane_layout *lanes = &task->lanes;
    wide_number results[STRIP];
    for (int64_t index = begin; index < end; index++) {
        int64_t outer = index / task->strips, place = index % task->strips * task->strip;
        int64_t offset =
            task->by_rows ? place * lanes->length : outer * lanes->length * lanes->inner + place;
        size_t start = type_bytes(lanes->x->type, offset);
        wide_block block = {
            .code = task->code,
            .type = lanes->x->type,
            .x = (char *)lanes->x->data + start,
            .count = min_i64(task->strip, (task->by_rows ? lanes->outer : lanes->inner) - place),
            .length = lanes->length,
            .stride = task->by_rows ? lanes->length : lanes->inner,
            .results = results,
            .y = tensor_same_shape(task->y, lanes->x) ? (char *)task->y->data + start : NULL};
        task->visit(task, &block, outer * lanes->inner + place);
    }
}

static void reduce_block(const wide_task *task, const wide_block *block) {
    (task->by_rows ? task->kernels->rows : task->kernels->columns)(block);
}

/* Reads the lanes of the step's input, which is not empty. Rows and columns add floats in different
 * orders, so there the axes choose between them, and never the layout or the batch. */
static wide_task start_task(binder *b, const step *s, strip_function *visit, wide_code code,
                            uint32_t axes) {
    const node *n = s->nodes[0];
    const tensor *x = binder_peek(b, n->inputs[0]);
    bool allows_rows = code != WIDE_PRODUCT && n->op != &op_cum_sum;
    bool minds_order = type_is_float(x->type) && code != WIDE_MAX && code != WIDE_MIN;
    bool needs_rows = allows_rows && minds_order && x->rank > 0 && axes >> (x->rank - 1) & 1;
    wide_task task = {.kernels = KERNELS(wide, s->provider),
                      .source = n,
                      .visit = visit,
                      .code = code,
                      .lanes =
                          (needs_rows ? read_lanes_as_rows : read_lanes)(b, n->inputs[0], axes)};
    task.by_rows = needs_rows || (allows_rows && !minds_order && task.lanes.inner == 1);
    task.strip = task.by_rows ? clamp_i64(ROW_STRIP / task.lanes.length, 1, STRIP) : STRIP;
    task.strips = divide_up(task.by_rows ? task.lanes.outer : task.lanes.inner, task.strip);
    return task;
}

static sard_status emit_strips(binder *b, const step *s, const wide_task *task) {
    int64_t count = task->strips * (task->by_rows ? 1 : task->lanes.outer);
    int64_t elements = tensor_count(task->lanes.x);
    emit_ranges(b, s->kind->name, visit_strips, task, sizeof *task, count, elements / count + 32,
                (double)elements);
    return SARD_OK;
}

/* Reductions ---------------------------------------------------------------------------------- */

typedef struct wide_reduction {
    const op_definition *op;
    wide_code code;
    type_set types;
} wide_reduction;

static const wide_reduction reductions[] = {
    {&op_reduce_sum, WIDE_SUM, TYPES_WIDE},
    {&op_reduce_mean, WIDE_SUM, TYPES_WIDE_REAL},
    {&op_reduce_log_sum, WIDE_SUM, TYPES_WIDE_REAL},
    {&op_reduce_prod, WIDE_PRODUCT, TYPES_WIDE},
    {&op_reduce_max, WIDE_MAX, TYPES_WIDE},
    {&op_reduce_min, WIDE_MIN, TYPES_WIDE},
    {&op_reduce_l1, WIDE_SUM_ABS, TYPES_WIDE_REAL},
    {&op_reduce_l2, WIDE_SUM_SQUARE, TYPES_WIDE_REAL},
    {&op_reduce_sum_square, WIDE_SUM_SQUARE, TYPES_WIDE_REAL},
};

static const wide_reduction *reduction_of(const node *n) {
    for (const wide_reduction *how = reductions; how < reductions + COUNT_OF(reductions); how++)
        if (how->op == n->op && type_in(n->inputs[0]->facts.type, how->types))
            return how;
    return NULL;
}

static void reduce_strip(const wide_task *task, wide_block *block, int64_t first) {
    const op_definition *op = task->source->op;
    wide_number *results = block->results;
    reduce_block(task, block);
    for (int64_t i = 0; op == &op_reduce_mean && i < block->count; i++)
        results[i].real /= (double)block->length;
    for (int64_t i = 0; op == &op_reduce_log_sum && i < block->count; i++)
        results[i].real = log(results[i].real);
    for (int64_t i = 0; op == &op_reduce_l2 && i < block->count; i++)
        results[i].real = sqrt(results[i].real);
    elements_convert(block->type, (char *)task->y->data + type_bytes(block->type, first),
                     type_is_float(block->type) ? SARD_FLOAT64 : SARD_INT64, results, block->count);
}

static sard_status reduce_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    op_call call = binder_call(b, n);
    if (tensor_count(call.inputs[0]) == 0)
        return binder_bind_plain(b, n);
    uint32_t axes;
    TRY(reduce_axes(&call, &axes));
    wide_task task = start_task(b, s, reduce_strip, reduction_of(n)->code, axes);
    task.y = write_lane_results(b, n->outputs[0], task.lanes.x, axes);
    return emit_strips(b, s, &task);
}

static bool reduce_accepts(const node *n) {
    return reduction_of(n) != NULL;
}

const step_kind cpu_reduce_wide = {
    .name = "reduce_wide", .accepts = reduce_accepts, .bind = reduce_bind};

/* Scans --------------------------------------------------------------------------------------- */

static void scan_strip(const wide_task *task, wide_block *block, int64_t first) {
    (void)first;
    if (task->is_reversed) {
        size_t last = type_bytes(block->type, (block->length - 1) * block->stride);
        block->x = (const char *)block->x + last;
        block->y = (char *)block->y + last;
        block->stride = -block->stride;
    }
    task->kernels->scan(block, task->is_exclusive);
}

/* The plain kernel takes an axis that is not known yet, and reports one that is out of range. */
static sard_status scan_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *given = binder_peek(b, n->inputs[1]);
    int rank = binder_peek(b, n->inputs[0])->rank;
    int64_t axis = given->data ? element_int64(given->type, given->data, 0) : rank;
    if (axis < -rank || axis >= rank)
        return binder_bind_plain(b, n);
    wide_task task = start_task(b, s, scan_strip, n->op == &op_cum_sum ? WIDE_SUM : WIDE_PRODUCT,
                                1U << (axis < 0 ? axis + rank : axis));
    task.is_reversed = node_int(n, "reverse");
    task.is_exclusive = node_int(n, "exclusive");
    task.y = binder_write(b, n->outputs[0], task.lanes.x->strides);
    return emit_strips(b, s, &task);
}

static bool scan_accepts(const node *n) {
    return (n->op == &op_cum_sum || n->op == &op_cum_prod) &&
           type_in(n->inputs[0]->facts.type, TYPES_WIDE);
}

const step_kind cpu_scan = {.name = "scan", .accepts = scan_accepts, .bind = scan_bind};

/* Normalisations ------------------------------------------------------------------------------ */

static void divide_by_norms(const wide_task *task, wide_block *block, int64_t first) {
    (void)first;
    reduce_block(task, block);
    for (wide_number *sum = block->results; sum < block->results + block->count; sum++)
        if (sum->real != 0)
            sum->real = 1 / (task->code == WIDE_SUM_ABS ? sum->real : sqrt(sum->real));
    task->kernels->rescale(block, task->by_rows);
}

static void standardize(const wide_task *task, wide_block *block, int64_t first) {
    (void)first;
    wide_number means[STRIP], *results = block->results;
    reduce_block(task, block);
    for (int64_t i = 0; i < block->count; i++)
        means[i].real = results[i].real / (double)block->length;
    wide_block centered = *block;
    centered.code = WIDE_SUM_SQUARE;
    centered.centers = means;
    reduce_block(task, &centered);
    for (int64_t i = 0; i < block->count; i++)
        results[i].real = 1 / (sqrt(results[i].real / (double)block->length) + 1e-9);
    task->kernels->rescale(&centered, task->by_rows);
}

static sard_status normalize_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    wide_task task;
    if (n->op == &op_lp_normalization) {
        task = start_task(b, s, divide_by_norms,
                          node_int(n, "p") == 1 ? WIDE_SUM_ABS : WIDE_SUM_SQUARE,
                          1U << bound_axis(b, n));
    } else {
        op_call call = binder_call(b, n);
        uint32_t axes;
        TRY(mean_variance_axes(&call, &axes));
        task = start_task(b, s, standardize, WIDE_SUM, axes);
    }
    task.y = binder_write(b, n->outputs[0], task.lanes.x->strides);
    return emit_strips(b, s, &task);
}

static bool normalize_accepts(const node *n) {
    return (n->op == &op_lp_normalization || n->op == &op_mean_variance_normalization) &&
           is_float32(n->inputs[0]);
}

const step_kind cpu_normalize_wide = {
    .name = "normalize_wide", .accepts = normalize_accepts, .bind = normalize_bind};
