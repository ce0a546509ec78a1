#include "plan/device/offload.h"

#include "base/device/pool.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "ops/core/invoke.h"
#include "plan/device/static_values.h"

#include <math.h>
#include <string.h>

/* Work is counted in floating-point operations, with an allowance for each launch. */
#define LAUNCH_WORK 1e6
#define LEAST_BUDGET 2e8
#define NANOSECONDS_BETWEEN_WAITS 25e6

sard_status offload_open(offload *self, void *borrowed, sard_error *error) {
    if (self->runtime->queue)
        return SARD_OK;
    device_pool *pool = device_pool_create(self->where, self->runtime->account);
    if (!pool)
        return fail_memory(error);
    sard_status status =
        self->where->open_stream(self->where, borrowed, &self->runtime->queue, error);
    if (status == SARD_OK)
        self->runtime->queue->pool = pool;
    else
        device_pool_close(pool);
    return status;
}

void offload_close(offload *self) {
    stream *queue = self->runtime->queue;
    if (!queue)
        return;
    device_pool *pool = queue->pool;
    queue->pool = NULL;
    self->where->close_stream(queue);
    self->runtime->queue = NULL;
    device_pool_close(pool);
}

static void drop_slab(offload *self) {
    buffer_release(self->slab);
    self->slab = NULL;
}

void offload_give_back_memory(offload *self) {
    drop_slab(self);
    if (self->runtime->queue)
        device_pool_trim(self->runtime->queue->pool);
}

void plan_destroy_graphs(plan *bound) {
    for (task *work = bound->tasks; bound->graph_device && work; work = work->next) {
        if (work->captured)
            bound->graph_device->destroy_graph(bound->graph_device, work->captured);
        work->captured = NULL;
    }
    bound->graph_device = NULL;
    bound->cut_at = 0;
}

static bool starts_graph(const task *work) {
    return work->suits_graph && work->next && work->next->suits_graph;
}

static bool uses_graphs(const offload *self, const plan *bound) {
    if (!self->where->begin_graph || bound->cannot_capture || self->log->is_on)
        return false;
    const task *work = bound->tasks;
    while (work && !starts_graph(work))
        work = work->next;
    return work != NULL;
}

/* Points the plan into the slab and the block of its static values. CUDA graphs hold addresses, so
 * they are destroyed if any moves. */
static sard_status enter(offload *self, plan *bound, const stage *current, buffer **static_block,
                         sard_error *error) {
    size_t size = bound->device_slab_size;
    if (size > 0 && (!self->slab || size > self->slab->capacity)) {
        drop_slab(self);
        TRY(device_buffer_create(self->where, self->runtime->account, size, &self->slab, error));
    }
    if (uses_graphs(self, bound))
        TRY(static_values_enter(bound, current, self->runtime->queue, static_block, error));
    bool has_moved = false;
    for (storage *memory = bound->storages; memory; memory = memory->next) {
        if (!memory->device || memory->place == PLACE_DEVICE_CONSTANT)
            continue;
        char *start = memory->place == PLACE_SLAB
                          ? (char *)self->slab->data + memory->offset
                          : (char *)memory->operands->view.data - memory->operands->offset;
        if (start != memory->address) {
            storage_move(memory, start);
            memory->address = start;
            has_moved = true;
        }
    }
    if (has_moved)
        plan_destroy_graphs(bound);
    bound->is_steady = !has_moved;
    return SARD_OK;
}

static sard_status wait_for_device(offload *self, sard_error *error) {
    if (self->is_busy)
        TRY(self->where->wait(self->runtime->queue, error));
    if (self->queued > 0) {
        double elapsed = (double)max_i64(clock_nanoseconds() - self->queued_since, 1);
        self->budget = self->queued * NANOSECONDS_BETWEEN_WAITS / elapsed;
    }
    self->is_busy = false;
    self->queued = 0;
    return SARD_OK;
}

static double budget_of(const offload *self, const plan *bound) {
    return fmax(fmax(self->budget, bound->budget), LEAST_BUDGET);
}

