/* The router of MoE and QMoE, and their plain kernel, which takes one token at a time. */
#include "ops/transformer/moe.h"

#include <math.h>

/* The sparse mixer is Phi-3.5-MoE's router, and this is its jitter. */
#define SPARSE_MIXER_JITTER 0.01F

/* Of experts with equal logits, the last is preferred, as in ONNX Runtime on a CPU. */
static void choose_experts(const float *logits, int64_t experts, int64_t k, moe_choice *choices) {
    for (int64_t expert = 0; expert < experts; expert++) {
        int64_t place = min_i64(expert, k);
        for (; place > 0 && logits[expert] >= logits[choices[place - 1].expert]; place--)
            if (place < k)
                choices[place] = choices[place - 1];
        if (place < k)
            choices[place].expert = (int32_t)expert;
    }
}

/* A softmax over the logits that are close to the chosen one, except that of the expert `taken`. */
static float sparse_mixer_weight(const float *logits, int64_t experts, float chosen,
                                 int64_t taken) {
    double sum = 0;
    for (int64_t expert = 0; expert < experts; expert++) {
        float logit = logits[expert];
        bool is_far = chosen - logit > 2 * SPARSE_MIXER_JITTER * fmaxf(fabsf(logit), chosen);
        sum += is_far || expert == taken ? 0 : expf(logit - chosen);
    }
    return (float)(1 / sum);
}

void moe_route(const moe_parameters *given, const float *logits, const float *router_weights,
               int64_t experts, moe_choice *choices) {
    choose_experts(logits, experts, given->k, choices);
    if (given->use_sparse_mixer && !router_weights) {
        for (int i = 0; i < 2; i++)
            choices[i].weight = sparse_mixer_weight(logits, experts, logits[choices[i].expert],
                                                    i ? choices[0].expert : -1);
        return;
    }
    float best = logits[choices[0].expert];
    double total = 0, chosen = 0;
    for (int64_t expert = 0; !router_weights && expert < experts; expert++)
        total += expf(logits[expert] - best);
    for (moe_choice *choice = choices; choice < choices + given->k; choice++) {
        choice->weight = router_weights ? router_weights[choice->expert]
                                        : (float)(expf(logits[choice->expert] - best) / total);
        chosen += choice->weight;
    }
    for (int64_t i = 0; given->normalize_routing_weights && chosen != 0 && i < given->k; i++)
        choices[i].weight = (float)(choices[i].weight / chosen);
}

typedef struct moe_job {
    const op_call *call;
    quantized_matrix layers[MOE_LAYERS];
    moe_choice *choices; /* k for each worker */
    double *vectors;     /* for each worker, a token, its result, and an expert's activations */
} moe_job;

static const float *floats_of(const op_call *call, int place, int64_t offset) {
    const tensor *t = op_input(call, place);
    return t ? (const float *)t->data + offset : NULL;
}

/* One output of one layer of an expert. */
static double project(const moe_job *job, int layer, int64_t expert, int64_t output,
                      const double *x) {
    const op_call *call = job->call;
    const moe_places *places = moe_places_of(call->node);
    const quantized_matrix *m = &job->layers[layer];
    int64_t column = expert * m->columns + output;
    const void *weights = call->inputs[places->weights[layer]]->data;
    const float *bias = floats_of(call, places->biases[layer], column);
    const float *scales = floats_of(call, places->scales[layer], column * m->channel_stride);
    const tensor *zero_points = op_input(call, places->zero_points[layer]);
    double sum = bias ? *bias : 0;
    for (int64_t block = 0; block < m->channel_stride; block++) {
        float zero = scales ? matrix_nbits_zero_point(m, zero_points, block, column) : 0;
        for (int64_t k = block * m->block_size; k < min_i64((block + 1) * m->block_size, m->depth);
             k++) {
            int64_t index = column * m->depth + k;
            sum += x[k] *
                   (scales ? ((float)packed_code(weights, m->bits, index) - zero) * scales[block]
                           : ((const float *)weights)[index]);
        }
    }
    return sum;
}

