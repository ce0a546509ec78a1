/* Reads a .npy file, in either byte order and in C or Fortran order. */
#include "formats/npy.h"

#include "base/utf8.h"
#include "frontend/failure.h"
#include "frontend/layout.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct npy_header {
    tensor_shape shape;
    char letter;
    bool is_big_endian;
    bool is_fortran;
    size_t item_size;
    size_t count;
    size_t data_offset;
} npy_header;

bool npy_matches(const uint8_t *data, size_t size) {
    return size >= 6 && memcmp(data, "\x93NUMPY", 6) == 0;
}

static sard_status damaged(const char *field, sard_error *error) {
    return fail(error, SARD_INVALID_FILE, "the .npy header has no valid '%s'", field);
}

/* The header is a Python dictionary. Returns the text of a key's value, or "". */
static const char *find_value(const char *dictionary, const char *key) {
    const char *found = strstr(dictionary, key);
    if (!found)
        return "";
    found += strlen(key);
    return found + strspn(found, "'\"") + strspn(found + strspn(found, "'\""), ": ");
}

static sard_status parse_type(const char *text, npy_header *header, sard_error *error) {
    if (*text == '[')
        return fail(error, SARD_UNSUPPORTED, "the array has named fields; save one field");
    if (*text != '\'' && *text != '"')
        return damaged("descr", error);
    text++;
    header->is_big_endian = *text == '>';
    text += strspn(text, "<>|=");
    header->letter = *text;
    if (*text == 'O')
        return fail(error, SARD_UNSUPPORTED,
                    "the array holds pickled Python objects; save it with a numeric or str dtype");
    if (*text == '\0' || !isdigit((uint8_t)text[1]))
        return damaged("descr", error);
    uint64_t length = strtoull(text + 1, NULL, 10);
    if (length == 0 || length > INT32_MAX)
        return damaged("descr", error);
    header->item_size = header->letter == 'U' ? 4 * length : length;
    return SARD_OK;
}

static sard_status parse_shape(const char *text, npy_header *header, sard_error *error) {
    if (*text != '(')
        return damaged("shape", error);
    text += 1 + strspn(text + 1, " ");
    while (isdigit((uint8_t)*text)) {
        char *end = NULL;
        TRY(shape_append(&header->shape, strtoll(text, &end, 10), error));
        text = end + strspn(end, "L, "); /* Python 2 wrote 3L */
    }
    if (*text != ')')
        return damaged("shape", error);
    return shape_count(&header->shape, &header->count, error);
}

static sard_status parse_dictionary(const char *text, npy_header *header, sard_error *error) {
    TRY(parse_type(find_value(text, "descr"), header, error));
    const char *order = find_value(text, "fortran_order");
    header->is_fortran = strncmp(order, "True", 4) == 0;
    if (!header->is_fortran && strncmp(order, "False", 5) != 0)
        return damaged("fortran_order", error);
    return parse_shape(find_value(text, "shape"), header, error);
}

static sard_status parse_header(const uint8_t *data, size_t size, npy_header *header,
                                sard_error *error) {
    if (!npy_matches(data, size))
        return fail(error, SARD_INVALID_FILE, "this is not a .npy file");
    if (size < 12)
        return fail(error, SARD_INVALID_FILE, "the .npy file is cut short in its header");
    if (data[6] < 1 || data[6] > 3)
        return fail(error, SARD_UNSUPPORTED, "the .npy version is %d, not 1, 2 or 3", data[6]);
    size_t start = data[6] == 1 ? 10 : 12;
    size_t length = 0;
    for (size_t i = start; i > 8; i--)
        length = length << 8 | data[i - 1];
    if (length > size - start)
        return fail(error, SARD_INVALID_FILE, "the .npy file is cut short in its header");
    header->data_offset = start + length;
    char *text = strndup((const char *)data + start, length);
    if (!text)
        return OUT_OF_MEMORY(error);
    sard_status status = parse_dictionary(text, header, error);
    free(text);
    return status;
}

static sard_status find_type(const npy_header *header, sard_type expected, sard_type *result,
                             sard_error *error) {
    *result = SARD_STRING;
    if (header->letter == 'U' || header->letter == 'S')
        return SARD_OK;
    for (*result = SARD_FLOAT32; *result <= SARD_COMPLEX128; (*result)++)
        if (npy_type_letter(*result) == header->letter &&
            (size_t)sard_type_bits(*result) == 8 * header->item_size)
            return SARD_OK;
    *result = expected;
    bool is_untyped = header->letter == 'V' || header->letter == 'W' || header->letter == 'f';
    if (is_untyped && npy_stand_in(expected) != expected &&
        (size_t)(sard_type_bits(expected) + 7) / 8 == header->item_size)
        return SARD_OK;
    return fail(error, SARD_UNSUPPORTED, "NumPy's type '%c%zu' is not an ONNX type", header->letter,
                header->item_size);
}

/* Copies the items into row-major order. */
static void copy_items(const npy_header *header, const uint8_t *source, uint8_t *target) {
    if (!header->is_fortran) {
        memcpy(target, source, header->count * header->item_size);
        return;
    }
    for (size_t i = 0; i < header->count; i++) {
        size_t rest = i;
        size_t position = 0;
        for (int axis = 0; axis < header->shape.rank; axis++) {
            size_t size = (size_t)header->shape.sizes[axis];
            position = position * size + rest % size;
            rest /= size;
        }
        memcpy(target + position * header->item_size, source + i * header->item_size,
               header->item_size);
    }
}

