#include "base/thread_pool.h"

#include "base/checked.h"
#include "base/float_mode.h"
#include "base/os/lock.h"
#include "base/os/machine.h"
#include "base/os/thread.h"

enum {
    MAX_SHARES = 32,
    SPIN_NANOSECONDS = 200000,
#ifdef FOR_FUZZING
    POLL_INTERVAL_NANOSECONDS = 0 /* so that a fuzzer can cancel at any one poll, and do so again */
#else
    POLL_INTERVAL_NANOSECONDS = 1000000
#endif
};

/* The indices that one thread starts on. It has a cache line to itself. */
typedef struct share {
    _Alignas(64) _Atomic int64_t next;
    int64_t end;
} share;

typedef struct job {
    thread_pool *pool;
    parallel_task *task;
    const void *arguments;
    int share_count;
    uint64_t float_mode; /* the caller's, or results would depend on who computed them */
    atomic_int joined, finished;
    share shares[MAX_SHARES];
} job;

typedef struct worker {
    _Alignas(64) _Atomic(job *) mailbox; /* NULL when idle, then an offer, then `working` */
    atomic_bool is_asleep;
    mutex lock;
    condition_variable wake;
} worker;

static job working;
static worker workers[MAX_THREADS - 1];
static atomic_int worker_count;
static atomic_uint fork_count; /* of those that led to this process */
static mutex growth_lock = MUTEX_INITIALIZER;

void thread_pool_start(thread_pool *pool) {
    atomic_store_explicit(&pool->stop, SARD_OK, memory_order_relaxed);
    pool->next_poll = 0;
    pool->deadline = 0;
    if (pool->timeout > 0 && pool->timeout < 1e9)
        pool->deadline = clock_nanoseconds() + (int64_t)(pool->timeout * 1e9);
}

bool thread_pool_should_stop(thread_pool *pool) {
    if (atomic_load_explicit(&pool->stop, memory_order_relaxed) != SARD_OK)
        return true;
    if (!pool->deadline && !pool->cancel)
        return false;
    int64_t now = clock_nanoseconds();
    if (pool->deadline && now > pool->deadline) {
        pool->stop = SARD_TIMEOUT;
    } else if (pool->cancel && now >= pool->next_poll) {
        unsigned forks = fork_count;
        /* If the function forks, the child's run has lost what the workers were doing. */
        if (pool->cancel(pool->cancel_user) || fork_count != forks)
            pool->stop = SARD_CANCELLED;
        pool->next_poll = now + POLL_INTERVAL_NANOSECONDS;
    }
    return pool->stop != SARD_OK;
}

bool task_should_stop(thread_pool *pool, int worker_id) {
    if (worker_id == 0)
        return thread_pool_should_stop(pool);
    if (pool->stop == SARD_OK && pool->deadline && clock_nanoseconds() > pool->deadline)
        pool->stop = SARD_TIMEOUT;
    return pool->stop != SARD_OK;
}

sard_status thread_pool_check(thread_pool *pool, sard_error *error) {
    if (!thread_pool_should_stop(pool))
        return SARD_OK;
    if (pool->stop == SARD_TIMEOUT)
        return fail(error, SARD_TIMEOUT, "the run passed its timeout of %g s", pool->timeout);
    return fail(error, SARD_CANCELLED, "the run was cancelled");
}

static inline void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void work_on(job *work, int worker_id) {
    for (int i = 0; i < work->share_count; i++) {
        share *part = &work->shares[(worker_id + i) % work->share_count];
        int64_t index;
        while ((index = atomic_fetch_add_explicit(&part->next, 1, memory_order_relaxed)) <
               part->end) {
            if (worker_id == 0 ? thread_pool_should_stop(work->pool) : work->pool->stop != SARD_OK)
                return;
            work->task(work->arguments, index, worker_id);
        }
    }
}

static void await_offer(worker *self) {
    int64_t until = clock_nanoseconds() + SPIN_NANOSECONDS;
    for (unsigned spins = 1; !atomic_load_explicit(&self->mailbox, memory_order_relaxed); spins++) {
        relax();
        if (spins % 64 == 0 && clock_nanoseconds() > until) {
            mutex_lock(&self->lock);
            self->is_asleep = true;
            if (!self->mailbox)
                condition_wait(&self->wake, &self->lock);
            self->is_asleep = false;
            mutex_unlock(&self->lock);
            return; /* spin afresh even if the offer is gone: more are likely to follow */
        }
    }
}

