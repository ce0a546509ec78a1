/* The JSON that tells about a model, loaded or not. sard.h lists the keys. */
#ifndef API_DESCRIBE_H
#define API_DESCRIBE_H

#include "api/model.h"
#include "api/source.h"

sard_status model_describe(const sard_model *model, char **json, sard_error *error);
sard_status source_inspect(opened_source *opened, char **json, sard_error *error);

#endif
