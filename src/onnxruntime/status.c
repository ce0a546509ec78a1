#include "onnxruntime/status.h"

#include "base/os/exception.h"
#include "base/text.h"

#include <string.h>

struct OrtStatus {
    OrtErrorCode code;
    const char *message; /* lies just after the struct, but for `out_of_memory` */
};

static OrtStatus out_of_memory = {.code = ORT_FAIL, .message = "out of memory"};

OrtStatus *CreateStatus(OrtErrorCode code, const char *message) {
    message = message ? message : "";
    size_t size = strlen(message) + 1;
    OrtStatus *status = memory_allocate(NULL, sizeof *status + size);
    if (!status)
        return &out_of_memory;
    *status = (OrtStatus){.code = code, .message = memcpy(status + 1, message, size)};
    return status;
}

OrtErrorCode GetErrorCode(const OrtStatus *status) {
    return status ? status->code : ORT_OK;
}

const char *GetErrorMessage(const OrtStatus *status) {
    return status ? status->message : "";
}

void ReleaseStatus(OrtStatus *status) {
    if (status != &out_of_memory)
        memory_free(status);
}

OrtStatus *status_format(OrtErrorCode code, const char *format, ...) {
    sard_error raw, printable;
    va_list arguments;
    va_start(arguments, format);
    number_format_list(raw.message, sizeof raw.message, format, arguments);
    va_end(arguments);
    error_write(&printable, "%s", raw.message);
    return CreateStatus(code, printable.message);
}

OrtStatus *status_memory(void) {
    sard_error error;
    return status_of(fail_memory(&error), &error);
}

static OrtErrorCode code_of(sard_status status) {
    switch (status) {
    case SARD_INVALID_ARGUMENT:
        return ORT_INVALID_ARGUMENT;
    case SARD_FILE_NOT_FOUND:
        return ORT_NO_SUCHFILE;
    case SARD_INVALID_FILE:
        return ORT_INVALID_PROTOBUF;
    case SARD_INVALID_MODEL:
        return ORT_INVALID_GRAPH;
    case SARD_UNSUPPORTED:
        return ORT_NOT_IMPLEMENTED;
    case SARD_PROVIDER_ERROR:
        return ORT_EP_FAIL;
    default:
        return ORT_FAIL;
    }
}

OrtStatus *status_of(sard_status status, const sard_error *error) {
    return status == SARD_OK ? NULL : CreateStatus(code_of(status), error->message);
}

sard_status status_take(OrtStatus *status, sard_status kind, sard_error *error) {
    if (!status)
        return SARD_OK;
    error_write(error, "%s", status->message);
    bool lacks_memory =
        strncmp(status->message, out_of_memory.message, strlen(out_of_memory.message)) == 0;
    ReleaseStatus(status);
    return lacks_memory ? SARD_OUT_OF_MEMORY : kind;
}

typedef struct guarded_call {
    OrtStatus *(*function)(void *);
    void *argument;
    OrtStatus *result;
} guarded_call;

static void make_call(void *argument) {
    guarded_call *call = argument;
    call->result = call->function(call->argument);
}

OrtStatus *status_catching(OrtStatus *(*function)(void *), void *argument) {
    guarded_call call = {.function = function, .argument = argument};
    sard_error reason;
    return call_catching(make_call, &call, &reason)
               ? call.result
               : CreateStatus(ORT_RUNTIME_EXCEPTION, reason.message);
}

OrtStatus *status_need(const char *function, const char *names, const void *const *pointers,
                       size_t count) {
    size_t missing = 0;
    while (missing < count && pointers[missing])
        missing++;
    if (missing == count)
        return NULL;
    while (missing-- > 0)
        names = strchr(names, ',') + 2;
    return status_invalid("%s: '%.*s' is NULL", function, (int)strcspn(names, ","), names);
}
