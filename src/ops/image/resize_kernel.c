/* Resize's plain kernel. Nearest copies elements, and the other modes take one pass for each
 * axis. */
#include "base/walk.h"
#include "ops/image/resize.h"
#include "ops/image/sampling.h"

#include <string.h>

#define ELEMENTS_PER_TASK 16384
#define CHUNK 256
#define LEAST_RUN 16

/* For each output position, `taps` indices and weights. A first index of -1 means extrapolation. */
typedef struct axis_table {
    int64_t *indices;
    double *weights;
} axis_table;

static sard_status tabulate(const op_call *call, const resize_axis *axis, axis_table *table) {
    size_t taps = (size_t)axis->taps;
    table->indices = op_scratch(call, axis->output, taps * sizeof(int64_t));
    table->weights = op_scratch(call, axis->output, taps * sizeof(double));
    if (!table->indices || !table->weights)
        return fail_memory(call->error);
    for (int64_t position = 0; position < axis->output; position++) {
        int64_t *indices = table->indices + position * axis->taps;
        if (axis->is_identity)
            indices[0] = position;
        else if (!resize_taps(call->parameters, axis, position, indices,
                              table->weights + position * axis->taps))
            indices[0] = -1;
        if (position % ELEMENTS_PER_TASK == 0)
            TRY(op_poll(call));
    }
    return SARD_OK;
}

/* Rounds and saturates numbers that are on their way to an integer type. NaN gives the lowest. */
static void fit_integers(sard_type type, double *numbers, int64_t count) {
    if (!type_in(type, TYPES_INTEGER))
        return;
    bool is_signed = type_in(type, TYPES_SIGNED);
    double limit = ldexp(1, 8 * (int)type_size(type) - is_signed);
    double low = is_signed ? -limit : 0, high = floor(nextafter(limit, 0));
    for (int64_t i = 0; i < count; i++) {
        double bounded = numbers[i] > low ? numbers[i] : low;
        numbers[i] = rint(bounded < high ? bounded : high);
    }
}

void resize_extrapolation(const resize_parameters *parameters, sard_type type, void *element) {
    double number = parameters->extrapolation_value;
    fit_integers(type, &number, 1);
    elements_write_float64(type, element, 0, 1, &number);
}

typedef struct picking {
    const tensor *x, *y;
    axis_table tables[MAX_RANK];
    union {
        double numbers[2];
        sard_string string;
    } outside;
} picking;

static void pick_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const picking *job = arguments;
    const tensor *x = job->x, *y = job->y;
    int last = y->rank - 1;
    size_t size = type_size(y->type);
    int64_t position[MAX_RANK];
    index_split(last, y->shape, begin, position);
    char *to = (char *)y->data + (size_t)(begin * y->shape[last]) * size;
    for (int64_t row = begin; row < end; row++, index_next(last, y->shape, position)) {
        int64_t first = 0;
        bool is_inside = true;
        for (int axis = 0; axis < last; axis++) {
            int64_t index = job->tables[axis].indices[position[axis]];
            is_inside &= index >= 0;
            first = (first + index) * x->shape[axis + 1];
        }
        for (int64_t i = 0; i < y->shape[last]; i++, to += size) {
            int64_t index = job->tables[last].indices[i];
            const void *from = &job->outside;
            if (is_inside && index >= 0)
                from = (const char *)x->data + (size_t)(first + index) * size;
            memcpy(to, from, size);
        }
    }
}

static sard_status pick_nearest(const op_call *call, const resize_axis *axes) {
    const tensor *y = call->outputs[0];
    picking job = {.x = call->inputs[0], .y = y};
    if (y->type == SARD_STRING)
        job.outside.string = (sard_string){"", 0};
    else if (type_in(y->type, TYPES_COMPLEX))
        resize_extrapolation(call->parameters,
                             y->type == SARD_COMPLEX64 ? SARD_FLOAT32 : SARD_FLOAT64, &job.outside);
    else
        resize_extrapolation(call->parameters, y->type, &job.outside);
    for (int axis = 0; axis < y->rank; axis++)
        TRY(tabulate(call, &axes[axis], &job.tables[axis]));
    parallel_ranges(call->runtime->pool, tensor_span(y, 0, y->rank - 1),
                    ELEMENTS_PER_TASK / y->shape[y->rank - 1], pick_rows, &job);
    return SARD_OK;
}

/* One axis of [outer, input, inner] becomes [outer, output, inner]. */
typedef struct pass {
    const resize_axis *axis;
    axis_table table;
    tensor from, to;
    int64_t inner;
    double outside;
} pass;

