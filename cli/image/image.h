/* Pictures in memory. Decoding, conversion and resizing give the same pixels as Pillow. */
#ifndef CLI_IMAGE_IMAGE_H
#define CLI_IMAGE_IMAGE_H

#include "sard.h"

#include <stdbool.h>

enum {
    IMAGE_MAX_PIXELS = 250 * 1000 * 1000,
    IMAGE_MAX_SIDE = 1000 * 1000,
    IMAGE_SIGNATURE_SIZE = 16
};

/* What image_decode reads, for messages. */
#define IMAGE_FORMATS "JPEG, PNG, WebP, BMP or TIFF"

/* Dense rows of 8-bit samples: grey, or red, green and blue. */
typedef struct image {
    int width, height, channels;
    uint8_t *pixels;
} image;

typedef struct image_window {
    int64_t left, top;
    int width, height;
} image_window;

/* Allocates a black picture. A size past the limits above is an error. */
sard_status image_create(int64_t width, int64_t height, int channels, image *result,
                         sard_error *error);
void image_free(image *picture);

/* Names a file's format from its first IMAGE_SIGNATURE_SIZE bytes, or returns NULL. It also names
 * some formats that image_decode does not read. */
const char *image_format(const uint8_t *data, size_t size);

/* Decodes a picture to RGB, turned upright as its EXIF or XMP data says. Alpha is dropped,
 * and 16-bit samples keep their high byte. After a failure there is nothing to free. */
sard_status image_decode(const uint8_t *data, size_t size, image *result, sard_error *error);

/* Converts RGB in place. */
void image_make_grey(image *picture);

/* Scales to `width` x `height` with Pillow's bilinear filter, computing only `window` of that. */
sard_status image_resize(const image *source, int64_t width, int64_t height, image_window window,
                         image *result, sard_error *error);

/* Compresses an RGB picture. The caller frees *data. */
sard_status image_encode_jpeg(const image *picture, uint8_t **data, size_t *size,
                              sard_error *error);

#endif
