/* Calls to code that may throw a C++ exception. */
#ifndef BASE_OS_EXCEPTION_H
#define BASE_OS_EXCEPTION_H

#include "base/error.h"

#include <stdbool.h>

/* Calls function(argument). If that throws, this returns false, and `reason` has the exception's
 * text. The frames in between have then been unwound, with their destructors. */
bool call_catching(void (*function)(void *), void *argument, sard_error *reason);

#endif
