/* Makes a model's programs from ONNX: imports, optimises and prepares the graph. */
#ifndef SESSION_PREPARE_H
#define SESSION_PREPARE_H

#include "session/model.h"

program_options model_program_options(const sard_model *model);

/* The model must have its providers and its account. */
sard_status model_prepare(sard_model *model, const sard_source *source, const sard_options *options,
                          sard_error *error);

#endif
