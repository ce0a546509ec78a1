/* Attention and the product of one row, at sizes that end in the middle of a vector and a panel. */
#include "against_plain.h"
#include "testing.h"

typedef struct attention_case {
    int64_t queries, keys, depth;
} attention_case;

/* The input is both the keys and the values, so that they are read from exactly sized memory. */
static value *make_spelled_out(builder *b, value *x, const void *settings) {
    const attention_case *c = settings;
    value *queries = random_constant(b, 4, (int64_t[]){1, 2, c->queries, c->depth});
    value *keys =
        build(b, &op_transpose, VALUES(x), WITH(SET_INTS("perm", ((int64_t[]){0, 1, 3, 2}), 4)));
    value *scores = BUILD(b, op_mat_mul, queries, keys);
    scores = BUILD(b, op_add, scores, random_constant(b, 2, (int64_t[]){c->queries, c->keys}));
    return BUILD(b, op_mat_mul, BUILD(b, op_softmax, scores), x);
}

static value *make_operator(builder *b, value *x, const void *settings) {
    const attention_case *c = settings;
    value *queries = random_constant(b, 4, (int64_t[]){1, 4, c->queries, c->depth});
    value *mask = build_constant(b, SARD_BOOL, 2, (int64_t[]){c->queries, c->keys}, NULL);
    assert_non_null(mask);
    for (int64_t i = 0; i < c->queries * c->keys; i++)
        ((uint8_t *)mask->facts.data)[i] = i % 5 != 3;
    return build(b, &op_attention, VALUES(queries, x, x, mask), WITH(SET_INT("is_causal", 1)));
}

static value *through_float16(builder *b, value *x) {
    x = build(b, &op_cast, VALUES(x), WITH(SET_INT("to", SARD_FLOAT16)));
    return build(b, &op_cast, VALUES(x), WITH(SET_INT("to", SARD_FLOAT32)));
}

static value *make_half_cache(builder *b, value *x, const void *settings) {
    const attention_case *c = settings;
    value *queries = random_constant(b, 4, (int64_t[]){1, 6, c->queries, c->depth});
    value *keys = through_float16(b, x), *values = through_float16(b, x);
    return BUILD(b, op_attention, queries, keys, values);
}

static void attention(void **state) {
    (void)state;
    static const attention_case cases[] = {{1, 1, 1},   {1, 37, 19}, {2, 48, 150}, {5, 19, 7},
                                           {8, 70, 67}, {9, 70, 67}, {101, 150, 9}};
    for (const attention_case *c = cases; c < cases + COUNT_OF(cases); c++) {
        const int64_t shape[] = {1, 2, c->keys, c->depth};
        assert_like_plain(make_spelled_out, c, 4, shape, "attention");
        assert_like_plain(make_operator, c, 4, shape, "attention");
        assert_like_plain(make_half_cache, c, 4, shape, "attention");
    }
}

static value *make_row_product(builder *b, value *x, const void *settings) {
    int64_t columns = *(const int64_t *)settings;
    value *y = BUILD(b, op_mat_mul, x, random_constant(b, 2, (int64_t[]){11, columns}));
    return BUILD(b, op_tanh, BUILD(b, op_add, y, random_constant(b, 1, &columns)));
}

static void row_products(void **state) {
    (void)state;
    for (int64_t columns = 64; columns < 800; columns += 61)
        assert_like_plain(make_row_product, &columns, 2, (int64_t[]){1, 11}, "gemm");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(attention), cmocka_unit_test(row_products)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
