/* A caller describes its loop in a slot, announces it in the one word that idle workers watch, and
 * wakes at most two sleepers. Each worker that joins wakes two more. At the end, the caller waits
 * on one counter. So its work does not depend on the number of threads. */
#include "base/thread_pool.h"

#include "base/checked.h"
#include "base/float_mode.h"
#include "base/os/lock.h"
#include "base/os/machine.h"
#include "base/os/thread.h"

enum {
    MAX_LOOPS = 32,  /* that have workers at one time */
    MAX_SHARES = 64, /* one for each bit of a word */
    WAKES_PER_THREAD = 2,
    SPIN_NANOSECONDS = 200000,
#ifdef FOR_FUZZING
    POLL_INTERVAL_NANOSECONDS = 0 /* so that a fuzzer can cancel at any one poll, and do so again */
#else
    POLL_INTERVAL_NANOSECONDS = 1000000
#endif
};

/* A slot's state holds these flags, the range of workers that may join, and a count of those that
 * have. An announcement holds that range too. */
enum {
    FIELD = (1 << 9) - 1,
    JOINED = FIELD,
    FIRST_SHIFT = 9,
    END_SHIFT = 18,
    IS_OPEN = 1 << 27,
    IS_TAKEN = 1 << 28
};

_Static_assert(MAX_THREADS <= FIELD && MAX_THREADS % 64 == 0, "the workers must fit their bits");

typedef struct job {
    thread_pool *pool;
    parallel_task *task;
    const void *arguments;
    int64_t count;
    /* The value of a share's counter at its first index. No earlier loop has left a higher one, so
     * nobody has to reset the counters. */
    uint64_t base;
    uint32_t float_mode; /* the caller's, or results would depend on who computed them */
    int share_count;
} job;

/* It counts through the indices that one thread starts on, and has a cache line to itself. */
typedef struct share {
    _Alignas(64) _Atomic uint64_t next;
} share;

typedef struct slot {
    _Alignas(64) atomic_uint state;
    _Atomic uint64_t unclaimed; /* a bit for each share that has indices left */
    job work;
    uint64_t next_base, serial;
    share shares[MAX_SHARES];
} slot;

typedef struct worker {
    mutex lock;
    condition_variable wake;
} worker;

static slot slots[MAX_LOOPS];
static worker workers[MAX_THREADS - 1];
static struct { _Alignas(64) _Atomic uint64_t latest; } announcement;
static _Alignas(64) _Atomic uint64_t sleepers[MAX_THREADS / 64]; /* a bit for each worker */
static atomic_uint used_slots;                                   /* a bit for each, for good */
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

static uint64_t low_bits(int64_t count) {
    return count >= 64 ? UINT64_MAX : count <= 0 ? 0 : (UINT64_C(1) << count) - 1;
}

static int first_worker(uint64_t range) {
    return (int)(range >> FIRST_SHIFT & FIELD);
}

static int end_worker(uint64_t range) {
    return (int)(range >> END_SHIFT & FIELD);
}

static bool invites(uint64_t range, int self) {
    return self >= first_worker(range) && self < end_worker(range);
}

/* Runs what is left of one share. Returns false if the loop must stop. */
static bool run_share(slot *place, const job *work, int part, int worker_id) {
    int64_t size = work->count / work->share_count, longer = work->count % work->share_count;
    int64_t begin = part * size + min_i64(part, longer);
    uint64_t end = work->base + (uint64_t)size + (part < longer);
    _Atomic uint64_t *counter = &place->shares[part].next;
    uint64_t seen = atomic_load_explicit(counter, memory_order_relaxed);
    while (work->pool->stop == SARD_OK) {
        uint64_t next = seen > work->base ? seen : work->base;
        if (next == end)
            return true;
        if (!atomic_compare_exchange_weak_explicit(counter, &seen, next + 1, memory_order_relaxed,
                                                   memory_order_relaxed))
            continue;
        seen = next + 1;
        if (seen == end)
            place->unclaimed &= ~(UINT64_C(1) << part);
        if (worker_id > 0 || !thread_pool_should_stop(work->pool))
            work->task(work->arguments, begin + (int64_t)(next - work->base), worker_id);
    }
    return false;
}

/* Runs the thread's own share, and then the unclaimed ones that follow it. */
static bool work_on(slot *place, job work, int worker_id) {
    uint64_t unvisited = UINT64_MAX;
    for (int part = worker_id % MAX_SHARES; run_share(place, &work, part, worker_id);) {
        unvisited &= ~(UINT64_C(1) << part) & place->unclaimed;
        if (!unvisited)
            return true;
        uint64_t following = unvisited & ~low_bits(part);
        part = __builtin_ctzll(following ? following : unvisited);
    }
    return false;
}

static void wake_sleepers(unsigned range) {
    int left = WAKES_PER_THREAD;
    for (int first = 0; first < end_worker(range); first += 64) {
        _Atomic uint64_t *word = &sleepers[first / 64];
        uint64_t invited =
            low_bits(end_worker(range) - first) & ~low_bits(first_worker(range) - first);
        for (uint64_t asleep; left > 0 && (asleep = *word & invited);) {
            uint64_t bit = asleep & -asleep;
            if (!(atomic_fetch_and(word, ~bit) & bit))
                continue;
            worker *sleeper = &workers[first + __builtin_ctzll(bit)];
            mutex_lock(&sleeper->lock);
            condition_signal(&sleeper->wake);
            mutex_unlock(&sleeper->lock);
            left--;
        }
    }
}

