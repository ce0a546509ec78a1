/* C++ exceptions as GCC and Clang lay them out, which is by the Itanium C++ ABI. */
#ifndef BASE_OS_COMMON_ITANIUM_EXCEPTION_H
#define BASE_OS_COMMON_ITANIUM_EXCEPTION_H

#include "base/error.h"

#include <unwind.h>

/* Writes the result of what() for a std::exception, and the name of the type for any other. */
void itanium_describe(const struct _Unwind_Exception *thrown, sard_error *reason);

#endif
