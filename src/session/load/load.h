/* Loads a model from ONNX or from an engine. */
#ifndef SESSION_LOAD_H
#define SESSION_LOAD_H

#include "session/model.h"

sard_status model_load(const sard_source *source, const sard_options *options, sard_model **result,
                       sard_error *error);

#endif
