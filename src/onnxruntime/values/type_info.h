/* Descriptions of the types and shapes of values and of a model's ports. */
#ifndef ONNXRUNTIME_TYPE_INFO_H
#define ONNXRUNTIME_TYPE_INFO_H

#include "onnxruntime/status.h"

ONNXTensorElementDataType element_to_abi(sard_type type);
OrtStatus *element_from_abi(ONNXTensorElementDataType number, sard_type *result);

OrtStatus *type_info_of_port(const sard_port *port, OrtTypeInfo **result);

#endif
