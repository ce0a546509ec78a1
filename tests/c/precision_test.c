/* The integer and narrow-weight kernels, at sizes that end in the middle of a vector, a panel and a
 * tile. */
#include "against_plain.h"
#include "base/minifloat.h"
#include "cpu/cpu.h"
#include "cpu/matmul/bfloat16_kernels.h"
#include "ops/quantized/compressed_weight.h"
#include "testing.h"

#include <stdlib.h>

/* Spread over the whole range of an integer type of at most 8 bits. */
static value *random_codes(builder *b, sard_type type, int rank, const int64_t *shape) {
    value *wide = random_constant(b, rank, shape);
    value *codes = build_constant(b, type, rank, shape, NULL);
    assert_non_null(codes);
    for (int64_t i = 0; i < tensor_count(&codes->facts); i++) {
        double number = element_float64(SARD_FLOAT32, wide->facts.data, i);
        number = type_is_float(type) ? number : (double)(int)(number * 99999);
        elements_write_float64(type, codes->facts.data, i, 1, &number);
    }
    return codes;
}

static value *cast(builder *b, value *x, sard_type type) {
    return build(b, &op_cast, VALUES(x), WITH(SET_INT("to", type)));
}

typedef struct integer_case {
    const char *kernel;
    sard_type x_type, w_type;
    int64_t channels, groups, window, stride;
} integer_case;

/* A residual block on bytes, whose input and output are channels-last. */
static value *make_block(builder *b, value *x, const void *settings) {
    const integer_case *c = settings;
    value *scale = build_scalar(b, SARD_FLOAT32, 0.011), *zero = build_scalar(b, c->x_type, 77);
    x = build(b, &op_transpose, VALUES(x), WITH(SET_INTS("perm", ((int64_t[]){0, 3, 1, 2}), 4)));
    x = BUILD(b, op_quantize_linear, x, scale, zero);
    value *weights = random_codes(
        b, c->w_type, 4, (int64_t[]){c->channels, c->channels / c->groups, c->window, c->window});
    value *zeros = random_codes(b, c->w_type, 1, &c->channels);
    int64_t pad = c->window / 2;
    value *y = build(b, &op_conv_integer, VALUES(x, weights, zero, zeros),
                     WITH(SET_INT("group", c->groups),
                          SET_INTS("strides", ((int64_t[]){c->stride, c->stride}), 2),
                          SET_INTS("pads", ((int64_t[]){pad, pad, pad, pad}), 4)));
    y = BUILD(b, op_mul, cast(b, y, SARD_FLOAT32), build_scalar(b, SARD_FLOAT32, 0.001));
    y = BUILD(b, op_quantize_linear, y, build_scalar(b, SARD_FLOAT32, 1), zero);
    if (c->stride == 1) {
        y = BUILD(b, op_dequantize_linear, y, scale, zero);
        y = BUILD(b, op_relu, BUILD(b, op_add, y, BUILD(b, op_dequantize_linear, x, scale, zero)));
        y = BUILD(b, op_quantize_linear, y, scale, zero);
    } else {
        y = build(b, &op_max_pool, VALUES(y),
                  WITH(SET_INTS("kernel_shape", ((int64_t[]){2, 2}), 2)));
    }
    y = BUILD(b, op_dequantize_linear, y, scale, zero);
    return build(b, &op_transpose, VALUES(y), WITH(SET_INTS("perm", ((int64_t[]){0, 2, 3, 1}), 4)));
}

static void integer_convolutions(void **state) {
    (void)state;
    static const integer_case cases[] = {
        {"integer_conv", SARD_UINT8, SARD_INT8, 83, 1, 1, 1},
        {"integer_conv", SARD_INT8, SARD_UINT8, 3, 1, 7, 2},
        {"integer_conv", SARD_INT8, SARD_INT8, 38, 2, 3, 1},
        {"integer_depthwise", SARD_UINT8, SARD_UINT8, 115, 115, 3, 1},
        {"integer_depthwise", SARD_INT8, SARD_INT8, 21, 21, 5, 2},
        {"integer_depthwise|integer_depthwise_sliding", SARD_INT8, SARD_UINT8, 72, 72, 3, 1},
    };
    for (const integer_case *c = cases; c < cases + COUNT_OF(cases); c++)
        assert_like_plain(make_block, c, 4, (int64_t[]){2, 7, 9, c->channels}, c->kernel);
}

static value *make_dynamic_product(builder *b, value *x, const void *settings) {
    value *parts[3];
    build_node(b, &op_dynamic_quantize_linear, VALUES(x), NULL, parts, 3);
    value *weights =
        random_codes(b, SARD_UINT8, 2, (int64_t[]){x->facts.shape[1], *(const int64_t *)settings});
    value *sums = BUILD(b, op_mat_mul_integer, parts[0], weights, parts[2]);
    return BUILD(b, op_mul, cast(b, sums, SARD_FLOAT32), parts[1]);
}