/* Unlike fmin and fmax, it keeps a NaN. */
static double clamp(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

static double swish(double x, double alpha) {
    return x / (1 + exp(-alpha * x));
}

static double activate(const moe_parameters *given, double x) {
    double limit = given->swiglu_limit, positive = clamp(x, 0, INFINITY);
    switch (given->activation_type) {
    case MOE_RELU:
        return positive;
    case MOE_RELU2:
        return positive * positive;
    case MOE_GELU:
    case MOE_GEGLU:
        return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case MOE_SILU:
        return swish(x, 1);
    case MOE_SWIGLU:
        return given->swiglu_limit_after_activation
                   ? clamp(swish(x, given->activation_alpha), -INFINITY, limit)
                   : swish(clamp(x, -INFINITY, limit), given->activation_alpha);
    default:
        return x;
    }
}

/* Input number `i` of an expert's fc2. */
static double inner_value(const moe_job *job, int64_t expert, int64_t i, const double *x) {
    const moe_parameters *given = job->call->parameters;
    bool interleaves = given->gating == MOE_UP_INTERLEAVED;
    double gate = activate(given, project(job, MOE_FC1, expert, interleaves ? 2 * i : i, x));
    if (given->gating == MOE_UNGATED)
        return gate;
    double up = given->gating == MOE_UP_IN_FC3
                    ? project(job, MOE_FC3, expert, i, x)
                    : project(job, MOE_FC1, expert,
                              interleaves ? 2 * i + 1 : job->layers[MOE_FC2].depth + i, x);
    if (given->activation_type == MOE_SWIGLU)
        up = clamp(up, -given->swiglu_limit, given->swiglu_limit) + given->activation_beta;
    return gate * up;
}

static void mix_token(const void *arguments, int64_t token, int worker) {
    const moe_job *job = arguments;
    const op_call *call = job->call;
    const moe_parameters *given = call->parameters;
    const quantized_matrix *fc2 = &job->layers[MOE_FC2];
    int64_t experts = fc2->count, hidden_size = fc2->columns;
    moe_choice *choices = job->choices + worker * given->k;
    moe_route(given, floats_of(call, MOE_LOGITS, token * experts),
              floats_of(call, moe_places_of(call->node)->router_weights, token * experts), experts,
              choices);
    double *x = job->vectors + worker * (2 * hidden_size + fc2->depth);
    double *y = x + hidden_size, *inner = y + hidden_size;
    elements_read_float64(SARD_FLOAT32, call->inputs[MOE_INPUT]->data, token * hidden_size,
                          hidden_size, x);
    for (int64_t i = 0; i < hidden_size; i++)
        y[i] = 0;
    for (const moe_choice *choice = choices; choice < choices + given->k; choice++) {
        if (task_should_stop(call->runtime->pool, worker))
            return;
        for (int64_t i = 0; i < fc2->depth; i++)
            inner[i] = inner_value(job, choice->expert, i, x);
        for (int64_t i = 0; i < hidden_size; i++)
            y[i] += choice->weight * project(job, MOE_FC2, choice->expert, i, inner);
    }
    elements_write_float64(SARD_FLOAT32, call->outputs[0]->data, token * hidden_size, hidden_size,
                           y);
}

sard_status moe_compute(const op_call *call) {
    const moe_parameters *given = call->parameters;
    const tensor *x = call->inputs[MOE_INPUT];
    const tensor *fc2 = call->inputs[moe_places_of(call->node)->weights[MOE_FC2]];
    int64_t hidden_size = x->shape[x->rank - 1];
    thread_pool *pool = call->runtime->pool;
    moe_job job = {.call = call};
    for (int layer = 0; layer < MOE_LAYERS; layer++)
        job.layers[layer] = moe_layer(call->node, layer, fc2, hidden_size);
    job.choices = op_scratch(call, pool->threads * given->k, sizeof(moe_choice));
    job.vectors = op_scratch(call, pool->threads * (2 * hidden_size + job.layers[MOE_FC2].depth),
                             sizeof(double));
    if (!job.choices || !job.vectors)
        return fail_memory(call->error);
    parallel_for(pool, tensor_count(x) / hidden_size, mix_token, &job);
    return SARD_OK;
}
