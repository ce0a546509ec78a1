/* Values as JSON, in both directions.
 *
 * A tensor is nested lists, a sequence a list, a map an object, and an empty optional null.
 * Integers are exact. A complex number is [real, imaginary]. JSON has no numbers for NaN and the
 * infinities, so they are the strings "NaN", "Infinity" and "-Infinity". */
#ifndef FRONTEND_JSON_TENSOR_H
#define FRONTEND_JSON_TENSOR_H

#include "frontend/layout.h"

#include <jansson.h>
#include <stdio.h>

/* Reads the value that a port takes; null gives NULL where the port may be left out. A tensor may
 * also be {"shape": [...], "data": [...]}. A number that the type cannot hold is an error. */
sard_status json_read_value(const json_t *json, const sard_port *port, sard_tensor **result,
                            sard_error *error);

sard_status json_read_shape(const json_t *sizes, tensor_shape *shape, sard_error *error);

/* Reads a tensor of a known shape from a flat list, or from lists nested to that shape. */
sard_status json_read_tensor(const json_t *json, sard_type type, const tensor_shape *shape,
                             sard_tensor **result, sard_error *error);

/* Fails, naming the output, if one of its strings is not UTF-8, because JSON cannot hold that. For
 * a tensor the message ends with `advice`, which says how to get the bytes in another form. */
sard_status json_check_output(const char *name, const sard_tensor *value, const char *advice,
                              sard_error *error);

/* Writes a value that has passed json_check_output. Floats get the fewest digits that read back the
 * same. The caller checks the stream for write errors. */
sard_status json_write_value(FILE *stream, const sard_tensor *value, sard_error *error);

/* Does the same as json_write_value, but puts a dense tensor's elements in one list. */
sard_status json_write_flat(FILE *stream, const sard_tensor *value, sard_error *error);

/* Writes a name as a JSON string. Bytes that are not UTF-8 become U+FFFD. */
sard_status json_write_string(FILE *stream, const char *data, size_t length, sard_error *error);

#endif
