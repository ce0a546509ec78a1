/* The parts of image_decode. */
#ifndef CLI_IMAGE_DECODERS_H
#define CLI_IMAGE_DECODERS_H

#include "image/image.h"

/* An orientation is one of EXIF's, 1 to 8, where 1 is upright. */
enum {
    ORIENTATION_ABSENT = 0
};

/* Each decoder gives the picture as it is stored, and the orientation that the file states. The
 * caller frees the picture, even after a failure. */
sard_status decode_jpeg(const uint8_t *data, size_t size, image *result, int *orientation,
                        sard_error *error);
sard_status decode_png(const uint8_t *data, size_t size, image *result, int *orientation,
                       sard_error *error);
sard_status decode_webp(const uint8_t *data, size_t size, image *result, int *orientation,
                        sard_error *error);
sard_status decode_bmp(const uint8_t *data, size_t size, image *result, int *orientation,
                       sard_error *error);
sard_status decode_tiff(const uint8_t *data, size_t size, image *result, int *orientation,
                        sard_error *error);

sard_status png_orientation(const uint8_t *data, size_t size, int *orientation, sard_error *error);

/* These read the orientation from EXIF data or an XMP packet. An invalid value gives 1. As in
 * Pillow, XMP is consulted only where EXIF gives ORIENTATION_ABSENT. */
int exif_orientation(const uint8_t *data, size_t size);
int xmp_orientation(const uint8_t *data, size_t size);

sard_status image_turn_upright(image *picture, int orientation, sard_error *error);

#endif
