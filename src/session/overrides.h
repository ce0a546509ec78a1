/* Collects a caller's replacements for parts of a model. sard.h has the contracts.
 *
 * `*overrides` is NULL until the first one, and then lives in `memory`. */
#ifndef SESSION_OVERRIDES_H
#define SESSION_OVERRIDES_H

#include "onnx/overrides.h"

sard_status overrides_add_initializer(model_overrides **overrides, arena *memory, const char *name,
                                      const tensor *contents, bool is_external, sard_error *error);
sard_status overrides_add_data_file(model_overrides **overrides, arena *memory,
                                    const char *location, const void *data, size_t size,
                                    sard_error *error);

/* Creates an empty set if there is none yet. After false, return fail_memory(). */
bool overrides_start(model_overrides **overrides, arena *memory);

/* Copies the label. After false, return fail_memory(). */
bool overrides_fix_axis(model_overrides **overrides, arena *memory, fixed_axis axis);

/* Drops the references to the initializers. Accepts NULL. */
void overrides_release(model_overrides *overrides);

/* Fails if weights are given, since those of an engine may have been folded or converted. */
sard_status overrides_check_for_engine(const model_overrides *overrides, sard_error *error);

#endif
