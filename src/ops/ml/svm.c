/* Support vector machines, in libsvm's layout. Without support vectors they are linear models. */
#include "ops/ml/scores.h"

#include <math.h>

enum {
    KERNEL_LINEAR,
    KERNEL_POLY,
    KERNEL_RBF,
    KERNEL_SIGMOID
};

typedef struct svm_parameters {
    float_list coefficients, support_vectors, rho, kernel_params, prob_a, prob_b;
    int_list vectors_per_class, classlabels_ints;
    string_list classlabels_strings;
    int64_t n_supports, one_class;
    int kernel_type, post_transform;
    column labels;
    int64_t feature_count, pair_count, score_count;
} svm_parameters;

static sard_status expect_count(float_list list, const char *name, int64_t least,
                                sard_error *error) {
    if (list.count >= least)
        return SARD_OK;
    return fail(error, SARD_INVALID_MODEL, "%s has %" PRId64 " items, but needs %" PRId64, name,
                list.count, least);
}

/* `rows` is the number of linear models that the coefficients hold if there are no vectors. */
static sard_status count_features(svm_parameters *svm, int64_t rows, sard_error *error) {
    float_list matrix = svm->n_supports ? svm->support_vectors : svm->coefficients;
    if (svm->n_supports)
        rows = svm->n_supports;
    if (rows < 1 || rows > matrix.count || matrix.count % rows != 0)
        return fail(error, SARD_INVALID_MODEL,
                    "%" PRId64 " numbers do not split into %" PRId64 " vectors", matrix.count,
                    rows);
    svm->feature_count = matrix.count / rows;
    if (svm->kernel_params.count)
        TRY(expect_count(svm->kernel_params, "kernel_params", 3, error));
    return expect_count(svm->rho, "rho", 1, error);
}

static void apply_kernel(const svm_parameters *svm, const float *features, double *out) {
    const float *terms = svm->kernel_params.count ? svm->kernel_params.items : (const float[3]){0};
    double gamma = terms[0], offset = terms[1], degree = terms[2];
    (svm->kernel_type == KERNEL_RBF ? rows_distance : rows_dot)(
        features, svm->support_vectors.items, svm->n_supports, svm->feature_count, out);
    for (int64_t i = 0; i < svm->n_supports; i++) {
        double x = gamma * out[i] + offset;
        if (svm->kernel_type == KERNEL_RBF)
            out[i] = expf((float)(-gamma * out[i]));
        else if (svm->kernel_type == KERNEL_POLY)
            out[i] = degree == 2 ? x * x : degree == 3 ? x * x * x : pow(x, degree);
        else if (svm->kernel_type == KERNEL_SIGMOID)
            out[i] = tanh(x);
    }
}

static double weighted_sum(const float *weights, const double *kernels, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += weights[i] * kernels[i];
    return sum;
}

static sard_status svm_infer(const op_call *call) {
    const svm_parameters *svm = call->parameters;
    return scores_infer(call, svm->labels.count ? &svm->labels : NULL, svm->feature_count,
                        svm->score_count);
}

/* With the linear kernel, the weighted sum of the support vectors is a linear model. */
static sard_status sum_support_vectors(svm_parameters *svm, arena *memory, sard_error *error) {
    float *weights = arena_array(memory, (size_t)svm->feature_count, sizeof *weights);
    if (!weights)
        return fail_memory(error);
    for (int64_t feature = 0; feature < svm->feature_count; feature++) {
        double sum = 0;
        for (int64_t i = 0; i < svm->n_supports; i++)
            sum += (double)svm->coefficients.items[i] *
                   svm->support_vectors.items[i * svm->feature_count + feature];
        weights[feature] = (float)sum;
    }
    svm->coefficients = (float_list){.items = weights, .count = svm->feature_count};
    svm->support_vectors.count = svm->n_supports = 0;
    return SARD_OK;
}

static sard_status regressor_setup(const node *n, void *parameters, arena *memory,
                                   sard_error *error) {
    (void)n;
    svm_parameters *svm = parameters;
    svm->score_count = 1;
    TRY(count_features(svm, 1, error));
    TRY(expect_count(svm->coefficients, "coefficients", svm->n_supports, error));
    bool is_linear = svm->n_supports && svm->kernel_type == KERNEL_LINEAR;
    return is_linear ? sum_support_vectors(svm, memory, error) : SARD_OK;
}

