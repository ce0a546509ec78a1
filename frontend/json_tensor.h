/* Values as JSON, in both directions.
 *
 * A tensor is nested lists, a sequence a list, a map an object, and an empty optional null.
 * Integers are exact. A complex number is [real, imaginary]. JSON has no numbers for NaN and the
 * infinities, so they are the strings "NaN", "Infinity" and "-Infinity". */
#ifndef FRONTEND_JSON_TENSOR_H
#define FRONTEND_JSON_TENSOR_H

#include "frontend/json_view.h"
#include "frontend/layout.h"

#include <stdio.h>

/* Reads the value that a port takes; null gives NULL where the port may be left out. A tensor may
 * also be {"shape": [...], "data": [...]}. A number that the type cannot hold is an error. */
sard_status json_read_value(json_view json, const sard_port *port, sard_tensor **result,
                            sard_error *error);

sard_status json_read_shape(json_view sizes, tensor_shape *shape, sard_error *error);

/* Reads a tensor of a known shape from a flat list, or from lists nested to that shape. */
sard_status json_read_tensor(json_view json, sard_type type, const tensor_shape *shape,
                             sard_tensor **result, sard_error *error);

/* Fails, naming the output, if one of its strings is not UTF-8, because JSON cannot hold that. For
 * a tensor the message ends with `advice`, which says how to get the bytes in another form. */
sard_status json_check_output(const char *name, const sard_tensor *value, const char *advice,
                              sard_error *error);

/* Collects text, and hands it on in blocks. Begin with json_writer_start. */
typedef struct json_writer {
    bool (*write)(void *user, const char *data, size_t size);
    void *user;
    bool has_failed;
    size_t used;
    char block[16 << 10];
} json_writer;

void json_writer_start(json_writer *out, bool (*write)(void *, const char *, size_t), void *user);

/* Hands on what is left. Returns false if any write has failed. */
bool json_writer_finish(json_writer *out);

/* Writes text as it is. */
void json_put(json_writer *out, const char *text);
void json_put_integer(json_writer *out, int64_t number);

/* Bytes that are not UTF-8 become U+FFFD. */
void json_put_string(json_writer *out, const char *data, size_t length);

/* Writes a value that has passed json_check_output. Floats get the fewest digits that read back the
 * same. */
sard_status json_put_value(json_writer *out, const sard_tensor *value, sard_error *error);

/* Does the same as json_put_value, but puts a tensor's elements in one list. */
sard_status json_put_flat(json_writer *out, const sard_tensor *value, sard_error *error);

/* These do the same for a stream, which the caller checks for write errors. */
void json_write_string(FILE *stream, const char *data, size_t length);
sard_status json_write_value(FILE *stream, const sard_tensor *value, sard_error *error);
sard_status json_write_flat(FILE *stream, const sard_tensor *value, sard_error *error);

#endif
