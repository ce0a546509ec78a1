/* A long lane is reduced chunk by chunk. A further task then reduces the chunks' results. */
#include "cpu/reduce/reduction.h"

#include "cpu/steps.h"
#include "ops/reduce/reduce.h"

#include <math.h>

enum {
    STRIP = 64 /* results that a kernel makes in one call */
};

/* Dense strides in the order in which `t` lies, but with the lanes' axes together and in order:
 * innermost for rows, else where the last of them is now, or outermost for SHORT_LANE. */
static void strides_for_lanes(const tensor *t, uint32_t axes, bool as_rows, int64_t *strides) {
    int64_t length = 1, inner = 1;
    strides_like(t, t, strides);
    tensor rest = *t;
    for (int axis = 0; axis < t->rank; axis++) {
        if (!(axes >> axis & 1) || t->shape[axis] == 1)
            continue;
        inner = as_rows ? 1 : strides[axis];
        rest.shape[axis] = 1;
    }
    int64_t total = tensor_count(t) / tensor_count(&rest);
    if (!as_rows && inner == 1 && total <= SHORT_LANE)
        inner = tensor_count(t);
    strides_like(&rest, t, strides);
    int64_t place = tensor_count(&rest);
    for (int axis = 0; axis < t->rank; axis++)
        if (rest.shape[axis] > 1 && strides[axis] >= inner)
            place = min_i64(place, strides[axis]);
    for (int axis = t->rank - 1; axis >= 0; axis--) {
        if (!(axes >> axis & 1))
            continue;
        strides[axis] = place * length;
        length *= t->shape[axis];
    }
    for (int axis = 0; axis < t->rank; axis++)
        if (!(axes >> axis & 1) && strides[axis] >= place)
            strides[axis] *= length;
}

static lane_layout read_laid_out(binder *b, const value *v, uint32_t axes, bool as_rows) {
    int64_t strides[MAX_RANK];
    const tensor *given = binder_peek(b, v);
    strides_for_lanes(given, axes, as_rows, strides);
    lane_layout lanes = {.x = binder_read_as(b, v, strides), .outer = 1, .length = 1, .inner = 1};
    for (int axis = 0; axis < given->rank; axis++) {
        if (axes >> axis & 1) {
            lanes.length *= given->shape[axis];
            lanes.inner = strides[axis];
        }
    }
    lanes.outer = tensor_count(given) / lanes.length / lanes.inner;
    return lanes;
}

lane_layout read_lanes(binder *b, const value *v, uint32_t axes) {
    return read_laid_out(b, v, axes, false);
}

lane_layout read_lanes_as_rows(binder *b, const value *v, uint32_t axes) {
    return read_laid_out(b, v, axes, true);
}

const tensor *write_lane_results(binder *b, const value *v, const tensor *x, uint32_t axes) {
    tensor kept;
    int64_t strides[MAX_RANK];
    reduce_shape(x, axes, true, &kept);
    strides_like(&kept, x, strides);
    if (binder_peek(b, v)->rank < x->rank)
        for (int axis = 0, count = 0; axis < x->rank; axis++)
            if (!(axes >> axis & 1))
                strides[count++] = strides[axis];
    return binder_write(b, v, strides);
}

typedef struct reduction_task {
    const struct reduction_kernels *kernels;
    reduction_rule rule;
    float divisor;
    lane_layout lanes;
    const tensor *centers, *y; /* y is [outer, chunks, inner] */
    int64_t chunks, strips;
} reduction_task;

static void reduce_pieces(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const reduction_task *task = arguments;
    const lane_layout *lanes = &task->lanes;
    bool takes_many_rows = lanes->inner == 1 && task->chunks == 1;
    for (int64_t index = begin; index < end; index += takes_many_rows ? end - begin : 1) {
        int64_t column = index % task->strips * STRIP, piece = index / task->strips;
        int64_t first = piece % task->chunks * REDUCTION_CHUNK, outer = piece / task->chunks;
        reduction_block block = {
            .code = task->rule.code,
            .x = (float *)lanes->x->data + (outer * lanes->length + first) * lanes->inner + column,
            .count = takes_many_rows ? end - begin : min_i64(STRIP, lanes->inner - column),
            .length = min_i64(REDUCTION_CHUNK, lanes->length - first),
            .stride = lanes->inner == 1 ? lanes->length : lanes->inner,
            .centers =
                task->centers ? (float *)task->centers->data + outer * lanes->inner + column : NULL,
            .y = (float *)task->y->data + piece * lanes->inner + column};
        (lanes->inner == 1 ? task->kernels->rows : task->kernels->columns)(&block);
        for (int64_t i = 0; task->rule.averages && i < block.count; i++)
            block.y[i] /= task->divisor;
        for (int64_t i = 0; task->rule.takes_root && i < block.count; i++)
            block.y[i] = sqrtf(block.y[i]);
    }
}

void reduction_emit(binder *b, const provider *cpu, const char *kernel, reduction_rule rule,
                    lane_layout lanes, const tensor *centers, const tensor *y) {
    reduction_task task = {.kernels = KERNELS(reduction, cpu),
                           .rule = {.code = rule.code},
                           .divisor = (float)lanes.length,
                           .lanes = lanes,
                           .centers = centers};
    task.strips = divide_up(lanes.inner, STRIP);
    do {
        task.chunks = divide_up(task.lanes.length, REDUCTION_CHUNK);
        task.y = y;
        if (task.chunks > 1)
            task.y = binder_scratch(b, SARD_FLOAT32, lanes.outer * task.chunks * lanes.inner);
        else
            task.rule = (reduction_rule){
                .code = task.rule.code, .averages = rule.averages, .takes_root = rule.takes_root};
        int64_t cost =
            min_i64(task.lanes.length, REDUCTION_CHUNK) * min_i64(lanes.inner, STRIP) / 4 + 8;
        emit_ranges(b, kernel, reduce_pieces, &task, sizeof task,
                    lanes.outer * task.chunks * task.strips, cost,
                    (double)tensor_count(task.lanes.x));
        task.lanes = (lane_layout){
            .x = task.y, .outer = lanes.outer, .length = task.chunks, .inner = lanes.inner};
        task.centers = NULL;
        if (rule.code != REDUCTION_MAX && rule.code != REDUCTION_MIN)
            task.rule.code = REDUCTION_SUM;
    } while (task.chunks > 1);
}
