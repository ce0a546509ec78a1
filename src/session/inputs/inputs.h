/* What a model's graph says about its inputs. */
#ifndef SESSION_INPUTS_INPUTS_H
#define SESSION_INPUTS_INPUTS_H

#include "session/options.h"

/* As sard_model_complete_inputs describes. */
sard_status inputs_complete_missing(const module *unit, const sard_options *sizes, bool invents,
                                    tensor **inputs, const char **notes, sard_error *error);

/* After a failed run, adds to the message the two inputs whose sizes do not agree, if any. */
void inputs_explain_mismatch(const module *unit, const tensor *const *inputs, sard_error *error);

/* Exporters write such names for sizes that they do not know, and do not mean them to be equal. */
bool axis_name_is_placeholder(const char *name);

#endif
