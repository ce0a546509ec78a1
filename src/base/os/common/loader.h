/* The calls of the dynamic loader that each system supplies for library.c. */
#ifndef BASE_OS_COMMON_LOADER_H
#define BASE_OS_COMMON_LOADER_H

#include "base/os/library.h"

/* Returns the library's handle, or NULL and a reason that starts with the name of a file. */
void *loader_open(const char *name, sard_error *reason);
void *loader_symbol(void *library, const char *symbol);
void loader_close(void *library);

/* Finds the absolute path, with '/' between its parts, of the program or shared library that holds
 * this code. */
bool loader_own_path(char path[PATH_BYTES]);

#endif
