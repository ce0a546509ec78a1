#include "session/gpu_check_cases.h"

#include "gpu/tactics/tactic.h"
#include "ops/core/registry.h"
#include "session/gpu_check_quantized.h"

void fill_randomly(const tensor *t, uint32_t seed) {
    double range = type_is_float(t->type) ? 1 : 128;
    for (int64_t i = 0, count = tensor_count(t); i < count; i++) {
        seed = seed * 1664525U + 1013904223U;
        elements_write_float64(t->type, t->data, i, 1, &(double){(seed * 0x1p-31 - 1) * range});
    }
}

static value *random_constant(builder *b, const value *like, int rank, const int64_t *shape) {
    value *constant = build_constant(b, like->facts.type, rank, shape, NULL);
    if (constant)
        fill_randomly(&constant->facts, (uint32_t)constant->id + 1);
    return constant;
}

#define LIST(...)                                                                                  \
    (const int64_t[]) {                                                                            \
        __VA_ARGS__                                                                                \
    }
#define RANDOM(b, like, ...)                                                                       \
    random_constant(b, like, (int)COUNT_OF((LIST(__VA_ARGS__))), LIST(__VA_ARGS__))

/* An activation that hides no error, unlike Relu. */
static value *activate(builder *b, value *x) {
    return build(b, &op_leaky_relu, VALUES(x), WITH(SET_FLOAT("alpha", 0.5F)));
}

static value *make_mat_mul(builder *b, value *x) {
    value *weights = RANDOM(b, x, x->facts.shape[x->facts.rank - 1], 120);
    value *bias = RANDOM(b, x, 120), *product = BUILD(b, op_mat_mul, x, weights);
    return activate(b, BUILD(b, op_add, product, bias));
}

static value *convolve(builder *b, value *x, int64_t outputs, int64_t groups) {
    value *weights = RANDOM(b, x, outputs, x->facts.shape[1] / groups, 3, 3);
    value *bias = RANDOM(b, x, outputs);
    const int64_t pads[] = {1, 1, 1, 1};
    return activate(b, build(b, &op_conv, VALUES(x, weights, bias),
                             WITH(SET_INTS("pads", pads, 4), SET_INT("group", groups))));
}

static value *make_conv(builder *b, value *x) {
    return convolve(b, x, 120, 1);
}

/* Both libraries can fuse this activation. */
static value *add_gelu(builder *b, value *x) {
    return build(b, &op_gelu, VALUES(x), WITH(SET_TEXT("approximate", "tanh")));
}

static value *make_fused_gemm(builder *b, value *x) {
    value *weights = RANDOM(b, x, x->facts.shape[1], 24), *bias = RANDOM(b, x, 24);
    return add_gelu(b, BUILD(b, op_gemm, x, weights, bias));
}

static value *make_fused_conv(builder *b, value *x) {
    value *weights = RANDOM(b, x, 16, x->facts.shape[1], 2, 2), *bias = RANDOM(b, x, 16);
    return add_gelu(b, BUILD(b, op_conv, x, weights, bias));
}

static value *make_depthwise(builder *b, value *x) {
    return convolve(b, x, x->facts.shape[1], x->facts.shape[1]);
}

static value *make_pool(builder *b, value *x) {
    const int64_t window[] = {3, 2};
    return build(b, &op_average_pool, VALUES(x), WITH(SET_INTS("kernel_shape", window, 2)));
}

static value *make_conv_transpose(builder *b, value *x) {
    value *weights = RANDOM(b, x, x->facts.shape[1], 6, 3, 3), *bias = RANDOM(b, x, 6);
    const int64_t strides[] = {2, 2};
    return activate(b, build(b, &op_conv_transpose, VALUES(x, weights, bias),
                             WITH(SET_INTS("strides", strides, 2))));
}

static value *make_pad(builder *b, value *x) {
    value *pads = build_ints(b, LIST(1, 2, 3, 0), 4);
    return build(b, &op_pad, VALUES(x, pads), WITH(SET_TEXT("mode", "reflect")));
}

static value *make_resize(builder *b, value *x) {
    value *scales = build_constant(b, SARD_FLOAT32, 1, LIST(2), (const float[]){1.5F, 2});
    return build(b, &op_resize, VALUES(x, NULL, scales), WITH(SET_TEXT("mode", "linear")));
}

