/* Checks what a caller hands to a run against what the model declares. */
#ifndef SESSION_FEEDS_H
#define SESSION_FEEDS_H

#include "base/tensor.h"

sard_status check_input(const sard_port *port, const tensor *given, sard_error *error);

/* Whether `result` can be written to the tensor that is bound to this output. */
sard_status check_bound_output(const sard_port *port, const tensor *bound, const tensor *result,
                               sard_error *error);

/* An input or a bound output must be on the host, or on `where`, the model's device. */
sard_status check_place(const char *role, const sard_port *port, const tensor *given,
                        const struct device *where, sard_error *error);

#endif
