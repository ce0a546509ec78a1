/* Shared libraries that the machine may lack, such as a GPU's driver. */
#ifndef BASE_OS_LIBRARY_H
#define BASE_OS_LIBRARY_H

#include "base/error.h"

/* Opens the first of `files` that loads, for the life of the process. Both lists end with NULL.
 * `table` is a struct of function pointers in the order of `symbols`; one that the library lacks
 * becomes NULL, and the first such is named in `*missing`, which is otherwise NULL.
 * Fails with SARD_PROVIDER_ERROR and the loader's reason for the first file. */
sard_status library_open(const char *const *files, const char *const *symbols, void *table,
                         const char **missing, sard_error *error);

/* A hash of the size and date of the file that filled a table in which nothing is missing.
 * It changes when that library is updated. */
uint64_t library_fingerprint(const void *functions);

#endif
