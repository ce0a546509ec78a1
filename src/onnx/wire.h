/* The protobuf wire format, read in place.
 *
 *     FOR_EACH_FIELD(field, message, &is_malformed)
 *         if (field.number == 1)
 *             name = field.bytes;
 *
 * Malformed bytes end the loop and set the flag, so callers test it once, at the end. */
#ifndef ONNX_WIRE_H
#define ONNX_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `data` is NULL for a field that is absent, and not for one that is empty. */
typedef struct span {
    const unsigned char *data;
    size_t size;
} span;

typedef enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5
} wire_type;

typedef struct wire_field {
    span rest; /* of the message */
    uint32_t number;
    wire_type type;
    uint64_t integer; /* of the types that are numbers, else 0 */
    span bytes;       /* of WIRE_BYTES, else absent */
} wire_field;

/* Reads the next field from `field->rest`. */
bool wire_next(wire_field *field, bool *is_malformed);

#define FOR_EACH_FIELD(field, message, is_malformed)                                               \
    for (wire_field field = {.rest = (message)}; wire_next(&field, is_malformed);)

/* Quickly passes over some or all of the numbers that repeat the field that was just read. */
void wire_skip_run(wire_field *field);

/* The last field with this number; zeros when there is none. */
wire_field wire_find(span message, uint32_t number, bool *is_malformed);

/* How many fields have this number. */
size_t wire_count(span message, uint32_t number, bool *is_malformed);

/* Counts the items of a repeated number, packed or not, and unless `out` is NULL stores the low
 * `width` bytes of each. */
size_t wire_numbers(span message, uint32_t number, wire_type type, void *out, size_t width,
                    bool *is_malformed);

bool span_equals(span bytes, const char *string);

#endif
