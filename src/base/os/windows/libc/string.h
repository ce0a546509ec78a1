/* See stdio.h in this folder. */
#ifndef BASE_OS_WINDOWS_LIBC_STRING_H
#define BASE_OS_WINDOWS_LIBC_STRING_H

#include_next <string.h>

#include "base/os/common/gnu_string.h"

void *memmem(const void *bytes, size_t size, const void *sought, size_t sought_size);
char *stpcpy(char *to, const char *from);
char *strcasestr(const char *text, const char *sought);
char *strsep(char **rest, const char *separators);

/* Later releases of MinGW have one of their own. */
char *windows_strndup(const char *text, size_t most);
#define strndup(...) windows_strndup(__VA_ARGS__)

/* It also knows the errors that only Windows has. */
char *windows_strerror(int cause);
#define strerror(cause) windows_strerror(cause)

#endif
