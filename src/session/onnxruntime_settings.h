/* What ONNX Runtime's configuration entries and provider options mean in Sard. Python and the C ABI
 * both go through here. */
#ifndef SESSION_ONNXRUNTIME_SETTINGS_H
#define SESSION_ONNXRUNTIME_SETTINGS_H

#include "session/options.h"

/* As sard_options_set_session_entry and sard_options_set_provider_entry. */
sard_status options_set_session_entry(sard_options *options, const char *key, const char *text,
                                      sard_error *error);
sard_status options_set_provider_entry(sard_options *options, const char *key, const char *text,
                                       sard_error *error);

#endif
