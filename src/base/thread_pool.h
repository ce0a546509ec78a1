/* Parallel loops on the process's one thread pool. Any number of threads may call at once: each
 * works itself, and borrows the workers that are idle. The pool survives fork. */
#ifndef BASE_THREAD_POOL_H
#define BASE_THREAD_POOL_H

#include "base/error.h"

#include <stdatomic.h>

#define MAX_THREADS 256

/* One caller's share of the pool, and its reasons to stop early. */
typedef struct team {
    int threads;    /* at least 1; the caller counts */
    double timeout; /* in seconds; 0 for none */
    sard_cancel_function *cancel;
    void *cancel_user;
    int64_t deadline, next_question; /* on clock_nanoseconds */
    atomic_int stop;                 /* SARD_OK, SARD_TIMEOUT or SARD_CANCELLED */
} team;

/* Starts the clock and forgets an earlier stop. */
void team_start(team *crew);

/* Checks the deadline and asks the cancel function. Only the calling thread may poll. */
bool team_should_stop(team *crew);

/* For a task that can take long: whether it should give up. Any `worker` may ask. */
bool task_should_stop(team *crew, int worker);

/* Polls, and turns a stop into an error. */
sard_status team_check(team *crew, sard_error *error);

/* `worker` is below the team's thread count, and no two tasks that run at once share it. */
typedef void parallel_task(const void *arguments, int64_t index, int worker);

/* Runs task(arguments, index, worker) for each index below `count`. Each thread starts on a
 * contiguous share, and then helps the others. Once the team must stop, the remaining indices are
 * skipped: call team_check before trusting the results. A task should take from a microsecond to a
 * few milliseconds, and may not start another parallel loop. */
void parallel_for(team *crew, int64_t count, parallel_task *task, const void *arguments);

typedef void parallel_range_task(const void *arguments, int64_t begin, int64_t end, int worker);

/* parallel_for over consecutive ranges of `grain` indices. */
void parallel_ranges(team *crew, int64_t count, int64_t grain, parallel_range_task *task,
                     const void *arguments);

#endif