static void *worker_main(void *argument) {
    worker *self = argument;
    for (;;) {
        await_offer(self);
        job *work = self->mailbox;
        if (!work || !atomic_compare_exchange_strong(&self->mailbox, &work, &working))
            continue;
        adopt_float_mode(work->float_mode);
        work_on(work, ++work->joined);
        self->mailbox = NULL;
        work->finished++; /* the job may be gone after this */
    }
    return NULL;
}

/* A child has none of its parent's threads, and starts its own when it needs them. */
static void forget_workers(void) {
    worker_count = 0;
    fork_count++;
    mutex_init(&growth_lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    on_fork(NULL, NULL, forget_workers);
}

/* When the system refuses a thread, the loop runs on those that exist. */
static void grow_pool(int wanted) {
    mutex_lock(&growth_lock);
    while (worker_count < wanted) {
        worker *fresh = &workers[worker_count];
        fresh->mailbox = NULL;
        fresh->is_asleep = false;
        mutex_init(&fresh->lock);
        condition_init(&fresh->wake);
        if (!thread_start(worker_main, fresh))
            break;
        worker_count++;
    }
    mutex_unlock(&growth_lock);
}

static bool offer(worker *candidate, job *work) {
    job *idle = NULL;
    if (!atomic_compare_exchange_strong(&candidate->mailbox, &idle, work))
        return false;
    if (candidate->is_asleep) {
        mutex_lock(&candidate->lock);
        condition_signal(&candidate->wake);
        mutex_unlock(&candidate->lock);
    }
    return true;
}

static void run_with_workers(job *work, int threads) {
    if (worker_count < threads - 1)
        grow_pool(threads - 1);
    worker *offered[MAX_THREADS];
    int offer_count = 0, accepted = 0;
    for (int i = 0, count = worker_count; i < count && offer_count < threads - 1; i++)
        if (offer(&workers[i], work))
            offered[offer_count++] = &workers[i];
    unsigned forks = fork_count;
    work_on(work, 0);
    if (fork_count != forks)
        return;
    /* A worker that has not woken yet is not waited for. */
    for (int i = 0; i < offer_count; i++) {
        job *unanswered = work;
        accepted += !atomic_compare_exchange_strong(&offered[i]->mailbox, &unanswered, NULL);
    }
    for (unsigned spins = 0; work->finished < accepted; spins++) {
        if (spins < 4096)
            relax();
        else
            thread_yield();
    }
}

void parallel_for(thread_pool *pool, int64_t count, parallel_task *task, const void *arguments) {
    int threads = (int)min_i64(pool->threads, count);
    if (threads <= 1) {
        for (int64_t index = 0; index < count && (index == 0 || !thread_pool_should_stop(pool));
             index++)
            task(arguments, index, 0);
        return;
    }
    job work;
    work.pool = pool;
    work.task = task;
    work.arguments = arguments;
    work.float_mode = float_mode();
    work.share_count = (int)min_i64(threads, MAX_SHARES);
    atomic_init(&work.joined, 0);
    atomic_init(&work.finished, 0);
    for (int i = 0; i < work.share_count; i++) {
        atomic_init(&work.shares[i].next, count * i / work.share_count);
        work.shares[i].end = count * (i + 1) / work.share_count;
    }
    run_with_workers(&work, threads);
}

typedef struct range_job {
    int64_t count, grain;
    parallel_range_task *task;
    const void *arguments;
} range_job;

static void run_range(const void *arguments, int64_t index, int worker_id) {
    const range_job *ranges = arguments;
    int64_t begin = index * ranges->grain;
    ranges->task(ranges->arguments, begin, min_i64(begin + ranges->grain, ranges->count),
                 worker_id);
}

void parallel_ranges(thread_pool *pool, int64_t count, int64_t grain, parallel_range_task *task,
                     const void *arguments) {
    range_job ranges = {
        .count = count, .grain = max_i64(grain, 1), .task = task, .arguments = arguments};
    parallel_for(pool, divide_up(count, ranges.grain), run_range, &ranges);
}