static double work_of(const task *work) {
    return work->flops + LAUNCH_WORK;
}

static void survey_launches(plan *bound) {
    for (const task *work = bound->tasks; work; work = work->next) {
        if (!work->is_launch)
            continue;
        bound->first_launch = bound->first_launch ? bound->first_launch : work;
        bound->last_launch = work;
        bound->work += work_of(work);
    }
}

/* Puts the launches from `first` on in a CUDA graph, until their work reaches the budget. */
static sard_status build_graph(offload *self, plan *bound, task *first, sard_error *error) {
    const device *where = self->where;
    TRY(where->begin_graph(self->runtime->queue, error));
    sard_status status = SARD_OK;
    first->captured_work = 0;
    for (task *work = first; status == SARD_OK && work && work->suits_graph; work = work->next) {
        if (first->captured_work >= budget_of(self, bound)) {
            bound->cut_at = budget_of(self, bound);
            break;
        }
        status = work->run(work->arguments, self->runtime, error);
        first->captured_work += work_of(work);
        first->last_captured = work;
    }
    bound->graph_device = where;
    sard_status ended =
        where->end_graph(self->runtime->queue, status == SARD_OK ? &first->captured : NULL, error);
    return status != SARD_OK ? status : ended;
}

/* Building takes a while, so it is done before the run's first launch. */
static sard_status build_graphs(offload *self, plan *bound, sard_error *error) {
    for (task *work = bound->tasks; work; work = work->next) {
        if (!work->captured && starts_graph(work)) {
            sard_error reason;
            if (build_graph(self, bound, work, &reason) != SARD_OK) {
                bound->cannot_capture = true;
                log_message(SARD_LOG_WARNING, "kernels are launched one by one: %s",
                            reason.message);
                break;
            }
            TRY(thread_pool_check(self->runtime->pool, error));
        }
        work = work->captured ? work->last_captured : work;
    }
    return SARD_OK;
}

/* The host's clock makes a first run seem long, since that also loads code. So the device times a
 * plan until it has proved short. */
static bool needs_marks(const offload *self, const plan *bound) {
    return self->where->mark && bound->first_launch && !self->log->is_on &&
           (self->times_device || bound->work >= fmax(bound->budget, LEAST_BUDGET));
}

/* Graphs that were cut far too short are built again in the next run. */
static sard_status read_marks(offload *self, plan *bound, sard_error *error) {
    float milliseconds;
    TRY(self->where->time_marks(self->runtime->queue, &milliseconds, error));
    self->device_milliseconds += milliseconds;
    double fitting = bound->work * NANOSECONDS_BETWEEN_WAITS / fmax(1e6 * milliseconds, 1);
    bound->budget = fmax(bound->budget, fitting);
    if (bound->cut_at > 0 && (bound->budget > bound->work || bound->budget > 2 * bound->cut_at))
        plan_destroy_graphs(bound);
    return SARD_OK;
}

/* Queues the launch, or the CUDA graph that starts with it, and moves to the last task queued. */
static sard_status launch(offload *self, const plan *bound, task **current, sard_error *error) {
    task *work = *current;
    stream *queue = self->runtime->queue;
    bool has_marks = needs_marks(self, bound);
    if (self->queued == 0)
        self->queued_since = clock_nanoseconds();
    self->queued += work->captured ? work->captured_work : work_of(work);
    if (has_marks && work == bound->first_launch)
        TRY(self->where->mark(queue, MARK_START, error));
    TRY(work->captured ? self->where->replay(queue, work->captured, error)
                       : work->run(work->arguments, self->runtime, error));
    *current = work->captured ? work->last_captured : work;
    return has_marks && *current == bound->last_launch ? self->where->mark(queue, MARK_END, error)
                                                       : SARD_OK;
}

