/* The shapes that a run's outputs will have. sard.h has the contracts of these functions. */
#ifndef SESSION_INPUTS_OUTPUT_SHAPES_H
#define SESSION_INPUTS_OUTPUT_SHAPES_H

#include "session/model.h"

bool model_is_shape_input(const sard_model *model, size_t index);

/* Both arrays have an entry for each of the model's inputs or outputs. */
sard_status model_output_shapes(const sard_model *model, const sard_shape *inputs, tensor **outputs,
                                sard_error *error);

#endif
