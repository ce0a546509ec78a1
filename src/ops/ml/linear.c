/* LinearClassifier and LinearRegressor: a row of coefficients for each target. */
#include "ops/core/compose.h"
#include "ops/core/resolve.h"
#include "ops/ml/scores.h"

/* With fewer coefficients, one step costs less than the several around a Gemm. */
#define GEMM_FROM 256

typedef struct linear_parameters {
    float_list coefficients, intercepts;
    int_list classlabels_ints;
    string_list classlabels_strings;
    int64_t targets;
    int post_transform;
    column labels; /* none for a regressor */
    int64_t feature_count, score_count;
} linear_parameters;

static sard_status regressor_setup(const node *n, void *parameters, arena *memory,
                                   sard_error *error) {
    (void)n, (void)memory;
    linear_parameters *linear = parameters;
    int64_t targets = linear->targets, count = linear->coefficients.count;
    if (targets < 1 || targets > count || count % targets != 0)
        return fail(error, SARD_INVALID_MODEL,
                    "%" PRId64 " coefficients do not split among %" PRId64 " targets", count,
                    targets);
    if (linear->intercepts.count != 0 && linear->intercepts.count != targets)
        return fail(error, SARD_INVALID_MODEL,
                    "it has %" PRId64 " intercepts for %" PRId64 " targets",
                    linear->intercepts.count, targets);
    linear->feature_count = count / targets;
    linear->score_count = targets == 1 && linear->labels.count == 2 ? 2 : targets;
    return SARD_OK;
}

static sard_status classifier_setup(const node *n, void *parameters, arena *memory,
                                    sard_error *error) {
    linear_parameters *linear = parameters;
    column *labels = &linear->labels;
    TRY(labels_choose(labels, linear->classlabels_ints, linear->classlabels_strings, error));
    linear->targets = linear->intercepts.count ? linear->intercepts.count : labels->count;
    if (linear->targets > labels->count)
        return fail(error, SARD_INVALID_MODEL, "it has %" PRId64 " labels for %" PRId64 " classes",
                    labels->count, linear->targets);
    TRY(regressor_setup(n, parameters, memory, error));
    if (linear->score_count == 1) {
        /* One score without two labels says yes or no. */
        static const int64_t digits[] = {0, 1};
        static const sard_string spelled[] = {{"0", 1}, {"1", 1}};
        labels->data = labels->type == SARD_STRING ? (const void *)spelled : digits;
        labels->count = 2;
    }
    return SARD_OK;
}

/* A large model becomes a Gemm, for which providers have their fastest kernels. */
static sard_status linear_expand(builder *b, node *n) {
    const linear_parameters *linear = n->parameters;
    const tensor *x = &n->inputs[0]->facts;
    int transform = linear->post_transform;
    if (linear->coefficients.count < GEMM_FROM || linear->targets < 2 ||
        transform > TRANSFORM_LOGISTIC || x->kind != SARD_KIND_TENSOR || x->type != SARD_FLOAT32 ||
        x->rank != 2)
        return SARD_OK;
    const int64_t shape[] = {linear->targets, linear->feature_count};
    value *weights = build_constant(b, SARD_FLOAT32, 2, shape, linear->coefficients.items);
    value *bias = build_constant(b, SARD_FLOAT32, 1, shape,
                                 linear->intercepts.count ? linear->intercepts.items : NULL);
    value *raw =
        build(b, &op_gemm, VALUES(n->inputs[0], weights, bias), WITH(SET_INT("transB", 1)));
    value *scores = transform == TRANSFORM_SOFTMAX    ? BUILD(b, op_softmax, raw)
                    : transform == TRANSFORM_LOGISTIC ? BUILD(b, op_sigmoid, raw)
                                                      : raw;
    if (linear->labels.count == 0)
        return build_replace(b, n, scores);
    value *labels =
        build_constant(b, linear->labels.type, 1, &linear->labels.count, linear->labels.data);
    value *best =
        build(b, &op_arg_max, VALUES(raw), WITH(SET_INT("axis", 1), SET_INT("keepdims", 0)));
    value *chosen = BUILD(b, op_gather, labels, best);
    return compose_replace(b, n, VALUES(chosen, scores));
}

/* Early converters wrote more coefficients than the model's input has features. ONNX Runtime reads
 * as many as it needs from the start, and one of its own examples depends on that. */
static sard_status classifier_expand(builder *b, node *n) {
    const linear_parameters *linear = n->parameters;
    int64_t features = fixed_size(n->inputs[0], -1);
    if (features < 1 || features >= linear->feature_count)
        return linear_expand(b, n);
    node_attribute(n, "coefficients")->reals.count = features * linear->targets;
    return node_refresh(n, b->error);
}

static sard_status linear_infer(const op_call *call) {
    const linear_parameters *linear = call->parameters;
    return scores_infer(call, linear->labels.count ? &linear->labels : NULL, linear->feature_count,
                        linear->score_count);
}

static int64_t linear_score(const void *parameters, const float *features, double *scores) {
    const linear_parameters *linear = parameters;
    rows_dot(features, linear->coefficients.items, linear->targets, linear->feature_count, scores);
    for (int64_t i = 0; i < linear->intercepts.count; i++)
        scores[i] += linear->intercepts.items[i];
    int64_t label = linear->targets == 1 ? scores[0] > 0 : scores_best(scores, linear->targets);
    if (linear->score_count > linear->targets)
        scores_from_one(scores, true, linear->post_transform);
    else
        scores_transform(scores, linear->targets, linear->post_transform);
    return label;
}

static sard_status linear_compute(const op_call *call) {
    const linear_parameters *linear = call->parameters;
    return scores_compute(call, linear->labels.count ? &linear->labels : NULL, linear_score,
                          linear->score_count, linear->coefficients.count);
}

static const attribute_rule classifier_attributes[] = {
    RULE(linear_parameters, classlabels_ints, INTS),
    RULE(linear_parameters, classlabels_strings, STRINGS),
    RULE(linear_parameters, coefficients, FLOATS, .is_required = true),
    RULE(linear_parameters, intercepts, FLOATS),
    RULE(linear_parameters, post_transform, STRING, .choices = TRANSFORM_CHOICES),
    {0},
};

const op_definition op_linear_classifier = {
    .name = "LinearClassifier",
    CLASSIFIER_FIELDS,
    .attributes = classifier_attributes,
    .setup = classifier_setup,
    .expand = classifier_expand,
    .infer = linear_infer,
    .compute = linear_compute,
};

static const attribute_rule regressor_attributes[] = {
    RULE(linear_parameters, coefficients, FLOATS, .is_required = true),
    RULE(linear_parameters, intercepts, FLOATS),
    RULE(linear_parameters, post_transform, STRING, .choices = TRANSFORM_CHOICES),
    RULE(linear_parameters, targets, INT, .integer = 1),
    {0},
};

const op_definition op_linear_regressor = {
    .name = "LinearRegressor",
    REGRESSOR_FIELDS,
    .attributes = regressor_attributes,
    .setup = regressor_setup,
    .expand = linear_expand,
    .infer = linear_infer,
    .compute = linear_compute,
};
