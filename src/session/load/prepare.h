/* From ONNX to a model's programs. */
#ifndef SESSION_PREPARE_H
#define SESSION_PREPARE_H

#include "session/model.h"

program_options model_program_options(const sard_model *model);

/* Gives a model with providers and an account its programs, from an ONNX source. */
sard_status model_prepare(sard_model *model, const sard_source *source, const sard_options *options,
                          sard_error *error);

#endif
