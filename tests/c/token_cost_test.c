/* After the first token, a decoder with GroupQueryAttention allocates nothing but its result. */
#include "cpu/cpu.h"
#include "ops/core/compose.h"
#include "plan/run/executor.h"
#include "testing.h"

enum {
    SIZE = 8,
    PROMPT = 260,
    TOKENS = 20,
    SLOTS = 300
};

enum {
    TOKEN,
    MASK,
    PAST_KEY,
    PAST_VALUE,
    INPUTS
};

/* The lengths come from an attention mask, as they do in onnxruntime-genai's models. */
static program *prepare_decoder(void) {
    sard_error error;
    module *unit = module_create(NULL);
    graph *g = unit->main = graph_create(unit, "decoder", 3);
    value **in = g->inputs = arena_array(&unit->memory, INPUTS, sizeof(value *));
    for (g->input_count = 0; g->input_count < INPUTS; g->input_count++) {
        in[g->input_count] = graph_add_value(g, "input");
        in[g->input_count]->facts.type = g->input_count == MASK ? SARD_INT64 : SARD_FLOAT32;
    }
    tensor_set_shape(&in[TOKEN]->facts, 3, (int64_t[]){1, dim_fresh(&unit->dims), SIZE});
    tensor_set_shape(&in[MASK]->facts, 2, (int64_t[]){1, dim_fresh(&unit->dims)});
    for (int i = PAST_KEY; i <= PAST_VALUE; i++)
        tensor_set_shape(&in[i]->facts, 4, (int64_t[]){1, 1, dim_fresh(&unit->dims), SIZE});
    builder b = {.owner = g, .name = "y", .error = &error};
    value *last = BUILD(&b, op_sub, BUILD(&b, op_reduce_sum, in[MASK], INTS(&b, 1)), INTS(&b, 1));
    value *total = compose_cast(&b, compose_size(&b, in[MASK], 1), SARD_INT32), *outputs[3];
    last = compose_cast(&b, last, SARD_INT32);
    assert_ok(build_node(
        &b, &op_group_query_attention,
        VALUES(in[TOKEN], in[TOKEN], in[TOKEN], in[PAST_KEY], in[PAST_VALUE], last, total),
        WITH(SET_INT("num_heads", 1), SET_INT("kv_num_heads", 1)), outputs, 3));
    for (int i = 0; i < 3; i++)
        node_set_input(g->results, i, outputs[i]);
    const provider *cpu;
    assert_ok(cpu_provider_open(&cpu, &error));
    program *prepared;
    program_options options = {.providers = (const provider *[]){cpu, NULL}, .fuses = true};
    assert_ok(program_create(unit, &options, &prepared, &error));
    return prepared;
}

static tensor dense(sard_type type, void *data, int rank, const int64_t *shape) {
    tensor t = {.type = type, .data = data};
    tensor_set_shape(&t, rank, shape);
    tensor_set_dense_strides(&t);
    return t;
}

static void decode(bool grows) {
    static float numbers[PROMPT * SIZE], memory[2][SLOTS * SIZE];
    static int64_t ones[SLOTS];
    for (int i = 0; i < SLOTS; i++)
        ones[i] = 1;
    sard_error error;
    program *prepared = prepare_decoder();
    thread_pool pool = {.threads = 1};
    executor *runner;
    profile log = {0};
    assert_ok(executor_create(prepared, &pool, &log, &runner, &error));
    executor_grow_caches(runner, grows);
    tensor caches[2], outputs[3];
    for (int i = 0; i < 2; i++)
        caches[i] = dense(SARD_FLOAT32, memory[i], 4, (int64_t[]){1, 1, grows ? 0 : SLOTS, SIZE});
    for (int64_t token = 0; token < TOKENS; token++) {
        numbers[0] = (float)token;
        tensor x = dense(SARD_FLOAT32, numbers, 3, (int64_t[]){1, token ? 1 : PROMPT, SIZE});
        tensor mask = dense(SARD_INT64, ones, 2, (int64_t[]){1, PROMPT + token});
        memory_fail_after(token < 2 ? -1 : 1);
        assert_ok(executor_run(runner, (const tensor *[]){&x, &mask, &caches[0], &caches[1]},
                               grows ? NULL : (tensor *[]){NULL, &caches[0], &caches[1]}, outputs,
                               &error));
        memory_fail_after(-1);
        tensor_release(&outputs[0]);
        for (int i = 0; i < 2; i++) {
            const float *stored = outputs[1 + i].data;
            assert_true(token == 0 || (stored == caches[i].data &&
                                       stored[(PROMPT + token - 1) * SIZE] == numbers[0]));
            tensor_release(&caches[i]);
            caches[i] = outputs[1 + i];
        }
    }
    tensor_release(&caches[0]);
    tensor_release(&caches[1]);
    executor_destroy(runner);
    program_destroy(prepared);
}

static void in_a_shared_buffer(void **state) {
    (void)state;
    decode(false);
}

static void in_a_growing_cache(void **state) {
    (void)state;
    decode(true);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(in_a_shared_buffer),
                                       cmocka_unit_test(in_a_growing_cache)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
