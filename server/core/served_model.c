#include "server/core/served_model.h"

#include "base/os/thread.h"
#include "frontend/console.h"
#include "server/core/batch.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct model_worker {
    served_model *served;
    sard_context *context;
    thread_handle thread;
    exchange *running; /* the list of requests in the current run */
} model_worker;

/* The callers of enqueue, dequeue and parse must hold the lock. */

static void enqueue(served_model *served, exchange *job) {
    exchange **link = &served->queue;
    while (*link && (*link)->arrival <= job->arrival)
        link = &(*link)->next;
    job->next = *link;
    *link = job;
    served->queued++;
}

static exchange *dequeue(served_model *served, exchange **link) {
    exchange *job = *link;
    *link = job->next;
    job->next = NULL;
    served->queued--;
    return job;
}

/* Releases the lock while it parses. An invalid request is posted to the mailbox with its error,
 * and the result is false. */
static bool parse(served_model *served, exchange *job) {
    if (job->is_parsed)
        return true;
    mutex_unlock(&served->lock);
    double start = clock_seconds();
    sard_status status = exchange_read(job);
    job->times.read = clock_seconds() - start;
    job->is_parsed = true;
    if (status != SARD_OK) {
        exchange_fail(job, status);
        mailbox_post(served->outbox, job);
    }
    mutex_lock(&served->lock);
    return status == SARD_OK;
}

static bool fits(const exchange *first, const exchange *job, int64_t room) {
    int64_t rows = batch_rows(job);
    return rows > 0 && rows <= room && batch_can_join(first, job);
}

static bool wait_until(served_model *served, double moment) {
    return !served->is_flushing &&
           condition_wait_until(&served->wake, &served->lock, (int64_t)(moment * 1e9));
}

/* Adds requests that fit after `first`, until the batch is full or has waited long enough. */
static void gather(served_model *served, exchange *first) {
    int64_t rows = batch_rows(first);
    double until =
        fmin(first->arrival + served->settings.max_wait, (first->arrival + first->deadline) / 2);
    /* Once the wait is over, only the requests that have already arrived may join. */
    double newest = fmax(until, clock_seconds());
    bool may_wait = true;
    for (exchange *last = first; rows > 0 && rows < served->max_batch;) {
        int64_t room = served->max_batch - rows;
        exchange **link = &served->queue;
        while (*link && (*link)->is_parsed && !fits(first, *link, room))
            link = &(*link)->next;
        if (!*link && may_wait) {
            may_wait = wait_until(served, until);
            continue; /* the queue may have changed, even if the wait ran out */
        }
        if (!*link || (*link)->arrival > newest)
            return;
        exchange *job = dequeue(served, link);
        if (!parse(served, job))
            continue;
        if (fits(first, job, room)) {
            last->next = job;
            last = job;
            rows += batch_rows(job);
        } else {
            enqueue(served, job);
            condition_broadcast(&served->wake);
        }
    }
}

/* Waits for the next batch of requests. Returns NULL when the model is stopping. */
static exchange *take_batch(served_model *served) {
    exchange *first = NULL;
    mutex_lock(&served->lock);
    while (!first && !served->is_stopping) {
        if (!served->queue || served->outbox->is_full)
            condition_wait(&served->wake, &served->lock);
        else if (!parse(served, first = dequeue(served, &served->queue)))
            first = NULL;
    }
    if (first)
        gather(served, first);
    mutex_unlock(&served->lock);
    return first;
}

static int is_all_abandoned(void *user) {
    for (const exchange *job = ((const model_worker *)user)->running; job; job = job->next)
        if (!job->is_abandoned)
            return 0;
    return 1;
}

/* Runs a list of requests as one batch. */
static sard_status run(model_worker *worker, exchange *first) {
    int64_t rows = 0;
    for (exchange *job = first; job; job = job->next) {
        job->rows = batch_rows(job) > 0 ? batch_rows(job) : 1;
        rows += job->rows;
    }
    worker->running = first;
    if (is_all_abandoned(worker))
        return SARD_CANCELLED;
    double start = clock_seconds();
    if (first->next) {
        TRY(batch_run(worker->context, first, &first->error));
        metrics_count_batch(&worker->served->metrics, rows);
    } else {
        metrics_count_batch(&worker->served->metrics, rows);
        TRY(sard_run_wanted(worker->context, (const sard_tensor *const *)first->inputs,
                            sard_model_input_count(first->model), first->outputs, first->is_wanted,
                            sard_model_output_count(first->model), &first->error));
    }
    double end = clock_seconds();
    first->leads_run = true;
    for (exchange *job = first; job; job = job->next) {
        job->run_rows = rows;
        job->times.queue = start - job->arrival - job->times.read;
        job->times.run = end - start;
    }
    return SARD_OK;
}

