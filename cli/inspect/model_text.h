/* The default output of `sard inspect`. */
#ifndef CLI_INSPECT_MODEL_TEXT_H
#define CLI_INSPECT_MODEL_TEXT_H

#include "sard.h"

#include <jansson.h>

/* Prints a report of sard_inspect for a person, with the "steps" of sard_model_describe if it has
 * them. */
sard_status model_text_print(const char *path, const json_t *report, sard_error *error);

#endif
