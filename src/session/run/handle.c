#include "session/run/handle.h"

sard_status tensor_to_handle(tensor *contents, sard_tensor **result, sard_error *error) {
    tensor *handle = memory_allocate(NULL, sizeof *handle);
    if (!handle) {
        tensor_release(contents);
        return fail_memory(error);
    }
    *handle = *contents;
    contents->buffer = NULL;
    *result = handle;
    return SARD_OK;
}

void handle_destroy(sard_tensor *handle) {
    if (handle)
        tensor_release(handle);
    memory_free(handle);
}
