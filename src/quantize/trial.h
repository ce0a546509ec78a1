/* A trial converts a twin of the model, runs it on some of the samples, and measures how far its
 * outputs are from float32's. */
#ifndef QUANTIZE_TRIAL_H
#define QUANTIZE_TRIAL_H

#include "quantize/layers.h"

#define MOST_TRIAL_SAMPLES 8

/* Start from `(trials){.job = job}`, and call trials_destroy. */
typedef struct trials {
    const conversion *job;
    const sample *samples[MOST_TRIAL_SAMPLES];
    int sample_count, output_count;
    tensor *expected; /* by sample and output; without data for an output that is not compared */
} trials;

/* Prepares a twin. It stays float32 if `list` is NULL. */
sard_status trial_prepare(const conversion *job, layer_list *list, program **result,
                          sard_error *error);

/* Chooses the samples, and keeps float32's outputs. */
sard_status trials_start(trials *self, sard_error *error);

/* For a model with logits, the result is their mean KL divergence. Otherwise it is the squared
 * error over the squared size of the worst output. Both roughly add up over the layers. It is -1
 * if no output can be compared. */
sard_status trial_measure(const trials *self, layer_list *list, double *result, sard_error *error);

void trials_destroy(trials *self);

/* Whether a failure is of the machine or the caller's wish, and so not of the inputs. */
static inline bool trial_must_stop(sard_status status) {
    return status == SARD_OUT_OF_MEMORY || status == SARD_TIMEOUT || status == SARD_CANCELLED ||
           status == SARD_IO_ERROR;
}

#endif
