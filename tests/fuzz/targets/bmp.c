#include "formats.h"
#include "image/decoders.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    image picture = {0};
    int orientation;
    sard_error error;
    decode_bmp(data, size, &picture, &orientation, &error);
    image_free(&picture);
    return 0;
}
