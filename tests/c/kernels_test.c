/* The CPU's kernels at sizes that end in the middle of a vector, a panel and a tile. The input and
 * the output are channels-last, so that kernels touch their exactly sized memory directly. */
#include "against_plain.h"
#include "testing.h"

typedef struct convolution_case {
    const char *kernel;
    int64_t size, inputs, outputs, groups, window, stride;
} convolution_case;

static value *convolve(builder *b, value *x, const convolution_case *c) {
    int64_t pad = c->window / 2;
    value *weights =
        random_constant(b, 4, (int64_t[]){c->outputs, c->inputs / c->groups, c->window, c->window});
    value *bias = random_constant(b, 1, &c->outputs);
    return build(b, &op_conv, VALUES(x, weights, bias),
                 WITH(SET_INT("group", c->groups),
                      SET_INTS("strides", ((int64_t[]){c->stride, c->stride}), 2),
                      SET_INTS("pads", ((int64_t[]){pad, pad, pad, pad}), 4)));
}

static value *make_convolution(builder *b, value *x, const void *settings) {
    const convolution_case *c = settings;
    x = to_channels_first(b, x);
    value *y = convolve(b, x, c);
    if (c->inputs == c->outputs && c->stride == 1)
        y = BUILD(b, op_add, y, x);
    return to_channels_last(b, BUILD(b, op_hard_swish, BUILD(b, op_relu, y)));
}

static void convolutions(void **state) {
    (void)state;
    static const convolution_case cases[] = {
        {"conv_pointwise", 5, 83, 83, 1, 1, 1},
        {"conv_indirect", 9, 3, 21, 1, 7, 2},
        {"conv_indirect", 6, 38, 10, 2, 3, 2},
        {"conv_grouped", 11, 38, 38, 19, 3, 1},
        {"conv_grouped_sliding", 16, 42, 42, 2, 3, 1},
        {"conv_winograd_4", 23, 35, 35, 1, 3, 1},
        {"conv_winograd_2|conv_winograd_derived", 6, 131, 131, 1, 3, 1},
        {"conv_winograd_3", 45, 3, 70, 1, 7, 2},
        {"conv_winograd_2", 13, 35, 35, 1, 5, 1},
        {"conv_depthwise", 17, 35, 35, 35, 3, 1},
        {"conv_depthwise", 31, 18, 18, 18, 5, 2},
        {"conv_depthwise", 9, 21, 21, 21, 4, 3},
    };
    for (const convolution_case *c = cases; c < cases + COUNT_OF(cases); c++)
        assert_like_plain(make_convolution, c, 4, (int64_t[]){2, c->size, c->size, c->inputs},
                          c->kernel);
}

static value *make_product(builder *b, value *x, const void *settings) {
    int64_t columns = *(const int64_t *)settings;
    value *weights = random_constant(b, 2, (int64_t[]){x->facts.shape[1], columns});
    return BUILD(b, op_add, BUILD(b, op_mat_mul, x, weights), random_constant(b, 1, &columns));
}

static value *make_square(builder *b, value *x, const void *settings) {
    (void)settings;
    return BUILD(b, op_mat_mul, x, BUILD(b, op_transpose, x));
}

static void products(void **state) {
    (void)state;
    for (int64_t rows = 1; rows <= 7; rows++)
        for (int64_t columns = 1; columns < 82; columns += 5)
            assert_like_plain(make_product, &columns, 2, (int64_t[]){rows, 9}, "gemm");
    assert_like_plain(make_product, &(int64_t){70}, 2, (int64_t[]){11, 4200}, "gemm");
    assert_like_plain(make_square, NULL, 2, (int64_t[]){67, 531}, "gemm_unpacked");
}

static value *make_pool(builder *b, value *x, const void *settings) {
    return to_channels_last(b, build(b, settings, VALUES(to_channels_first(b, x)),
                                     WITH(SET_INTS("kernel_shape", ((int64_t[]){3, 2}), 2),
                                          SET_INTS("pads", ((int64_t[]){1, 1, 1, 0}), 4))));
}

static void pools(void **state) {
    (void)state;
    assert_like_plain(make_pool, &op_max_pool, 4, (int64_t[]){2, 5, 4, 71}, "pool_max");
    assert_like_plain(make_pool, &op_average_pool, 4, (int64_t[]){2, 5, 4, 71}, "pool_average");
}

static value *make_function(builder *b, value *x, const void *settings) {
    value *wide = BUILD(b, op_mul, BUILD(b, op_transpose, x), build_scalar(b, SARD_FLOAT32, 7));
    return build(b, settings, VALUES(wide), NULL);
}

static void functions(void **state) {
    (void)state;
    const op_definition *operators[] = {&op_exp,   &op_sigmoid,  &op_tanh, &op_erf,  &op_gelu,
                                        &op_swish, &op_round,    &op_abs,  &op_sin,  &op_cos,
                                        &op_elu,   &op_softplus, &op_mish, &op_floor};
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        assert_like_plain(make_function, operators[i], 2, (int64_t[]){37, 19}, "elementwise");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(convolutions), cmocka_unit_test(products),
                                       cmocka_unit_test(pools), cmocka_unit_test(functions)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