/* The grid is float32 for both types, since rounding it would move the samples. */
static value *make_grid_sample(builder *b, value *x) {
    value *grid = build_constant(b, SARD_FLOAT32, 4, LIST(x->facts.shape[0], 3, 5, 2), NULL);
    if (grid)
        fill_randomly(&grid->facts, 1);
    return BUILD(b, op_grid_sample, x, grid);
}

static value *make_roi_align(builder *b, value *x) {
    const double corners[] = {0, 1, 5, 4, 2.5, 0.5, 6, 8};
    value *regions = build_constant(b, x->facts.type, 2, LIST(2, 4), NULL);
    if (regions)
        elements_write_float64(x->facts.type, regions->facts.data, 0, COUNT_OF(corners), corners);
    value *indices = build_ints(b, LIST(1, 0), 2);
    return build(b, &op_roi_align, VALUES(x, regions, indices),
                 WITH(SET_INT("output_height", 2), SET_INT("output_width", 3)));
}

/* The offsets are eighths, which every type holds exactly. */
static value *make_deform_conv(builder *b, value *x) {
    value *weights = RANDOM(b, x, 5, x->facts.shape[1], 2, 2);
    value *offsets = build_constant(b, x->facts.type, 4, LIST(1, 8, 2, 3), NULL);
    for (int i = 0; offsets && i < 48; i++)
        elements_write_float64(x->facts.type, offsets->facts.data, i, 1,
                               &(double){(i * 7 % 19 - 9) / 8.0});
    return BUILD(b, op_deform_conv, x, weights, offsets);
}

static value *make_stft(builder *b, value *x) {
    return BUILD(b, op_stft, x, build_scalar(b, SARD_INT64, 7), RANDOM(b, x, 24));
}

static value *make_reverse_sequence(builder *b, value *x) {
    return BUILD(b, op_reverse_sequence, x, build_ints(b, LIST(5, 0, 2), 3));
}

static value *make_linear_attention(builder *b, value *x) {
    int64_t tokens = x->facts.shape[1];
    value *keys = RANDOM(b, x, 1, tokens, 18), *values = RANDOM(b, x, 1, tokens, 5);
    value *decay = RANDOM(b, x, 1, tokens, 1), *beta = RANDOM(b, x, 1, tokens, 1),
          *outputs[2] = {0};
    build_node(b, &op_linear_attention, VALUES(x, keys, values, NULL, decay, beta),
               WITH(SET_INT("q_num_heads", 2), SET_INT("kv_num_heads", 1)), outputs, 2);
    return outputs[0];
}

static value *make_reduce(builder *b, value *x) {
    return BUILD(b, op_global_average_pool, x);
}

static value *make_softmax(builder *b, value *x) {
    return BUILD(b, op_softmax, x);
}

static value *make_layer_norm(builder *b, value *x) {
    value *scale = RANDOM(b, x, x->facts.shape[1]), *bias = RANDOM(b, x, x->facts.shape[1]);
    value *residual = random_constant(b, x, x->facts.rank, x->facts.shape);
    return BUILD(b, op_layer_normalization, BUILD(b, op_add, x, residual), scale, bias);
}

static value *make_normalize(builder *b, value *x) {
    value *scale = RANDOM(b, x, x->facts.shape[1]), *bias = RANDOM(b, x, x->facts.shape[1]);
    return BUILD(b, op_instance_normalization, x, scale, bias);
}

static value *make_channels(builder *b, value *x) {
    return build(b, &op_lrn, VALUES(x), WITH(SET_INT("size", 3), SET_FLOAT("alpha", 2)));
}

static value *make_arg_max(builder *b, value *x) {
    return build(b, &op_arg_max, VALUES(x), WITH(SET_INT("axis", 1)));
}

static value *make_scan(builder *b, value *x) {
    return BUILD(b, op_cum_sum, x, build_scalar(b, SARD_INT64, 1));
}

static value *make_top_k(builder *b, value *x) {
    value *outputs[2] = {0};
    build_node(b, &op_top_k, VALUES(x, build_ints(b, LIST(5), 1)), NULL, outputs, 2);
    return outputs[0];
}

static value *make_scatter(builder *b, value *x) {
    value *indices = build_constant(b, SARD_INT64, 2, LIST(3, 1), LIST(4, 0, -3));
    value *updates = RANDOM(b, x, 3, x->facts.shape[1]);
    return build(b, &op_scatter_nd, VALUES(x, indices, updates),
                 WITH(SET_TEXT("reduction", "add")));
}

