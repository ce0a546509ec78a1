/* How far a converted model's outputs are from its source's. */
#ifndef CLI_BUILD_ACCURACY_H
#define CLI_BUILD_ACCURACY_H

#include "build/samples.h"

/* Runs the session and the model at `path` on some of the samples, or on random inputs if there are
 * none. The result has, for each floating-point output, {"name", "cosine", "error"}: the least
 * cosine similarity, and the largest difference divided by the largest magnitude. Either is null
 * where it is not finite. */
sard_status accuracy_measure(session *source, const char *path, const sample_folder *samples,
                             json_t **result, sard_error *error);

#endif
