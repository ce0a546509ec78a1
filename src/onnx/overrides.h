/* What a caller puts in place of parts of a model while it is imported. */
#ifndef ONNX_OVERRIDES_H
#define ONNX_OVERRIDES_H

#include "base/table.h"
#include "base/tensor.h"

typedef struct given_initializer {
    struct given_initializer *next;
    const char *name;
    tensor contents;  /* on the host */
    bool is_external; /* the model must have it, with this type and shape */
} given_initializer;

/* A size for the inputs' axes that have this name, or this denotation in any case. */
typedef struct fixed_axis {
    const struct fixed_axis *next;
    const char *label;
    bool is_denotation;
    int64_t size;
} fixed_axis;

typedef struct model_overrides {
    given_initializer *initializers;
    table initializers_by_name;
    table data_files;       /* from location to a sard_source of bytes */
    const fixed_axis *axes; /* the latest first */
    int nchwc_block;        /* see nchwc_prepare */
} model_overrides;

#endif