static void swap_bytes(const npy_header *header, uint8_t *items) {
    size_t unit = header->letter == 'U'   ? 4
                  : header->letter == 'S' ? 1
                  : header->letter == 'c' ? header->item_size / 2
                                          : header->item_size;
    for (size_t start = 0; start < header->count * header->item_size; start += unit)
        for (size_t low = start, high = start + unit - 1; low < high; low++, high--) {
            uint8_t byte = items[low];
            items[low] = items[high];
            items[high] = byte;
        }
}

/* Packs elements that take a byte each, in place. */
static void pack_bits(uint8_t *items, size_t count, size_t bits) {
    for (size_t i = 0; i < count; i++) {
        size_t shift = i * bits % 8;
        unsigned value = (items[i] & ((1U << bits) - 1)) << shift;
        items[i * bits / 8] = (uint8_t)(shift == 0 ? value : items[i * bits / 8] | value);
    }
}

/* Turns a padded item into a string, in place: UTF-8 is never longer than UTF-32. */
static bool decode_string(const npy_header *header, char *item, sard_string *result) {
    size_t length = header->item_size;
    if (header->letter == 'U') {
        length = 0;
        for (size_t offset = 0; offset < header->item_size; offset += 4) {
            uint32_t code = 0;
            memcpy(&code, item + offset, sizeof code);
            if (!unicode_is_character(code))
                return false;
            length += (size_t)utf8_write(code, item + length);
        }
    }
    while (length > 0 && item[length - 1] == '\0')
        length--;
    *result = (sard_string){item, length};
    return true;
}

static sard_status create_strings(const npy_header *header, char *items, sard_tensor **result,
                                  sard_error *error) {
    sard_string *strings = calloc(header->count + 1, sizeof *strings);
    if (!strings)
        return OUT_OF_MEMORY(error);
    sard_status status = SARD_OK;
    for (size_t i = 0; i < header->count && status == SARD_OK; i++)
        if (!decode_string(header, items + i * header->item_size, &strings[i]))
            status = fail(error, SARD_INVALID_FILE, "string %zu is not valid Unicode", i);
    if (status == SARD_OK)
        status = sard_tensor_create(SARD_STRING, header->shape.rank, header->shape.sizes, strings,
                                    result, error);
    free(strings);
    return status;
}

static sard_status create_tensor(const npy_header *header, sard_type type, const uint8_t *source,
                                 sard_tensor **result, sard_error *error) {
    uint8_t *items = calloc(header->count * header->item_size + 1, 1);
    if (!items)
        return OUT_OF_MEMORY(error);
    copy_items(header, source, items);
    if (header->is_big_endian)
        swap_bytes(header, items);
    if (sard_type_bits(type) < 8)
        pack_bits(items, header->count, (size_t)sard_type_bits(type));
    for (size_t i = 0; type == SARD_BOOL && i < header->count; i++)
        items[i] = items[i] != 0;
    sard_status status = type == SARD_STRING
                             ? create_strings(header, (char *)items, result, error)
                             : sard_tensor_create(type, header->shape.rank, header->shape.sizes,
                                                  items, result, error);
    free(items);
    return status;
}

/* Converting an integer that does not fit would wrap it. */
static sard_status check_range(const sard_tensor *stand_in, sard_type type, sard_error *error) {
    if (!type_is_integer(type))
        return SARD_OK;
    int bits = sard_type_bits(type);
    int offset = type_is_unsigned(type) ? 0 : 1 << (bits - 1);
    const uint8_t *values = sard_tensor_data(stand_in);
    for (size_t i = 0; i < sard_tensor_count(stand_in); i++)
        if ((uint8_t)(values[i] + offset) >> bits != 0)
            return fail(error, SARD_INVALID_ARGUMENT, "element %zu does not fit %s", i,
                        sard_type_name(type));
    return SARD_OK;
}

sard_status npy_read(const uint8_t *data, size_t size, sard_type expected, sard_tensor **result,
                     sard_error *error) {
    npy_header header = {0};
    sard_type type = SARD_TYPE_UNKNOWN;
    TRY(parse_header(data, size, &header, error));
    TRY(find_type(&header, expected, &type, error));
    size_t available = size - header.data_offset;
    size_t needed = 0;
    if (__builtin_mul_overflow(header.count, header.item_size, &needed) || needed > available)
        return fail(error, SARD_INVALID_FILE,
                    "the .npy file is cut short: %zu bytes of data for %zu elements of %zu bytes",
                    available, header.count, header.item_size);
    if (needed < available)
        return fail(error, SARD_INVALID_FILE, "the .npy file has %zu bytes after its array",
                    available - needed);
    if (type == expected || type != npy_stand_in(expected))
        return create_tensor(&header, type, data + header.data_offset, result, error);
    sard_tensor *stand_in = NULL;
    TRY(create_tensor(&header, type, data + header.data_offset, &stand_in, error));
    sard_status status = check_range(stand_in, expected, error);
    if (status == SARD_OK)
        status = sard_tensor_convert(stand_in, expected, result, error);
    sard_tensor_release(stand_in);
    return status;
}
