#include "formats.h"
#include "image/image.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    image picture, small;
    sard_error error;
    if (image_decode(data, size, &picture, &error) != SARD_OK)
        return 0;
    if (size % 2)
        image_make_grey(&picture);
    if (image_resize(&picture, 12, 9, (image_window){2, 1, 8, 8}, &small, &error) == SARD_OK)
        image_free(&small);
    image_free(&picture);
    return 0;
}
