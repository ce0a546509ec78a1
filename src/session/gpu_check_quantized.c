/* The self-check's graphs for quantised models. No input lies near a tie between two codes unless
 * the arithmetic is exact, since OpenCL lets a division be slightly wrong. */
#include "session/gpu_check_quantized.h"

#include "ops/core/compose.h"

static value *random_codes(builder *b, sard_type type, const int64_t *shape, int64_t rank) {
    value *constant = build_constant(b, type, (int)rank, shape, NULL);
    if (constant)
        fill_randomly(&constant->facts, (uint32_t)constant->id + 1);
    return constant;
}

static value *number(builder *b, double real) {
    return build_scalar(b, SARD_FLOAT32, real);
}

static value *convolve_bytes(builder *b, value *x, int64_t outputs, int64_t groups) {
    value *step = number(b, 0x1p-7), *zero = build_scalar(b, SARD_UINT8, 100);
    value *weights = random_codes(b, SARD_INT8, LIST(outputs, x->facts.shape[1] / groups, 3, 3));
    value *bias = random_codes(b, SARD_INT32, LIST(outputs, 1, 1));
    value *y = BUILD(b, op_quantize_linear, x, step, zero);
    const int64_t pads[] = {1, 1, 1, 1};
    y = build(b, &op_conv_integer, VALUES(y, weights, zero),
              WITH(SET_INTS("pads", pads, 4), SET_INT("group", groups)));
    y = compose_cast(b, BUILD(b, op_add, y, bias), SARD_FLOAT32);
    y = BUILD(b, op_mul, y, number(b, groups > 1 ? 0x1p-16 : 0x1p-19));
    return BUILD(b, op_dequantize_linear, BUILD(b, op_quantize_linear, y, step, zero), step, zero);
}

value *make_integer_conv(builder *b, value *x) {
    return convolve_bytes(b, x, 24, 1);
}

value *make_integer_depthwise(builder *b, value *x) {
    return convolve_bytes(b, x, x->facts.shape[1], x->facts.shape[1]);
}

/* The input becomes whole numbers that span 255, and is multiplied by its own transpose. */
value *make_dynamic_mat_mul(builder *b, value *x) {
    value *whole = BUILD(b, op_round, BUILD(b, op_mul, x, number(b, 200))), *parts[3] = {0};
    value *low = number(b, -100), *high = number(b, 155);
    whole = BUILD(b, op_clip, whole, low, high);
    build_node(b, &op_dynamic_quantize_linear, VALUES(whole), NULL, parts, 3);
    value *transposed = BUILD(b, op_transpose, parts[0]);
    value *sums = BUILD(b, op_mat_mul_integer, parts[0], transposed, parts[2], parts[2]);
    return BUILD(b, op_mul, compose_cast(b, sums, SARD_FLOAT32), parts[1]);
}

value *make_mat_mul_nbits(builder *b, value *x) {
    int64_t depth = x->facts.shape[1], blocks = depth / 32, columns = 20;
    value *weights = random_codes(b, SARD_UINT8, LIST(columns, blocks, 16));
    value *scales = random_codes(b, x->facts.type, LIST(columns, blocks));
    value *zero_points = random_codes(b, SARD_UINT8, LIST(columns, divide_up(blocks, 2)));
    return build(b, &op_mat_mul_nbits, VALUES(x, weights, scales, zero_points),
                 WITH(SET_INT("K", depth), SET_INT("N", columns), SET_INT("block_size", 32)));
}

/* The host would widen the rows of a smaller table ahead of the run. */
value *make_embedding(builder *b, value *x) {
    int64_t rows = 130, length = x->facts.shape[1];
    value *table = random_codes(b, SARD_UINT8, LIST(rows, length / 2));
    value *scales = random_codes(b, x->facts.type, LIST(rows, length / 32));
    value *indices = INTS(b, 77, 0, -1);
    return BUILD(b, op_add, x,
                 build(b, &op_gather_block_quantized, VALUES(table, indices, scales),
                       WITH(SET_INT("block_size", 32))));
}
