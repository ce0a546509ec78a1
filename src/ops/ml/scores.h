/* What the classifiers and regressors share. They take rows of features, [N, C] or a single [C],
 * and give a row of scores for each. */
#ifndef OPS_ML_SCORES_H
#define OPS_ML_SCORES_H

#include "ops/ml/lookup.h"

#define TYPES_FEATURE (TYPE(FLOAT32) | TYPE(FLOAT64) | TYPES_INDEX)
#define TYPES_LABEL (TYPE(INT64) | TYPE(STRING))

/* The fields that operators with one input and one output share. */
#define ML_UNARY_FIELDS .domain = DOMAIN_ML, .inputs = {1, 1}, .outputs = {1, 1}

/* The fields that all classifiers share, and those of all regressors. */
#define SCORER_FIELDS                                                                              \
    .domain = DOMAIN_ML, .inputs = {1, 1}, .input_types = {TYPES_FEATURE}, .flags = OP_ANY_RANK,   \
    .rows = ROWS_SAMPLES, .work = op_work_unbounded
#define CLASSIFIER_FIELDS                                                                          \
    SCORER_FIELDS, .outputs = {2, 2}, .output_types = {TYPES_LABEL, TYPE(FLOAT32)}
#define REGRESSOR_FIELDS SCORER_FIELDS, .outputs = {1, 1}, .output_types = {TYPE(FLOAT32)}

typedef enum score_transform {
    TRANSFORM_NONE,
    TRANSFORM_SOFTMAX,
    TRANSFORM_LOGISTIC,
    TRANSFORM_SOFTMAX_ZERO,
    TRANSFORM_PROBIT
} score_transform;

#define TRANSFORM_CHOICES "NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT"

void scores_transform(double *scores, int64_t count, int transform);

/* Where one score stands for two classes, the second class wins above this. The score is a
 * probability under PROBIT, or if it may be one and there is no transform. Else it is a margin. */
double scores_threshold(bool is_probability, int transform);

/* Makes the transformed scores of two classes from scores[0], that of the second. */
void scores_from_one(double *scores, bool is_probability, int transform);

/* The first of the largest. */
int64_t scores_best(const double *scores, int64_t count);

/* Picks whichever list of labels is there; it may not be empty. */
sard_status labels_choose(column *labels, int_list integers, string_list strings,
                          sard_error *error);

/* The shape rule. The last output gets `score_count` scores a row, and with `labels`, the first
 * gets a label. The rows must have `feature_count` features, unless that is negative. */
sard_status scores_infer(const op_call *call, const column *labels, int64_t feature_count,
                         int64_t score_count);

/* Input 0 as `type`, converted into scratch memory where needed. After NULL, return fail_memory().
 */
const void *features_as(const op_call *call, sard_type type);

/* Puts the scores of one row at the start of `work`, and returns the index of its label. */
typedef int64_t row_scorer(const void *parameters, const float *features, double *work);

/* The kernel of a model that scores each row by itself, with room for `work_count` numbers and in
 * about `cost` operations. */
sard_status scores_compute(const op_call *call, const column *labels, row_scorer *score,
                           int64_t work_count, int64_t cost);

/* The dot product, and the squared distance, of `x` with each of `count` rows of `matrix`. */
void rows_dot(const float *x, const float *matrix, int64_t count, int64_t width, double *out);
void rows_distance(const float *x, const float *matrix, int64_t count, int64_t width, double *out);

/* Four floats at any address. Every instruction set has a register for them. */
typedef float float_quad __attribute__((vector_size(16), aligned(4), may_alias));

#endif
