#include "plan/run/tasks.h"

#include "base/guard.h"
#include "base/os/machine.h"
#include "plan/bind/slices.h"

void plan_enter_slab(plan *bound, char *slab) {
    if (bound->slab == slab && GUARD_BYTES == 0)
        return;
    guard_forbid(slab, bound->slab_size);
    for (const storage *memory = bound->storages; memory; memory = memory->next) {
        if (memory->place == PLACE_SLAB && !memory->device) {
            storage_move(memory, slab + memory->offset);
            guard_allow(slab + memory->offset, memory->size);
        }
    }
    bound->slab = slab;
}

sard_status plan_run_tasks(const plan *bound, op_runtime *runtime, profile *log,
                           sard_error *error) {
    thread_pool *pool = runtime->pool;
    unsigned done = 0;
    for (const task *work = bound->tasks; work; work = work->next) {
        int64_t start = log->is_on ? clock_nanoseconds() : 0;
        TRY(work->run(work->arguments, runtime, error));
        if (log->is_on)
            profile_record(log, work->step, work->kernel, work->flops, start);
        /* A long task polls by itself, so the clock need not be read after each short one. */
        if (++done % 8 == 0 || atomic_load_explicit(&pool->stop, memory_order_relaxed) != SARD_OK)
            TRY(thread_pool_check(pool, error));
    }
    return SARD_OK;
}

typedef struct sliced_run {
    slices *sliced;
    const stage *current;
    const tensor *frame;
    thread_pool *pool;
} sliced_run;

static char *row_at(const tensor *t, int64_t row, int64_t stride) {
    return (char *)t->data + row * stride * (int64_t)type_size(t->type);
}

static void connect_rows(const sliced_run *run, const plan *part, int64_t row) {
    for (int i = 0; i < run->current->input_count; i++) {
        const tensor *input = &run->frame[run->current->inputs[i].slot];
        storage_move(part->inputs[i]->storage, row_at(input, row, input->strides[0]));
    }
    for (int i = 0; i < run->current->output_count; i++) {
        const tensor *output = &run->frame[run->current->outputs[i].slot];
        storage_move(part->outputs[i]->storage,
                     row_at(output, row, tensor_span(output, 1, output->rank)));
    }
}

typedef struct lane_owner {
    thread_pool *pool;
    int worker;
} lane_owner;

/* This is a lane's cancel function. */
static int owner_should_stop(void *user) {
    const lane_owner *owner = user;
    return task_should_stop(owner->pool, owner->worker);
}

/* After a failure a lane still runs the earlier slices that it is given, so the error of the run is
 * always that of the first slice that fails. */
static void run_slice(const void *arguments, int64_t index, int worker) {
    const sliced_run *run = arguments;
    slice_lane *lane = &run->sliced->lanes[worker];
    if (index > lane->failed_slice)
        return;
    lane_owner owner = {.pool = run->pool, .worker = worker};
    lane->pool.cancel = run->pool->cancel || run->pool->deadline ? owner_should_stop : NULL;
    lane->pool.cancel_user = &owner;
    thread_pool_start(&lane->pool);
    arena_reset(&lane->runtime.strings);
    connect_rows(run, lane->bound, index * run->sliced->rows);
    sard_status status = plan_run_tasks(lane->bound, &lane->runtime, &lane->log, &lane->error);
    if (status != SARD_OK) {
        lane->status = status;
        lane->failed_slice = index;
    }
}

/* A kernel may name a position, which it counts within its slice. */
static sard_status blame_rows(sard_status status, int64_t first, int64_t count, sard_error *error) {
    if (status == SARD_INVALID_ARGUMENT)
        error_prefix(error, "in rows %" PRId64 " to %" PRId64 " of the batch", first,
                     first + count - 1);
    return status;
}

sard_status plan_run_slices(const plan *whole, const stage *current, const tensor *frame,
                            char *slab, op_runtime *runtime, profile *log, sard_error *error) {
    slices *sliced = whole->slices;
    for (int i = 0; i < sliced->lane_count; i++) {
        slice_lane *lane = &sliced->lanes[i];
        plan_enter_slab(lane->bound, slab + (size_t)i * lane->bound->slab_size);
        lane->log = (profile){.is_on = log->is_on};
        lane->failed_slice = INT64_MAX;
    }
    sliced_run run = {.sliced = sliced, .current = current, .frame = frame, .pool = runtime->pool};
    parallel_for(runtime->pool, sliced->count, run_slice, &run);
    const slice_lane *first = sliced->lanes;
    for (int i = 0; i < sliced->lane_count; i++) {
        profile_take(log, &sliced->lanes[i].log, i, sliced->lane_count);
        if (sliced->lanes[i].failed_slice < first->failed_slice)
            first = &sliced->lanes[i];
    }
    TRY(thread_pool_check(runtime->pool, error));
    if (first->failed_slice != INT64_MAX)
        return blame_rows(fail(error, first->status, "%s", first->error.message),
                          first->failed_slice * sliced->rows, sliced->rows, error);
    if (!sliced->rest)
        return SARD_OK;
    plan_enter_slab(sliced->rest, slab);
    int64_t done = sliced->count * sliced->rows;
    connect_rows(&run, sliced->rest, done);
    return blame_rows(plan_run_tasks(sliced->rest, runtime, log, error), done,
                      sliced->rest->inputs[0]->view.shape[0], error);
}
