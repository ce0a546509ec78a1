#include "formats/tensor_proto.h"

#include "frontend/failure.h"
#include "frontend/layout.h"

#include <stdlib.h>
#include <string.h>

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5
};

enum field_number {
    FIELD_DIMS = 1,
    FIELD_DATA_TYPE = 2,
    FIELD_FLOAT_DATA = 4,
    FIELD_INT32_DATA = 5,
    FIELD_STRING_DATA = 6,
    FIELD_INT64_DATA = 7,
    FIELD_NAME = 8,
    FIELD_RAW_DATA = 9,
    FIELD_DOUBLE_DATA = 10,
    FIELD_UINT64_DATA = 11,
    FIELD_EXTERNAL_DATA = 13
};

typedef struct byte_range {
    const uint8_t *data;
    size_t size;
} byte_range;

typedef struct field {
    uint64_t number;
    enum wire_type wire;
    byte_range payload; /* a single number is treated as a packed list of one */
} field;

/* Where a type's elements are when there is no raw_data. */
typedef struct storage {
    enum field_number number;
    enum wire_type wire;
    size_t unit; /* the bytes of tensor data that one entry gives */
} storage;

typedef struct summary {
    tensor_shape shape;
    uint64_t type;
    byte_range raw;
    sard_string name;
} summary;

static bool take(byte_range *rest, uint64_t size, byte_range *taken) {
    if (size > rest->size)
        return false;
    *taken = (byte_range){rest->data, size};
    rest->data += size;
    rest->size -= size;
    return true;
}

static bool read_number(byte_range *rest, enum wire_type wire, uint64_t *value) {
    byte_range bytes;
    *value = 0;
    if (wire == WIRE_FIXED32 || wire == WIRE_FIXED64) {
        if (!take(rest, wire == WIRE_FIXED32 ? 4 : 8, &bytes))
            return false;
        memcpy(value, bytes.data, bytes.size);
        return true;
    }
    for (int shift = 0; wire == WIRE_VARINT && shift < 64 && take(rest, 1, &bytes); shift += 7) {
        *value |= (uint64_t)(*bytes.data & 0x7F) << shift;
        if (*bytes.data < 0x80)
            return true;
    }
    return false;
}

static bool read_field(byte_range *rest, field *result) {
    uint64_t value = 0;
    if (!read_number(rest, WIRE_VARINT, &value) || value >> 3 == 0)
        return false;
    result->number = value >> 3;
    result->wire = (enum wire_type)(value & 7);
    if (result->wire == WIRE_BYTES)
        return read_number(rest, WIRE_VARINT, &value) && take(rest, value, &result->payload);
    byte_range after = *rest;
    return read_number(&after, result->wire, &value) &&
           take(rest, rest->size - after.size, &result->payload);
}

static sard_status malformed(sard_error *error) {
    return FAIL(error, SARD_INVALID_FILE, "this is not an ONNX TensorProto, or it is cut short");
}

static sard_status read_sizes(byte_range list, tensor_shape *shape, sard_error *error) {
    while (list.size > 0) {
        uint64_t size = 0;
        if (!read_number(&list, WIRE_VARINT, &size))
            return malformed(error);
        TRY(shape_append(shape, (int64_t)size, error));
    }
    return SARD_OK;
}

static sard_status summarise(byte_range rest, summary *result, sard_error *error) {
    while (rest.size > 0) {
        field next;
        if (!read_field(&rest, &next))
            return malformed(error);
        if (next.number == FIELD_DIMS)
            TRY(read_sizes(next.payload, &result->shape, error));
        else if (next.number == FIELD_DATA_TYPE &&
                 !read_number(&next.payload, next.wire, &result->type))
            return malformed(error);
        else if (next.number == FIELD_NAME)
            result->name = (sard_string){(const char *)next.payload.data, next.payload.size};
        else if (next.number == FIELD_RAW_DATA)
            result->raw = next.payload;
        else if (next.number == FIELD_EXTERNAL_DATA)
            return FAIL(error, SARD_UNSUPPORTED, "the tensor keeps its data in another file");
    }
    if (result->type > UINT8_MAX || sard_type_bits((sard_type)result->type) == 0)
        return FAIL(error, SARD_INVALID_FILE, "this is not an ONNX TensorProto of a known type");
    return SARD_OK;
}

