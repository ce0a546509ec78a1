/* The public API on the demo's model: bound outputs, failed allocations, threads and fork. */
#include "base/memory.h"
#include "base/os/thread.h"
#include "testing.h"

#include <stdlib.h>
#include <string.h>

enum {
    CLASSES = 10,
    MOST_ROWS = 64
};

static const sard_source demo = {"examples/demo/digits.onnx"};
static float pixels[MOST_ROWS * 64], expected[MOST_ROWS * CLASSES];

static sard_status load(const sard_source *source, const char *level, sard_model **model,
                        sard_error *error) {
    sard_options *options;
    TRY(sard_options_create(&options, error));
    sard_options_set(options, "provider", "cpu", NULL);
    sard_options_set(options, "threads", "2", NULL);
    sard_options_set(options, "optimize", level, NULL);
    sard_status status = sard_model_load(source, options, model, error);
    sard_options_release(options);
    return status;
}

static sard_status run_rows(sard_context *context, int64_t rows, sard_tensor **output,
                            sard_error *error) {
    sard_tensor *input;
    TRY(sard_tensor_wrap(SARD_FLOAT32, 4, (int64_t[]){rows, 1, 8, 8}, NULL, pixels, &input, error));
    sard_status status = sard_run(context, (const sard_tensor *[]){input}, 1, output, 1, error);
    sard_tensor_release(input);
    return status;
}

static bool gives_expected(sard_context *context, int64_t rows) {
    sard_tensor *output = NULL;
    bool gives = run_rows(context, rows, &output, NULL) == SARD_OK &&
                 memcmp(sard_tensor_data(output), (const void *)expected,
                        (size_t)rows * CLASSES * sizeof(float)) == 0;
    sard_tensor_release(output);
    return gives;
}

static sard_context *open_context(sard_model *model) {
    sard_error error;
    sard_context *context;
    assert_ok(sard_context_create(model, &context, &error));
    return context;
}

static int load_demo(void **state) {
    sard_error error;
    for (size_t i = 0; i < COUNT_OF(pixels); i++)
        pixels[i] = (float)(i * i % 17) / 16;
    assert_ok(load(&demo, "all", (sard_model **)state, &error));
    sard_context *context = open_context(*state);
    sard_tensor *output = NULL;
    assert_ok(run_rows(context, MOST_ROWS, &output, &error));
    memcpy(expected, sard_tensor_data(output), sizeof expected);
    sard_tensor_release(output);
    sard_context_release(context);
    return 0;
}

static int release_demo(void **state) {
    sard_model_release(*state);
    return 0;
}

static void a_bound_run_of_a_known_shape_allocates_nothing(void **state) {
    sard_error error;
    sard_context *context = open_context(*state);
    float scores[2 * CLASSES];
    sard_tensor *input, *output;
    assert_ok(
        sard_tensor_wrap(SARD_FLOAT32, 4, (int64_t[]){2, 1, 8, 8}, NULL, pixels, &input, &error));
    assert_ok(
        sard_tensor_wrap(SARD_FLOAT32, 2, (int64_t[]){2, CLASSES}, NULL, scores, &output, &error));
    assert_true(gives_expected(context, 2));
    memory_fail_after(0);
    sard_status status = sard_run(context, (const sard_tensor *[]){input}, 1, &output, 1, &error);
    assert_true(memory_fail_after(-1));
    assert_ok(status);
    assert_memory_equal(scores, expected, sizeof scores);

    assert_int_equal(run_rows(context, 3, &output, &error), SARD_INVALID_ARGUMENT);
    assert_non_null(strstr(error.message, "is bound to float32 of shape [2, 10]"));
    sard_tensor_release(input);
    sard_tensor_release(output);
    sard_context_release(context);
}

/* Calls `attempt` with each of its allocations failing in turn, until none is left to fail. */
static void fail_each_allocation(sard_status (*attempt)(void *, sard_error *), void *user) {
    for (int64_t successes = 0;; successes++) {
        sard_error error = {""};
        size_t blocks = memory_live_blocks();
        memory_fail_after(successes);
        sard_status status = attempt(user, &error);
        bool none_failed = memory_fail_after(-1);
        assert_int_equal(memory_live_blocks(), blocks);
        if (none_failed) {
            assert_ok(status);
            assert_true(successes > 3);
            return;
        }
        /* Some failures only cost an optimisation. */
        if (status != SARD_OK && (status != SARD_OUT_OF_MEMORY || !strstr(error.message, "memory")))
            fail_msg("allocation %" PRId64 " gave status %d: %s", successes, status, error.message);
    }
}

static sard_status attempt_load(void *source, sard_error *error) {
    sard_model *model = NULL;
    char *json = NULL;
    sard_status status = load(source, "all", &model, error);
    if (status == SARD_OK)
        status = sard_model_describe(model, &json, error);
    sard_text_free(json);
    sard_model_release(model);
    return status;
}

static sard_status attempt_run(void *model, sard_error *error) {
    sard_context *context;
    sard_tensor *output = NULL;
    TRY(sard_context_create(model, &context, error));
    sard_status status = run_rows(context, 3, &output, error);
    if (status != SARD_OK) {
        assert_null(output);
        assert_int_equal(run_rows(context, 3, &output, NULL), SARD_OK);
    }
    sard_tensor_release(output);
    sard_context_release(context);
    return status;
}

