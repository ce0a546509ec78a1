/* What the commands that load a model share: the model, and one run's values. */
#ifndef CLI_SESSION_H
#define CLI_SESSION_H

#include "model_flags.h"

#include <jansson.h>

/* The size that an image's height or width gets when neither the model nor --shape fixes it. */
enum {
    NOMINAL_IMAGE_SIZE = 224
};

/* The first operand. */
const char *model_path(const arguments *given);

typedef struct session {
    const arguments *given;
    sard_model *model;
    sard_context *context;
    sard_tensor **inputs; /* owned, in the model's order; NULL until set */
    sard_tensor **outputs;
    size_t input_count, output_count;
    double load_seconds;
} session;

/* The caller closes the session after a failure too. */
sard_status session_open(const arguments *given, session *result, sard_error *error);
void session_close(session *loaded);

/* session_open for a model other than the first operand. */
sard_status session_open_path(const arguments *given, const char *path, session *result,
                              sard_error *error);

/* Frees the model, and keeps the inputs and outputs. */
void session_unload(session *loaded);

/* Replaces the outputs. */
sard_status session_run(session *loaded, sard_error *error);

/* Fails unless JSON can hold the last run's outputs. Call it before printing any of them. */
sard_status session_check_json(const session *loaded, sard_error *error);

/* Gives the report of sard_model_describe, parsed. */
sard_status session_describe(const session *loaded, json_t **result, sard_error *error);

/* An input's shape from --shape, else as declared: -1 for a size that varies, and a rank of -1
 * when none is declared. A size that --shape gives to a named axis holds for every input. */
tensor_shape session_input_shape(const session *loaded, size_t index);

/* Whether a run needs a value for this input. */
bool port_is_required(const sard_port *port);

#endif