static void integer_products(void **state) {
    (void)state;
    for (int64_t rows = 1; rows <= 7; rows++)
        for (int64_t columns = 1; columns < 82; columns += 10)
            assert_like_plain(make_dynamic_product, &columns, 2, (int64_t[]){rows, 67},
                              "integer_gemm");
}

static value *make_narrow_product(builder *b, value *x, const void *settings) {
    sard_type type = *(const sard_type *)settings;
    value *weights = random_codes(b, type, 2, (int64_t[]){40, 75});
    if (type_in(type, TYPES_HALF)) {
        x = cast(b, cast(b, x, type), SARD_FLOAT32);
        return BUILD(b, op_mat_mul, x, cast(b, weights, SARD_FLOAT32));
    }
    int64_t blocks[] = {3, 75};
    value *scales = random_constant(b, 2, blocks), *zeros = random_codes(b, type, 2, blocks);
    return BUILD(b, op_mat_mul, x,
                 build(b, &op_dequantize_linear, VALUES(weights, scales, zeros),
                       WITH(SET_INT("axis", 0), SET_INT("block_size", 16))));
}

static void narrow_weights(void **state) {
    (void)state;
    static const sard_type types[] = {SARD_FLOAT16,     SARD_BFLOAT16, SARD_FLOAT8_E4M3FN,
                                      SARD_FLOAT8_E5M2, SARD_INT8,     SARD_UINT4};
    for (const sard_type *type = types; type < types + COUNT_OF(types); type++) {
        assert_like_plain(make_narrow_product, type, 2, (int64_t[]){1, 40}, "gemm_weight_only");
        assert_like_plain(make_narrow_product, type, 2, (int64_t[]){2, 40}, "gemm_weight_only");
        assert_like_plain(make_narrow_product, type, 2, (int64_t[]){13, 40}, "gemm_widened");
    }
}

typedef struct bfloat16_case {
    int64_t depth, columns;
    bool flips, is_asked_for;
} bfloat16_case;

static int rounding_kernels; /* how many graphs were left to them */

/* Unless the kernel is to round the input, the graph does, so every path multiplies the same
 * numbers. A kernel that failed to round would be far from the plain result. */
static value *make_bfloat16_product(builder *b, value *x, const void *settings) {
    const bfloat16_case *c = settings;
    if (c->is_asked_for)
        assert_int_equal(record_conversion_to_bfloat16(b->owner->module, NULL), SARD_OK);
    int64_t shape[2] = {c->depth, c->depth};
    shape[!c->flips] = c->columns;
    value *rounded = cast(b, cast(b, x, SARD_BFLOAT16), SARD_FLOAT32);
    const provider *cpu;
    bool rounds = getenv("SARD_ISA") && cpu_provider_open(&cpu, NULL) == SARD_OK &&
                  cpu_rounds_to_bfloat16(cpu, b->owner->module);
    rounding_kernels += rounds;
    value *weights = cast(b, random_codes(b, SARD_BFLOAT16, 2, shape), SARD_FLOAT32);
    value *y = build(b, &op_gemm,
                     VALUES(rounds ? x : rounded, weights, random_constant(b, 1, &c->columns)),
                     WITH(SET_INT("transB", c->flips)));
    return BUILD(b, op_abs, c->depth == c->columns ? BUILD(b, op_add, y, x) : y);
}

static void bfloat16_products(void **state) {
    (void)state;
    static const bfloat16_case cases[] = {
        {1, 1, false, true}, {75, 75, true, true}, {38, 147, false, true}, {300, 200, false, true}};
    for (const bfloat16_case *c = cases; c < cases + COUNT_OF(cases); c++)
        for (int64_t rows = 1; rows <= 23; rows = 2 * rows + 3)
            assert_like_plain(make_bfloat16_product, c, 2, (int64_t[]){rows, c->depth},
                              "gemm_bfloat16|gemm_weight_only|gemm_widened");
    const provider *best;
    assert_int_equal(cpu_provider_open(&best, NULL), SARD_OK);
    print_message("%d graphs took bfloat16 products\n", rounding_kernels);
    assert_int_equal(rounding_kernels > 0, KERNELS(bfloat16, best)->multiply != NULL);
    assert_like_plain(make_bfloat16_product, &(bfloat16_case){.depth = 40, .columns = 9}, 2,
                      (int64_t[]){1, 40}, "gemm_weight_only");
}

