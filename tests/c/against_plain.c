#include "against_plain.h"

#include "cpu/cpu.h"
#include "plan/run/executor.h"
#include "testing.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fill_seeded(const tensor *t) {
    uint32_t state = (uint32_t)tensor_count(t);
    for (int64_t i = 0; i < tensor_count(t); i++) {
        state = state * 1664525U + 1013904223U;
        ((float *)t->data)[i] = (float)(state >> 8) * 0x1p-23F - 1;
    }
}

value *random_constant(builder *b, int rank, const int64_t *shape) {
    value *constant = build_constant(b, SARD_FLOAT32, rank, shape, NULL);
    assert_non_null(constant);
    fill_seeded(&constant->facts);
    return constant;
}

value *to_channels_first(builder *b, value *x) {
    return build(b, &op_transpose, VALUES(x), WITH(SET_INTS("perm", ((int64_t[]){0, 3, 1, 2}), 4)));
}

value *to_channels_last(builder *b, value *x) {
    return build(b, &op_transpose, VALUES(x), WITH(SET_INTS("perm", ((int64_t[]){0, 2, 3, 1}), 4)));
}

program *prepare_graph(graph_function *make, const void *settings, const tensor *x,
                       const provider *cpu) {
    sard_error error;
    module *unit = module_create(NULL);
    graph *g = unit->main = graph_create(unit, "test", 1);
    g->inputs = arena_array(&unit->memory, 1, sizeof(value *));
    value *input = g->inputs[g->input_count++] = graph_add_value(g, "x");
    input->facts.type = SARD_FLOAT32;
    tensor_set_shape(&input->facts, x->rank, x->shape);
    if (x->rank > 0 && x->shape[0] < 0)
        input->facts.shape[0] = dim_fresh(&unit->dims);
    builder b = {.owner = g, .name = "y", .error = &error};
    node_set_input(g->results, 0, make(&b, input, settings));
    assert_ok(b.status);
    program *prepared;
    program_options options = {(const provider *[]){cpu, NULL}, true};
    assert_ok(program_create(unit, &options, &prepared, &error));
    return prepared;
}

static tensor run(const program *prepared, const tensor *x, int threads, const char *kernel) {
    sard_error error;
    thread_pool pool = {.threads = threads};
    profile log = {.is_on = true};
    executor *runner;
    tensor y;
    assert_ok(executor_create(prepared, &pool, &log, &runner, &error));
    assert_ok(executor_run(runner, &x, NULL, &y, &error));
    text out = {0};
    char *trace, wanted[64];
    profile_write(&log, &out);
    assert_ok(text_finish(&out, &trace, &error));
    bool ran = false;
    for (const char *name = kernel; *name && !ran; name += strspn(name, "|")) {
        int length = (int)strcspn(name, "|");
        snprintf(wanted, sizeof wanted, "\"kernel\":\"%.*s\"", length, name);
        ran = strstr(trace, wanted);
        name += length;
    }
    if (!ran)
        fail_msg("%s did not run: %s", kernel, trace);
    memory_free(trace);
    profile_clear(&log);
    executor_destroy(runner);
    return y;
}

static void assert_near(const tensor *actual, const tensor *expected, const char *isa) {
    assert_true(tensor_same_shape(actual, expected));
    const float *got = actual->data, *wanted = expected->data;
    float largest = 0;
    for (int64_t i = 0; i < tensor_count(expected); i++)
        largest = fmaxf(largest, fabsf(wanted[i]));
    for (int64_t i = 0; i < tensor_count(expected); i++)
        if (!(fabsf(got[i] - wanted[i]) <= 2e-5F * largest))
            fail_msg("%s: element %" PRId64 " is %g, not %g", isa, i, got[i], wanted[i]);
}

void assert_like_plain(graph_function *make, const void *settings, int rank, const int64_t *shape,
                       const char *kernel) {
    static const char *const isas[] = {"portable", "neon", "avx2", "avx_vnni", "avx512"};
    sard_error error;
    tensor x = {.type = SARD_FLOAT32};
    tensor_set_shape(&x, rank, shape);
    assert_ok(tensor_allocate(&x, NULL, &error));
    fill_seeded(&x);
    program *plain = prepare_graph(make, settings, &x, NULL);
    tensor expected = run(plain, &x, 1, "plain");
    int tried = 0;
    for (size_t i = 0; i < COUNT_OF(isas); i++) {
        const provider *cpu;
        test_set_variable("SARD_ISA", isas[i]);
        if (cpu_provider_open(&cpu, NULL) != SARD_OK || strcmp(cpu_isa_name(cpu), isas[i]) != 0)
            continue;
        program *fast = prepare_graph(make, settings, &x, cpu);
        tensor alone = run(fast, &x, 1, kernel), shared = run(fast, &x, 3, kernel);
        assert_near(&alone, &expected, isas[i]);
        assert_memory_equal(alone.data, shared.data, tensor_bytes(&alone));
        tensor_release(&alone);
        tensor_release(&shared);
        program_destroy(fast);
        tried++;
    }
    test_set_variable("SARD_ISA", NULL);
    assert_true(tried > 0);
    tensor_release(&expected);
    tensor_release(&x);
    program_destroy(plain);
}
