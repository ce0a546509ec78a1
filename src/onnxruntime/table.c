/* The one table that serves every version of the API. */
#include "onnxruntime/status.h"
#include "ops/plugin/plugin.h"

#include <stdio.h>
#include <string.h>

static OrtStatus *absent(const char *name) {
    return status_format(ORT_NOT_IMPLEMENTED, "%s is not implemented in Sard's libonnxruntime",
                         name);
}

static void *empty(void) {
    return NULL;
}

#define FUNCTION(result, name, ...)
#define STATUS(name, ...)
#define EMPTY(name)
#define ABSENT(name)                                                                               \
    static OrtStatus *name(void) {                                                                 \
        return absent(#name);                                                                      \
    }
#include "onnxruntime/api.inc"

static const OrtApi api = {
#define FUNCTION(result, name, ...) name,
#define STATUS(name, ...) name,
#define ABSENT(name) name,
#define EMPTY(name) empty,
#include "onnxruntime/api.inc"
};

/* The bindings for C# and Rust reach into these two tables when they load a model, so both must
 * exist. They are longer than ONNX Runtime's. */
enum {
    SIDE_TABLE_SLOTS = 64
};

static void *absent_compiler(void) {
    return absent("OrtCompileApi");
}

static void *absent_editor(void) {
    return absent("OrtModelEditorApi");
}

const OrtCompileApi *GetCompileApi(void) {
    /* Its first function releases an object. */
    static void *(*const slots[])(void) = {[0] = empty, [1 ... SIDE_TABLE_SLOTS] = absent_compiler};
    return (const OrtCompileApi *)slots;
}

const OrtModelEditorApi *GetModelEditorApi(void) {
    static void *(*const slots[])(void) = {[0 ... SIDE_TABLE_SLOTS] = absent_editor};
    return (const OrtModelEditorApi *)slots;
}

/* Many callers do not test the result, so the message is all that explains their crash. */
static const OrtApi *api_of_version(uint32_t version) {
    if (version >= 1 && version <= ONNXRUNTIME_API_VERSION)
        return &api;
    fprintf(stderr, "Sard's libonnxruntime has versions 1 to %d of the API, not %" PRIu32 "\n",
            ONNXRUNTIME_API_VERSION, version);
    return NULL;
}

/* Bindings parse this, so the name Sard is in the build information instead. */
static const char *release(void) {
    return ONNXRUNTIME_RELEASE;
}

const char *GetBuildInfoString(void) {
    return "Sard " SARD_VERSION ", with the C ABI of ONNX Runtime " ONNXRUNTIME_RELEASE;
}

const OrtApiBase api_base = {.GetApi = api_of_version, .GetVersionString = release};

bool api_base_is_sards(const OrtApiBase *base) {
    return strcmp(base->GetVersionString(), ONNXRUNTIME_RELEASE) == 0 &&
           strcmp(base->GetApi(ONNXRUNTIME_API_VERSION)->GetBuildInfoString(),
                  GetBuildInfoString()) == 0;
}