/* One step of an LSTM from a given state, with R as DynamicQuantizeLSTM's expansion gives it. */
static value *make_byte_lstm(builder *b, value *x, const void *settings) {
    sard_type type = *(const sard_type *)settings;
    int64_t size = x->facts.shape[2], numbers[] = {1, 4 * size, 1}, shape[] = {1, 4 * size, size};
    value *scales = random_constant(b, 3, numbers);
    for (int64_t i = 0; i < 4 * size; i++)
        ((float *)scales->facts.data)[i] /= 2048;
    value *r =
        build(b, &op_dequantize_linear,
              VALUES(random_codes(b, type, 3, shape), scales, random_codes(b, type, 3, numbers)),
              WITH(SET_INT("axis", 2), SET_INT("block_size", size)));
    return build(b, &op_lstm,
                 VALUES(x, random_constant(b, 3, shape), r,
                        random_constant(b, 2, (int64_t[]){1, 8 * size}), NULL, x),
                 WITH(SET_INT("hidden_size", size)));
}

static void byte_gates(void **state) {
    (void)state;
    static const sard_type types[] = {SARD_INT8, SARD_UINT8};
    for (const sard_type *type = types; type < types + COUNT_OF(types); type++)
        assert_like_plain(make_byte_lstm, type, 3, (int64_t[]){1, 3, 37}, "recurrent_bytes");
}

/* Each block of the input holds whole numbers up to 127, so rounding it to 8 bits changes nothing.
 */
static value *whole_numbers(builder *b, value *x) {
    x = BUILD(b, op_round, BUILD(b, op_mul, x, build_scalar(b, SARD_FLOAT32, 400)));
    return BUILD(b, op_clip, x, build_scalar(b, SARD_FLOAT32, -127),
                 build_scalar(b, SARD_FLOAT32, 127));
}

typedef struct nbits_case {
    int64_t bits, block_size;
    bool has_zero_points;
    sard_type scale_type;
} nbits_case;

static value *nbits_product(builder *b, value *x, const nbits_case *c) {
    int64_t shape[] = {75, divide_up(93, c->block_size), c->block_size * c->bits / 8};
    int64_t zero_shape[] = {75, divide_up(shape[1] * c->bits, 8)};
    value *scales = random_constant(b, 2, shape);
    for (float *scale = scales->facts.data, *end = scale + 75 * shape[1];
         c->scale_type != SARD_FLOAT32 && scale < end; scale++)
        *scale = minifloat_decode(c->scale_type, minifloat_encode(c->scale_type, *scale, false));
    value *zeros = c->has_zero_points ? random_codes(b, SARD_UINT8, 2, zero_shape) : NULL;
    return build(b, &op_mat_mul_nbits,
                 VALUES(x, random_codes(b, SARD_UINT8, 3, shape), scales, zeros),
                 WITH(SET_INT("K", 93), SET_INT("N", 75), SET_INT("bits", c->bits),
                      SET_INT("block_size", c->block_size), SET_INT("accuracy_level", 4)));
}

static value *make_gated_product(builder *b, value *x, const void *settings) {
    x = whole_numbers(b, x);
    return BUILD(b, op_mul, BUILD(b, op_relu, nbits_product(b, x, settings)),
                 nbits_product(b, x, settings));
}

static void nbits_in_integers(void **state) {
    (void)state;
    static const nbits_case cases[] = {
        {4, 32, false, SARD_BFLOAT16}, {4, 16, true, SARD_FLOAT16}, {2, 64, true, SARD_FLOAT32},
        {8, 64, false, SARD_FLOAT16},  {8, 16, true, SARD_FLOAT32},
    };
    for (const nbits_case *c = cases; c < cases + COUNT_OF(cases); c++)
        for (int64_t rows = 1; rows <= 31; rows = 4 * rows + 3)
            assert_like_plain(make_gated_product, c, 2, (int64_t[]){rows, 93},
                              c->bits == 8 ? "gemm_bytes" : "gemm_nibbles");
}

/* RMSNormalization with its residual, and then RotaryEmbedding. */
static value *make_rotation(builder *b, value *x, const void *settings) {
    value *sum = BUILD(b, op_add, x, BUILD(b, op_softmax, x));
    x = BUILD(b, op_rms_normalization, sum, random_constant(b, 1, (int64_t[]){90}));
    int64_t table[] = {1, 5, 21};
    return build(b, &op_rotary_embedding,
                 VALUES(x, random_constant(b, 3, table), random_constant(b, 3, table)),
                 WITH(SET_INT("num_heads", 2), SET_INT("rotary_embedding_dim", 42),
                      SET_INT("interleaved", *(const int64_t *)settings)));
}

static void rotary_embedding(void **state) {
    (void)state;
    for (int64_t interleaved = 0; interleaved < 2; interleaved++)
        assert_like_plain(make_rotation, &interleaved, 3, (int64_t[]){2, 5, 90},
                          "rotary_embedding");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integer_convolutions), cmocka_unit_test(integer_products),
        cmocka_unit_test(narrow_weights),       cmocka_unit_test(nbits_in_integers),
        cmocka_unit_test(bfloat16_products),    cmocka_unit_test(byte_gates),
        cmocka_unit_test(rotary_embedding)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
