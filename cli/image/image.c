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

const char *image_format(const uint8_t *data, size_t size) {
    static const struct {
        const char *name;
        size_t offset;
        const char *signature;
    } formats[] = {
        {"JPEG", 0, "\xFF\xD8\xFF"}, {"PNG", 0, "\x89PNG"},  {"GIF", 0, "GIF8"},
        {"WebP", 8, "WEBP"},         {"HEIC", 4, "ftyphei"}, {"AVIF", 4, "ftypavi"},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        size_t length = strlen(formats[i].signature);
        if (size >= formats[i].offset + length &&
            memcmp(data + formats[i].offset, formats[i].signature, length) == 0)
            return formats[i].name;
    }
    return NULL;
}

sard_status image_decode(const uint8_t *data, size_t size, image *result, sard_error *error) {
    *result = (image){0};
    const char *format = image_format(data, size);
    int orientation = ORIENTATION_ABSENT;
    sard_status status = SARD_OK;
    if (!format)
        status = fail(error, SARD_INVALID_FILE, "this is not a JPEG or PNG picture");
    else if (strcmp(format, "JPEG") == 0)
        status = decode_jpeg(data, size, result, &orientation, error);
    else if (strcmp(format, "PNG") == 0)
        status = decode_png(data, size, result, &orientation, error);
    else
        status = fail(error, SARD_UNSUPPORTED, "the format is %s; save it as JPEG or PNG", format);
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