static int64_t regressor_score(const void *parameters, const float *features, double *work) {
    const svm_parameters *svm = parameters;
    if (svm->n_supports) {
        apply_kernel(svm, features, work);
        work[0] = weighted_sum(svm->coefficients.items, work, svm->n_supports);
    } else {
        rows_dot(features, svm->coefficients.items, 1, svm->feature_count, work);
    }
    work[0] += svm->rho.items[0];
    if (svm->one_class)
        work[0] = work[0] > 0 ? 1 : -1;
    scores_transform(work, 1, svm->post_transform);
    return 0;
}

static sard_status regressor_compute(const op_call *call) {
    const svm_parameters *svm = call->parameters;
    return scores_compute(call, NULL, regressor_score, svm->n_supports + 1,
                          svm->support_vectors.count + 16 * svm->coefficients.count);
}

static const attribute_rule regressor_attributes[] = {
    RULE(svm_parameters, coefficients, FLOATS, .is_required = true),
    RULE(svm_parameters, kernel_params, FLOATS),
    RULE(svm_parameters, kernel_type, STRING, .choices = "LINEAR|POLY|RBF|SIGMOID"),
    RULE(svm_parameters, n_supports, INT),
    RULE(svm_parameters, one_class, INT),
    RULE(svm_parameters, post_transform, STRING, .choices = TRANSFORM_CHOICES),
    RULE(svm_parameters, rho, FLOATS, .is_required = true),
    RULE(svm_parameters, support_vectors, FLOATS),
    {0},
};

const op_definition op_svm_regressor = {
    .name = "SVMRegressor",
    REGRESSOR_FIELDS,
    .attributes = regressor_attributes,
    .setup = regressor_setup,
    .infer = svm_infer,
    .compute = regressor_compute,
};

static sard_status classifier_setup(const node *n, void *parameters, arena *memory,
                                    sard_error *error) {
    (void)n, (void)memory;
    svm_parameters *svm = parameters;
    TRY(labels_choose(&svm->labels, svm->classlabels_ints, svm->classlabels_strings, error));
    int64_t classes = svm->score_count = svm->labels.count;
    for (int64_t i = 0; i < svm->vectors_per_class.count; i++) {
        int64_t count = svm->vectors_per_class.items[i];
        if (count < 0 || count > svm->support_vectors.count - svm->n_supports)
            return fail(error, SARD_INVALID_MODEL,
                        "vectors_per_class does not fit support_vectors");
        svm->n_supports += count;
    }
    TRY(count_features(svm, classes, error));
    if (svm->n_supports == 0)
        return SARD_OK;
    if (classes < 2 || classes > UINT16_MAX || classes != svm->vectors_per_class.count)
        return fail(error, SARD_INVALID_MODEL,
                    "it has %" PRId64 " labels, and support vectors for %" PRId64 " classes",
                    classes, svm->vectors_per_class.count);
    svm->pair_count = classes * (classes - 1) / 2;
    TRY(expect_count(svm->coefficients, "coefficients", (classes - 1) * svm->n_supports, error));
    TRY(expect_count(svm->rho, "rho", svm->pair_count, error));
    if (svm->prob_a.count == 0) {
        svm->score_count = max_i64(svm->pair_count, 2);
        return SARD_OK;
    }
    TRY(expect_count(svm->prob_a, "prob_a", svm->pair_count, error));
    return expect_count(svm->prob_b, "prob_b", svm->pair_count, error);
}

/* Decides between each pair of classes, and returns the class that wins most often. */
static int64_t vote_one_vs_one(const svm_parameters *svm, const double *kernels, double *decisions,
                               double *wins) {
    const int64_t *sizes = svm->vectors_per_class.items;
    const float *weights = svm->coefficients.items;
    int64_t classes = svm->labels.count, pair = 0;
    for (int64_t i = 0; i < classes; i++)
        wins[i] = 0;
    for (int64_t i = 0, first = 0; i < classes; first += sizes[i++]) {
        for (int64_t j = i + 1, second = first + sizes[i]; j < classes; second += sizes[j++]) {
            decisions[pair] =
                weighted_sum(weights + (j - 1) * svm->n_supports + first, kernels + first,
                             sizes[i]) +
                weighted_sum(weights + i * svm->n_supports + second, kernels + second, sizes[j]) +
                svm->rho.items[pair];
            wins[decisions[pair++] > 0 ? i : j]++;
        }
    }
    return scores_best(wins, classes);
}

