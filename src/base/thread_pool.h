/* Parallel loops on the process's one thread pool. Any number of threads may call at once: each
 * works itself, and borrows the workers that are idle. The pool survives fork. */
#ifndef BASE_THREAD_POOL_H
#define BASE_THREAD_POOL_H

#include "base/error.h"

#include <stdatomic.h>

#define MAX_THREADS 256

/* One caller's share of the pool, and its reasons to stop early. */
typedef struct thread_pool {
    int threads;    /* at least 1; the caller counts */
    double timeout; /* in seconds; 0 for none */
    sard_cancel_function *cancel;
    void *cancel_user;
    int64_t deadline, next_poll; /* on clock_nanoseconds */
    atomic_int stop;             /* SARD_OK, SARD_TIMEOUT or SARD_CANCELLED */
} thread_pool;

/* Starts the clock and forgets an earlier stop. */
void thread_pool_start(thread_pool *pool);

/* Checks the deadline and polls the cancel function. Only the thread that started the loop may. */
bool thread_pool_should_stop(thread_pool *pool);

/* Tells a long task whether it should give up. Any worker may call this. */
bool task_should_stop(thread_pool *pool, int worker);

/* Calls thread_pool_should_stop, and turns a stop into an error. */
sard_status thread_pool_check(thread_pool *pool, sard_error *error);

/* `worker` is below the pool's thread count, and no two tasks that run at once share it. */
typedef void parallel_task(const void *arguments, int64_t index, int worker);

/* Runs task(arguments, index, worker) for each index below `count`. Each thread starts on a
 * contiguous share, and then helps the others. Once the pool must stop, the remaining indices are
 * skipped: call thread_pool_check before trusting the results. A task should take from a
 * microsecond to a few milliseconds, or ask task_should_stop. It may not use `pool` for a loop. */
void parallel_for(thread_pool *pool, int64_t count, parallel_task *task, const void *arguments);

typedef void parallel_range_task(const void *arguments, int64_t begin, int64_t end, int worker);

/* parallel_for over consecutive ranges of `grain` indices. */
void parallel_ranges(thread_pool *pool, int64_t count, int64_t grain, parallel_range_task *task,
                     const void *arguments);

#endif