static sard_status run_timed(offload *self, const task *work, sard_error *error) {
    int64_t start = clock_nanoseconds();
    TRY(work->run(work->arguments, self->runtime, error));
    TRY(wait_for_device(self, error));
    profile_record(self->log, work->step, work->kernel, work->flops, start);
    profile_name_provider(self->log, work->is_launch ? self->where->provider_name : "cpu");
    return SARD_OK;
}

static sard_status run_tasks(offload *self, plan *bound, sard_error *error) {
    for (task *work = bound->tasks; work; work = work->next) {
        self->is_busy = true;
        if (self->log->is_on)
            TRY(run_timed(self, work, error));
        else if (work->is_launch)
            TRY(launch(self, bound, &work, error));
        else
            TRY(work->run(work->arguments, self->runtime, error));
        if (self->queued >= budget_of(self, bound))
            TRY(wait_for_device(self, error));
        TRY(thread_pool_check(self->runtime->pool, error));
    }
    return SARD_OK;
}

static sard_status describe_fault(const index_check *check, const index_fault *fault,
                                  sard_error *error) {
    if (check->subject)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "%s is %" PRId64 ", which is out of range: it must be from 0 to %d",
                    check->subject, fault->index, (int)fault->size);
    if (fault->size == FAULT_OF_DIVISION)
        return fail(error, SARD_INVALID_ARGUMENT, "an integer is divided by zero");
    return fail(error, SARD_INVALID_ARGUMENT,
                "index %" PRId64 " is out of range for an axis of size %d", fault->index,
                (int)fault->size);
}

static sard_status report_faults(const plan *bound, sard_error *error) {
    sard_status status = SARD_OK;
    /* The list has the latest first, and the earliest is the one to name. */
    for (const index_check *check = bound->checks; check; check = check->next) {
        const index_fault *fault = &bound->faults_seen[check->number];
        if (fault->is_set && !check->is_overflow)
            status = op_blame(check->node, describe_fault(check, fault, error), error);
    }
    return status;
}

static const node *first_overflow(const plan *bound) {
    const node *first = NULL;
    for (const index_check *check = bound->checks; check; check = check->next)
        if (check->is_overflow && bound->faults_seen[check->number].is_set)
            first = check->node;
    return first;
}

/* After an overflow, a bad index or another bad value may be only its consequence. */
static sard_status run_checked(offload *self, plan *bound, sard_error *error) {
    stream *queue = self->runtime->queue;
    void *faults = bound->faults->view.data;
    size_t size = bound->faults->storage->size;
    if (bound->may_hold_faults)
        TRY(self->where->upload(queue, faults, memset(bound->faults_seen, 0, size), size, error));
    bound->may_hold_faults = true;
    sard_status status = run_tasks(self, bound, error);
    if (status != SARD_OK && status != SARD_INVALID_ARGUMENT)
        return status;
    TRY(self->where->download(queue, bound->faults_seen, faults, size, error));
    if ((bound->overflowed = first_overflow(bound)))
        return SARD_OK;
    TRY(status);
    TRY(report_faults(bound, error));
    bound->may_hold_faults = false;
    return SARD_OK;
}

sard_status offload_run(offload *self, plan *bound, const stage *current, sard_error *error) {
    self->is_busy = true; /* binding may have queued an upload */
    bound->overflowed = NULL;
    buffer *static_block = NULL;
    sard_status status = enter(self, bound, current, &static_block, error);
    if (!bound->first_launch)
        survey_launches(bound);
    if (status == SARD_OK && bound->is_steady && uses_graphs(self, bound))
        status = build_graphs(self, bound, error);
    if (status == SARD_OK)
        status = bound->faults ? run_checked(self, bound, error) : run_tasks(self, bound, error);
    if (status == SARD_OK && static_block) {
        self->is_busy = true;
        status = static_values_leave(bound, self->runtime->queue, error);
    }
    sard_status waited = wait_for_device(self, status == SARD_OK ? error : NULL);
    buffer_release(static_block);
    TRY(status);
    TRY(waited);
    if (needs_marks(self, bound))
        TRY(read_marks(self, bound, error));
    return thread_pool_check(self->runtime->pool, error);
}
