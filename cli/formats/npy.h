/* NumPy's .npy format.
 *
 * NumPy has no bfloat16 and no 8-, 4- or 2-bit floats or integers of ONNX's kinds. Each has a
 * stand-in that holds all its values: float32, int8 or uint8. */
#ifndef CLI_FORMATS_NPY_H
#define CLI_FORMATS_NPY_H

#include "sard.h"

#include <stdbool.h>
#include <stdio.h>

bool npy_matches(const uint8_t *data, size_t size);

/* The tensor has the file's type. `expected` matters only when it is a type that NumPy lacks: the
 * file may then hold its stand-in, or the untyped bytes that ml_dtypes saves. */
sard_status npy_read(const uint8_t *data, size_t size, sard_type expected, sard_tensor **result,
                     sard_error *error);

/* The caller checks the stream for write errors. */
sard_status npy_write(FILE *stream, const sard_tensor *tensor, sard_error *error);

/* Returns a type's stand-in, or the type itself if NumPy has it. */
sard_type npy_stand_in(sard_type type);

/* NumPy's letter for a numeric type, such as 'f'; 0 for the others. */
char npy_type_letter(sard_type type);

#endif
