/* The graph's sorter, checker and printer, and the graphs that the reader and optimiser leave. */
#include "graph/check.h"
#include "graph/print.h"
#include "graph/sort.h"
#include "onnx/import.h"
#include "ops/core/builder.h"
#include "ops/core/registry.h"
#include "ops/core/resolve.h"
#include "optimize/optimize.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#undef fail
#include <cmocka.h>

#define DEMO_MODEL "examples/demo/digits.onnx"

/* A module whose main graph takes x: float32[?, 4], and has one output that is not yet set. */
static builder start_module(void) {
    module *unit = module_create(NULL);
    graph *g = unit->main = graph_create(unit, "test", 1);
    g->inputs = arena_array(&unit->memory, 1, sizeof(value *));
    g->inputs[g->input_count++] = graph_add_value(g, "x");
    g->inputs[0]->facts =
        (tensor){.type = SARD_FLOAT32, .rank = 2, .shape = {dim_symbol(&unit->dims, 1), 4}};
    return (builder){.owner = g, .name = "y"};
}

static void assert_prints(graph *g, const char *expected) {
    text out = {0};
    char *printed;
    assert_int_equal(graph_check(g, NULL), SARD_OK);
    graph_print(&out, g);
    assert_int_equal(text_finish(&out, &printed, NULL), SARD_OK);
    assert_string_equal(printed, expected);
    memory_free(printed);
}

static void assert_fails(sard_status (*examine)(graph *, sard_error *), graph *g,
                         const char *reason) {
    sard_error error;
    assert_int_equal(examine(g, &error), SARD_INVALID_MODEL);
    assert_non_null(strstr(error.message, reason));
}

static void sorting_mends_an_order_but_not_a_cycle(void **state) {
    (void)state;
    builder b = start_module();
    graph *g = b.owner;
    value *last = BUILD(&b, op_mul, g->inputs[0], build_scalar(&b, SARD_FLOAT32, 2));
    b.name = "t";
    value *first = BUILD(&b, op_relu, g->inputs[0]);
    node_set_input(last->producer, 0, first);
    node_set_input(g->results, 0, last);
    assert_fails(graph_check, g, "before it is made");
    assert_int_equal(graph_sort(g, NULL), SARD_OK);
    assert_prints(g, "graph(x: float32[?, 4]) {\n"
                     "  t: float32[?, 4] = Relu(x)\n"
                     "  y: float32[?, 4] = Mul(t, float32[]{2})\n"
                     "  return y\n"
                     "}\n");
    node_set_input(first->producer, 0, last);
    assert_fails(graph_sort, g, "cycle");
    module_destroy(g->module);
}

static void the_checker_finds_broken_links(void **state) {
    (void)state;
    builder b = start_module();
    graph *g = b.owner;
    assert_fails(graph_check, g, "missing");
    node_set_input(g->results, 0, graph_add_value(graph_create(g->module, "other", 0), "far"));
    assert_fails(graph_check, g, "of another graph");
    node_set_input(g->results, 0, g->inputs[0]);
    g->inputs[0]->use_count++;
    assert_fails(graph_check, g, "counts 2");
    module_destroy(g->module);
}

/* A constant to fold, a duplicate, a pair of Transposes, a Mul to absorb and a Swish. */
static builder build_wasteful_module(void) {
    builder b = start_module();
    value *x = BUILD(&b, op_transpose, BUILD(&b, op_transpose, b.owner->inputs[0]));
    value *weights =
        BUILD(&b, op_exp, build_constant(&b, SARD_FLOAT32, 2, (int64_t[]){4, 20}, NULL));
    value *scaled =
        BUILD(&b, op_mul, BUILD(&b, op_gemm, x, weights), build_scalar(&b, SARD_FLOAT32, 3));
    value *gate = BUILD(&b, op_sigmoid, BUILD(&b, op_neg, scaled));
    node_set_input(b.owner->results, 0, BUILD(&b, op_mul, gate, BUILD(&b, op_neg, scaled)));
    assert_int_equal(b.status, SARD_OK);
    return b;
}

static void the_optimiser_survives_each_failed_allocation(void **state) {
    (void)state;
    size_t blocks = memory_live_blocks();
    bool is_spared = false;
    for (int64_t successes = 0; !is_spared; successes++) {
        graph *g = build_wasteful_module().owner;
        memory_fail_after(successes);
        sard_status status = optimize_module(g->module, OPTIMIZE_ALL, NULL);
        is_spared = memory_fail_after(-1);
        if (status != SARD_OUT_OF_MEMORY || is_spared)
            assert_prints(g, "graph(x: float32[?, 4]) {\n"
                             "  y: float32[?, 20] = Gemm(x, float32[4, 20], float32[20])\n"
                             "  y: float32[?, 20] = Neg(y)\n"
                             "  y: float32[?, 20] = Swish(y) alpha=1\n"
                             "  return y\n"
                             "}\n");
        module_destroy(g->module);
        assert_int_equal(memory_live_blocks(), blocks);
    }
}

static sard_status load_and_check(const sard_source *source) {
    size_t blocks = memory_live_blocks();
    module *unit;
    sard_status status = onnx_import(source, NULL, NULL, &unit, NULL, NULL);
    if (status == SARD_OK)
        status = graph_resolve(unit->main, NULL);
    if (status == SARD_OK)
        status = optimize_module(unit, OPTIMIZE_ALL, NULL);
    if (status == SARD_OK)
        assert_int_not_equal(graph_check(unit->main, NULL), SARD_INVALID_MODEL);
    module_destroy(unit);
    assert_int_equal(memory_live_blocks(), blocks);
    return status;
}

static void the_reader_survives_each_failed_allocation(void **state) {
    (void)state;
    bool is_spared = false;
    for (int64_t successes = 0; !is_spared; successes++) {
        memory_fail_after(successes);
        sard_status status = load_and_check(&(sard_source){DEMO_MODEL});
        is_spared = memory_fail_after(-1);
        assert_true(status == SARD_OK || (status == SARD_OUT_OF_MEMORY && !is_spared));
    }
}

static void the_reader_survives_damaged_bytes(void **state) {
    (void)state;
    file *model;
    assert_int_equal(file_open(DEMO_MODEL, &model, NULL), SARD_OK);
    unsigned char *bytes = malloc(model->size);
    assert_int_equal(file_read((file_range){model, 0, model->size}, bytes, NULL), SARD_OK);
    int refused = 0;
    /* The nodes are at the start of the file, and the ports at its end. */
    for (size_t i = 0; i < 2000; i++) {
        size_t place = i < 1500 ? i : model->size - (i - 1499);
        unsigned char change = (unsigned char)(1 << i % 8);
        bytes[place] ^= change;
        refused += load_and_check(&(sard_source){NULL, bytes, model->size}) != SARD_OK;
        bytes[place] ^= change;
    }
    assert_in_range(refused, 100, 1999);
    free(bytes);
    file_close(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sorting_mends_an_order_but_not_a_cycle),
        cmocka_unit_test(the_checker_finds_broken_links),
        cmocka_unit_test(the_optimiser_survives_each_failed_allocation),
        cmocka_unit_test(the_reader_survives_each_failed_allocation),
        cmocka_unit_test(the_reader_survives_damaged_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
