/* Reads a picture's orientation from EXIF or XMP data, and turns the picture upright. */
#include "image/decoders.h"

#include "frontend/failure.h"

#include <ctype.h>
#include <string.h>

enum {
    TAG_ORIENTATION = 0x0112,
    ENTRY_SIZE = 12
};

/* Reads an integer in the byte order that the TIFF header names. Past the end it gives 0. */
static size_t read_integer(const uint8_t *data, size_t size, size_t offset, size_t width) {
    if (offset > size || width > size - offset)
        return 0;
    size_t value = 0;
    for (size_t i = 0; i < width; i++)
        value = value << 8 | data[offset + (data[0] == 'M' ? i : width - 1 - i)];
    return value;
}

static int valid_orientation(size_t value) {
    return value >= 1 && value <= 8 ? (int)value : 1;
}

/* Reads the first value of a directory entry, if its type is one of TIFF's integers. */
static size_t read_entry(const uint8_t *data, size_t size, size_t entry) {
    static const uint8_t widths[] = {[3] = 2, [4] = 4, [6] = 1, [8] = 2, [9] = 4};
    size_t type = read_integer(data, size, entry + 2, 2);
    size_t width = type < sizeof widths ? widths[type] : 0;
    bool is_inline = read_integer(data, size, entry + 4, 4) * width <= 4;
    return read_integer(data, size, is_inline ? entry + 8 : read_integer(data, size, entry + 8, 4),
                        width);
}

int exif_orientation(const uint8_t *data, size_t size) {
    static const char prefix[] = "Exif\0";
    for (; size >= sizeof prefix && !memcmp(data, prefix, sizeof prefix); size -= sizeof prefix)
        data += sizeof prefix;
    int orientation = ORIENTATION_ABSENT;
    if (read_integer(data, size, 2, 2) != 42)
        return orientation;
    size_t directory = read_integer(data, size, 4, 4);
    size_t entry_count = read_integer(data, size, directory, 2);
    for (size_t i = 0; i < entry_count; i++) {
        size_t entry = directory + 2 + i * ENTRY_SIZE;
        if (entry + ENTRY_SIZE <= size && read_integer(data, size, entry, 2) == TAG_ORIENTATION &&
            read_integer(data, size, entry + 4, 4) > 0)
            orientation = valid_orientation(read_entry(data, size, entry));
    }
    return orientation;
}

/* Like Pillow, this takes the first attribute or element that has a digit, and parses no XML. */
int xmp_orientation(const uint8_t *data, size_t size) {
    static const char name[] = "tiff:Orientation";
    const uint8_t *end = data + size;
    while ((data = memmem(data, (size_t)(end - data), name, sizeof name - 1))) {
        data += sizeof name - 1;
        if (end - data > 1 && data[0] == '>' && isdigit(data[1]))
            return valid_orientation((size_t)data[1] - '0');
        if (end - data > 2 && data[0] == '=' && data[1] == '"' && isdigit(data[2]))
            return valid_orientation((size_t)data[2] - '0');
    }
    return ORIENTATION_ABSENT;
}

sard_status image_turn_upright(image *picture, int orientation, sard_error *error) {
    if (orientation == ORIENTATION_ABSENT || orientation == 1)
        return SARD_OK;
    /* Each orientation mirrors the stored columns, rows or both, and from 5 on swaps the axes. */
    bool mirrors_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
    bool mirrors_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
    bool swaps = orientation >= 5;
    size_t width = (size_t)picture->width;
    size_t height = (size_t)picture->height;
    image upright;
    TRY(image_create(swaps ? picture->height : picture->width,
                     swaps ? picture->width : picture->height, 3, &upright, error));
    for (size_t y = 0; y < height; y++)
        for (size_t x = 0; x < width; x++) {
            size_t column = mirrors_x ? width - 1 - x : x;
            size_t row = mirrors_y ? height - 1 - y : y;
            size_t target = swaps ? column * height + row : row * width + column;
            memcpy(upright.pixels + 3 * target, picture->pixels + 3 * (y * width + x), 3);
        }
    image_free(picture);
    *picture = upright;
    return SARD_OK;
}