/* Pictures are bytes, and what one pass hands to the next is float64. */
static double element_of(const tensor *t, int64_t index) {
    return t->type == SARD_FLOAT64 ? ((const double *)t->data)[index]
           : t->type == SARD_UINT8 ? ((const uint8_t *)t->data)[index]
                                   : real_at(t, index);
}

/* Gives `count` results from `position` on. */
static void blend(const pass *job, const int64_t *position, int64_t count, double *sums) {
    int64_t taps = job->axis->taps, inner = job->inner;
    int64_t outer = position[0], place = position[1], within = position[2];
    for (int64_t done = 0; done < count; done++) {
        const int64_t *indices = job->table.indices + place * taps;
        const double *weights = job->table.weights + place * taps;
        int64_t first = outer * job->axis->input * inner + within;
        double sum = indices[0] < 0 ? job->outside : 0;
        for (int64_t i = 0; indices[0] >= 0 && i < taps; i++)
            sum += weights[i] * element_of(&job->from, first + indices[i] * inner);
        sums[done] = sum;
        if (++within < inner)
            continue;
        within = 0;
        if (++place == job->axis->output) {
            place = 0;
            outer++;
        }
    }
}

/* Does what blend does, for results at one position, whose inputs are contiguous. */
static void blend_runs(const pass *job, const int64_t *position, int64_t count, double *sums) {
    const int64_t *indices = job->table.indices + position[1] * job->axis->taps;
    const double *weights = job->table.weights + position[1] * job->axis->taps;
    int64_t first = position[0] * job->axis->input * job->inner + position[2];
    for (int64_t i = 0; i < count; i++)
        sums[i] = indices[0] < 0 ? job->outside : 0;
    for (int64_t tap = 0; indices[0] >= 0 && tap < job->axis->taps; tap++) {
        double run[CHUNK];
        elements_read_float64(job->from.type, job->from.data, first + indices[tap] * job->inner,
                              count, run);
        for (int64_t i = 0; i < count; i++)
            sums[i] += weights[tap] * run[i];
    }
}

static void interpolate_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const pass *job = arguments;
    int64_t shape[] = {INT64_MAX, job->axis->output, job->inner}, position[3];
    for (int64_t count; begin < end; begin += count) {
        double sums[CHUNK];
        count = min_i64(CHUNK, end - begin);
        index_split(3, shape, begin, position);
        if (job->inner >= LEAST_RUN) {
            count = min_i64(count, job->inner - position[2]);
            blend_runs(job, position, count, sums);
        } else {
            blend(job, position, count, sums);
        }
        fit_integers(job->to.type, sums, count);
        elements_write_float64(job->to.type, job->to.data, begin, count, sums);
    }
}

static sard_status interpolate(const op_call *call, const resize_axis *axes, int pass_count) {
    const tensor *y = call->outputs[0];
    pass job = {.to = *call->inputs[0],
                .outside = ((const resize_parameters *)call->parameters)->extrapolation_value};
    /* Axes that shrink go first, so that no step is larger than both the input and the output. */
    for (int turn = 0; turn < 2 * y->rank; turn++) {
        int index = turn % y->rank;
        const resize_axis *axis = job.axis = &axes[index];
        if (axis->is_identity || (axis->output > axis->input) != (turn >= y->rank))
            continue;
        TRY(tabulate(call, axis, &job.table));
        job.from = job.to;
        job.inner = tensor_span(&job.from, index + 1, y->rank);
        job.to.shape[index] = axis->output;
        job.to.type = SARD_FLOAT64;
        if (--pass_count == 0)
            job.to = *y;
        else if (!(job.to.data = op_scratch(call, tensor_count(&job.to), sizeof(double))))
            return fail_memory(call->error);
        parallel_ranges(call->runtime->pool, tensor_count(&job.to), ELEMENTS_PER_TASK / axis->taps,
                        interpolate_range, &job);
    }
    return SARD_OK;
}

sard_status resize_compute(const op_call *call) {
    resize_axis axes[MAX_RANK];
    TRY(resize_measure(call, axes));
    int changed = 0;
    for (int axis = 0; axis < call->inputs[0]->rank; axis++)
        changed += !axes[axis].is_identity;
    if (changed == 0) {
        tensor_copy(call->outputs[0], call->inputs[0]);
        return SARD_OK;
    }
    return ((const resize_parameters *)call->parameters)->mode == RESIZE_NEAREST
               ? pick_nearest(call, axes)
               : interpolate(call, axes, changed);
}
