/* From an engine to a model's programs. */
#ifndef SESSION_ENGINE_OPEN_H
#define SESSION_ENGINE_OPEN_H

#include "session/load/source.h"
#include "session/model.h"

/* What the model's prepared part is good for, in words. */
sard_error engine_fingerprint(const sard_model *model);

/* A device's kernels are compiled and timed for it while preparing, and that is not stored. */
bool engine_can_store(const sard_model *model);

/* Gives a model with providers and an account its programs: from the prepared part, and then the
 * model takes over the engine; or else from the permanent part, saying why. */
sard_status model_open_engine(sard_model *model, opened_source *opened, sard_error *error);

#endif
