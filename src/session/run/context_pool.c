/* The context that was returned last waits in a slot of its own, which one caller at a time uses
 * without a lock. The other idle ones form a stack, so steady callers keep using the same few and
 * the rest grow old. One sweeper thread frees the executors of the old ones, in all pools. It
 * exists only while there are such executors, so a program that never runs a model twice at once
 * never has it. */
#include "session/run/context_pool.h"

#include "base/os/lock.h"
#include "base/os/pages.h"
#include "base/os/thread.h"

#include <stdlib.h>

enum {
    SWEEP_MILLISECONDS = 500,
    SWEEPS_KEPT = 2
};

struct sard_pool {
    sard_model *model;
    _Atomic(sard_context *) latest;
    sard_context *idle;
    run_settings settings;
    atomic_uint settings_version; /* from 1, so that a new context is out of date */
    sard_pool *next, **link;
};

/* `sweeping` guards the list of pools and `is_exiting`, and is taken first. `stacks` guards
 * `has_sweeper` and each pool's stack and settings. The sweeper frees memory without holding it. */
static mutex sweeping = MUTEX_INITIALIZER, stacks = MUTEX_INITIALIZER;
static sard_pool *pools;
static bool has_sweeper, is_exiting;
static atomic_bool is_unswept; /* in a child of fork: the next return must replace the sweeper */

static void before_fork(void) {
    mutex_lock(&sweeping);
    mutex_lock(&stacks);
}

static void after_fork(void) {
    mutex_unlock(&stacks);
    mutex_unlock(&sweeping);
}

static void after_fork_in_child(void) {
    is_unswept = is_unswept || has_sweeper;
    has_sweeper = false;
    after_fork();
}

__attribute__((constructor)) static void watch_forks(void) {
    on_fork(before_fork, after_fork, after_fork_in_child);
}

/* The sweeper must not be inside a GPU's driver when that shuts down. */
static void stop_sweeping(void) {
    mutex_lock(&sweeping);
    is_exiting = true;
    mutex_unlock(&sweeping);
}

static void watch_exit(void) {
    atexit(stop_sweeping);
}

static bool has_executors(const sard_context *context) {
    return context->executor || context->open_executor;
}

/* Frees the executors of one context that has been idle for long, if there is one. */
static bool free_one(sard_pool *pool) {
    mutex_lock(&stacks);
    sard_context *old = pool->idle;
    while (old && !(old->idle_sweeps > SWEEPS_KEPT && has_executors(old)))
        old = old->next_idle;
    executor *closed = old ? old->executor : NULL, *open = old ? old->open_executor : NULL;
    if (old)
        old->executor = old->open_executor = NULL;
    mutex_unlock(&stacks);
    executor_destroy(closed);
    executor_destroy(open);
    return old != NULL;
}

static void free_old_executors(void) {
    bool has_freed = false;
    for (sard_pool *pool = pools; pool; pool = pool->next) {
        while (free_one(pool)) {
            allocator_drop_spares(pool->model->account);
            has_freed = true;
        }
    }
    if (has_freed)
        memory_trim();
}

/* Counts a sweep for each stacked context that holds memory. Without any, the sweeper's work is
 * over. */
static bool age_contexts(void) {
    mutex_lock(&stacks);
    bool has_surplus = false;
    for (const sard_pool *pool = pools; pool; pool = pool->next) {
        for (sard_context *context = pool->idle; context; context = context->next_idle) {
            context->idle_sweeps += has_executors(context);
            has_surplus |= has_executors(context);
        }
    }
    has_sweeper = has_surplus;
    mutex_unlock(&stacks);
    return has_surplus;
}

static void *sweep(void *unused) {
    for (bool goes_on = true; goes_on;) {
        thread_sleep(SWEEP_MILLISECONDS);
        mutex_lock(&sweeping);
        goes_on = !is_exiting && age_contexts();
        if (goes_on)
            free_old_executors();
        mutex_unlock(&sweeping);
    }
    return unused;
}

sard_status context_pool_create(sard_model *model, sard_pool **result, sard_error *error) {
    sard_pool *pool = memory_allocate(model->account, sizeof *pool);
    if (!pool)
        return fail_memory(error);
    model->references++;
    mutex_lock(&sweeping);
    *pool = (sard_pool){.model = model,
                        .settings = model->run,
                        .settings_version = 1,
                        .next = pools,
                        .link = &pools};
    if (pools)
        pools->link = &pool->next;
    *result = pools = pool;
    mutex_unlock(&sweeping);
    return SARD_OK;
}

void context_pool_destroy(sard_pool *pool) {
    if (!pool)
        return;
    mutex_lock(&sweeping);
    *pool->link = pool->next;
    if (pool->next)
        pool->next->link = pool->link;
    mutex_unlock(&sweeping);
    context_destroy(pool->latest);
    for (sard_context *context = pool->idle, *next; context; context = next) {
        next = context->next_idle;
        context_destroy(context);
    }
    sard_model *model = pool->model;
    memory_free(pool);
    model_release(model);
}

sard_status context_pool_set(sard_pool *pool, const char *name, const char *text,
                             sard_error *error) {
    mutex_lock(&stacks);
    sard_status status = run_settings_set(&pool->settings, name, text, error);
    pool->settings_version++;
    mutex_unlock(&stacks);
    return status;
}

static sard_context *pop_idle(sard_pool *pool) {
    mutex_lock(&stacks);
    sard_context *context = pool->idle;
    if (context) {
        pool->idle = context->next_idle;
        context->next_idle = NULL;
    }
    mutex_unlock(&stacks);
    return context;
}

sard_status context_pool_take(sard_pool *pool, sard_context **result, sard_error *error) {
    sard_context *context = atomic_exchange(&pool->latest, NULL);
    if (!context && !(context = pop_idle(pool)))
        TRY(context_create(pool->model, &context, error));
    if (context->pool_version != pool->settings_version) {
        mutex_lock(&stacks);
        context->pool_settings = pool->settings;
        context->pool_version = pool->settings_version;
        mutex_unlock(&stacks);
    }
    context_reset(context, &context->pool_settings);
    *result = context;
    return SARD_OK;
}

void context_pool_return(sard_pool *pool, sard_context *context) {
    static once_guard watches_exit = ONCE_INITIALIZER;
    sard_context *earlier = atomic_exchange(&pool->latest, context);
    if (!earlier && !is_unswept)
        return;
    mutex_lock(&stacks);
    if (earlier) {
        earlier->idle_sweeps = 0;
        earlier->next_idle = pool->idle;
        pool->idle = earlier;
    }
    /* If the system refuses the thread, the next context to be stacked asks again. */
    is_unswept = false;
    if (!has_sweeper) {
        run_once(&watches_exit, watch_exit);
        has_sweeper = thread_start(sweep, NULL);
    }
    mutex_unlock(&stacks);
}

sard_status context_pool_profile(sard_pool *pool, char **json, sard_error *error) {
    sard_context *latest = atomic_exchange(&pool->latest, NULL);
    mutex_lock(&stacks);
    if (latest)
        latest->next_idle = pool->idle;
    sard_status status = contexts_profile(latest ? latest : pool->idle, json, error);
    mutex_unlock(&stacks);
    if (latest) {
        latest->next_idle = NULL;
        context_pool_return(pool, latest);
    }
    return status;
}
