/* Decodes a BMP: with a palette, run lengths or bit fields, and with any of the headers of Windows
 * and OS/2. */
#include "image/decoders.h"

#include "frontend/failure.h"

#include <string.h>

enum {
    FILE_HEADER_SIZE = 14,
    CORE_HEADER_SIZE = 12,
    INFO_HEADER_SIZE = 40,
    MASKS_OFFSET = FILE_HEADER_SIZE + INFO_HEADER_SIZE
};

typedef enum compression {
    PLAIN = 0,
    RUNS_OF_8_BITS = 1,
    RUNS_OF_4_BITS = 2,
    BIT_FIELDS = 3,
    ALPHA_BIT_FIELDS = 6
} compression;

typedef struct bitmap {
    const uint8_t *data;
    size_t size, pixel_offset;
    int64_t width, height;
    bool is_top_down;
    uint32_t bits, method;
    uint32_t masks[3];
    uint8_t palette[256][3]; /* black where the file has no entry */
} bitmap;

/* Past the end it gives 0. */
static uint32_t number_at(const bitmap *file, size_t offset, size_t width) {
    uint32_t number = 0;
    while (offset + width <= file->size && width > 0)
        number = number << 8 | file->data[offset + --width];
    return number;
}

static sard_status cut_short(sard_error *error) {
    return fail(error, SARD_INVALID_FILE, "the BMP is cut short");
}

/* Returns the offset of the palette's end. */
static size_t read_palette(bitmap *file, size_t offset, bool is_core) {
    size_t entry_size = is_core ? 3 : 4, count = is_core ? 0 : number_at(file, 46, 4);
    if (count == 0 || count > 1U << file->bits)
        count = 1U << file->bits;
    for (size_t i = 0; i < count && offset != file->pixel_offset; i++, offset += entry_size)
        for (size_t channel = 0; channel < 3; channel++)
            file->palette[i][channel] = (uint8_t)number_at(file, offset + 2 - channel, 1);
    return offset;
}

static bool is_known_format(const bitmap *file) {
    uint32_t bits = file->bits;
    if (file->method == RUNS_OF_8_BITS || file->method == RUNS_OF_4_BITS)
        return bits == (file->method == RUNS_OF_8_BITS ? 8 : 4);
    if (file->method == BIT_FIELDS || file->method == ALPHA_BIT_FIELDS)
        return bits == 16 || bits == 24 || bits == 32;
    return file->method == PLAIN &&
           (bits == 24 || (bits >= 1 && bits <= 32 && !(bits & (bits - 1))));
}

static sard_status read_header(bitmap *file, sard_error *error) {
    size_t end = FILE_HEADER_SIZE + (size_t)number_at(file, FILE_HEADER_SIZE, 2);
    if (file->size < end)
        return cut_short(error);
    bool is_core = end == FILE_HEADER_SIZE + CORE_HEADER_SIZE;
    file->pixel_offset = number_at(file, 10, 4);
    file->width = (int32_t)number_at(file, 18, is_core ? 2 : 4);
    file->height = (int32_t)(is_core ? number_at(file, 20, 2) : number_at(file, 22, 4));
    file->bits = number_at(file, is_core ? 24 : 28, 2);
    file->method = is_core ? PLAIN : number_at(file, 30, 4);
    file->is_top_down = file->height < 0;
    file->height = file->is_top_down ? -file->height : file->height;
    if (!is_known_format(file))
        return fail(error, SARD_UNSUPPORTED,
                    "cannot read a BMP with %u bits a pixel and compression method %u", file->bits,
                    file->method);
    bool has_masks = file->method >= BIT_FIELDS;
    for (size_t i = 0; i < 3; i++)
        file->masks[i] = has_masks          ? number_at(file, MASKS_OFFSET + 4 * i, 4)
                         : file->bits == 16 ? 0x7C00U >> 5 * i
                                            : 0xFF0000U >> 8 * i;
    if (has_masks && end == MASKS_OFFSET)
        end += file->method == BIT_FIELDS ? 12 : 16;
    if (file->pixel_offset <= end) /* some writers leave the palette out of it */
        file->pixel_offset = 0;
    if (file->bits <= 8)
        end = read_palette(file, end, is_core);
    file->pixel_offset = file->pixel_offset ? file->pixel_offset : end;
    return file->pixel_offset > file->size ? cut_short(error) : SARD_OK;
}

