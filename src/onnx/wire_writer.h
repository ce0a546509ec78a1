/* Writes the protobuf wire format into a text, which remembers a failed allocation.
 *
 *     size_t start = wire_open(out, MODEL_OPSET);
 *     wire_put_integer(out, OPSET_VERSION, 18);
 *     wire_close(out, start);
 */
#ifndef ONNX_WIRE_WRITER_H
#define ONNX_WIRE_WRITER_H

#include "base/text.h"
#include "onnx/wire.h"

void wire_put_integer(text *out, uint32_t number, int64_t integer);
void wire_put_float(text *out, uint32_t number, float real);
void wire_put_bytes(text *out, uint32_t number, const void *data, size_t size);
void wire_put_text(text *out, uint32_t number, const char *string);
void wire_put_string(text *out, uint32_t number, sard_string string);

/* The start of a field of `size` bytes, which the caller then writes. */
void wire_put_length(text *out, uint32_t number, size_t size);

/* A nested message is all that is written between these two. */
size_t wire_open(text *out, uint32_t number);
void wire_close(text *out, size_t start);

#endif
