/* Loads a model's programs from an engine. */
#ifndef SESSION_ENGINE_OPEN_H
#define SESSION_ENGINE_OPEN_H

#include "session/load/source.h"
#include "session/model.h"

/* Describes the provider, kernels and build for which the model's prepared part is valid. */
sard_error engine_fingerprint(const sard_model *model);

/* Whether an engine can store the model's programs. Those for a GPU are prepared at each load. */
bool engine_can_store(const sard_model *model);

/* Gives programs to a model that has its providers and account. If the prepared part suits, the
 * model takes over the engine. Otherwise this prepares the permanent part and logs why. */
sard_status model_open_engine(sard_model *model, opened_source *opened, sard_error *error);

#endif
