/* What a parallel loop costs its caller, and which thread gets which share. This program has its
 * own copy of the pool, which is compiled to report each basic block that it runs. */
#include "base/checked.h"
#include "base/os/thread.h"
#include "base/thread_pool.h"
#include "testing.h"

enum {
    ROUNDS = 8,
    LONGER_THAN_SPINNING = 3 /* milliseconds */
};

static _Thread_local int64_t blocks;

void __sanitizer_cov_trace_pc(void) { // NOLINT(bugprone-reserved-identifier)
    blocks++;
}

typedef struct meeting {
    int threads;
    atomic_int arrived, left, misplaced;
    const void *who[MAX_THREADS]; /* by index */
} meeting;

/* No task ends before all have begun, so each thread takes one. The caller's ends last. */
static void meet(const void *arguments, int64_t index, int worker) {
    meeting *all = (meeting *)arguments;
    all->who[index] = &blocks;
    all->misplaced += index != worker;
    for (all->arrived++; all->arrived < all->threads;)
        thread_sleep(1);
    for (all->left++; worker == 0 && all->left < all->threads;)
        thread_sleep(1);
    if (worker == 0)
        thread_sleep(LONGER_THAN_SPINNING);
}

/* The least of several rounds, since the caller spins if a worker is late. A round mostly finds
 * all the workers asleep. */
static int64_t callers_blocks(int threads) {
    int64_t least = INT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        meeting all = {.threads = threads};
        blocks = 0;
        parallel_for(&(thread_pool){.threads = threads}, threads, meet, &all);
        least = min_i64(least, blocks);
    }
    return least;
}

static void the_callers_work_does_not_grow_with_the_threads(void **state) {
    (void)state;
    int64_t few = callers_blocks(4), many = callers_blocks(64);
    print_message("basic blocks of the caller: %d at 4 threads, %d at 64\n", (int)few, (int)many);
    assert_in_range(few, 10, 200);
    assert_in_range(many, 10, few + few / 4);
}

static void workers_keep_their_numbers_and_their_shares(void **state) {
    (void)state;
    meeting first = {.threads = 64};
    parallel_for(&(thread_pool){.threads = 64}, 64, meet, &first);
    for (int threads = 64; threads > 1; threads /= 3) {
        meeting later = {.threads = threads};
        parallel_for(&(thread_pool){.threads = 64}, threads, meet, &later);
        assert_int_equal(later.misplaced, 0);
        assert_memory_equal(later.who, first.who, (size_t)threads * sizeof *later.who);
    }
}

static void *meet_in_threes(void *all) {
    parallel_for(&(thread_pool){.threads = 3}, 3, meet, all);
    return NULL;
}

static void meet_beside_another_loop(const void *arguments, int64_t index, int worker) {
    meeting *both = (meeting *)arguments;
    thread_handle other;
    if (worker == 0 && thread_create(&other, meet_in_threes, &both[1]) == 0)
        thread_join(other);
    meet(&both[0], index, worker);
}

/* The second loop can end only if it gets two workers while the first holds its own two. */
static void callers_that_overlap_borrow_different_workers(void **state) {
    (void)state;
    parallel_for(&(thread_pool){.threads = 5}, 5, meet, &(meeting){.threads = 5});
    meeting both[2] = {{.threads = 3}, {.threads = 3}};
    parallel_for(&(thread_pool){.threads = 3}, 3, meet_beside_another_loop, both);
    assert_int_equal(both[1].arrived, 3);
}

static void count_visit(const void *visits, int64_t index, int worker) {
    (void)worker;
    ((int *)visits)[index]++;
}

static int agree(void *user) {
    (void)user;
    return 1;
}

static void do_nothing(const void *arguments, int64_t index, int worker) {
    (void)arguments, (void)index, (void)worker;
}

/* The cancelled loops are so long that the shares' counters have to start again. */
static void every_index_is_visited_once_whatever_came_before(void **state) {
    (void)state;
    for (int round = 0; round < 300; round++) {
        int visits[400] = {0}, count = 1 + round * 37 % 400;
        parallel_for(&(thread_pool){.threads = 2 + round * 7 % 79}, count, count_visit, visits);
        for (int index = 0; index < 400; index++)
            assert_int_equal(visits[index], index < count);
        if (round % 10 == 0)
            parallel_for(&(thread_pool){.threads = 2, .cancel = agree}, INT64_MAX, do_nothing,
                         NULL);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_callers_work_does_not_grow_with_the_threads),
        cmocka_unit_test(workers_keep_their_numbers_and_their_shares),
        cmocka_unit_test(callers_that_overlap_borrow_different_workers),
        cmocka_unit_test(every_index_is_visited_once_whatever_came_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
