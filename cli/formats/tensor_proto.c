#include "formats/tensor_proto.h"

#include "frontend/failure.h"
#include "frontend/layout.h"
#include "onnx/fields.h"

#include <stdlib.h>
#include <string.h>

static sard_status malformed(sard_error *error) {
    return fail(error, SARD_INVALID_FILE, "this is not an ONNX TensorProto, or it is cut short");
}

static sard_status read_header(span message, sard_type *type, tensor_shape *shape,
                               sard_error *error) {
    bool is_malformed = false;
    size_t rank = wire_numbers(message, TENSOR_DIMS, WIRE_VARINT, NULL, 0, &is_malformed);
    if (is_malformed)
        return malformed(error);
    if (rank > SHAPE_MAX_RANK)
        return fail(error, SARD_UNSUPPORTED, "the shape has more than %d axes", SHAPE_MAX_RANK);
    int64_t sizes[SHAPE_MAX_RANK] = {0};
    wire_numbers(message, TENSOR_DIMS, WIRE_VARINT, sizes, sizeof *sizes, &is_malformed);
    for (size_t axis = 0; axis < rank; axis++)
        TRY(shape_append(shape, sizes[axis], error));
    if (wire_count(message, TENSOR_EXTERNAL_ENTRY, &is_malformed) > 0)
        return fail(error, SARD_UNSUPPORTED, "the tensor keeps its data in another file");
    int64_t number = (int64_t)wire_find(message, TENSOR_TYPE, &is_malformed).integer;
    if (!type_is_valid(number))
        return fail(error, SARD_INVALID_FILE, "this is not an ONNX TensorProto of a known type");
    *type = (sard_type)number;
    return SARD_OK;
}

static sard_string string_of(span bytes) {
    return (sard_string){.data = bytes.data ? (const char *)bytes.data : "", .length = bytes.size};
}

/* Returns the size of the tensor's elements in bytes, and copies them unless `target` is NULL.
 * Strings point into the message. */
static size_t read_elements(span message, sard_type type, void *target, bool *is_malformed) {
    if (type == SARD_STRING) {
        size_t count = 0;
        FOR_EACH_FIELD(field, message, is_malformed) {
            if (field.number != TENSOR_STRINGS)
                continue;
            *is_malformed |= field.type != WIRE_BYTES;
            if (target)
                ((sard_string *)target)[count] = string_of(field.bytes);
            count++;
        }
        return count * sizeof(sard_string);
    }
    span raw = wire_find(message, TENSOR_RAW, is_malformed).bytes;
    if (raw.size > 0) {
        if (target)
            memcpy(target, raw.data, raw.size);
        return raw.size;
    }
    typed_field field = field_of_type(type);
    return field.width *
           wire_numbers(message, field.number, field.type, target, field.width, is_malformed);
}

sard_status tensor_proto_read(const uint8_t *data, size_t size, sard_tensor **result,
                              sard_string *name, sard_error *error) {
    span message = {.data = data, .size = size};
    sard_type type;
    tensor_shape shape = {0};
    size_t count = 0;
    TRY(read_header(message, &type, &shape, error));
    TRY(shape_count(&shape, &count, error));
    bool is_malformed = false;
    size_t present = read_elements(message, type, NULL, &is_malformed);
    if (is_malformed)
        return malformed(error);
    size_t needed = type == SARD_STRING ? count * sizeof(sard_string)
                                        : (count * (size_t)sard_type_bits(type) + 7) / 8;
    if (present != needed)
        return fail(error, SARD_INVALID_FILE, "the tensor has too %s data for %s of shape %s",
                    present < needed ? "little" : "much", sard_type_name(type),
                    shape_format(shape.rank, shape.sizes).text);
    uint8_t *elements = calloc(needed + 1, 1);
    if (!elements)
        return OUT_OF_MEMORY(error);
    read_elements(message, type, elements, &is_malformed);
    for (size_t i = 0; type == SARD_BOOL && i < count; i++)
        elements[i] = elements[i] != 0;
    sard_status status = sard_tensor_create(type, shape.rank, shape.sizes, elements, result, error);
    free(elements);
    *name = string_of(wire_find(message, TENSOR_NAME, &is_malformed).bytes);
    return status;
}
