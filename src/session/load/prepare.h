/* Makes a model's programs from ONNX: imports, optimises and prepares the graph. */
#ifndef SESSION_PREPARE_H
#define SESSION_PREPARE_H

#include "session/model.h"

program_options model_program_options(const sard_model *model);

/* Checks that Sard has the operators of a module fresh from import, and readies it for
 * graph_resolve. */
sard_status module_admit(module *unit, const sard_options *options, sard_error *error);

/* The model must have its providers and its account. */
sard_status model_prepare(sard_model *model, const sard_source *source, const sard_options *options,
                          sard_error *error);

#endif
