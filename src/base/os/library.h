/* Shared libraries that the machine may lack, such as a GPU's driver. */
#ifndef BASE_OS_LIBRARY_H
#define BASE_OS_LIBRARY_H

#include "base/error.h"
#include "base/os/path.h"

/* Opens the first of `files` that loads, for the life of the process. Both lists end with NULL.
 * `table` is a struct of function pointers in the order of `symbols`; one that the library lacks
 * becomes NULL, and the first such is named in `*missing`, which is otherwise NULL.
 * Fails with SARD_PROVIDER_ERROR and the loader's reason for the first file. */
sard_status library_open(const char *const *files, const char *const *symbols, void *table,
                         const char **missing, sard_error *error);

/* Opens the libraries whose names have this prefix, in the folder of the file that filled a table.
 */
void library_open_neighbours(const void *functions, const char *prefix);

/* The loader's handle of a library that is open already, for a caller who will close it. */
void *library_share(const char *name);

/* Finds a symbol among the process's global ones, or gives NULL. */
void *library_find_global(const char *symbol);

/* Whether the process has already loaded a library of this name, from whatever folder. */
bool library_is_loaded(const char *name);

/* Whether there is a file at this path to try. */
bool library_exists(const char *path);

/* Finds the absolute path of the folder that holds Sard's Python package, such as site-packages, if
 * this code runs from that package's extension module or its command. */
bool library_site_folder(char folder[PATH_BYTES]);

/* The path of the file that filled a table in which nothing is missing. It lasts until the thread
 * calls this again. */
const char *library_path(const void *functions);

/* A hash of the size and date of the file that filled a table in which nothing is missing.
 * It changes when that library is updated. */
uint64_t library_fingerprint(const void *functions);

#endif
