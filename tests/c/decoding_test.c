/* A plan that is bound again for each token, while each allocation fails in turn. */
#include "against_plain.h"
#include "cpu/cpu.h"
#include "plan/run/executor.h"
#include "testing.h"

#include <string.h>

enum {
    SIZE = 5,
    TOKENS = 7
};

/* From `past` [1, 1, length, SIZE] and one token, gives the present and what the token attends to.
 */
static program *prepare_decoder(void) {
    sard_error error;
    module *unit = module_create(NULL);
    graph *g = unit->main = graph_create(unit, "decoder", 2);
    g->inputs = arena_array(&unit->memory, 2, sizeof(value *));
    for (int i = 0; i < 2; i++) {
        value *input = g->inputs[g->input_count++] = graph_add_value(g, i ? "token" : "past");
        input->facts.type = SARD_FLOAT32;
        tensor_set_shape(&input->facts, 4, (int64_t[]){1, 1, i ? 1 : dim_fresh(&unit->dims), SIZE});
    }
    builder b = {.owner = g, .name = "y", .error = &error};
    value *weights = random_constant(&b, 2, (int64_t[]){SIZE, SIZE});
    value *query = BUILD(&b, op_mat_mul, g->inputs[1], weights);
    value *present = build(&b, &op_concat, VALUES(g->inputs[0], query), WITH(SET_INT("axis", 2)));
    value *y = BUILD(&b, op_mat_mul, BUILD(&b, op_attention, query, present, present), weights);
    node_set_input(g->results, 0, present);
    node_set_input(g->results, 1, BUILD(&b, op_softmax, BUILD(&b, op_add, y, query)));
    assert_ok(b.status);
    const provider *cpu;
    assert_ok(cpu_provider_open(&cpu, &error));
    program *prepared;
    program_options options = {(const provider *[]){cpu, NULL}, true};
    assert_ok(program_create(unit, &options, &prepared, &error));
    return prepared;
}

/* A token that fails is tried again. Returns whether one did. */
static bool decode(const program *prepared, bool grows, int64_t successes,
                   float results[TOKENS][SIZE]) {
    sard_error error;
    thread_pool pool = {.threads = 1};
    executor *runner;
    profile log = {0};
    assert_ok(executor_create(prepared, &pool, &log, &runner, &error));
    executor_grow_caches(runner, grows);
    float numbers[SIZE] = {1, -2, 3};
    tensor token = {.type = SARD_FLOAT32, .rank = 4, .data = numbers, .shape = {1, 1, 1, SIZE}};
    tensor_set_dense_strides(&token);
    tensor past = token, outputs[2];
    const tensor *inputs[] = {&past, &token};
    past.shape[2] = 0;
    memory_fail_after(successes);
    for (int i = 0; i < TOKENS; i++) {
        numbers[SIZE - 1] = (float)i;
        if (executor_run(runner, inputs, NULL, outputs, &error) != SARD_OK)
            assert_ok(executor_run(runner, inputs, NULL, outputs, &error));
        memcpy(results[i], outputs[1].data, sizeof results[i]);
        tensor_release(&outputs[1]);
        tensor_release(&past);
        past = outputs[0];
    }
    bool has_failed = !memory_fail_after(-1);
    tensor_release(&past);
    executor_destroy(runner);
    return has_failed;
}

static void each_allocation_fails(void **state) {
    (void)state;
    program *prepared = prepare_decoder();
    float expected[TOKENS][SIZE], actual[TOKENS][SIZE];
    decode(prepared, false, -1, expected);
    size_t blocks = memory_live_blocks();
    int64_t successes = 0;
    for (bool has_failed = true; has_failed; successes++) {
        has_failed = decode(prepared, true, successes, actual);
        assert_memory_equal(actual, expected, sizeof expected);
        assert_int_equal(memory_live_blocks(), blocks);
    }
    assert_true(successes > TOKENS);
    program_destroy(prepared);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_allocation_fails)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
