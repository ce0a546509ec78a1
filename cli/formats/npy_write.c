/* Writes a .npy file, and maps ONNX's types to NumPy's. */
#include "formats/npy.h"

#include "frontend/failure.h"
#include "frontend/layout.h"
#include "frontend/text.h"

#include <inttypes.h>

sard_type npy_stand_in(sard_type type) {
    if (type <= SARD_COMPLEX128)
        return type;
    return type_is_float(type) ? SARD_FLOAT32 : type_is_unsigned(type) ? SARD_UINT8 : SARD_INT8;
}

char npy_type_letter(sard_type type) {
    if (npy_stand_in(type) != type)
        return 0;
    if (type_is_integer(type))
        return type_is_unsigned(type) ? 'u' : 'i';
    if (type_is_complex(type))
        return 'c';
    if (type_is_float(type))
        return 'f';
    return type == SARD_BOOL ? 'b' : '\0';
}

static void write_header(FILE *stream, const sard_tensor *tensor, char letter, size_t width) {
    enum {
        PREAMBLE = 10,
        ALIGNMENT = 64
    };
    char text[128 + 24 * SHAPE_MAX_RANK];
    int length =
        sprintf(text, "{'descr': '<%c%zu', 'fortran_order': False, 'shape': (", letter, width);
    for (int axis = 0; axis < sard_tensor_rank(tensor); axis++)
        length += sprintf(text + length, "%" PRId64 ", ", sard_tensor_shape(tensor)[axis]);
    length += sprintf(text + length, ")}");
    int padded = (PREAMBLE + length + ALIGNMENT) / ALIGNMENT * ALIGNMENT - PREAMBLE;
    fprintf(stream, "\x93NUMPY%c%c%c%c%-*s\n", 1, 0, padded & 0xFF, padded >> 8, padded - 1, text);
}

/* Returns the number of characters, and writes them as UTF-32 if `stream` is not NULL. */
static size_t write_characters(FILE *stream, sard_string string) {
    size_t count = 0;
    if (string.length == 0)
        return 0;
    for (const char *end = string.data + string.length; string.data < end; count++) {
        int32_t code = utf8_next(&string.data, end);
        if (stream)
            fwrite(&code, sizeof code, 1, stream);
    }
    return count;
}

/* Writes `str` items, or `bytes` items if any string is not UTF-8. */
static void write_strings(FILE *stream, const sard_tensor *tensor) {
    const sard_string *strings = sard_tensor_data(tensor);
    size_t count = sard_tensor_count(tensor);
    bool is_text = true;
    for (size_t i = 0; i < count && is_text; i++)
        is_text = utf8_is_valid(strings[i].data, strings[i].length);
    size_t width = 1;
    for (size_t i = 0; i < count; i++) {
        size_t length = is_text ? write_characters(NULL, strings[i]) : strings[i].length;
        width = length > width ? length : width;
    }
    write_header(stream, tensor, is_text ? 'U' : 'S', width);
    for (size_t i = 0; i < count; i++) {
        size_t padding = width - strings[i].length;
        if (is_text)
            padding = 4 * (width - write_characters(stream, strings[i]));
        else if (strings[i].length > 0)
            fwrite(strings[i].data, 1, strings[i].length, stream);
        for (; padding > 0; padding--)
            fputc(0, stream);
    }
}

sard_status npy_write(FILE *stream, const sard_tensor *tensor, sard_error *error) {
    sard_type type = npy_stand_in(sard_tensor_type(tensor));
    sard_tensor *dense = NULL;
    TRY(sard_tensor_convert(tensor, type, &dense, error));
    if (type == SARD_STRING) {
        write_strings(stream, dense);
    } else {
        size_t item_size = (size_t)sard_type_bits(type) / 8;
        write_header(stream, dense, npy_type_letter(type), item_size);
        if (sard_tensor_count(dense) > 0)
            fwrite(sard_tensor_data(dense), item_size, sard_tensor_count(dense), stream);
    }
    sard_tensor_release(dense);
    return SARD_OK;
}
