/* What the commands that load a model share: the model, and one run's values. */
#ifndef CLI_MODEL_SESSION_H
#define CLI_MODEL_SESSION_H

#include "model/model_flags.h"

#include <jansson.h>

/* The size that an image's height or width gets when neither the model nor --shape fixes it. */
enum {
    NOMINAL_IMAGE_SIZE = 224
};

/* Returns the model's path, which is the first operand. */
const char *model_path(const arguments *given);

typedef struct session {
    const arguments *given;
    sard_model *model;
    sard_context *context;
    sard_tensor **inputs; /* owned, in the model's order; NULL until set */
    const char **notes;   /* for each input that was made and not given, what it holds */
    bool has_sample;      /* a .npz file or a folder gave inputs */
    sard_tensor **outputs;
    size_t input_count, output_count;
    double load_seconds;
} session;

/* Loads the model that the command line names. The caller closes the session after a failure too.
 */
sard_status session_open(const arguments *given, session *result, sard_error *error);
void session_close(session *loaded);

/* Opens the model at `path`, with the options of the command line. */
sard_status session_open_path(const arguments *given, const char *path, session *result,
                              sard_error *error);

/* Frees the model, and keeps the inputs and outputs. */
void session_unload(session *loaded);

/* Fails if an input that is set has another size than --axis gives it. */
sard_status session_check_given_axes(const session *loaded, sard_error *error);

/* Runs the model on the session's inputs, and replaces the session's outputs. */
sard_status session_run(session *loaded, sard_error *error);

/* Fails unless JSON can hold the last run's outputs. Call it before printing any of them. */
sard_status session_check_json(const session *loaded, sard_error *error);

/* Gives the report of sard_model_describe, parsed. */
sard_status session_describe(const session *loaded, json_t **result, sard_error *error);

/* Returns an input's shape from --shape, or else as the model declares it. A size that varies is
 * -1, and so is the rank when no shape is declared. A size that --shape or --axis gives to a named
 * axis holds for every input. */
tensor_shape session_input_shape(const session *loaded, size_t index);

/* Whether a run needs a value for this input. */
bool port_is_required(const sard_port *port);

#endif