static storage storage_of(sard_type type) {
    size_t bytes = (size_t)(sard_type_bits(type) + 7) / 8;
    switch (type) {
    case SARD_FLOAT32:
    case SARD_COMPLEX64:
        return (storage){.number = FIELD_FLOAT_DATA, .wire = WIRE_FIXED32, .unit = 4};
    case SARD_FLOAT64:
    case SARD_COMPLEX128:
        return (storage){.number = FIELD_DOUBLE_DATA, .wire = WIRE_FIXED64, .unit = 8};
    case SARD_STRING:
        return (storage){
            .number = FIELD_STRING_DATA, .wire = WIRE_BYTES, .unit = sizeof(sard_string)};
    case SARD_INT64:
        return (storage){.number = FIELD_INT64_DATA, .wire = WIRE_VARINT, .unit = bytes};
    case SARD_UINT32:
    case SARD_UINT64:
        return (storage){.number = FIELD_UINT64_DATA, .wire = WIRE_VARINT, .unit = bytes};
    default:
        return (storage){.number = FIELD_INT32_DATA, .wire = WIRE_VARINT, .unit = bytes};
    }
}

static void append(uint8_t *target, size_t *size, const void *entry, size_t entry_size) {
    if (target)
        memcpy(target + *size, entry, entry_size);
    *size += entry_size;
}

/* Measures the tensor's data, and copies it if `target` is not NULL. */
static bool gather(byte_range rest, const summary *tensor, uint8_t *target, size_t *size) {
    storage source = storage_of((sard_type)tensor->type);
    *size = 0;
    if (tensor->raw.size > 0 && tensor->type != SARD_STRING) {
        append(target, size, tensor->raw.data, tensor->raw.size);
        return true;
    }
    for (field next; rest.size > 0 && read_field(&rest, &next);) {
        if (next.number != source.number)
            continue;
        if (next.wire != source.wire && next.wire != WIRE_BYTES)
            return false;
        if (source.wire == WIRE_BYTES) {
            sard_string string = {(const char *)next.payload.data, next.payload.size};
            append(target, size, &string, sizeof string);
            continue;
        }
        for (uint64_t value = 0; next.payload.size > 0;) {
            if (!read_number(&next.payload, source.wire, &value))
                return false;
            append(target, size, &value, source.unit);
        }
    }
    return true;
}

sard_status tensor_proto_read(const uint8_t *data, size_t size, sard_tensor **result,
                              sard_string *name, sard_error *error) {
    byte_range whole = {data, size};
    summary tensor = {.name = {"", 0}};
    size_t count = 0;
    size_t present = 0;
    TRY(summarise(whole, &tensor, error));
    TRY(shape_count(&tensor.shape, &count, error));
    if (!gather(whole, &tensor, NULL, &present))
        return malformed(error);
    sard_type type = (sard_type)tensor.type;
    size_t needed = type == SARD_STRING ? count * sizeof(sard_string)
                                        : (count * (size_t)sard_type_bits(type) + 7) / 8;
    if (present != needed)
        return FAIL(error, SARD_INVALID_FILE, "the tensor has too %s data for %s of shape %s",
                    present < needed ? "little" : "much", sard_type_name(type),
                    shape_format(tensor.shape.rank, tensor.shape.sizes).text);
    uint8_t *elements = calloc(needed + 1, 1);
    if (!elements)
        return OUT_OF_MEMORY(error);
    gather(whole, &tensor, elements, &present);
    for (size_t i = 0; type == SARD_BOOL && i < count; i++)
        elements[i] = elements[i] != 0;
    sard_status status =
        sard_tensor_create(type, tensor.shape.rank, tensor.shape.sizes, elements, result, error);
    free(elements);
    *name = tensor.name;
    return status;
}
