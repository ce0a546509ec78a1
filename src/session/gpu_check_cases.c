/* Small graphs that together launch every GPU kernel, run on the device and on the CPU. */
#include "cpu/cpu.h"
#include "gpu/gpu.h"
#include "gpu/tactics/choices.h"
#include "ops/core/builder.h"
#include "ops/core/registry.h"
#include "plan/run/executor.h"
#include "session/gpu_check.h"
#include "session/gpu_check_quantized.h"

#include <math.h>

/* The cases ---------------------------------------------------------------------------------- */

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

typedef struct check_case {
    const char *name;
    value *(*make)(builder *b, value *x);
    int64_t shape[4]; /* of the input; a shorter one ends with 0 */
    /* The large tiles run only where they fill the device, so the first axis is then multiplied by
     * its number of processors. */
    bool fills_device;
    bool tries_bfloat16;       /* for kernels that are compiled once for each type */
    bool is_quantized;         /* it rounds its input to bytes, so it runs only in float32 */
    bool tries_variants;       /* every tile of the tactic `mma`, with the depth whole and split */
    bool tries_fusion;         /* the library's first variant that fuses the activation */
    unsigned skipped_variants; /* a bit for each that has no kernel of its own */
    unsigned tactics;          /* a bit for each that is tried after the tiled kernel */
} check_case;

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

/* Running them ------------------------------------------------------------------------------- */

typedef struct checker {
    const gpu_device *gpu;
    const provider *const *providers; /* the GPU's, the CPU's and NULL */
    unsigned excluded_tactics;
    bool differs;
    sard_error *error;

    /* These describe the present case. The CPU computes `expected` in float32 for every type. */
    const check_case *current;
    tensor input, expected;
    program *prepared;
} checker;

static sard_status build_case(const checker *c, module *unit) {
    graph *g = unit->main = graph_create(unit, "self-check", 1);
    if (!g || !(g->inputs = arena_array(&unit->memory, 1, sizeof(value *))) ||
        !(g->inputs[0] = graph_add_value(g, "x")))
        return fail_memory(c->error);
    g->input_count = 1;
    g->inputs[0]->facts.type = c->input.type;
    tensor_set_shape(&g->inputs[0]->facts, c->input.rank, c->input.shape);
    builder b = {.owner = g, .name = "self-check", .error = c->error};
    node_set_input(g->results, 0, c->current->make(&b, g->inputs[0]));
    return b.status;
}

static void release_program(checker *c) {
    program_destroy(c->prepared);
    c->prepared = NULL;
    tensor_release(&c->input);
}

/* Replaces the input and the program. Nothing is autotuned, which would hide a wrong tactic. */
static sard_status prepare(checker *c, sard_type type, const provider *const *providers) {
    release_program(c);
    const int64_t *shape = c->current->shape;
    c->input = (tensor){.type = type};
    tensor_set_shape(&c->input, shape[3] ? 4 : shape[2] ? 3 : 2, shape);
    c->input.shape[0] *= c->current->fills_device ? c->gpu->processors : 1;
    TRY(tensor_allocate(&c->input, NULL, c->error));
    fill_randomly(&c->input, 0);
    module *unit = module_create(NULL);
    sard_status status = unit ? build_case(c, unit) : fail_memory(c->error);
    if (status != SARD_OK) {
        module_destroy(unit);
        return status;
    }
    program_options options = {.providers = providers, .fuses = true};
    return program_create(unit, &options, &c->prepared, c->error);
}

/* Gives the result as a dense float32 tensor, which the caller releases also on failure. */
static sard_status run(checker *c, tensor *result) {
    thread_pool pool = {.threads = 1};
    profile log = {0};
    executor *runner;
    TRY(executor_create(c->prepared, &pool, &log, &runner, c->error));
    tensor output = {0}, dense = {0};
    sard_status status =
        executor_run(runner, (const tensor *[]){&c->input}, NULL, &output, c->error);
    if (status == SARD_OK)
        status = tensor_clone(&dense, &output, NULL, c->error);
    tensor_release(&output);
    executor_destroy(runner);
    TRY(status);
    *result = (tensor){.type = SARD_FLOAT32};
    tensor_set_shape(result, dense.rank, dense.shape);
    status = tensor_allocate(result, NULL, c->error);
    if (status == SARD_OK)
        elements_convert(SARD_FLOAT32, result->data, dense.type, dense.data, tensor_count(&dense));
    tensor_release(&dense);
    return status;
}

