/* From a source of either kind to a model. */
#ifndef API_LOAD_H
#define API_LOAD_H

#include "api/model.h"

sard_status model_load(const sard_source *source, const sard_options *options, sard_model **result,
                       sard_error *error);

#endif