/* Helps with the slot's loop, if it has work for this worker. */
static bool help(slot *place, int self) {
    unsigned state = place->state;
    if (!(state & IS_OPEN) || !invites(state, self) || !place->unclaimed)
        return false;
    state = place->state++; /* by now it may hold another loop, or none */
    if (state & IS_OPEN && invites(state, self)) {
        wake_sleepers(state);
        adopt_float_mode(place->work.float_mode);
        if (!work_on(place, place->work, self - first_worker(state) + 1))
            place->unclaimed = 0;
    }
    place->state--;
    return true;
}

/* Returns whether it slept, which it does not if there has been another announcement. */
static bool sleep_after(uint64_t seen, int self) {
    uint64_t bit = UINT64_C(1) << self % 64;
    mutex_lock(&workers[self].lock);
    sleepers[self / 64] |= bit;
    bool sleeps = announcement.latest == seen;
    if (sleeps)
        condition_wait(&workers[self].wake, &workers[self].lock);
    sleepers[self / 64] &= ~bit;
    mutex_unlock(&workers[self].lock);
    return sleeps;
}

static void *worker_main(void *argument) {
    int self = (int)((worker *)argument - workers);
    int64_t awake_until = 0;
    bool is_wanted = true;
    for (unsigned spins = 0;;) {
        uint64_t seen = announcement.latest;
        for (unsigned left = used_slots; left; left &= left - 1)
            is_wanted |= help(&slots[__builtin_ctz(left)], self);
        /* Even if it came too late for a loop, more are likely to follow. */
        if (is_wanted)
            awake_until = clock_nanoseconds() + SPIN_NANOSECONDS;
        is_wanted = false;
        do {
            relax();
            if (++spins % 64 == 0 && clock_nanoseconds() > awake_until)
                is_wanted |= sleep_after(seen, self);
        } while (atomic_load_explicit(&announcement.latest, memory_order_relaxed) == seen);
        is_wanted |= invites(announcement.latest, self);
    }
    return NULL;
}

/* A child has none of its parent's threads, and starts its own when it needs them. */
static void forget_workers(void) {
    worker_count = 0;
    fork_count++;
    for (size_t i = 0; i < COUNT_OF(sleepers); i++)
        sleepers[i] = 0;
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        if (slots[i].state)
            slots[i].state = 0;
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
        mutex_init(&fresh->lock);
        condition_init(&fresh->wake);
        if (!thread_start(worker_main, fresh))
            break;
        worker_count++;
    }
    mutex_unlock(&growth_lock);
}

/* Takes the first free slot, or returns NULL. */
static slot *take_slot(void) {
    for (int i = 0; i < MAX_LOOPS; i++) {
        if (atomic_fetch_or(&slots[i].state, IS_TAKEN) & IS_TAKEN)
            continue;
        if (!(used_slots >> i & 1))
            used_slots |= 1U << i;
        return &slots[i];
    }
    return NULL;
}

/* A lone caller always invites the same workers, under the same numbers. Callers that overlap
 * invite different ones, as far as there are enough. */
static unsigned invited_range(int slot_index, int pool_threads, int threads) {
    int teams = (int)max_i64(worker_count / (pool_threads - 1), 1);
    unsigned first = (unsigned)(slot_index % teams * (pool_threads - 1));
    return first << FIRST_SHIFT | (first + (unsigned)threads - 1) << END_SHIFT;
}

static void run_with_workers(slot *place, job work, int threads) {
    if (worker_count < threads - 1)
        grow_pool(threads - 1);
    if (place->next_base > INT64_MAX) {
        for (int i = 0; i < MAX_SHARES; i++)
            place->shares[i].next = 0;
        place->next_base = 0;
    }
    work.base = place->next_base;
    place->next_base += (uint64_t)(work.count / work.share_count) + 1;
    place->work = work;
    atomic_store_explicit(&place->unclaimed, low_bits(work.share_count), memory_order_relaxed);
    int index = (int)(place - slots);
    unsigned range = invited_range(index, work.pool->threads, threads), forks = fork_count;
    uint64_t serial = ++place->serial * MAX_LOOPS + (uint64_t)index;
    place->state += IS_OPEN | range;
    announcement.latest = serial << 32 | range;
    wake_sleepers(range);
    work_on(place, work, 0);
    if (fork_count != forks)
        return;
    /* A worker that has not joined yet is not waited for. */
    place->state -= IS_OPEN | range;
    for (unsigned spins = 0; place->state & JOINED; spins++) {
        if (spins < 4096) {
            relax();
            continue;
        }
        thread_yield();
        /* A worker's task may be long, and only this thread can poll the cancel function. */
        if (thread_pool_should_stop(work.pool) && fork_count != forks)
            return;
    }
    place->state -= IS_TAKEN;
}

void parallel_for(thread_pool *pool, int64_t count, parallel_task *task, const void *arguments) {
    int threads = (int)min_i64(pool->threads, count);
    slot *place = threads > 1 ? take_slot() : NULL;
    if (place) {
        job work = {.pool = pool,
                    .task = task,
                    .arguments = arguments,
                    .count = count,
                    .float_mode = (uint32_t)float_mode(),
                    .share_count = (int)min_i64(threads, MAX_SHARES)};
        run_with_workers(place, work, threads);
        return;
    }
    for (int64_t index = 0; index < count && (index == 0 || !thread_pool_should_stop(pool));
         index++)
        task(arguments, index, 0);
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
