#include "image/image.h"

#include "frontend/failure.h"
#include "image/decoders.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

sard_status image_create(int64_t width, int64_t height, int channels, image *result,
                         sard_error *error) {
    if (width < 1 || height < 1 || width > IMAGE_MAX_SIDE || height > IMAGE_MAX_SIDE ||
        width * height > IMAGE_MAX_PIXELS)
        return fail(error, SARD_UNSUPPORTED,
                    "a picture of %" PRId64 "x%" PRId64
                    " pixels is past the limit of %d megapixels and %d pixels a side",
                    width, height, IMAGE_MAX_PIXELS / 1000000, IMAGE_MAX_SIDE);
    *result = (image){.width = (int)width, .height = (int)height, .channels = channels};
    result->pixels = calloc((size_t)(width * height), (size_t)channels);
    return result->pixels ? SARD_OK : OUT_OF_MEMORY(error);
}

void image_free(image *picture) {
    free(picture->pixels);
    *picture = (image){0};
}

typedef struct file_format {
    const char *name;
    size_t offset, length;
    const char *signature;
    sard_status (*decode)(const uint8_t *, size_t, image *, int *, sard_error *); /* may be NULL */
} file_format;

/* Text can start with "BM" too, so the size of the header that follows must be a known one. */
static bool has_bmp_header(const uint8_t *data, size_t size) {
    static const uint8_t sizes[] = {12, 40, 52, 56, 64, 108, 124};
    return size >= 16 && data[15] == 0 && memchr(sizes, data[14], sizeof sizes);
}

static const file_format *find_format(const uint8_t *data, size_t size) {
    static const file_format formats[] = {
        {"JPEG", 0, 3, "\xFF\xD8\xFF", decode_jpeg},
        {"PNG", 0, 4, "\x89PNG", decode_png},
        {"WebP", 8, 4, "WEBP", decode_webp},
        {"BMP", 0, 2, "BM", decode_bmp},
        {"TIFF", 0, 4, "II*\0", decode_tiff},
        {"TIFF", 0, 4, "MM\0*", decode_tiff},
        {"TIFF", 0, 4, "II+\0", decode_tiff},
        {"TIFF", 0, 4, "MM\0+", decode_tiff},
        {"GIF", 0, 4, "GIF8"},
        {"HEIC", 4, 7, "ftyphei"},
        {"AVIF", 4, 7, "ftypavi"},
    };
    for (const file_format *format = formats; format < formats + COUNT_OF(formats); format++)
        if (size >= format->offset + format->length &&
            memcmp(data + format->offset, format->signature, format->length) == 0 &&
            (format->decode != decode_bmp || has_bmp_header(data, size)))
            return format;
    return NULL;
}

const char *image_format(const uint8_t *data, size_t size) {
    const file_format *format = find_format(data, size);
    return format ? format->name : NULL;
}

sard_status image_decode(const uint8_t *data, size_t size, image *result, sard_error *error) {
    *result = (image){0};
    const file_format *format = find_format(data, size);
    if (!format)
        return fail(error, SARD_INVALID_FILE, "this is not a " IMAGE_FORMATS " picture");
    if (!format->decode)
        return fail(error, SARD_UNSUPPORTED, "the format is %s; save it as " IMAGE_FORMATS,
                    format->name);
    int orientation = ORIENTATION_ABSENT;
    sard_status status = format->decode(data, size, result, &orientation, error);
    if (status == SARD_OK)
        status = image_turn_upright(result, orientation, error);
    if (status != SARD_OK)
        image_free(result);
    return status;
}

void image_make_grey(image *picture) {
    /* The luma weights of ITU-R BT.601, in 16-bit fixed point. */
    const uint8_t *rgb = picture->pixels;
    for (size_t i = 0; i < (size_t)picture->width * (size_t)picture->height; i++, rgb += 3)
        picture->pixels[i] =
            (uint8_t)((19595 * rgb[0] + 38470 * rgb[1] + 7471 * rgb[2] + 0x8000) >> 16);
    picture->channels = 1;
}
