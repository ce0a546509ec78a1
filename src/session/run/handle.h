/* A value that a caller owns, in an allocation of its own. */
#ifndef SESSION_HANDLE_H
#define SESSION_HANDLE_H

#include "base/tensor.h"

/* Moves a value into a new handle. The value is released on failure. */
sard_status tensor_to_handle(tensor *contents, sard_tensor **result, sard_error *error);

/* Accepts NULL. */
void handle_destroy(sard_tensor *handle);

#endif
