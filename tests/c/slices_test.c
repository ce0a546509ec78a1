/* A batch that runs in slices, when things go wrong. tests/plan/test_slices.py has the rest. */
#include "against_plain.h"
#include "cpu/cpu.h"
#include "plan/run/executor.h"
#include "testing.h"

enum {
    ROWS = 9,
    SIDE = 768 /* so that one row fills a slice */
};

static value *outer_sum(builder *b, value *x, const int64_t *order) {
    return BUILD(b, op_add, x,
                 build(b, &op_transpose, VALUES(x), WITH(SET_INTS("perm", order, 3))));
}

/* With `mixes_rows`, the result has a column for each row too. */
static value *make_graph(builder *b, value *x, const void *mixes_rows) {
    value *square = outer_sum(b, x, (int64_t[]){0, 2, 1});
    value *y = BUILD(b, op_reduce_max, square, build_ints(b, (int64_t[]){1, 2}, 2));
    return *(const bool *)mixes_rows ? outer_sum(b, y, (int64_t[]){1, 0, 2}) : y;
}

typedef struct trial {
    program *prepared;
    tensor x, expected;
    thread_pool pool;
    profile log;
} trial;

static sard_status run(trial *t, executor *runner, sard_error *error) {
    tensor y;
    thread_pool_start(&t->pool);
    TRY(executor_run(runner, (const tensor *[]){&t->x}, NULL, &y, error));
    if (!t->expected.data)
        t->expected = tensor_share(&y);
    assert_true(tensor_same_shape(&y, &t->expected));
    assert_memory_equal(y.data, t->expected.data, tensor_bytes(&y));
    tensor_release(&y);
    return SARD_OK;
}

static executor *start_executor(trial *t, bool slices) {
    sard_error error;
    executor *runner;
    assert_ok(executor_create(t->prepared, &t->pool, &t->log, &runner, &error));
    if (slices)
        executor_allow_slices(runner);
    return runner;
}

/* Returns how many events the run's profile has. */
static size_t run_once(trial *t, bool slices) {
    sard_error error;
    executor *runner = start_executor(t, slices);
    t->log.is_on = true;
    assert_ok(run(t, runner, &error));
    size_t events = t->log.count;
    t->log.is_on = false;
    profile_clear(&t->log);
    executor_destroy(runner);
    return events;
}

/* Returns whether the batch runs in slices, when it is allowed to. */
static bool start_trial(trial *t, bool mixes_rows) {
    sard_error error;
    const provider *cpu;
    *t = (trial){.x = {.type = SARD_FLOAT32, .rank = 3, .shape = {-1, SIDE, 1}}, .pool.threads = 2};
    assert_ok(cpu_provider_open(&cpu, &error));
    t->prepared = prepare_graph(make_graph, &mixes_rows, &t->x, cpu);
    t->x.shape[0] = ROWS;
    assert_ok(tensor_allocate(&t->x, NULL, &error));
    fill_seeded(&t->x);
    size_t whole_events = run_once(t, false);
    return run_once(t, true) > whole_events;
}

static void end_trial(trial *t) {
    tensor_release(&t->x);
    tensor_release(&t->expected);
    program_destroy(t->prepared);
}

static void each_allocation_fails(void **state) {
    (void)state;
    sard_error error;
    trial t;
    assert_true(start_trial(&t, false));
    size_t blocks = memory_live_blocks();
    int failures = 0;
    for (bool is_past_last = false; !is_past_last; failures++) {
        executor *runner = start_executor(&t, true);
        memory_fail_after(failures);
        sard_status status = run(&t, runner, &error);
        is_past_last = memory_fail_after(-1);
        assert_int_equal(status, is_past_last ? SARD_OK : SARD_OUT_OF_MEMORY);
        executor_destroy(runner);
        assert_int_equal(memory_live_blocks(), blocks);
    }
    assert_true(failures > 8);
    end_trial(&t);
}

static int always(void *user) {
    (void)user;
    return 1;
}

static void a_stopped_run_says_why_and_the_next_is_right(void **state) {
    (void)state;
    sard_error error;
    trial t;
    assert_true(start_trial(&t, false));
    executor *runner = start_executor(&t, true);
    t.pool.cancel = always;
    assert_int_equal(run(&t, runner, &error), SARD_CANCELLED);
    t.pool = (thread_pool){.threads = 2, .timeout = 1e-9};
    assert_int_equal(run(&t, runner, &error), SARD_TIMEOUT);
    t.pool.timeout = 1000;
    assert_ok(run(&t, runner, &error));
    executor_destroy(runner);
    end_trial(&t);
}

/* As an engine that someone has changed could promise. */
static void a_false_promise_writes_nothing_out_of_bounds(void **state) {
    (void)state;
    trial t;
    assert_false(start_trial(&t, true));
    end_trial(&t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_allocation_fails),
        cmocka_unit_test(a_stopped_run_says_why_and_the_next_is_right),
        cmocka_unit_test(a_false_promise_writes_nothing_out_of_bounds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
