/* Reading a classifier's output. */
#ifndef CLI_CLASSIFY_SCORES_H
#define CLI_CLASSIFY_SCORES_H

#include "model/session.h"

typedef struct prediction {
    size_t index;
    double probability;
} prediction;

typedef struct score_output {
    size_t index; /* among the model's outputs */
    size_t class_count;
} score_output;

/* Finds the scores of the last run on `row_count` pictures, which are the first output with a row
 * of floats for each. *result is a dense float64 copy, which the caller releases. */
sard_status scores_collect(const session *loaded, size_t row_count, sard_tensor **result,
                           score_output *output, sard_error *error);

/* Whether a Softmax or Sigmoid node makes an output. Such scores are probabilities even if
 * they do not sum to 1, as happens with several labels to a picture, or after quantisation. */
bool scores_are_activated(const session *loaded, size_t output);

/* Fills `ranking` with every class, likeliest first. The scores go through softmax, unless
 * `is_activated` is set or they are already a distribution. */
sard_status scores_rank(const double *scores, size_t class_count, bool is_activated,
                        prediction *ranking, sard_error *error);

#endif
