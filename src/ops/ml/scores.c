#include "ops/ml/scores.h"

#include <math.h>

static double logistic(double x) {
    return 1 / (1 + exp(-x));
}

/* Winitzki's approximation, which is what ONNX Runtime and onnx.reference compute. */
static double probit(double probability) {
    const double a = 0.147;
    double x = 2 * probability - 1, logarithm = log((1 - x) * (1 + x));
    double middle = 2 / (M_PI * a) + logarithm / 2;
    return copysign(sqrt(2 * (sqrt(middle * middle - logarithm / a) - middle)), x);
}

int64_t scores_best(const double *scores, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        if (scores[i] > scores[best])
            best = i;
    return best;
}

static void softmax(double *scores, int64_t count, bool keeps_zeros) {
    double largest = scores[scores_best(scores, count)], sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += scores[i] = keeps_zeros && fabs(scores[i]) <= 1e-7 ? 0 : exp(scores[i] - largest);
    for (int64_t i = 0; sum != 0 && i < count; i++)
        scores[i] /= sum;
}

void scores_transform(double *scores, int64_t count, int transform) {
    if (transform == TRANSFORM_NONE)
        return;
    if (transform == TRANSFORM_SOFTMAX || transform == TRANSFORM_SOFTMAX_ZERO)
        softmax(scores, count, transform == TRANSFORM_SOFTMAX_ZERO);
    else
        for (int64_t i = 0; i < count; i++)
            scores[i] = transform == TRANSFORM_PROBIT ? probit(scores[i]) : logistic(scores[i]);
}

double scores_threshold(bool is_probability, int transform) {
    return transform == TRANSFORM_PROBIT || (is_probability && transform == TRANSFORM_NONE) ? 0.5
                                                                                            : 0;
}

void scores_from_one(double *scores, bool is_probability, int transform) {
    scores[1] = scores[0];
    scores[0] = scores_threshold(is_probability, transform) > 0 ? 1 - scores[1] : -scores[1];
    scores_transform(scores, 2, transform);
}

sard_status labels_choose(column *labels, int_list integers, string_list strings,
                          sard_error *error) {
    *labels = column_or(column_of_strings(strings), column_of_ints(integers));
    return labels->count ? SARD_OK : fail(error, SARD_INVALID_MODEL, "it has no class labels");
}

sard_status scores_infer(const op_call *call, const column *labels, int64_t feature_count,
                         int64_t score_count) {
    const tensor *x = call->inputs[0];
    TRY(op_expect_rank(call, 0, 1, 2));
    if (x->rank > 0 && feature_count >= 0 && dim_differs(x->shape[x->rank - 1], feature_count))
        return op_fail(call, "the input has shape %s, but its rows must have %" PRId64 " features",
                       SHAPE_OF(x), feature_count);
    dim rows = x->rank < 0 ? dim_fresh(call->dims) : x->rank == 1 ? 1 : x->shape[0];
    tensor_set_shape(call->outputs[call->output_count - 1], 2, (const dim[]){rows, score_count});
    if (labels) {
        call->outputs[0]->type = labels->type;
        tensor_set_shape(call->outputs[0], 1, &rows);
    }
    return SARD_OK;
}

const void *features_as(const op_call *call, sard_type type) {
    const tensor *x = call->inputs[0];
    if (x->type == type)
        return x->data;
    void *copy = op_scratch(call, tensor_count(x), type_size(type));
    if (copy)
        elements_convert(type, copy, x->type, x->data, tensor_count(x));
    return copy;
}

typedef struct scoring {
    const op_call *call;
    const column *labels;
    row_scorer *score;
    const float *features;
    double *work;
    int64_t work_count;
} scoring;

static void score_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    const scoring *job = arguments;
    const tensor *x = job->call->inputs[0], *y = job->call->outputs[job->call->output_count - 1];
    double *work = job->work + worker * job->work_count;
    for (int64_t row = begin; row < end; row++) {
        int64_t label =
            job->score(job->call->parameters, job->features + row * x->shape[x->rank - 1], work);
        elements_write_float64(y->type, y->data, row * y->shape[1], y->shape[1], work);
        if (job->labels)
            column_copy(*job->labels, label, job->call->outputs[0], row);
    }
}

sard_status scores_compute(const op_call *call, const column *labels, row_scorer *score,
                           int64_t work_count, int64_t cost) {
    thread_pool *pool = call->runtime->pool;
    /* The workers' shares lie on different cache lines. */
    scoring job = {.call = call,
                   .labels = labels,
                   .score = score,
                   .features = features_as(call, SARD_FLOAT32),
                   .work_count = work_count + 16};
    job.work = op_scratch(call, job.work_count * pool->threads, sizeof(double));
    if (!job.features || !job.work)
        return fail_memory(call->error);
    parallel_ranges(pool, call->outputs[0]->shape[0], divide_up(1 << 16, cost + 256), score_rows,
                    &job);
    return SARD_OK;
}

static inline float_quad quad_term(const float *x, const float *row, bool is_distance) {
    float_quad a = *(const float_quad *)x, b = *(const float_quad *)row;
    return is_distance ? (a - b) * (a - b) : a * b;
}

static inline __attribute__((always_inline)) double sum_terms(const float *x, const float *row,
                                                              int64_t width, bool is_distance) {
    float_quad a = {0}, b = {0}, c = {0}, d = {0};
    int64_t i = 0;
    for (; i + 16 <= width; i += 16) {
        a += quad_term(x + i, row + i, is_distance);
        b += quad_term(x + i + 4, row + i + 4, is_distance);
        c += quad_term(x + i + 8, row + i + 8, is_distance);
        d += quad_term(x + i + 12, row + i + 12, is_distance);
    }
    for (; i + 4 <= width; i += 4)
        a += quad_term(x + i, row + i, is_distance);
    a = (a + b) + (c + d);
    float sum = (a[0] + a[1]) + (a[2] + a[3]);
    for (; i < width; i++)
        sum += is_distance ? (x[i] - row[i]) * (x[i] - row[i]) : x[i] * row[i];
    return sum;
}

void rows_dot(const float *x, const float *matrix, int64_t count, int64_t width, double *out) {
    for (int64_t i = 0; i < count; i++)
        out[i] = sum_terms(x, matrix + i * width, width, false);
}

void rows_distance(const float *x, const float *matrix, int64_t count, int64_t width, double *out) {
    for (int64_t i = 0; i < count; i++)
        out[i] = sum_terms(x, matrix + i * width, width, true);
}
