#include "onnx/fields.h"

typed_field field_of_type(sard_type type) {
    switch (type) {
    case SARD_FLOAT32:
    case SARD_COMPLEX64:
        return (typed_field){.number = TENSOR_FLOATS, .type = WIRE_FIXED32, .width = 4};
    case SARD_FLOAT64:
    case SARD_COMPLEX128:
        return (typed_field){.number = TENSOR_DOUBLES, .type = WIRE_FIXED64, .width = 8};
    case SARD_INT64:
        return (typed_field){.number = TENSOR_INT64S, .type = WIRE_VARINT, .width = 8};
    case SARD_UINT32:
    case SARD_UINT64:
        return (typed_field){
            .number = TENSOR_UINT64S, .type = WIRE_VARINT, .width = type_size(type)};
    default:
        return (typed_field){
            .number = TENSOR_INT32S, .type = WIRE_VARINT, .width = type_bytes(type, 1)};
    }
}
