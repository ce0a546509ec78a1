/* Finds a PNG's orientation in each of the chunks where Pillow looks. libpng is not used for this
 * because it would inflate and keep every text chunk, and a small file can hold gigabytes. */
#include "image/decoders.h"

#include "frontend/failure.h"

#include <ctype.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum {
    SIGNATURE_SIZE = 8,
    CHUNK_OVERHEAD = 12, /* the length, the type and the checksum */
    MAX_INFLATED_SIZE = 4 << 20
};

typedef struct chunk_text {
    const uint8_t *data; /* NULL when the file has no such chunk */
    size_t size;
    bool is_compressed;
} chunk_text;

/* Of several chunks of one kind, the last counts. */
typedef struct png_metadata {
    chunk_text exif, hex_exif, xmp;
} png_metadata;

static bool skip_past(chunk_text *text, int byte) {
    const uint8_t *found = memchr(text->data, byte, text->size);
    if (!found)
        return false;
    text->size -= (size_t)(found + 1 - text->data);
    text->data = found + 1;
    return true;
}

/* Moves past the fields that come before the text of a tEXt, zTXt or iTXt chunk. */
static bool skip_text_header(const uint8_t *type, chunk_text *text) {
    size_t flag_count = *type == 'i' ? 2 : *type == 'z';
    if (!skip_past(text, '\0') || text->size < flag_count)
        return false;
    text->is_compressed = *type == 'z' || (*type == 'i' && text->data[0] != 0);
    text->data += flag_count;
    text->size -= flag_count;
    for (int field = 0; field < 2 && *type == 'i'; field++) /* a language and a translation */
        if (!skip_past(text, '\0'))
            return false;
    return true;
}

static void note_chunk(const uint8_t *type, chunk_text body, png_metadata *found) {
    const char *keyword = (const char *)body.data;
    if (memcmp(type, "eXIf", 4) == 0)
        found->exif = body;
    bool is_text = !memcmp(type, "tEXt", 4) || !memcmp(type, "zTXt", 4) || !memcmp(type, "iTXt", 4);
    if (!is_text || !skip_text_header(type, &body))
        return;
    if (strcmp(keyword, "exif") == 0)
        found->exif = body;
    else if (strcmp(keyword, "Raw profile type exif") == 0)
        found->hex_exif = body;
    else if (strcmp(keyword, "XML:com.adobe.xmp") == 0)
        found->xmp = body;
}

static png_metadata find_metadata(const uint8_t *data, size_t size) {
    png_metadata found = {0};
    bool has_pixels = false;
    for (size_t offset = SIGNATURE_SIZE; offset + CHUNK_OVERHEAD <= size;) {
        size_t length = png_get_uint_32(data + offset);
        const uint8_t *type = data + offset + 4;
        bool starts_second_frame = has_pixels && memcmp(type, "fcTL", 4) == 0;
        if (length > size - offset - CHUNK_OVERHEAD || starts_second_frame ||
            memcmp(type, "IEND", 4) == 0)
            break;
        has_pixels |= memcmp(type, "IDAT", 4) == 0;
        note_chunk(type, (chunk_text){.data = type + 4, .size = length}, &found);
        offset += CHUNK_OVERHEAD + length;
    }
    return found;
}

/* ImageMagick stores EXIF data as three lines of heading, and then lines of hexadecimal digits. */
static int hex_exif_orientation(chunk_text text, uint8_t *buffer) {
    for (int line = 0; line < 3; line++)
        if (!skip_past(&text, '\n'))
            return ORIENTATION_ABSENT;
    size_t digit_count = 0;
    unsigned value = 0;
    for (size_t i = 0; i < text.size && digit_count < 2 * (size_t)MAX_INFLATED_SIZE; i++) {
        int digit = tolower(text.data[i]);
        if (!isxdigit(digit))
            continue;
        value = (value & 0xF) << 4 | (unsigned)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
        buffer[digit_count++ / 2] = (uint8_t)value; /* may overwrite text that has been read */
    }
    return exif_orientation(buffer, digit_count / 2);
}

/* Text that is damaged or too long gives as much as could be inflated. */
static chunk_text inflate_text(chunk_text text, uint8_t *buffer) {
    if (!text.is_compressed)
        return text;
    uLongf size = MAX_INFLATED_SIZE;
    int outcome = uncompress(buffer, &size, text.data, text.size);
    return (chunk_text){.data = buffer, .size = outcome == Z_MEM_ERROR ? 0 : size};
}

sard_status png_orientation(const uint8_t *data, size_t size, int *orientation, sard_error *error) {
    png_metadata found = find_metadata(data, size);
    *orientation = ORIENTATION_ABSENT;
    if (!found.exif.data && !found.hex_exif.data && !found.xmp.data)
        return SARD_OK;
    uint8_t *buffer = malloc(MAX_INFLATED_SIZE);
    if (!buffer)
        return OUT_OF_MEMORY(error);
    if (found.exif.data) {
        chunk_text exif = inflate_text(found.exif, buffer);
        *orientation = exif_orientation(exif.data, exif.size);
    } else if (found.hex_exif.data) {
        *orientation = hex_exif_orientation(inflate_text(found.hex_exif, buffer), buffer);
    }
    if (*orientation == ORIENTATION_ABSENT && found.xmp.data) {
        chunk_text xmp = inflate_text(found.xmp, buffer);
        *orientation = xmp_orientation(xmp.data, xmp.size);
    }
    free(buffer);
    return SARD_OK;
}
