/* Gives a conversion to a lower precision its samples, and a provider to run them on. */
#ifndef SESSION_SAVE_CONVERT_H
#define SESSION_SAVE_CONVERT_H

#include "session/options.h"

/* Converts `unit` as the options say. In `job`, the caller sets only `load_twin` and `source`. */
sard_status convert_module(module *unit, const sard_options *options, conversion job,
                           sard_error *error);

#endif
