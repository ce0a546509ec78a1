/* Custom operators, from the library in ../library. */
#include "tour.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define LIBRARY "./kernels.so"

typedef OrtStatus *entry_point(OrtSessionOptions *options, const OrtApiBase *base);

static const OrtApi *checked_table(uint32_t version) {
    (void)version;
    return ort;
}

static void keep_message(void *last, OrtLoggingLevel level, const char *category, const char *id,
                         const char *location, const char *message) {
    (void)category, (void)id;
    if (strncmp(message, "kernel: ", 8) == 0)
        snprintf(last, 100, "'%s' from '%s' at level %d", message, location, (int)level);
}

static void show_outputs(const char *label, OrtSessionOptions *options, size_t shown) {
    char last[100] = "";
    OK(SetUserLoggingFunction, options, keep_message, last);
    OK(SetSessionLogSeverityLevel, options, ORT_LOGGING_LEVEL_WARNING);
    OK(AddSessionConfigEntry, options, "kernels.greeting", "hello");
    OrtSessionOptions *copy;
    OK(CloneSessionOptions, options, &copy);
    OrtSession *session = open_model("custom.onnx", copy);
    note("%s: logged %s", label, last);
    const char **names =
        TEXTS("states", "report", "shapes", "fourth", "letters", "which", "first", "second");
    OrtValue *x = floats((float[]){1, 2, 3}, SHAPE(3)), *word = strings(TEXTS("abc"), 1);
    OrtValue *outputs[8] = {0};
    OK(Run, session, NULL, TEXTS("x", "word"), VALUES(x, word), 2, names, 8, outputs);
    note("%s: logged %s", label, last);
    for (size_t i = 0; i < 8; i++)
        if (i < shown)
            show_value(names[i], outputs[i]);
        else
            ort->ReleaseValue(outputs[i]);
    ort->ReleaseValue(x);
    ort->ReleaseValue(word);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
}

void tour_operators(void) {
    void *handle, *library = dlopen(LIBRARY, RTLD_NOW | RTLD_GLOBAL);
    expect(library);
    entry_point *entry = (entry_point *)dlsym(library, "RegisterCustomOps");

    OrtSessionOptions *options = new_options();
    FAILS_WITH("absent.so", RegisterCustomOpsLibrary_V2, options, "./absent.so");
    FAILS_WITH("cannot be loaded", RegisterCustomOpsLibrary_V2, options, "./custom.onnx");
    FAILS_WITH("RegisterCustomOps", RegisterCustomOpsLibrary_V2, options, "libm.so.6");
    FAILS_WITH("'Unheard'", RegisterCustomOpsUsingFunction, options, "Unheard");
    OK(RegisterCustomOpsLibrary, options, LIBRARY, &handle);
    show_outputs("with a handle", options, 1);
    expect(handle == library && dlclose(handle) == 0);

    options = new_options();
    OK(RegisterCustomOpsLibrary_V2, options, LIBRARY);
    show_outputs("by path", options, 1);

    options = new_options();
    OK(RegisterCustomOpsUsingFunction, options, "RegisterCustomOps");
    show_outputs("by function", options, 1);

    /* From here on, the library's own calls pass through the tour's checks. */
    options = new_options();
    need_success("RegisterCustomOps", entry(options, &(OrtApiBase){.GetApi = checked_table}));
    show_outputs("by domain", options, 8);
    need_success("RegisterCustomOps", entry(NULL, NULL));
}
