/* The self-check's small graphs, which together launch every GPU kernel. */
#ifndef SESSION_GPU_CHECK_CASES_H
#define SESSION_GPU_CHECK_CASES_H

#include "ops/core/builder.h"

typedef struct check_case {
    const char *name;
    value *(*make)(builder *b, value *x);
    int64_t shape[4]; /* of the input; a shorter one ends with 0 */
    /* The large tiles run only where they fill the device, so the first axis is then multiplied by
     * its number of processors. */
    bool fills_device;
    bool tries_bfloat16;       /* for kernels that are compiled once for each type */
    bool is_quantized;         /* it rounds its input to bytes, so it runs only in float32 */
    bool tries_variants;       /* every tile of the tactic `mma`, with the depth whole and split */
    bool tries_fusion;         /* the library's first variant that fuses the activation */
    unsigned skipped_variants; /* a bit for each that has no kernel of its own */
    unsigned tactics;          /* a bit for each that is tried after the tiled kernel */
} check_case;

/* Gives NULL after the last case. */
const check_case *gpu_check_case(size_t number);

#endif