static sard_status attempt_build(void *path, sard_error *error) {
    sard_options *options;
    TRY(sard_options_create(&options, error));
    sard_options_set(options, "provider", "cpu", NULL);
    sard_status status = sard_build(&demo, options, path, error);
    sard_options_release(options);
    return status;
}

static void every_allocation_may_fail(void **state) {
    sard_error error;
    fail_each_allocation(attempt_load, (void *)&demo);
    fail_each_allocation(attempt_run, *state);
    sard_model *plain;
    assert_ok(load(&demo, "none", &plain, &error));
    fail_each_allocation(attempt_run, plain);
    sard_model_release(plain);

    char folder[PATH_BYTES], path[PATH_BYTES + 16];
    assert_true(test_folder_create(folder));
    for (int is_engine = 0; is_engine <= 1; is_engine++) {
        stpcpy(stpcpy(path, folder), is_engine ? "/model.sard" : "/model.onnx");
        fail_each_allocation(attempt_build, path);
        fail_each_allocation(attempt_load, &(sard_source){path});
        assert_int_equal(path_examine(path).kind, PATH_FILE);
        path_remove(path);
    }
    assert_true(test_folder_remove(folder)); /* so no temporary file was left */
}

static sard_model *shared_model;

static void *run_many_shapes(void *result) {
    sard_context *context;
    bool all_right = sard_context_create(shared_model, &context, NULL) == SARD_OK;
    for (int64_t rows = MOST_ROWS; all_right && rows > 0; rows--)
        all_right = gives_expected(context, rows);
    if (all_right)
        sard_context_release(context);
    *(bool *)result = all_right;
    return NULL;
}

static void expect_in_threads(int count, void *(*check)(void *result)) {
    thread_handle threads[3];
    bool results[3] = {0};
    for (int i = 0; i < count; i++)
        assert_int_equal(thread_create(&threads[i], check, &results[i]), 0);
    for (int i = 0; i < count; i++)
        thread_join(threads[i]);
    for (int i = 0; i < count; i++)
        assert_true(results[i]);
}

static void threads_share_a_model(void **state) {
    shared_model = *state;
    expect_in_threads(3, run_many_shapes);
}

#ifndef _WIN32 /* it has no fork */
static int child_main(const char *unused) {
    (void)unused;
    bool all_right;
    run_many_shapes(&all_right);
    return !all_right;
}

static void *run_in_a_child(void *result) {
    *(bool *)result = test_run_child(child_main, "") == 0;
    return NULL;
}

/* qemu-user 7 aborts when a child starts a thread, unless the youngest thread forked it. */
static void a_forked_child_runs_a_model_that_threads_have_run(void **state) {
    threads_share_a_model(state);
    expect_in_threads(1, run_in_a_child);
}
#endif

static int always_cancel(void *user) {
    (void)user;
    return 1;
}

static void a_pool_forgets_what_a_user_set_and_applies_its_own_options(void **state) {
    sard_error error;
    sard_pool *pool;
    sard_context *first, *second;
    assert_ok(sard_pool_create(*state, &pool, &error));
    assert_ok(sard_pool_take(pool, &first, &error));
    assert_ok(sard_pool_take(pool, &second, &error));
    assert_ptr_not_equal(first, second);
    sard_pool_return(pool, second);
    sard_context_set_cancel(first, always_cancel, NULL);
    assert_ok(sard_context_set(first, "timeout", "1e-9", &error));
    assert_false(gives_expected(first, MOST_ROWS));
    sard_pool_return(pool, first);

    assert_ok(sard_pool_take(pool, &second, &error));
    assert_ptr_equal(first, second);
    assert_true(gives_expected(second, MOST_ROWS));
    sard_pool_return(pool, second);

    assert_int_equal(sard_pool_set(pool, "optimize", "none", &error), SARD_INVALID_ARGUMENT);
    assert_non_null(strstr(error.message, "cannot change"));
    assert_ok(sard_pool_set(pool, "timeout", "1e-9", &error));
    assert_ok(sard_pool_take(pool, &first, &error));
    assert_false(gives_expected(first, MOST_ROWS));
    sard_pool_return(pool, first);
    sard_pool_release(pool);
}

static void the_entry_of_an_unwanted_output_is_left_alone(void **state) {
    sard_error error;
    sard_context *context = open_context(*state);
    sard_tensor *input, *const no_tensor = (sard_tensor *)1, *output = no_tensor;
    assert_ok(
        sard_tensor_wrap(SARD_FLOAT32, 4, (int64_t[]){1, 1, 8, 8}, NULL, pixels, &input, &error));
    assert_ok(sard_run_wanted(context, (const sard_tensor *[]){input}, 1, &output,
                              (unsigned char[]){0}, 1, &error));
    assert_ptr_equal(output, no_tensor);
    assert_true(gives_expected(context, 1));
    sard_tensor_release(input);
    sard_context_release(context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bound_run_of_a_known_shape_allocates_nothing),
        cmocka_unit_test(a_pool_forgets_what_a_user_set_and_applies_its_own_options),
        cmocka_unit_test(the_entry_of_an_unwanted_output_is_left_alone),
        cmocka_unit_test(every_allocation_may_fail),
        cmocka_unit_test(threads_share_a_model),
#ifndef _WIN32
        cmocka_unit_test(a_forked_child_runs_a_model_that_threads_have_run),
#endif
    };
    return cmocka_run_group_tests(tests, load_demo, release_demo);
}
