/* Turning pictures into a model's input. */
#ifndef CLI_CLASSIFY_PREPROCESS_H
#define CLI_CLASSIFY_PREPROCESS_H

#include "image/image.h"
#include "model/session.h"

typedef struct preprocessor {
    size_t input_index;
    sard_type type;
    tensor_shape shape; /* of a full batch */
    size_t batch_size;
    bool is_batch_fixed;
    size_t pictures_per_run; /* `batch_size`, or 1 if a picture's scores may depend on the others */
    int width, height, channels;
    bool is_channels_last;
    const char *preset;
    bool crops;
    float mean[3], deviation[3];
} preprocessor;

/* Checks for the flags --preset, --mean and --std. */
const char *check_preset(const char *value);
const char *check_mean(const char *value);
const char *check_deviation(const char *value);

/* Works out the layout from the model's one input, and reads --preset, --mean and --std. */
sard_status preprocessor_create(const session *loaded, preprocessor *result, sard_error *error);

size_t preprocessor_sample_size(const preprocessor *settings);

/* Writes one sample's values. The picture may be changed. */
sard_status preprocess(const preprocessor *settings, image *picture, float *sample,
                       sard_error *error);

/* Sets the session's input from `count` samples. `samples` has room for a full batch, and where the
 * model needs one, the rest is filled with copies of the first sample. */
sard_status preprocessor_feed(const preprocessor *settings, float *samples, size_t count,
                              session *loaded, sard_error *error);

#endif
