#include "onnx/wire_writer.h"

#include <string.h>

typedef struct varint {
    char bytes[10];
    size_t size;
} varint;

static varint encode(uint64_t number) {
    varint coded = {0};
    for (; number >= 0x80; number >>= 7)
        coded.bytes[coded.size++] = (char)(number | 0x80);
    coded.bytes[coded.size++] = (char)number;
    return coded;
}

static void put_varint(text *out, uint64_t number) {
    varint coded = encode(number);
    text_append(out, coded.bytes, coded.size);
}

static void put_tag(text *out, uint32_t number, wire_type type) {
    put_varint(out, (uint64_t)number << 3 | type);
}

void wire_put_integer(text *out, uint32_t number, int64_t integer) {
    put_tag(out, number, WIRE_VARINT);
    put_varint(out, (uint64_t)integer);
}

void wire_put_float(text *out, uint32_t number, float real) {
    put_tag(out, number, WIRE_FIXED32);
    text_append(out, (const char *)&real, sizeof real);
}

void wire_put_length(text *out, uint32_t number, size_t size) {
    put_tag(out, number, WIRE_BYTES);
    put_varint(out, size);
}

void wire_put_bytes(text *out, uint32_t number, const void *data, size_t size) {
    wire_put_length(out, number, size);
    if (size > 0)
        text_append(out, data, size);
}

void wire_put_string(text *out, uint32_t number, sard_string string) {
    wire_put_bytes(out, number, string.data, string.length);
}

void wire_put_text(text *out, uint32_t number, const char *string) {
    wire_put_bytes(out, number, string, strlen(string));
}

size_t wire_open(text *out, uint32_t number) {
    put_tag(out, number, WIRE_BYTES);
    return out->length;
}

void wire_close(text *out, size_t start) {
    size_t size = out->length - start;
    varint coded = encode(size);
    text_append(out, coded.bytes, coded.size);
    if (out->failed)
        return;
    memmove(out->data + start + coded.size, out->data + start, size);
    memcpy(out->data + start, coded.bytes, coded.size);
}
