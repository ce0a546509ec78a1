#include "formats/npy.h"
#include "formats.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* The last byte also chooses the type that the model expects. */
    sard_type expected = (sard_type)(size ? data[size - 1] % (SARD_INT2 + 1) : 0);
    sard_tensor *value = NULL;
    sard_error error;
    if (npy_read(data, size, expected, &value, &error) == SARD_OK)
        write_back(value);
    return 0;
}
