/* The numbers of the fields of ONNX's protobuf messages. */
#ifndef ONNX_FIELDS_H
#define ONNX_FIELDS_H

#include "base/element.h"
#include "onnx/wire.h"

enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER_NAME = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_DOMAIN = 4,
    MODEL_VERSION = 5,
    MODEL_DESCRIPTION = 6,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_METADATA = 14,
    MODEL_FUNCTION = 25,

    OPSET_DOMAIN = 1,
    OPSET_VERSION = 2,

    ENTRY_KEY = 1,
    ENTRY_TEXT = 2,

    GRAPH_NODE = 1,
    GRAPH_NAME = 2,
    GRAPH_INITIALIZER = 5,
    GRAPH_DESCRIPTION = 10,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_SPARSE_INITIALIZER = 15,

    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP_TYPE = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8,

    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13,

    /* Of AttributeProto. */
    SETTING_NAME = 1,
    SETTING_FLOAT = 2,
    SETTING_INT = 3,
    SETTING_STRING = 4,
    SETTING_TENSOR = 5,
    SETTING_GRAPH = 6,
    SETTING_FLOATS = 7,
    SETTING_INTS = 8,
    SETTING_STRINGS = 9,
    SETTING_TYPE = 14,
    SETTING_KIND = 20,
    SETTING_REFERENCE = 21,
    SETTING_SPARSE_TENSOR = 22,

    TENSOR_DIMS = 1,
    TENSOR_TYPE = 2,
    TENSOR_SEGMENT = 3,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_STRINGS = 6,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL_ENTRY = 13,
    TENSOR_IS_EXTERNAL = 14,

    SPARSE_VALUES = 1,
    SPARSE_INDICES = 2,
    SPARSE_DIMS = 3,

    VALUE_INFO_NAME = 1,
    VALUE_INFO_TYPE = 2,

    /* Of TypeProto, and the messages inside it. */
    DECLARED_TENSOR = 1,
    DECLARED_SEQUENCE = 4,
    DECLARED_MAP = 5,
    DECLARED_SPARSE_TENSOR = 8,
    DECLARED_OPTIONAL = 9,
    DECLARED_ELEMENT = 1, /* of a map, the key */
    DECLARED_SHAPE = 2,
    DECLARED_MAP_VALUE = 2,
    DECLARED_AXIS = 1,
    DECLARED_AXIS_SIZE = 1,
    DECLARED_AXIS_NAME = 2,
    DECLARED_AXIS_DENOTATION = 3
};

/* Where a type's elements lie when they are not raw, and the bytes that each number gives. */
typedef struct typed_field {
    uint32_t number;
    wire_type type;
    size_t width;
} typed_field;

typed_field field_of_type(sard_type type);

#endif
