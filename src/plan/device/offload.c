#include "plan/device/offload.h"

#include "base/device/pool.h"
#include "base/log.h"
#include "base/os/machine.h"
#include "plan/device/checks.h"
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

sard_status offload_switch_stream(offload *self, const user_stream *chosen, sard_error *error) {
    stream *queue = self->runtime->queue;
    if (!self->where->switch_stream || (!chosen && !self->has_switched))
        return SARD_OK;
    self->has_switched = true;
    queue->defers = false;
    TRY(self->where->switch_stream(queue, chosen ? &chosen->handle : NULL, error));
    queue->defers = chosen && chosen->may_defer;
    if (queue->is_captured && !queue->defers)
        return stream_refuse_capture("every output must be bound to the device's memory", error);
    return SARD_OK;
}

void offload_take_report(offload *self, const plan *cached) {
    sard_error cause;
    bool is_overflow;
    if (!self->has_switched ||
        checks_take_report(self->runtime->queue, cached, &is_overflow, &cause) == SARD_OK)
        return;
    self->has_overflowed |= is_overflow;
    error_write(&self->late_failure, "a queued run has filled its outputs with NaN: %s%s",
                cause.message,
                is_overflow ? ". The context's later runs wait, so that they can be repeated in "
                              "float32; to avoid that, convert the model to bf16"
                            : "");
    log_message(SARD_LOG_WARNING, "%s", self->late_failure.message);
}

sard_status offload_finish(offload *self, const plan *cached, sard_error *error) {
    if (!self->has_switched)
        return SARD_OK;
    sard_status status = self->where->wait_for_deferred(self->runtime->queue, error);
    offload_take_report(self, cached);
    return status;
}

sard_status offload_wait(offload *self, const plan *cached, sard_error *error) {
    sard_status status = offload_finish(self, cached, error);
    if (status == SARD_OK && self->late_failure.message[0])
        status = fail(error, SARD_INVALID_ARGUMENT, "%s", self->late_failure.message);
    self->late_failure.message[0] = 0;
    return status;
}

void offload_close(offload *self) {
    stream *queue = self->runtime->queue;
    if (!queue)
        return;
    for (size_t i = 0; i < self->captured_count; i++)
        buffer_release(self->captured[i]);
    memory_free(self->captured);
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
    if (!self->where->begin_graph || bound->cannot_capture || self->log->is_on ||
        self->runtime->queue->is_captured)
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
    if (self->runtime->queue->defers)
        return INFINITY;
    return fmax(fmax(self->budget, bound->budget), LEAST_BUDGET);
}

static double work_of(const task *work) {
    return work->flops + LAUNCH_WORK;
}

static void survey_launches(plan *bound) {
    for (const task *work = bound->tasks; work; work = work->next) {
        bound->needs_host |= !work->is_launch;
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
           !self->runtime->queue->defers &&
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

/* Why the host must wait for the checks of a run that defers, or NULL if a guard can take them. */
static const char *why_checks_wait(const offload *self, const plan *bound, const stage *current,
                                   bool is_last) {
    if (!is_last || bound->needs_host)
        return "an input, or a part of the model, is on the host";
    if (self->has_overflowed)
        return "a value has not fitted float16, so each run must be checked";
    if (!checks_suit_guard(bound, current))
        return "it checks indices or ranges, and has an output that cannot be filled with NaN if "
               "that fails, such as integers or a cache that is written in place";
    return NULL;
}

/* After an overflow, a bad index or another bad value may be only its consequence. */
static sard_status run_checked(offload *self, plan *bound, const stage *current, bool is_last,
                               sard_error *error) {
    stream *queue = self->runtime->queue;
    void *faults = bound->faults->view.data;
    size_t size = bound->faults->storage->size;
    if (bound->may_hold_faults)
        TRY(self->where->upload(queue, faults, memset(bound->faults_seen, 0, size), size, error));
    bound->may_hold_faults = true;
    sard_status status = run_tasks(self, bound, error);
    if (status != SARD_OK && status != SARD_INVALID_ARGUMENT)
        return status;
    if (status == SARD_OK && queue->defers && !why_checks_wait(self, bound, current, is_last)) {
        TRY(checks_guard(bound, current, queue, error));
    } else {
        TRY(self->where->download(queue, bound->faults_seen, faults, size, error));
        if ((bound->overflowed = checks_first_overflow(bound)))
            return SARD_OK;
        TRY(status);
        TRY(checks_report(bound, error));
    }
    bound->may_hold_faults = false;
    return SARD_OK;
}

/* The user's graph holds the buffer's address, so the buffer must outlast its plan. */
static sard_status keep_for_capture(offload *self, buffer *used, sard_error *error) {
    for (size_t i = 0; used && i < self->captured_count; i++)
        used = self->captured[i] == used ? NULL : used;
    if (!used)
        return SARD_OK;
    buffer **list = memory_reserve(self->runtime->account, self->captured, &self->captured_capacity,
                                   self->captured_count + 1, sizeof(buffer *));
    if (!list)
        return fail_memory(error);
    self->captured = list;
    list[self->captured_count++] = used;
    used->references++;
    return SARD_OK;
}

/* Every refusal comes before the first launch, so that it leaves the user's capture as it was. */
static sard_status run_captured(offload *self, plan *bound, const stage *current,
                                sard_error *error) {
    const char *reason =
        bound->faults || bound->needs_host ? why_checks_wait(self, bound, current, true) : NULL;
    bool has_slab = bound->device_slab_size <= (self->slab ? self->slab->capacity : 0);
    if (!reason && (!has_slab || bound->may_hold_faults))
        reason = NEEDS_WARM_UP;
    if (reason)
        return stream_refuse_capture(reason, error);
    TRY(keep_for_capture(self, self->slab, error));
    TRY(keep_for_capture(self, bound->block, error));
    TRY(enter(self, bound, current, NULL, error));
    for (const task *work = bound->tasks; work; work = work->next)
        TRY(work->run(work->arguments, self->runtime, error));
    return bound->faults ? checks_guard(bound, current, self->runtime->queue, error) : SARD_OK;
}

static sard_status defer(offload *self, sard_error *error) {
    self->is_busy = false;
    self->queued = 0;
    return self->where->defer(self->runtime->queue, error);
}

sard_status offload_run(offload *self, plan *bound, const stage *current, bool is_last,
                        sard_error *error) {
    stream *queue = self->runtime->queue;
    bound->overflowed = NULL;
    if (!bound->first_launch)
        survey_launches(bound);
    if (queue->is_captured)
        return run_captured(self, bound, current, error);
    self->is_busy = true; /* binding may have queued an upload */
    buffer *static_block = NULL;
    sard_status status = enter(self, bound, current, &static_block, error);
    if (status == SARD_OK && bound->is_steady && uses_graphs(self, bound))
        status = build_graphs(self, bound, error);
    if (status == SARD_OK)
        status = bound->faults ? run_checked(self, bound, current, is_last, error)
                               : run_tasks(self, bound, error);
    if (status == SARD_OK && static_block) {
        self->is_busy = true;
        status = static_values_leave(bound, queue, error);
    }
    if (status == SARD_OK && queue->defers)
        status = defer(self, error);
    self->is_busy |= status != SARD_OK;
    sard_status waited = wait_for_device(self, status == SARD_OK ? error : NULL);
    buffer_release(static_block);
    TRY(status);
    TRY(waited);
    if (needs_marks(self, bound))
        TRY(read_marks(self, bound, error));
    return thread_pool_check(self->runtime->pool, error);
}