static uint8_t *pixel_at(const bitmap *file, const image *result, int64_t x, int64_t y) {
    return result->pixels + 3 * ((file->is_top_down ? y : file->height - 1 - y) * file->width + x);
}

/* A field of more than 8 bits keeps its high byte. */
static uint8_t read_field(uint32_t pixel, uint32_t mask) {
    if (mask == 0)
        return 0;
    int shift = __builtin_ctz(mask), width = 32 - __builtin_clz(mask) - shift;
    uint32_t field = (pixel & mask) >> shift;
    return (uint8_t)(width >= 8 ? field >> (width - 8) : field * 255 / (mask >> shift));
}

static sard_status read_rows(const bitmap *file, image *result, sard_error *error) {
    size_t row_bits = (size_t)file->width * file->bits, row_size = (row_bits + 31) / 32 * 4;
    if (row_size * (size_t)(file->height - 1) + (row_bits + 7) / 8 >
        file->size - file->pixel_offset)
        return cut_short(error);
    for (int64_t y = 0; y < file->height; y++) {
        for (int64_t x = 0; x < file->width; x++) {
            size_t bit = (size_t)x * file->bits;
            uint32_t pixel = number_at(file, file->pixel_offset + (size_t)y * row_size + bit / 8,
                                       (file->bits + 7) / 8);
            uint8_t *target = pixel_at(file, result, x, y);
            if (file->bits <= 8)
                memcpy(
                    target,
                    file->palette[pixel >> (8 - file->bits - bit % 8) & ((1U << file->bits) - 1)],
                    3);
            for (int channel = 0; file->bits > 8 && channel < 3; channel++)
                target[channel] = read_field(pixel, file->masks[channel]);
        }
    }
    return SARD_OK;
}

/* Draws `count` pixels from bytes that are `step` apart, which is 0 for a run of one byte. */
static void draw_run(const bitmap *file, const uint8_t *bytes, size_t step, size_t count, int64_t x,
                     int64_t y, image *result) {
    for (size_t i = 0; i < count && x < file->width; i++, x++) {
        uint8_t index =
            file->bits == 8 ? bytes[i * step] : bytes[i / 2 * step] >> (i % 2 ? 0 : 4) & 15;
        memcpy(pixel_at(file, result, x, y), file->palette[index], 3);
    }
}

/* Each code is a count and a byte. A count of 0 makes the byte a command: 0 ends a row, 1 ends the
 * picture, 2 skips pixels, and any other says how many literal pixels follow. */
static sard_status read_runs(const bitmap *file, image *result, sard_error *error) {
    for (int64_t i = 0; i < file->width * file->height; i++)
        memcpy(result->pixels + 3 * i, file->palette[0], 3);
    const uint8_t *code = file->data + file->pixel_offset, *end = file->data + file->size;
    for (int64_t x = 0, y = 0; y < file->height - (x >= file->width);) {
        if (end - code < 2)
            return cut_short(error);
        size_t count = code[0], command = code[1];
        size_t extra = count || command < 2 ? 0
                       : command == 2       ? 2
                                            : (command * file->bits + 15) / 16 * 2;
        if ((size_t)(end - code) < 2 + extra)
            return cut_short(error);
        if (count > 0 || command > 2) {
            draw_run(file, code + (count ? 1 : 2), count == 0, count ? count : command, x, y,
                     result);
            x += (int64_t)(count ? count : command);
        } else if (command == 1) {
            break;
        } else {
            x = command == 0 ? 0 : x + code[2];
            y += command == 0 ? 1 : code[3];
        }
        code += 2 + extra;
    }
    return SARD_OK;
}

sard_status decode_bmp(const uint8_t *data, size_t size, image *result, int *orientation,
                       sard_error *error) {
    bitmap file = {.data = data, .size = size};
    *orientation = ORIENTATION_ABSENT;
    TRY(read_header(&file, error));
    TRY(image_create(file.width, file.height, 3, result, error));
    bool has_runs = file.method == RUNS_OF_8_BITS || file.method == RUNS_OF_4_BITS;
    return has_runs ? read_runs(&file, result, error) : read_rows(&file, result, error);
}
