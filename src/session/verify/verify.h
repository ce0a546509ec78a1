/* The fast path against the plain one, as sard_verify_agrees describes. */
#ifndef SESSION_VERIFY_H
#define SESSION_VERIFY_H

#include "base/error.h"

sard_status source_verify(const sard_source *source, const sard_options *options,
                          const sard_tensor *const *inputs, size_t input_count, double tolerance,
                          int *agrees, char **json, sard_error *error);

#endif
