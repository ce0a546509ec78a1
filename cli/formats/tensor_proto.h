/* ONNX's TensorProto, as in the .pb files of its test data sets. */
#ifndef CLI_FORMATS_TENSOR_PROTO_H
#define CLI_FORMATS_TENSOR_PROTO_H

#include "sard.h"

/* `name` receives the tensor's name, which points into `data` and may be empty. */
sard_status tensor_proto_read(const uint8_t *data, size_t size, sard_tensor **result,
                              sard_string *name, sard_error *error);

#endif
