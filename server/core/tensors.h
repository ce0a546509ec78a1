/* Tensors in the forms that both protocols share. */
#ifndef SERVER_CORE_TENSORS_H
#define SERVER_CORE_TENSORS_H

#include "frontend/layout.h"
#include "onnx/wire.h"

#include <jansson.h>

struct evbuffer;

/* Returns the protocol's name for a type, such as "FP32", or NULL if it has none. */
const char *datatype_name(sard_type type);

/* Raw contents are the elements in row-major order, with their lowest bytes first. A string is its
 * length in four bytes, and then its own bytes. `type` has a name in the protocol. */
sard_status tensor_from_raw(sard_type type, const tensor_shape *shape, span bytes,
                            sard_tensor **result, sard_error *error);

/* These take a dense tensor. add_raw returns false when memory runs out. */
size_t raw_size(const sard_tensor *tensor);
bool add_raw(struct evbuffer *out, const sard_tensor *tensor);

/* evbuffer_add, for a json_writer. */
bool add_to_buffer(void *buffer, const char *data, size_t size);

/* Gives a tensor with a JSON text for each item of a sequence, or with one for any other value. */
sard_status tensor_of_json_texts(const sard_tensor *value, sard_tensor **result, sard_error *error);

/* Triton's classification: gives the `count` largest of a dense tensor's elements as strings of the
 * form "VALUE:INDEX" or "VALUE:INDEX:LABEL". With `has_rows`, it does so for each row. `labels` is
 * a list of strings, or NULL. */
sard_status tensor_of_classes(const sard_tensor *scores, bool has_rows, size_t count,
                              const json_t *labels, sard_tensor **result, sard_error *error);

#endif
