/* The JSON that tells about a model, loaded or not. sard.h lists the keys. */
#ifndef SESSION_DESCRIBE_H
#define SESSION_DESCRIBE_H

#include "session/load/source.h"
#include "session/model.h"

sard_status model_describe(const sard_model *model, char **json, sard_error *error);
sard_status source_inspect(opened_source *opened, char **json, sard_error *error);

#endif