static value *make_triangle(builder *b, value *x) {
    return BUILD(b, op_trilu, x);
}

static value *make_recurrent(builder *b, value *x) {
    value *w = RANDOM(b, x, 1, 72, x->facts.shape[2]), *r = RANDOM(b, x, 1, 72, 18);
    return BUILD(b, op_lstm, x, w, r);
}

static value *make_attention(builder *b, value *x) {
    value *keys = random_constant(b, x, x->facts.rank, x->facts.shape);
    value *values = random_constant(b, x, x->facts.rank, x->facts.shape);
    return build(b, &op_attention, VALUES(x, keys, values), WITH(SET_INT("is_causal", 1)));
}

/* Two samples of different lengths continue a cache. The input packs four heads of queries, and two
 * each of keys and values. */
static value *make_cached_attention(builder *b, value *x) {
    int64_t size = x->facts.shape[2] / 8;
    value *last_keys = build_constant(b, SARD_INT32, 1, LIST(2), (const int32_t[]){139, 20});
    value *keys = RANDOM(b, x, 2, 2, 150, size), *values = RANDOM(b, x, 2, 2, 150, size);
    value *cosines = RANDOM(b, x, 150, size / 2), *sines = RANDOM(b, x, 150, size / 2);
    value *sinks = RANDOM(b, x, 4), *total = build_scalar(b, SARD_INT32, 140);
    return build(
        b, &op_group_query_attention,
        VALUES(x, NULL, NULL, keys, values, last_keys, total, cosines, sines, NULL, NULL, sinks),
        WITH(SET_INT("num_heads", 4), SET_INT("kv_num_heads", 2), SET_INT("do_rotary", 1),
             SET_INT("local_window_size", 40)));
}

static value *make_tensor_scatter(builder *b, value *x) {
    value *cache = RANDOM(b, x, 2, 7, x->facts.shape[2]);
    return BUILD(b, op_tensor_scatter, cache, x, build_ints(b, LIST(0, 4), 2));
}

static value *make_elementwise(builder *b, value *x) {
    value *factors = RANDOM(b, x, x->facts.shape[1]), *product = BUILD(b, op_mul, x, factors);
    return BUILD(b, op_tanh, product);
}

static value *make_map(builder *b, value *x) {
    value *limits = RANDOM(b, x, x->facts.shape[1]), *is_less = BUILD(b, op_less, x, limits);
    return BUILD(b, op_where, is_less, x, limits);
}

static value *make_gather(builder *b, value *x) {
    value *indices = build_ints(b, LIST(4, 0, -1), 3);
    return BUILD(b, op_gather, x, indices);
}

static value *make_concat(builder *b, value *x) {
    value *tail = RANDOM(b, x, x->facts.shape[0], 5);
    return build(b, &op_concat, VALUES(x, tail), WITH(SET_INT("axis", 1)));
}

enum {
    MMA = 1 << TACTIC_MMA,
    CUBLASLT = 1 << TACTIC_CUBLASLT,
    CUDNN = 1 << TACTIC_CUDNN
};