/* The tolerance is relative to the largest expected element. NaN never passes. */
static sard_status compare(checker *c, const tensor *actual) {
    const float *got = actual->data, *wanted = c->expected.data;
    int64_t count = tensor_count(&c->expected);
    float largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fabsf(wanted[i]) > largest ? fabsf(wanted[i]) : largest;
    float tolerance = largest * (c->input.type == SARD_FLOAT32   ? 1e-4F
                                 : c->input.type == SARD_FLOAT16 ? 5e-3F
                                                                 : 4e-2F);
    for (int64_t i = 0; i < count; i++) {
        if (!(fabsf(got[i] - wanted[i]) <= tolerance)) {
            c->differs = true;
            return fail(c->error, SARD_PROVIDER_ERROR,
                        "element %" PRId64 " is %g, but the CPU gives %g", i, got[i], wanted[i]);
        }
    }
    return SARD_OK;
}

static sard_status check_tactic(checker *c, tactic_number tactic, int variant) {
    gpu_force_tactic(c->prepared, tactic, variant);
    tensor actual = {0};
    sard_status status = run(c, &actual);
    if (status == SARD_OK)
        status = compare(c, &actual);
    tensor_release(&actual);
    if (status != SARD_OK)
        error_prefix(c->error, "%s in %s%s%s", c->current->name, sard_type_name(c->input.type),
                     c->current->tactics ? " on the tactic " : "",
                     c->current->tactics ? tactic_names[tactic] : "");
    return status;
}

/* The first variant of `mma` only chooses among the others. */
static sard_status check_variants(checker *c, tactic_number tactic) {
    if (c->current->tries_fusion)
        return check_tactic(c, tactic, c->gpu->tactics[tactic]->first_fused_variant);
    if (tactic != TACTIC_MMA || !c->current->tries_variants)
        return check_tactic(c, tactic, 0);
    for (int variant = 1; variant < c->gpu->tactics[tactic]->variant_count; variant++)
        if (!(c->current->skipped_variants >> variant & 1))
            TRY(check_tactic(c, tactic, variant));
    return SARD_OK;
}

static sard_status check_type(checker *c, sard_type type) {
    TRY(prepare(c, type, c->providers));
    TRY(check_tactic(c, TACTIC_TILED, 0));
    unsigned others = c->gpu->tactics ? c->current->tactics & ~c->excluded_tactics : 0;
    for (int tactic = 0; tactic < TACTIC_COUNT; tactic++)
        if (others >> tactic & 1 &&
            (tactic != TACTIC_MMA || type != SARD_FLOAT32 || c->current->is_quantized))
            TRY(check_variants(c, tactic));
    return SARD_OK;
}

static sard_status check_current_case(checker *c) {
    TRY(prepare(c, SARD_FLOAT32, c->providers + 1));
    TRY(run(c, &c->expected));
    TRY(check_type(c, SARD_FLOAT32));
    if (!c->current->is_quantized)
        TRY(check_type(c, SARD_FLOAT16));
    return c->current->tries_bfloat16 ? check_type(c, SARD_BFLOAT16) : SARD_OK;
}

sard_status gpu_check_run_cases(const gpu_device *gpu, unsigned excluded_tactics, bool *differs,
                                sard_error *error) {
    provider accelerator;
    const provider *providers[3] = {&accelerator};
    TRY(gpu_provider_open(gpu, &accelerator, error));
    tactic_table forced = {0};
    accelerator.tactics = gpu->tactics ? &forced : NULL;
    TRY(cpu_provider_open(&providers[1], error));
    checker c = {
        .gpu = gpu, .providers = providers, .excluded_tactics = excluded_tactics, .error = error};
    sard_status status = SARD_OK;
    for (size_t i = 0; status == SARD_OK && i < COUNT_OF(cases); i++) {
        c.current = &cases[i];
        status = check_current_case(&c);
        release_program(&c);
        tensor_release(&c.expected);
    }
    *differs = c.differs;
    return status;
}
