/* The flags of every command that loads a model, and the library's options that they set. */
#ifndef CLI_MODEL_MODEL_FLAGS_H
#define CLI_MODEL_MODEL_FLAGS_H

#include "arguments.h"
#include "frontend/layout.h"

enum {
    MODEL_FLAG_CAPACITY = 64
};

/* Empty until model_flags_initialize has filled it from the library's table of options. */
extern flag model_flags[MODEL_FLAG_CAPACITY];
void model_flags_initialize(void);

/* The caller releases *result after a failure too. */
sard_status model_options_create(const arguments *given, sard_options **result, sard_error *error);

/* Gives --shape and --axis as the `sizes` of sard_model_complete_inputs. The caller releases
 * *result after a failure too. */
sard_status size_options_create(const arguments *given, sard_options **result, sard_error *error);

/* Splits "NAME=1x3x224x224" at its last '=', since a name may hold one. */
bool shape_flag_parse(const char *text, size_t *name_length, tensor_shape *shape);

#endif
