/* Adds the GNU functions that Sard uses and that macOS lacks. */
#ifndef BASE_OS_MACOS_LIBC_STRING_H
#define BASE_OS_MACOS_LIBC_STRING_H

#include_next <string.h>

#include "base/os/common/gnu_string.h"

#endif