/* When a batch fails, its requests run one by one, so that only the one at fault fails. */
static void serve_batch(model_worker *worker, exchange *first) {
    bool is_done = first->next && run(worker, first) == SARD_OK;
    for (exchange *job = first, *next; job; job = next) {
        next = job->next;
        job->next = NULL;
        sard_status status = is_done ? SARD_OK : run(worker, job);
        double start = clock_seconds();
        if (status == SARD_OK)
            status = exchange_write(job);
        job->times.write = clock_seconds() - start;
        job->status = STATUS_OK;
        if (status != SARD_OK)
            exchange_fail(job, status);
        mailbox_post(worker->served->outbox, job);
    }
}

static void *work(void *argument) {
    model_worker *worker = argument;
    for (exchange *first; (first = take_batch(worker->served));)
        serve_batch(worker, first);
    return NULL;
}

static sard_status choose_max_batch(served_model *served, sard_error *error) {
    served->max_batch = served->settings.max_batch;
    if (served->max_batch <= 1)
        return SARD_OK;
    const char *reason = error->message, *advice = "";
    sard_status status = batch_check_model(served->model, error);
    if (status != SARD_OK && !served->settings.may_go_unbatched)
        return status;
    if (status == SARD_OK) {
        if (sard_model_rows(served->model, &reason) == SARD_ROWS_INDEPENDENT ||
            served->settings.has_independent_rows)
            return SARD_OK;
        advice = ". If its rows are independent, say so with --independent-rows or in config.json";
    }
    served->max_batch = 1;
    console_line(stderr, "warning: %s, version %s is served without batching: %s%s",
                 served->signature.name, served->signature.version, reason, advice);
    return SARD_OK;
}

static sard_status start_workers(served_model *served, sard_error *error) {
    served->workers = calloc(served->settings.workers, sizeof *served->workers);
    if (!served->workers)
        return OUT_OF_MEMORY(error);
    TRY(choose_max_batch(served, error));
    for (; served->worker_count < served->settings.workers; served->worker_count++) {
        model_worker *worker = &served->workers[served->worker_count];
        worker->served = served;
        TRY(sard_context_create(served->model, &worker->context, error));
        sard_context_set_cancel(worker->context, is_all_abandoned, worker);
        int problem = thread_create(&worker->thread, work, worker);
        if (problem) {
            sard_context_release(worker->context);
            return fail(error, SARD_OUT_OF_MEMORY, "cannot start a worker: %s", strerror(problem));
        }
    }
    return SARD_OK;
}

sard_status served_model_start(sard_model *model, const char *name, const char *version,
                               json_t *config, const serving_settings *settings, mailbox *outbox,
                               served_model **result, sard_error *error) {
    served_model *served = malloc(sizeof *served);
    if (!served) {
        sard_model_release(model);
        return OUT_OF_MEMORY(error);
    }
    *served =
        (served_model){.references = 1, .model = model, .settings = *settings, .outbox = outbox};
    mutex_init(&served->lock);
    condition_init(&served->wake);
    sard_status status = signature_create(&served->signature, name, version, model, config, error);
    if (status == SARD_OK)
        status = start_workers(served, error);
    if (status == SARD_OK)
        *result = served;
    else
        served_model_release(served);
    return status;
}

served_model *served_model_retain(served_model *served) {
    served->references++;
    return served;
}

static void set_and_wake(served_model *served, bool *flag) {
    mutex_lock(&served->lock);
    *flag = true;
    condition_broadcast(&served->wake);
    mutex_unlock(&served->lock);
}

void served_model_release(served_model *served) {
    if (!served || --served->references > 0)
        return;
    set_and_wake(served, &served->is_stopping);
    for (size_t i = 0; i < served->worker_count; i++) {
        thread_join(served->workers[i].thread);
        sard_context_release(served->workers[i].context);
    }
    sard_model_release(served->model);
    condition_destroy(&served->wake);
    mutex_destroy(&served->lock);
    free(served->workers);
    signature_clear(&served->signature);
    free(served);
}

void served_model_wake(served_model *served) {
    mutex_lock(&served->lock);
    condition_broadcast(&served->wake);
    mutex_unlock(&served->lock);
}

void served_model_flush(served_model *served) {
    set_and_wake(served, &served->is_flushing);
}

bool served_model_submit(served_model *served, exchange *job) {
    mutex_lock(&served->lock);
    bool has_room = served->queued < served->settings.queue_limit;
    if (has_room)
        enqueue(served, job);
    mutex_unlock(&served->lock);
    /* With batching, the one worker that a signal wakes might have no use for this request. */
    if (has_room && served->max_batch > 1)
        condition_broadcast(&served->wake);
    else if (has_room)
        condition_signal(&served->wake);
    return has_room;
}

bool served_model_withdraw(served_model *served, exchange *job) {
    mutex_lock(&served->lock);
    exchange **link = &served->queue;
    while (*link && *link != job)
        link = &(*link)->next;
    bool is_found = *link && dequeue(served, link);
    mutex_unlock(&served->lock);
    return is_found;
}
