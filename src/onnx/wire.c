#include "onnx/wire.h"

#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "ONNX's numbers are read as they lie");

static span take(span *rest, size_t size) {
    span taken = {rest->data, size};
    *rest = (span){rest->data + size, rest->size - size};
    return taken;
}

static inline bool read_number(span *rest, wire_type type, uint64_t *number) {
    *number = 0;
    if (type == WIRE_FIXED32 || type == WIRE_FIXED64) {
        size_t size = type == WIRE_FIXED32 ? 4 : 8;
        if (rest->size < size)
            return false;
        memcpy(number, take(rest, size).data, size);
        return true;
    }
    for (int shift = 0; type == WIRE_VARINT && shift < 64 && rest->size > 0; shift += 7) {
        unsigned char byte = *take(rest, 1).data;
        *number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool read_field(wire_field *field) {
    uint64_t tag, size;
    if (!read_number(&field->rest, WIRE_VARINT, &tag) || tag >> 3 == 0 || tag > UINT32_MAX)
        return false;
    *field = (wire_field){
        .rest = field->rest, .number = (uint32_t)(tag >> 3), .type = (wire_type)(tag & 7)};
    if (field->type != WIRE_BYTES)
        return read_number(&field->rest, field->type, &field->integer);
    if (!read_number(&field->rest, WIRE_VARINT, &size) || size > field->rest.size)
        return false;
    field->bytes = take(&field->rest, size);
    return true;
}

bool wire_next(wire_field *field, bool *is_malformed) {
    if (field->rest.size == 0)
        return false;
    if (read_field(field))
        return true;
    *is_malformed = true;
    return false;
}

/* The usual widths are spelled out, so that they are single stores. */
static inline void store(void *out, size_t index, size_t width, uint64_t number) {
    if (out && width == 8)
        memcpy((char *)out + index * 8, &number, 8);
    else if (out && width == 4)
        memcpy((char *)out + index * 4, &number, 4);
    else if (out)
        memcpy((char *)out + index * width, &number, width);
}

/* ONNX repeats a tag before each item of an attribute's list, of which a forest has millions. This
 * reads the well-formed numbers that directly follow `field` with its tag, if that is one byte. It
 * stores them as wire_numbers does, and returns how many there were. */
static inline size_t read_run(wire_field *field, void *out, size_t width) {
    const size_t longest = 11; /* bytes of a tag and a number */
    if (field->number > 15 || field->rest.size < longest)
        return 0;
    unsigned tag = field->number << 3 | field->type;
    const unsigned char *next = field->rest.data, *last = next + field->rest.size - longest;
    size_t count = 0;
    for (; field->type == WIRE_FIXED32 && next <= last && *next == tag; next += 5) {
        uint32_t bits;
        memcpy(&bits, next + 1, sizeof bits);
        store(out, count++, width, bits);
    }
    while (field->type == WIRE_VARINT && next <= last && *next == tag) {
        span item = {next + 1, longest - 1};
        uint64_t number;
        if (!read_number(&item, WIRE_VARINT, &number))
            break;
        store(out, count++, width, number);
        next = item.data;
    }
    take(&field->rest, (size_t)(next - field->rest.data));
    return count;
}

void wire_skip_run(wire_field *field) {
    read_run(field, NULL, 0);
}

wire_field wire_find(span message, uint32_t number, bool *is_malformed) {
    wire_field found = {0};
    FOR_EACH_FIELD(field, message, is_malformed) {
        if (field.number == number)
            found = field;
        else
            wire_skip_run(&field);
    }
    return found;
}

size_t wire_count(span message, uint32_t number, bool *is_malformed) {
    size_t count = 0;
    FOR_EACH_FIELD(field, message, is_malformed)
        count += field.number == number;
    return count;
}

size_t wire_numbers(span message, uint32_t number, wire_type type, void *out, size_t width,
                    bool *is_malformed) {
    size_t count = 0;
    FOR_EACH_FIELD(field, message, is_malformed) {
        if (field.number != number)
            continue;
        if (field.type == type) {
            store(out, count++, width, field.integer);
            count += read_run(&field, out ? (char *)out + count * width : NULL, width);
        }
        for (uint64_t item; field.bytes.size > 0; store(out, count++, width, item)) {
            if (!read_number(&field.bytes, type, &item)) {
                *is_malformed = true;
                return count;
            }
        }
    }
    return count;
}

bool span_equals(span bytes, const char *string) {
    return bytes.size == strlen(string) &&
           (bytes.size == 0 || memcmp(bytes.data, string, bytes.size) == 0);
}
