/* Files that only save time, in $XDG_CACHE_HOME/sard or ~/.cache/sard. Failures are not errors. */
#ifndef BASE_OS_CACHE_H
#define BASE_OS_CACHE_H

#include "base/memory.h"

/* The contents, for memory_free. NULL when the entry is missing or damaged. */
void *cache_read(const char *name, size_t *size);

/* The entry appears whole or not at all. */
void cache_write(const char *name, const void *data, size_t size);

#endif
