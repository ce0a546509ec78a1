/* Files that only save time, in the folder `sard` of $XDG_CACHE_HOME or of the system's place for
 * caches. Failures are not errors. */
#ifndef BASE_OS_CACHE_H
#define BASE_OS_CACHE_H

#include "base/memory.h"

/* Returns the contents, to be freed with memory_free, or NULL if the entry is missing or damaged.
 */
void *cache_read(const char *name, size_t *size);

/* The entry appears whole or not at all. */
void cache_write(const char *name, const void *data, size_t size);

#endif
