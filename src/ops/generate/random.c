/* RandomUniform, RandomNormal, their Like forms, Bernoulli and Multinomial. */
#include "ops/generate/random.h"

#include "base/os/machine.h"
#include "ops/elementwise/cast.h"

#include <math.h>

typedef struct random_parameters {
    int64_t dtype; /* 0 for the input's */
    int64_t sample_size;
    int_list shape;
    float seed, low, high, mean, scale;
} random_parameters;

/* SplitMix64's output function. */
static uint64_t scramble(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

static uint64_t stream_of(uint64_t seed, uint64_t run, uint64_t draw) {
    return scramble(seed + scramble(scramble(run) + draw));
}

static uint64_t unseeded_stream(random_state *state) {
    static atomic_uint_fast64_t calls;
    if (state->origin.has_seed) /* Inverted, so as not to repeat a node that has this seed. */
        return stream_of(~state->origin.seed, state->origin.run, state->unseeded_draws++);
    return scramble(scramble(scramble(++calls) ^ (uint64_t)process_id()) ^
                    (uint64_t)clock_nanoseconds());
}

typedef struct draw_count {
    const node *source;
    uint64_t draws;
} draw_count;

/* After NULL, return fail_memory(). */
static draw_count *count_of(table *counts, const node *n) {
    draw_count *count = table_find(counts, &n, sizeof(node *));
    if (count)
        return count;
    count = arena_copy(counts->memory, &(draw_count){.source = n}, sizeof *count);
    return count && table_put(counts, &count->source, sizeof(node *), count) ? count : NULL;
}

sard_status random_next_stream(const op_call *call, uint64_t *stream) {
    random_state *state = &call->runtime->random;
    const attribute *seed = node_attribute(call->node, "seed");
    if (!seed) {
        *stream = unseeded_stream(state);
        return SARD_OK;
    }
    draw_count *count = count_of(&state->draws_by_node, call->node);
    if (!count)
        return fail_memory(call->error);
    uint64_t bits = seed->kind == ATTRIBUTE_INT ? (uint64_t)seed->integer
                                                : hash_bytes(&seed->real, sizeof seed->real, 0);
    *stream = stream_of(bits, state->origin.run, count->draws++);
    return SARD_OK;
}

/* A fraction below 1 with this many bits, at most 53. */
static double fraction_at(uint64_t stream, int64_t position, int bits) {
    uint64_t number = scramble(stream + (uint64_t)(position + 1) * 0x9e3779b97f4a7c15U);
    return (double)(int64_t)(number >> (64 - bits) << (53 - bits)) * 0x1p-53;
}

double random_unit(uint64_t stream, int64_t position) {
    return fraction_at(stream, position, 53);
}

/* A definition's `detail`: `count` elements of the output, from an even `first` on. `numbers` has
 * room for one more if `count` is odd. */
typedef struct distribution {
    void (*draw)(const op_call *call, uint64_t stream, int64_t first, int64_t count,
                 double *numbers);
} distribution;

typedef struct draw_job {
    const op_call *call;
    uint64_t stream;
} draw_job;

static void draw_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const draw_job *job = arguments;
    const distribution *source = job->call->node->op->detail;
    const tensor *y = job->call->outputs[0];
    double numbers[256];
    for (int64_t count; begin < end; begin += count) {
        count = min_i64(COUNT_OF(numbers), end - begin);
        source->draw(job->call, job->stream, begin, count, numbers);
        elements_write_float64(y->type, y->data, begin, count, numbers);
    }
}

static sard_status random_compute(const op_call *call) {
    draw_job job = {.call = call};
    TRY(random_next_stream(call, &job.stream));
    parallel_ranges(call->runtime->pool, tensor_count(call->outputs[0]), 4096, draw_range, &job);
    return SARD_OK;
}

static sard_status random_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)memory;
    const random_parameters *given = parameters;
    if (node_attribute(n, "dtype"))
        TRY(expect_type_attribute("dtype", given->dtype, n->op->output_types[0], error));
    if (given->sample_size < 0)
        return fail(error, SARD_INVALID_MODEL, "sample_size is negative: %" PRId64,
                    given->sample_size);
    return shape_check((int)min_i64(given->shape.count, INT32_MAX), given->shape.items,
                       SARD_INVALID_MODEL, error);
}

static sard_status random_infer(const op_call *call) {
    const random_parameters *given = call->parameters;
    const tensor *x = op_input(call, 0);
    tensor *y = call->outputs[0];
    y->type = given->dtype || !x ? (sard_type)given->dtype : x->type;
    if (y->type != SARD_TYPE_UNKNOWN && !type_in(y->type, call->node->op->output_types[0]))
        return op_fail(call, "the input is %s, so dtype must name a floating-point type",
                       sard_type_name(y->type));
    if (x)
        return op_infer_same(call);
    tensor_set_shape(y, (int)given->shape.count, given->shape.items);
    return SARD_OK;
}

static void draw_uniform(const op_call *call, uint64_t stream, int64_t first, int64_t count,
                         double *numbers) {
    const random_parameters *given = call->parameters;
    /* Cut to the type's precision, so that rounding does not turn the fraction into 1. */
    sard_type type = call->outputs[0]->type;
    int bits = type == SARD_FLOAT64   ? 53
               : type == SARD_FLOAT32 ? 24
               : type == SARD_FLOAT16 ? 11
                                      : 8;
    for (int64_t i = 0; i < count; i++)
        numbers[i] =
            given->low + ((double)given->high - given->low) * fraction_at(stream, first + i, bits);
}

/* Marsaglia's polar method: a point in the unit disc gives two numbers. A point that misses the
 * disc is drawn again from another stream. */
