/* The allocator, the thread pool and the algebra of dimensions. */
#include "base/os/thread.h"
#include "base/thread_pool.h"
#include "graph/dim.h"
#include "testing.h"

#include <fenv.h>
#include <string.h>

static void an_account_counts_and_outlives_its_owner(void **state) {
    (void)state;
    sard_error error;
    size_t blocks = memory_live_blocks();
    allocator *account = allocator_create(1000);
    void *first = memory_allocate(account, 600);
    assert_int_equal((uintptr_t)first % MEMORY_ALIGNMENT, 0);
    assert_null(memory_allocate(account, 401));
    assert_int_equal(fail_memory(&error), SARD_MEMORY_LIMIT);
    assert_non_null(strstr(error.message, "limit of 1000 bytes"));
    memory_free(memory_allocate(account, 400));
    assert_int_equal(allocator_used(account), 600);
    assert_int_equal(allocator_peak(account), 1000);
    assert_null(memory_allocate(NULL, SIZE_MAX));
    assert_int_equal(fail_memory(&error), SARD_OUT_OF_MEMORY);
    allocator_release(account);
    memory_free(first);
    assert_int_equal(memory_live_blocks(), blocks);
}

enum {
    INDICES = 500
};

typedef struct tally {
    atomic_int visits[INDICES], seats[3], faults;
} tally;

static void visit(const void *arguments, int64_t index, int worker) {
    tally *counts = (tally *)arguments;
    if (worker >= 3 || counts->seats[worker]++ != 0) {
        counts->faults++;
        return;
    }
    counts->visits[index]++;
    counts->seats[worker]--;
}

static void *loop_often(void *counts) {
    thread_pool pool = {.threads = 3};
    for (int round = 0; round < 200; round++)
        parallel_for(&pool, INDICES, visit, counts);
    return NULL;
}

static void concurrent_callers_each_visit_every_index_once(void **state) {
    (void)state;
    static tally counts[4];
    thread_handle callers[4];
    for (int i = 0; i < 4; i++)
        assert_int_equal(thread_create(&callers[i], loop_often, &counts[i]), 0);
    for (int i = 0; i < 4; i++) {
        thread_join(callers[i]);
        assert_int_equal(counts[i].faults, 0);
        for (int index = 0; index < INDICES; index++)
            assert_int_equal(counts[i].visits[index], 200);
    }
}

static void idle(const void *arguments, int64_t index, int worker) {
    (void)arguments, (void)index, (void)worker;
}

static int agree(void *user) {
    (void)user;
    return 1;
}

static void an_endless_loop_stops(void **state) {
    (void)state;
    for (int threads = 1; threads <= 2; threads++) {
        thread_pool pool = {.threads = threads, .timeout = 0.001};
        thread_pool_start(&pool);
        parallel_for(&pool, (int64_t)1 << 50, idle, NULL);
        assert_int_equal(thread_pool_check(&pool, NULL), SARD_TIMEOUT);
        pool.timeout = 0;
        thread_pool_start(&pool);
        assert_int_equal(thread_pool_check(&pool, NULL), SARD_OK);
        pool.cancel = agree;
        parallel_for(&pool, (int64_t)1 << 50, idle, NULL);
        assert_int_equal(thread_pool_check(&pool, NULL), SARD_CANCELLED);
    }
}

#ifndef _WIN32 /* it has no fork */
#include <sys/wait.h>
#include <unistd.h>

typedef struct standoff {
    atomic_bool has_worker, is_over;
    pid_t child;
} standoff;

/* The worker stays in its task, and the caller waits for it to get there. */
static void stand_off(const void *arguments, int64_t index, int worker) {
    (void)index;
    standoff *both = (standoff *)arguments;
    if (worker > 0)
        both->has_worker = true;
    while (worker > 0 ? !both->is_over : !both->has_worker)
        thread_yield();
}

