/* Converts a float32 model to a lower precision. */
#ifndef QUANTIZE_QUANTIZE_H
#define QUANTIZE_QUANTIZE_H

#include "quantize/calibration.h"

typedef enum precision {
    PRECISION_FP32,
    PRECISION_FP16,
    PRECISION_BF16,
    PRECISION_FP8,
    PRECISION_INT8,
    PRECISION_INT4
} precision;

typedef struct conversion {
    precision wanted;
    /* Running a module uses it up, so every run is of a twin. This makes one exactly as the module
     * to be converted was made. The caller destroys it, also after a failure. */
    sard_status (*load_twin)(const void *source, allocator *account, module **twin,
                             sard_error *error);
    const void *source;
    allocator *account;
    const program_options *preparing;
    thread_pool *pool;
    /* int8 and int4 run the model on these, if there are any. They must suit its inputs. */
    const sample *samples;
    bool are_samples_invented;
    int logits; /* the output that scores each token of a vocabulary, or -1 */
} conversion;

/* Takes an optimised module, and leaves it resolved. */
sard_status quantize_module(module *unit, const conversion *job, sard_error *error);

#endif
