/* The options of a run, and the LoRA adapters that they may name. */
#ifndef ONNXRUNTIME_RUN_OPTIONS_H
#define ONNXRUNTIME_RUN_OPTIONS_H

#include "onnxruntime/pairs.h"
#include "onnxruntime/values/values.h"

struct OrtRunOptions {
    atomic_bool terminates; /* the only field that may change during a run */
    int log_level, verbosity;
    char *tag, *profile_prefix; /* NULL when not set */
    OrtKeyValuePairs entries;
    named_values parameters; /* of the active adapters; they are fed as inputs */
};

struct OrtLoraAdapter {
    named_values parameters;
};

#endif
