/* How far a converted model's outputs are from its source's. */
#ifndef CLI_BUILD_ACCURACY_H
#define CLI_BUILD_ACCURACY_H

#include "build/samples.h"

typedef enum evidence {
    EVIDENCE_SAMPLES,
    EVIDENCE_GENERATED_TEXT,
    EVIDENCE_INVENTED_INPUTS
} evidence;

typedef struct accuracy {
    evidence measured_on;
    size_t count; /* of the samples or the tokens */
    /* For each floating-point output, {"name", "cosine", "error"}: the least cosine similarity, and
     * the largest difference divided by the largest magnitude. Logits also have "kl", their mean KL
     * divergence, and "top1", the share of rows with the same best class. A figure is null where
     * it is not finite. This is NULL until it is measured, and the caller releases it. */
    json_t *outputs;
} accuracy;

/* Runs the session and the model at `path` on some of the samples. If there are none, it takes text
 * that the model generates, or else invented inputs. */
sard_status accuracy_measure(session *source, const char *path, const sample_folder *samples,
                             accuracy *result, sard_error *error);

void accuracy_print(const accuracy *measured);

#endif
