/* NumPy's .npz format: a zip archive of .npy files, stored or deflated. */
#ifndef CLI_FORMATS_NPZ_H
#define CLI_FORMATS_NPZ_H

#include "sard.h"

#include <stdbool.h>

bool npz_matches(const uint8_t *data, size_t size);

/* Receives an array's name, without ".npy", and its .npy file. Both last only for the call. */
typedef sard_status npz_visitor(void *user, const char *name, const uint8_t *data, size_t size,
                                sard_error *error);

/* Visits each array in order, and stops at the first failure. Folders and hidden files, which
 * other tools put in an archive, are skipped. */
sard_status npz_visit(const uint8_t *data, size_t size, npz_visitor *visit, void *user,
                      sard_error *error);

#endif
