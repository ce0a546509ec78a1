#include "formats/npz.h"
#include "formats.h"
#include "formats/npy.h"

static sard_status read_array(void *user, const char *name, const uint8_t *data, size_t size,
                              sard_error *error) {
    (void)user, (void)name;
    sard_tensor *value = NULL;
    if (npy_read(data, size, SARD_FLOAT32, &value, error) == SARD_OK)
        write_back(value);
    return SARD_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    sard_error error;
    npz_visit(data, size, read_array, NULL, &error);
    return 0;
}
