#include "ops/reduce/lanes.h"

#include <math.h>

#define CHUNK 256
#define ELEMENTS_PER_TASK 16384

tensor tensor_reshaped(const tensor *t, int rank, const int64_t *shape) {
    tensor view = {.type = t->type, .data = t->data};
    tensor_set_shape(&view, rank, shape);
    tensor_set_dense_strides(&view);
    return view;
}

static void convert_run(const tensor *t, void *data, int64_t count, void *wide, bool as_integers,
                        bool writes) {
    if (writes && as_integers)
        elements_write_int64(t->type, data, 0, count, wide);
    else if (writes)
        elements_write_float64(t->type, data, 0, count, wide);
    else if (as_integers)
        elements_read_int64(t->type, data, 0, count, wide);
    else
        elements_read_float64(t->type, data, 0, count, wide);
}

/* Copies the lane between `t`, which is laid out like operand `operand` of the walk, and `wide`. */
static void transfer(lane *current, const tensor *t, int operand, double *wide, bool as_integers,
                     bool writes) {
    walk *along = &current->along;
    size_t size = type_size(t->type);
    int64_t step = along->steps[operand];
    for (int64_t row = 0; row < along->row_count; row++, walk_next(along)) {
        for (int64_t done = 0, count; done < along->row_length; done += count, wide += count) {
            count = min_i64(CHUNK, along->row_length - done);
            int64_t first = current->starts[operand] + along->offsets[operand] + done * step;
            char *place = (char *)t->data + (size_t)first * size;
            _Alignas(8) char gathered[CHUNK * 8];
            if (step != 1 && !writes)
                copy_strided(gathered, 1, place, step, count, size);
            convert_run(t, step == 1 ? place : gathered, count, wide, as_integers, writes);
            if (step != 1 && writes)
                copy_strided(place, step, gathered, 1, count, size);
        }
    }
}

const double *lane_operand(lane *current, int index) {
    transfer(current, current->job->operands[index], index + 1, current->spare, false, false);
    return current->spare;
}

typedef struct lane_work {
    lane model;
    walk across;
    int64_t count, grain;
    double *memory;
    int64_t pitch;
    bool memory_by_task; /* there are fewer tasks than threads */
} lane_work;

static void visit_lanes(const void *arguments, int64_t begin, int64_t end, int worker) {
    const lane_work *work = arguments;
    lane current = work->model;
    const lane_job *job = current.job;
    current.reals =
        work->memory + (work->memory_by_task ? begin / work->grain : worker) * work->pitch;
    current.spare = current.reals + current.length;
    walk across = work->across;
    walk_seek(&across, begin / across.row_length);
    int64_t place = begin % across.row_length;
    for (current.index = begin; current.index < end; current.index++) {
        for (int i = 0; i < across.operand_count; i++)
            current.starts[i] = across.offsets[i] + place * across.steps[i];
        transfer(&current, job->x, 0, current.reals, current.holds_integers, false);
        job->visit(&current);
        if (job->y)
            transfer(&current, job->y, 0, current.reals, current.holds_integers, true);
        if (++place == across.row_length) {
            place = 0;
            walk_next(&across);
        }
    }
}

sard_status lanes_run(const op_call *call, const lane_job *job) {
    const tensor *operands[MAX_LANE_OPERANDS + 1] = {job->x};
    int operand_count = 1;
    for (int i = 0; i < MAX_LANE_OPERANDS; i++) {
        operands[i + 1] = job->operands[i] ? job->operands[i] : job->x;
        operand_count = job->operands[i] ? i + 2 : operand_count;
    }
    tensor along = *job->x, across = *job->x;
    for (int axis = 0; axis < job->x->rank; axis++)
        (job->axes >> axis & 1 ? &across : &along)->shape[axis] = 1;
    lane_work work = {.model = {.call = call,
                                .job = job,
                                .length = tensor_count(&along),
                                .holds_integers = job->is_exact && !type_is_float(job->x->type)},
                      .count = tensor_count(&across)};
    if (work.count == 0)
        return SARD_OK;
    walk_start(&work.model.along, &along, operand_count, operands);
    walk_start(&work.across, &across, operand_count, operands);

    thread_pool *pool = call->runtime->pool;
    work.grain = divide_up(ELEMENTS_PER_TASK, work.model.length + 4);
    /* A spare cache line keeps the threads' short lanes apart. */
    work.pitch = work.model.length * (operand_count > 1 ? 2 : 1) + 8;
    int64_t tasks = divide_up(work.count, work.grain);
    work.memory_by_task = tasks < pool->threads;
    work.memory = op_scratch(call, min_i64(tasks, pool->threads) * work.pitch, sizeof(double));
    if (!work.memory)
        return fail_memory(call->error);
    parallel_ranges(pool, work.count, work.grain, visit_lanes, &work);
    return SARD_OK;
}

void lane_store(const lane *current, int output, double number) {
    if (output < current->call->output_count) {
        const tensor *y = current->call->outputs[output];
        elements_write_float64(y->type, y->data, current->index, 1, &number);
    }
}

void lane_store_integer(const lane *current, int output, int64_t number) {
    if (output < current->call->output_count) {
        const tensor *y = current->call->outputs[output];
        elements_write_int64(y->type, y->data, current->index, 1, &number);
    }
}

double lane_sum(const lane *current) {
    double sum = 0;
    for (int64_t i = 0; i < current->length; i++)
        sum += current->reals[i];
    return sum;
}

static int64_t extreme_integer(const lane *current, bool largest, bool last) {
    /* These flips turn every case into a search for the largest signed number. */
    int64_t flips = (current->job->x->type == SARD_UINT64 ? INT64_MIN : 0) ^ (largest ? 0 : -1);
    int64_t best = 0;
    for (int64_t i = 1; i < current->length; i++) {
        int64_t number = current->integers[i] ^ flips, record = current->integers[best] ^ flips;
        if (number > record || (last && number == record))
            best = i;
    }
    return best;
}

int64_t lane_extreme(const lane *current, bool largest, bool last) {
    if (current->holds_integers)
        return extreme_integer(current, largest, last);
    double sign = largest ? 1 : -1, record = sign * current->reals[0];
    int64_t best = 0;
    for (int64_t i = 1; i < current->length; i++) {
        double number = sign * current->reals[i];
        if (number < record)
            continue;
        if (last ? isnan(number) || !isnan(record) : number != record && !isnan(record)) {
            record = number;
            best = i;
        }
    }
    return best;
}

double lane_log_sum_exp(const lane *current) {
    if (current->length == 0)
        return -INFINITY;
    double largest = current->reals[lane_extreme(current, true, false)], sum = 0;
    if (!isfinite(largest))
        return largest;
    for (int64_t i = 0; i < current->length; i++)
        sum += exp(current->reals[i] - largest);
    return largest + log(sum);
}

double lane_norm(const lane *current, double p) {
    double sum = 0;
    for (int64_t i = 0; i < current->length; i++) {
        double size = fabs(current->reals[i]);
        sum += p == 1 ? size : p == 2 ? size * size : pow(size, p);
    }
    return p == 1 ? sum : p == 2 ? sqrt(sum) : pow(sum, 1 / p);
}
