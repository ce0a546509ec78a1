/* Runs a model on samples, and watches what enters and leaves each layer of its main graph. */
#ifndef QUANTIZE_CALIBRATION_H
#define QUANTIZE_CALIBRATION_H

#include "plan/program.h"
#include "quantize/histogram.h"

/* One run's inputs, dense and in the model's order. */
typedef struct sample {
    struct sample *next;
    tensor *inputs;
    size_t input_count;
} sample;

/* Returns an empty optional for an index past the end. */
const tensor *sample_input(const sample *given, int index);

/* Start from `(calibration){.memory.account = account}`, and destroy the arena. */
typedef struct calibration {
    arena memory;
    histogram **seen; /* by value id; NULL for a value that was not watched */
    float **squares;  /* by value id: see calibration_squares */
    int64_t *depths;  /* by value id: how many of those there are */
    int value_count;
} calibration;

/* Takes over `twin`, also on failure: a module made exactly as the one to be converted was, so that
 * their values have the same ids. The samples must suit its inputs. */
sard_status calibrate(module *twin, const program_options *options, thread_pool *pool,
                      const sample *samples, calibration *result, sard_error *error);

/* NULL unless the value is of the main graph and was watched. */
const histogram *calibration_of(const calibration *self, const graph *owner, const value *v);

/* For a watched input of a matmul, the sum of squares at each position of its last axis. Otherwise
 * NULL. The value must be of the main graph. */
const float *calibration_squares(const calibration *self, const value *v);

#endif