static int fork_beside_the_worker(void *user) {
    standoff *both = user;
    if (!both->has_worker || both->child == 0)
        return 0;
    both->child = fork();
    if (both->child == 0)
        alarm(300); /* only ends a child that hangs */
    both->is_over = true;
    return both->child != 0;
}

/* Python runs its signal handlers in the cancel function, and those may fork. */
static void a_loop_that_loses_its_workers_to_fork_is_cancelled(void **state) {
    (void)state;
    standoff both = {.child = -1};
    thread_pool pool = {.threads = 2, .cancel = fork_beside_the_worker, .cancel_user = &both};
    thread_pool_start(&pool);
    parallel_for(&pool, (int64_t)1 << 50, stand_off, &both);
    sard_status status = thread_pool_check(&pool, NULL);
    if (both.child == 0)
        _exit(status != SARD_CANCELLED);
    int outcome = -1;
    assert_int_equal(waitpid(both.child, &outcome, 0), both.child);
    assert_int_equal(outcome, 0);
}
#endif

static void equal_sizes_get_equal_handles(void **state) {
    (void)state;
    arena memory = {0};
    dim_table table = {.interned.memory = &memory}, *dims = &table;
    dim n = dim_symbol(dims, 2), h = dim_symbol(dims, 224), unknown = dim_fresh(dims);
    assert_true(n != h && !dim_is_constant(n) && dim_is_constant(-1) && dim_is_constant(INT64_MIN));
    dim count = dim_product(dims, (dim[]){n, 12, h, 32}, 4);
    assert_true(count == dim_product(dims, (dim[]){h, 384, n}, 3));
    assert_int_equal(dim_divide(dims, count, dim_multiply(dims, h, n)), 384);
    assert_true(dim_subtract(dims, dim_add(dims, h, 3), 3) == h);
    assert_true(dim_add(dims, h, h) == dim_multiply(dims, 2, h));
    dim half = dim_divide(dims, dim_add(dims, h, 1), 2);
    assert_true(dim_multiply(dims, half, 2) != dim_add(dims, h, 1));
    assert_int_equal(dim_nominal(dims, half), 112);
    assert_int_equal(dim_nominal(dims, dim_add(dims, half, unknown)), -1);
    assert_false(dim_is_nonnegative(dims, dim_subtract(dims, h, 1)));
    dim both = dim_broadcast(dims, n, h);
    assert_true(both != n && both != h && dim_broadcast(dims, h, both) == both);
    assert_true(dim_multiply(NULL, INT64_MAX / 2, 3) == INT64_MAX);
    arena_destroy(&memory);
}

typedef struct roundings {
    atomic_int arrived;
    volatile float sums[2];
} roundings;

/* Neither task ends before the other has begun, so a worker takes one. */
static void round_together(const void *arguments, int64_t index, int worker) {
    (void)worker;
    roundings *shared = (roundings *)arguments;
    for (shared->arrived++; shared->arrived < 2;)
        thread_yield();
    shared->sums[index] += 0x1p-30F;
}

static void workers_round_as_their_caller_does(void **state) {
    (void)state;
    const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_TONEAREST};
    for (int i = 0; i < 3; i++) {
        roundings shared = {0, {1, 1}};
        fesetround(modes[i]);
        parallel_for(&(thread_pool){.threads = 2}, 2, round_together, &shared);
        fesetround(FE_TONEAREST);
        assert_int_equal(shared.sums[0] > 1, modes[i] == FE_UPWARD);
        assert_int_equal(shared.sums[1] > 1, modes[i] == FE_UPWARD);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_account_counts_and_outlives_its_owner),
        cmocka_unit_test(concurrent_callers_each_visit_every_index_once),
        cmocka_unit_test(workers_round_as_their_caller_does),
        cmocka_unit_test(an_endless_loop_stops),
#ifndef _WIN32
        cmocka_unit_test(a_loop_that_loses_its_workers_to_fork_is_cancelled),
#endif
        cmocka_unit_test(equal_sizes_get_equal_handles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