/* The kernels that move data come first, since the later cases use them too. */
static const check_case cases[] = {
    {.name = "Concat", .make = make_concat, .shape = {7, 33}},
    {.name = "Gather", .make = make_gather, .shape = {7, 33}},
    {.name = "Mul and Tanh", .make = make_elementwise, .shape = {7, 33}},
    {.name = "Less and Where", .make = make_map, .shape = {7, 33}},
    {.name = "GlobalAveragePool", .make = make_reduce, .shape = {2, 40, 7, 7}},
    {.name = "Softmax", .make = make_softmax, .shape = {5, 300}},
    {.name = "Add and LayerNormalization", .make = make_layer_norm, .shape = {5, 96}},
    {.name = "InstanceNormalization", .make = make_normalize, .shape = {2, 3, 96}},
    {.name = "LRN", .make = make_channels, .shape = {2, 5, 3}},
    {.name = "ArgMax", .make = make_arg_max, .shape = {5, 40}},
    {.name = "CumSum", .make = make_scan, .shape = {5, 40}},
    {.name = "TopK", .make = make_top_k, .shape = {5, 40}},
    {.name = "ScatterND", .make = make_scatter, .shape = {7, 33}},
    {.name = "Trilu", .make = make_triangle, .shape = {7, 33}},
    {.name = "AveragePool", .make = make_pool, .shape = {2, 12, 9, 7}},
    {.name = "a depthwise Conv", .make = make_depthwise, .shape = {2, 12, 9, 7}},
    {.name = "a depthwise ConvInteger",
     .make = make_integer_depthwise,
     .shape = {1, 6, 3, 5},
     .is_quantized = true},
    {.name = "ConvInteger",
     .make = make_integer_conv,
     .shape = {1, 32, 3, 4},
     .is_quantized = true,
     .tries_variants = true,
     .skipped_variants = ~(1U << 1 | 1U << 2 | 1U << 7),
     .tactics = MMA},
    {.name = "MatMulInteger",
     .make = make_dynamic_mat_mul,
     .shape = {9, 21},
     .is_quantized = true,
     .tactics = MMA},
    {.name = "MatMulNBits of one row", .make = make_mat_mul_nbits, .shape = {1, 96}},
    {.name = "MatMulNBits of few rows", .make = make_mat_mul_nbits, .shape = {3, 96}},
    {.name = "MatMulNBits",
     .make = make_mat_mul_nbits,
     .shape = {19, 64},
     .tries_variants = true,
     .skipped_variants = ~(1U << 2 | 1U << 4),
     .tactics = MMA},
    {.name = "GatherBlockQuantized", .make = make_embedding, .shape = {3, 64}},
    {.name = "a MatMul of one row", .make = make_mat_mul, .shape = {1, 140}},
    {.name = "Attention",
     .make = make_attention,
     .shape = {1, 2, 70, 32},
     .tries_bfloat16 = true,
     .tactics = MMA | CUDNN},
    {.name = "Attention with large heads",
     .make = make_attention,
     .shape = {1, 1, 70, 80},
     .tries_bfloat16 = true,
     .tactics = MMA},
    {.name = "TensorScatter", .make = make_tensor_scatter, .shape = {2, 3, 5}},
    {.name = "GroupQueryAttention of a token", .make = make_cached_attention, .shape = {2, 1, 640}},
    {.name = "GroupQueryAttention",
     .make = make_cached_attention,
     .shape = {2, 9, 128},
     .tactics = MMA},
    {.name = "MatMul", .make = make_mat_mul, .shape = {67, 40}, .tactics = MMA | CUBLASLT},
    {.name = "LSTM", .make = make_recurrent, .shape = {3, 2, 5}},
    {.name = "Conv", .make = make_conv, .shape = {2, 8, 7, 6}, .tactics = MMA | CUDNN},
    {.name = "Gemm and Gelu",
     .make = make_fused_gemm,
     .shape = {9, 16},
     .tries_fusion = true,
     .tactics = CUBLASLT},
    {.name = "Conv and Gelu",
     .make = make_fused_conv,
     .shape = {1, 8, 4, 4},
     .tries_fusion = true,
     .tactics = CUDNN},
    {.name = "ConvTranspose", .make = make_conv_transpose, .shape = {1, 8, 3, 4}},
    {.name = "Pad", .make = make_pad, .shape = {7, 33}},
    {.name = "Resize", .make = make_resize, .shape = {7, 33}},
    {.name = "GridSample", .make = make_grid_sample, .shape = {2, 6, 9, 7}},
    {.name = "RoiAlign", .make = make_roi_align, .shape = {2, 6, 9, 7}},
    {.name = "DeformConv", .make = make_deform_conv, .shape = {1, 6, 3, 4}},
    {.name = "STFT", .make = make_stft, .shape = {2, 40}},
    {.name = "ReverseSequence", .make = make_reverse_sequence, .shape = {5, 3, 7}},
    {.name = "LinearAttention", .make = make_linear_attention, .shape = {1, 2, 36}},
    {.name = "a large MatMul", .make = make_mat_mul, .shape = {1, 128, 40}, .fills_device = true},
    {.name = "a large Conv", .make = make_conv, .shape = {1, 8, 8, 16}, .fills_device = true},
    {.name = "a deep MatMul",
     .make = make_mat_mul,
     .shape = {5, 264},
     .tries_bfloat16 = true,
     .tries_variants = true,
     .tactics = MMA},
    {.name = "a Conv of 15 channels",
     .make = make_conv,
     .shape = {1, 15, 4, 5},
     .tries_bfloat16 = true,
     .tries_variants = true,
     .tactics = MMA},
};

const check_case *gpu_check_case(size_t number) {
    return number < COUNT_OF(cases) ? &cases[number] : NULL;
}
