/* The hash for tables whose keys come from files. */
#ifndef BASE_HASH_H
#define BASE_HASH_H

#include "base/error.h"

/* Differs from process to process, so that no file can be written to make its keys collide. Nothing
 * that is stored or shown may depend on it: hash_bytes is for that. */
uint64_t hash_secretly(const void *data, size_t size);

#endif