static void draw_normal(const op_call *call, uint64_t stream, int64_t first, int64_t count,
                        double *numbers) {
    const random_parameters *given = call->parameters;
    for (int64_t i = 0; i < count; i += 2) {
        double square = 0;
        for (uint64_t own = stream; !(square > 0 && square < 1); own = scramble(own + 1)) {
            numbers[i] = 2 * random_unit(own, first + i) - 1;
            numbers[i + 1] = 2 * random_unit(own, first + i + 1) - 1;
            square = numbers[i] * numbers[i] + numbers[i + 1] * numbers[i + 1];
        }
    }
    for (int64_t i = 0; i < count; i += 2) {
        double square = numbers[i] * numbers[i] + numbers[i + 1] * numbers[i + 1];
        double factor = given->scale * sqrt(-2 * log(square) / square);
        numbers[i] = given->mean + factor * numbers[i];
        numbers[i + 1] = given->mean + factor * numbers[i + 1];
    }
}

static void draw_bernoulli(const op_call *call, uint64_t stream, int64_t first, int64_t count,
                           double *numbers) {
    const tensor *x = call->inputs[0];
    elements_read_float64(x->type, x->data, first, count, numbers);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = random_unit(stream, first + i) < numbers[i];
}

#define RANDOM(onnx_name, default_type, ...)                                                       \
    .name = (onnx_name), .outputs = {1, 1}, .flags = OP_ANY_RANK | OP_RANDOM,                      \
    .attributes =                                                                                  \
        (const attribute_rule[]){RULE(random_parameters, dtype, INT, .integer = (default_type)),   \
                                 RULE(random_parameters, seed, FLOAT), __VA_ARGS__},               \
    .setup = random_setup
#define DRAWS(function, types)                                                                     \
    .output_types = {types}, .detail = &(const distribution){function}, .infer = random_infer,     \
    .compute = random_compute

#define SHAPE_RULE RULE(random_parameters, shape, INTS, .is_required = true)
#define UNIFORM_RULES                                                                              \
    RULE(random_parameters, low, FLOAT), RULE(random_parameters, high, FLOAT, .real = 1)
#define NORMAL_RULES                                                                               \
    RULE(random_parameters, mean, FLOAT), RULE(random_parameters, scale, FLOAT, .real = 1)

const op_definition op_random_uniform = {
    RANDOM("RandomUniform", SARD_FLOAT32, SHAPE_RULE, UNIFORM_RULES, {0}),
    DRAWS(draw_uniform, TYPES_FLOAT),
};

const op_definition op_random_uniform_like = {
    RANDOM("RandomUniformLike", 0, UNIFORM_RULES, {0}),
    DRAWS(draw_uniform, TYPES_FLOAT),
    .inputs = {1, 1},
    .input_types = {TYPES_ALL},
};

const op_definition op_random_normal = {
    RANDOM("RandomNormal", SARD_FLOAT32, SHAPE_RULE, NORMAL_RULES, {0}),
    DRAWS(draw_normal, TYPES_FLOAT),
};

const op_definition op_random_normal_like = {
    RANDOM("RandomNormalLike", 0, NORMAL_RULES, {0}),
    DRAWS(draw_normal, TYPES_FLOAT),
    .inputs = {1, 1},
    .input_types = {TYPES_ALL},
};

const op_definition op_bernoulli = {
    RANDOM("Bernoulli", 0, {0}),
    DRAWS(draw_bernoulli, TYPES_NUMERIC | TYPE(BOOL)),
    .since = 15,
    .inputs = {1, 1},
    .input_types = {TYPES_FLOAT},
};

static sard_status multinomial_infer(const op_call *call) {
    const random_parameters *given = call->parameters;
    const tensor *x = call->inputs[0];
    TRY(op_expect_rank(call, 0, 2, 2));
    dim batch = x->rank < 0 ? dim_fresh(call->dims) : x->shape[0];
    call->outputs[0]->type = (sard_type)given->dtype;
    tensor_set_shape(call->outputs[0], 2, (dim[]){batch, given->sample_size});
    return SARD_OK;
}

/* Turns logits into running totals of their weights, and returns the last. */
static double accumulate_weights(double *weights, int64_t count) {
    double largest = -INFINITY, total = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, weights[i]);
    for (int64_t i = 0; i < count; i++)
        weights[i] = total += exp(weights[i] - largest);
    return total;
}

static int64_t first_above(const double *totals, int64_t count, double threshold) {
    int64_t low = 0, high = count - 1;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (totals[middle] > threshold)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static sard_status multinomial_compute(const op_call *call) {
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    int64_t classes = x->shape[1], samples = y->shape[1];
    double *totals = op_scratch(call, classes, sizeof(double));
    if (!totals)
        return fail_memory(call->error);
    uint64_t stream;
    TRY(random_next_stream(call, &stream));
    for (int64_t row = 0; row < x->shape[0]; row++) {
        TRY(op_poll(call));
        elements_read_float64(x->type, x->data, row * classes, classes, totals);
        double total = accumulate_weights(totals, classes);
        if (!(total > 0))
            return op_fail(call, "row %" PRId64 " has NaN, +infinity or no finite logit", row);
        for (int64_t i = row * samples; i < (row + 1) * samples; i++) {
            int64_t chosen = first_above(totals, classes, total * random_unit(stream, i));
            elements_write_int64(y->type, y->data, i, 1, &chosen);
        }
    }
    return SARD_OK;
}

const op_definition op_multinomial = {
    RANDOM("Multinomial", SARD_INT32, RULE(random_parameters, sample_size, INT, .integer = 1), {0}),
    .since = 7,
    .inputs = {1, 1},
    .input_types = {TYPES_FLOAT},
    .output_types = {TYPES_INDEX},
    .infer = multinomial_infer,
    .compute = multinomial_compute,
};
