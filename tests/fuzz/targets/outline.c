/* ONNX files that are read from a path, which skips their weights, against the same bytes. */
#include "fuzzer.h"
#include "sard.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int descriptor = memfd_create("model", 0);
    EXPECT(descriptor >= 0 && write(descriptor, data, size) == (ssize_t)size);
    char path[32], *expected = NULL, *found = NULL;
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    sard_status status =
        sard_inspect(&(sard_source){.data = data, .size = size}, NULL, &expected, NULL);
    /* Only bytes refuse external data in this way, and a path would go on to look for it. */
    if (status != SARD_INVALID_ARGUMENT)
        EXPECT(sard_inspect(&(sard_source){.path = path}, NULL, &found, NULL) == status);
    if (status == SARD_OK)
        EXPECT(strcmp(found, expected) == 0);
    sard_text_free(expected);
    sard_text_free(found);
    close(descriptor);
    return 0;
}
