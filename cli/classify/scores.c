#include "classify/scores.h"

#include "frontend/failure.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Whether an output has the shape row_count x classes, ignoring axes of size 1. */
static bool holds_scores(const sard_tensor *output, size_t row_count) {
    if (sard_tensor_kind(output) != SARD_KIND_TENSOR || !type_is_float(sard_tensor_type(output)))
        return false;
    tensor_shape shape = shape_of(output);
    if (row_count > 1 && (shape.rank == 0 || shape.sizes[0] != (int64_t)row_count))
        return false;
    int long_axes = 0;
    for (int axis = row_count > 1; axis < shape.rank; axis++)
        long_axes += shape.sizes[axis] > 1;
    return long_axes == 1 && sard_tensor_count(output) > 0;
}

sard_status scores_collect(const session *loaded, size_t row_count, sard_tensor **result,
                           score_output *output, sard_error *error) {
    for (size_t i = 0; i < loaded->output_count; i++)
        if (holds_scores(loaded->outputs[i], row_count)) {
            *output = (score_output){
                .index = i, .class_count = sard_tensor_count(loaded->outputs[i]) / row_count};
            return sard_tensor_convert(loaded->outputs[i], SARD_FLOAT64, result, error);
        }
    return fail(error, SARD_UNSUPPORTED,
                "the model is not a classifier: no output has a float score for each of two or "
                "more classes; use sard run");
}

bool scores_are_activated(const session *loaded, size_t output) {
    const char *name = sard_model_output_operator(loaded->model, output);
    return name && (strcmp(name, "Softmax") == 0 || strcmp(name, "Sigmoid") == 0);
}

static int compare(const void *left, const void *right) {
    const prediction *first = left;
    const prediction *second = right;
    if (first->probability != second->probability)
        return first->probability > second->probability ? -1 : 1;
    return first->index < second->index ? -1 : 1;
}

/* The tolerance allows for a softmax that was rounded to 16 bits. */
static bool are_probabilities(const double *scores, size_t count) {
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        if (scores[i] < 0 || scores[i] > 1)
            return false;
        total += scores[i];
    }
    return fabs(total - 1) < 4e-3;
}

sard_status scores_rank(const double *scores, size_t class_count, bool is_activated,
                        prediction *ranking, sard_error *error) {
    for (size_t i = 0; i < class_count; i++) {
        if (isnan(scores[i]))
            return fail(error, SARD_INVALID_MODEL, "the model's score for class %zu is NaN", i);
        ranking[i] = (prediction){.index = i, .probability = scores[i]};
    }
    qsort(ranking, class_count, sizeof *ranking, compare);
    if (is_activated || are_probabilities(scores, class_count))
        return SARD_OK;
    double highest = ranking[0].probability;
    if (isinf(highest))
        return fail(error, SARD_INVALID_MODEL, "the model's highest score is infinite");
    double total = 0;
    for (size_t i = 0; i < class_count; i++) {
        ranking[i].probability = exp(ranking[i].probability - highest);
        total += ranking[i].probability;
    }
    for (size_t i = 0; i < class_count; i++)
        ranking[i].probability /= total;
    return SARD_OK;
}