/* The matrix Q of Wu, Lin and Weng's second method, from each pair's probability. */
static void fill_coupling(const svm_parameters *svm, const double *decisions, double *q) {
    int64_t classes = svm->labels.count;
    for (int64_t i = 0; i < classes; i++)
        q[i * classes + i] = 0;
    for (int64_t i = 0, pair = 0; i < classes; i++) {
        for (int64_t j = i + 1; j < classes; j++, pair++) {
            double odds = exp(decisions[pair] * svm->prob_a.items[pair] + svm->prob_b.items[pair]);
            double wins = fmin(fmax(1 / (1 + odds), 1e-7), 1 - 1e-7), loses = 1 - wins;
            q[i * classes + i] += loses * loses;
            q[j * classes + j] += wins * wins;
            q[i * classes + j] = q[j * classes + i] = -wins * loses;
        }
    }
}

/* Minimises p'Qp over probabilities p, one class at a time, and stops where libsvm does. */
static void couple(const double *q, int64_t classes, double *p, double *gradient) {
    for (int64_t i = 0; i < classes; i++)
        p[i] = 1 / (double)classes;
    for (int round = 0; round < 100; round++) {
        double objective = 0, gap = 0;
        for (int64_t i = 0; i < classes; i++) {
            gradient[i] = 0;
            for (int64_t j = 0; j < classes; j++)
                gradient[i] += q[i * classes + j] * p[j];
            objective += p[i] * gradient[i];
        }
        for (int64_t i = 0; i < classes; i++)
            gap = fmax(gap, fabs(gradient[i] - objective));
        if (gap < 0.005 / (double)classes)
            return;
        for (int64_t i = 0; i < classes; i++) {
            const double *row = q + i * classes;
            double step = (objective - gradient[i]) / row[i], shrink = 1 / (1 + step);
            objective = (objective + step * (step * row[i] + 2 * gradient[i])) * shrink * shrink;
            p[i] += step;
            for (int64_t j = 0; j < classes; j++) {
                gradient[j] = (gradient[j] + step * row[j]) * shrink;
                p[j] *= shrink;
            }
        }
    }
}

static int64_t linear_score(const void *parameters, const float *features, double *scores) {
    const svm_parameters *svm = parameters;
    rows_dot(features, svm->coefficients.items, svm->score_count, svm->feature_count, scores);
    for (int64_t i = 0; i < svm->score_count; i++)
        scores[i] += svm->rho.items[0];
    int64_t label = scores_best(scores, svm->score_count);
    scores_transform(scores, svm->score_count, svm->post_transform);
    return label;
}

static int64_t classifier_score(const void *parameters, const float *features, double *scores) {
    const svm_parameters *svm = parameters;
    double *kernels = scores + svm->score_count + svm->pair_count;
    double *per_class = kernels + svm->n_supports, *coupling = per_class + svm->labels.count;
    apply_kernel(svm, features, kernels);
    int64_t label = vote_one_vs_one(svm, kernels, scores, per_class);
    if (svm->prob_a.count) {
        fill_coupling(svm, scores, coupling);
        couple(coupling, svm->labels.count, scores, per_class);
    }
    if (svm->pair_count == 1 && !svm->prob_a.count)
        scores_from_one(scores, false, svm->post_transform);
    else
        scores_transform(scores, svm->score_count, svm->post_transform);
    return label;
}

static sard_status classifier_compute(const op_call *call) {
    const svm_parameters *svm = call->parameters;
    int64_t work_count =
        svm->score_count + 3 * svm->pair_count + svm->n_supports + 2 * svm->labels.count;
    return scores_compute(call, &svm->labels, svm->n_supports ? classifier_score : linear_score,
                          work_count, svm->support_vectors.count + 16 * svm->coefficients.count);
}

static const attribute_rule classifier_attributes[] = {
    RULE(svm_parameters, classlabels_ints, INTS),
    RULE(svm_parameters, classlabels_strings, STRINGS),
    RULE(svm_parameters, coefficients, FLOATS, .is_required = true),
    RULE(svm_parameters, kernel_params, FLOATS),
    RULE(svm_parameters, kernel_type, STRING, .choices = "LINEAR|POLY|RBF|SIGMOID"),
    RULE(svm_parameters, post_transform, STRING, .choices = TRANSFORM_CHOICES),
    RULE(svm_parameters, prob_a, FLOATS),
    RULE(svm_parameters, prob_b, FLOATS),
    RULE(svm_parameters, rho, FLOATS, .is_required = true),
    RULE(svm_parameters, support_vectors, FLOATS),
    RULE(svm_parameters, vectors_per_class, INTS),
    {0},
};

const op_definition op_svm_classifier = {
    .name = "SVMClassifier",
    CLASSIFIER_FIELDS,
    .attributes = classifier_attributes,
    .setup = classifier_setup,
    .infer = svm_infer,
    .compute = classifier_compute,
};
