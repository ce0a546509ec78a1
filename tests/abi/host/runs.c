/* Runs, their options, adapters, profiles and I/O binding. */
#include "tour.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void tour_plain_runs(OrtSession *session) {
    float rows[] = {1, 2, 3, 4, 5, 6}, shifts[] = {0, 0, 100}, room[6] = {0};
    OrtValue *x = floats(rows, SHAPE(2, 3)), *bias = floats(shifts, SHAPE(3)), *y[3] = {0};
    OK(Run, session, NULL, TEXTS("bias", "x"), VALUES(bias, x), 2, TEXTS("total", "y", "y"), 3, y);
    const OrtMemoryInfo *place;
    const char *name;
    OK(GetTensorMemoryInfo, y[0], &place);
    OK(MemoryInfoGetName, place, &name);
    for (size_t i = 0; i < COUNT_OF(y); i++)
        show_value(i ? "with a default fed" : name, y[i]);

    OrtValue *bound = floats(room, SHAPE(2, 3)), *given = bound, *none = NULL;
    OK(Run, session, NULL, TEXTS("x"), VALUES(x), 1, TEXTS("y"), 1, &bound);
    note("a bound output stays %d, and ends in %g", bound == given, room[5]);
    ort->ReleaseValue(bound);
    bound = floats(room, SHAPE(1, 3));
    FAILS_WITH("is bound to", Run, session, NULL, TEXTS("x"), VALUES(x), 1, TEXTS("y"), 1, &bound);
    ort->ReleaseValue(bound);

    OrtValue *text = strings(TEXTS("a"), 1), *narrow = floats(rows, SHAPE(3, 2));
    FAILS(Run, session, NULL, TEXTS("z"), VALUES(x), 1, TEXTS("y"), 1, &none);
    FAILS(Run, session, NULL, TEXTS(""), VALUES(x), 1, TEXTS("y"), 1, &none);
    FAILS(Run, session, NULL, TEXTS("x"), VALUES(x), 1, TEXTS("z"), 1, &none);
    FAILS(Run, session, NULL, TEXTS("x"), VALUES(x), 1, TEXTS("y"), 0, &none);
    FAILS(Run, session, NULL, TEXTS("x"), VALUES(NULL), 1, TEXTS("y"), 1, &none);
    FAILS(Run, session, NULL, TEXTS("x"), VALUES(text), 1, TEXTS("y"), 1, &none);
    FAILS(Run, session, NULL, TEXTS("x"), VALUES(bias), 1, TEXTS("y"), 1, &none);
    FAILS(Run, session, NULL, TEXTS("x"), VALUES(narrow), 1, TEXTS("y"), 1, &none);
    FAILS_WITH("'x' is missing", Run, session, NULL, NULL, NULL, 0, TEXTS("y"), 1, &none);
    note("a failed run gives nothing: %d", none == NULL);
    OrtValue *all[] = {x, bias, text, narrow};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        ort->ReleaseValue(all[i]);
}

static void tour_kinds(void) {
    OrtSession *session = open_model("kinds.onnx", new_options());
    float numbers[] = {1, 2};
    OrtValue *words = strings(TEXTS("b", "a"), 2), *pair = floats(numbers, SHAPE(2)), *items, *map;
    OK(CreateValue, VALUES(pair), 1, ONNX_TYPE_SEQUENCE, &items);
    OK(CreateValue, VALUES(words, pair), 2, ONNX_TYPE_MAP, &map);
    const char *inputs[] = {"words", "items", "counts", "maybe"};
    const char *names[] = {"same", "longer", "labelled", "has", "passed"};
    OrtValue *outputs[COUNT_OF(names)] = {0};
    OK(Run, session, NULL, inputs, VALUES(words, items, map, pair), 4, names, 5, outputs);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        show_value(names[i], outputs[i]);

    OrtValue *again[] = {strings(TEXTS("x", "y"), 2), NULL};
    OK(Run, session, NULL, inputs, VALUES(words, items, map, pair), 4, TEXTS("same", "nothing"), 2,
       again);
    show_value("bound strings", again[0]);
    /* ONNX Runtime crashes when it is fed the empty optional that it has given. */
    OrtValue *has = NULL;
    OK(Run, session, NULL, inputs, VALUES(words, items, map, again[1]), is_sard ? 4 : 3,
       TEXTS("has"), 1, &has);
    ort->ReleaseSession(session);
    OrtTypeInfo *info = NULL;
    if (is_sard)
        OK(GetTypeInfo, again[1], &info);
    ONNXType kind = ONNX_TYPE_TENSOR;
    expect(!is_sard || (!direct->GetOnnxTypeFromTypeInfo(info, &kind) && kind == ONNX_TYPE_TENSOR));
    ort->ReleaseTypeInfo(info);
    show_value("an empty optional", again[1]);
    show_value("an empty optional fed", has);
    OrtValue *all[] = {words, pair, items, map};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        ort->ReleaseValue(all[i]);
}

static void tour_run_options(OrtSession *session) {
    OrtRunOptions *options;
    const char *tag;
    int severity, verbosity;
    OK(CreateRunOptions, &options);
    for (int is_set = 0; is_set < 2; is_set++) {
        OK(RunOptionsGetRunTag, options, &tag);
        OK(RunOptionsGetRunLogSeverityLevel, options, &severity);
        OK(RunOptionsGetRunLogVerbosityLevel, options, &verbosity);
        const char *entry = ort->GetRunConfigEntry(options, "a.key");
        note("tag '%s', levels %d %d, entry %s", tag, severity, verbosity, entry ? entry : "none");
        OK(RunOptionsSetRunTag, options, "a tag");
        OK(RunOptionsSetRunLogSeverityLevel, options, ORT_LOGGING_LEVEL_FATAL);
        OK(RunOptionsSetRunLogVerbosityLevel, options, 1);
        OK(AddRunConfigEntry, options, "a.key", "text");
    }
    FAILS(AddRunConfigEntry, options, "", "text");
    float row[3] = {0};
    OrtValue *x = floats(row, SHAPE(1, 3)), *y = NULL;
    OK(RunOptionsSetTerminate, options);
    FAILS(Run, session, options, TEXTS("x"), VALUES(x), 1, TEXTS("y"), 1, &y);
    OK(RunOptionsUnsetTerminate, options);
    show_linear("no longer terminated", session, options);
    ort->ReleaseValue(x);
    ort->ReleaseRunOptions(options);
}

static void damage_adapter(void) {
    size_t size;
    unsigned char *bytes = read_file("bias.onnx_adapter", &size);
    size_t refused = 0;
    for (size_t at = 0; at < size; at++) {
        unsigned char *copy = memcpy(malloc(size), bytes, size);
        copy[at] ^= 0xff;
        OrtLoraAdapter *adapter = NULL;
        OrtStatus *status = direct->CreateLoraAdapterFromArray(copy, size, NULL, &adapter);
        refused += status != NULL;
        direct->ReleaseStatus(status);
        direct->ReleaseLoraAdapter(adapter);
        free(copy);
    }
    expect(refused > size / 4);
    FAILS_WITH("cut short", CreateLoraAdapterFromArray, bytes, size / 2, NULL,
               &(OrtLoraAdapter *){NULL});
    free(bytes);
}

static void tour_adapters(OrtSession *session) {
    size_t size;
    void *bytes = read_file("bias.onnx_adapter", &size);
    OrtLoraAdapter *adapters[2];
    OK(CreateLoraAdapter, "bias.onnx_adapter", NULL, &adapters[0]);
    OK(CreateLoraAdapterFromArray, bytes, size, NULL, &adapters[1]);
    free(bytes);
    for (size_t i = 0; i < COUNT_OF(adapters); i++) {
        OrtRunOptions *options;
        OK(CreateRunOptions, &options);
        OK(RunOptionsAddActiveLoraAdapter, options, adapters[i]);
        show_linear("with an adapter", session, options);
        ort->ReleaseRunOptions(options);
        ort->ReleaseLoraAdapter(adapters[i]);
    }
    FAILS_WITH("not a LoRA adapter", CreateLoraAdapter, "linear.onnx", NULL, adapters);
    FAILS_WITH("absent", CreateLoraAdapter, "absent.onnx_adapter", NULL, adapters);
    only_on_sard(damage_adapter);
}

/* Removes the files. */
static void show_profiles(const char *label, const char *pattern) {
    glob_t found;
    bool has_nodes = false, exists = glob(pattern, 0, NULL, &found) == 0;
    for (size_t i = 0; exists && i < found.gl_pathc; i++) {
        char *trace = read_file(found.gl_pathv[i], &(size_t){0});
        has_nodes |= trace[0] == '[' && strstr(trace, "\"Node\"");
        free(trace);
        unlink(found.gl_pathv[i]);
    }
    if (exists)
        globfree(&found);
    note("%s: a file %d, with nodes %d", label, exists, has_nodes);
}

static void tour_profiles(OrtSession *unprofiled) {
    for (int is_ended = 0; is_ended < 2; is_ended++) {
        OrtSessionOptions *options = new_options();
        OK(DisableProfiling, options);
        OK(EnableProfiling, options, "whole");
        OrtSession *session = open_model("linear.onnx", options);
        uint64_t start;
        OK(SessionGetProfilingStartTimeNs, session, &start);
        expect(start > 0);
        for (int run = 0; run < 2; run++)
            show_linear("profiled", session, NULL);
        if (is_ended) {
            char *path;
            OK(SessionEndProfiling, session, &counting, &path);
            show_profiles("the path that is given", path);
            counting.Free(&counting, path);
        }
        ort->ReleaseSession(session);
        show_profiles("after the release", "whole_*.json");
    }
    char *path;
    OK(SessionEndProfiling, unprofiled, &counting, &path);
    show_text("without a profile", path);

    OrtRunOptions *options;
    OK(CreateRunOptions, &options);
    OK(RunOptionsEnableProfiling, options, "single");
    for (int is_enabled = 1; is_enabled >= 0; is_enabled--) {
        for (int run = 0; run < 2; run++)
            show_linear("a run's profile", unprofiled, options);
        show_profiles("a run's profile", "single_*.json");
        OK(RunOptionsDisableProfiling, options);
    }
    ort->ReleaseRunOptions(options);
}

/* The caller releases the value. */
static OrtValue *bound_output(const OrtIoBinding *binding, size_t index) {
    OrtValue **values;
    size_t count;
    OK(GetBoundOutputValues, binding, &counting, &values, &count);
    OrtValue *chosen = values[index];
    for (size_t i = 0; i < count; i++)
        if (i != index)
            ort->ReleaseValue(values[i]);
    counting.Free(&counting, values);
    return chosen;
}

static void show_bound_names(const OrtIoBinding *binding) {
    char *names;
    size_t *lengths, count;
    OK(GetBoundOutputNames, binding, &counting, &names, &lengths, &count);
    note("%zu bound outputs, in %d blocks", count, live_blocks);
    for (size_t i = 0, next = 0; i < count; next += lengths[i++])
        note("bound: %.*s", (int)lengths[i], names + next);
    counting.Free(&counting, names);
    counting.Free(&counting, lengths);
}

static void tour_binding(OrtSession *session) {
    float row[] = {1, 2, 3}, room[3] = {0};
    OrtValue *x = floats(row, SHAPE(1, 3)), *y = floats(room, SHAPE(1, 3));
    OrtIoBinding *binding;
    OK(CreateIoBinding, session, &binding);
    OK(BindInput, binding, "x", x);
    FAILS_WITH("no input named 'z'", BindInput, binding, "z", x);
    FAILS(RunWithBinding, session, NULL, binding);
    OK(BindOutputToDevice, binding, "total", cpu);
    OK(BindOutput, binding, "y", y);
    ort->ReleaseValue(y);
    show_bound_names(binding);
    OK(SynchronizeBoundInputs, binding);
    OK(RunWithBinding, session, NULL, binding);
    OK(SynchronizeBoundOutputs, binding);
    note("the bound output ends in %g", room[2]);
    show_value("a new output", bound_output(binding, 0));
    OrtValue *fetched_once = bound_output(binding, 0);
    row[0] = 100;
    OK(RunWithBinding, session, NULL, binding);
    show_value("an output that was fetched before the run", fetched_once);
    show_value("the bound output", bound_output(binding, 1));

    ort->ClearBoundOutputs(binding);
    show_bound_names(binding);
    OK(BindOutput, binding, "scaled", x);
    for (int run = 0; run < 2; run++)
        OK(RunWithBinding, session, NULL, binding);
    show_value("an output in its input's memory", x);
    ort->ClearBoundInputs(binding);
    FAILS_WITH("'x' is missing", RunWithBinding, session, NULL, binding);
    OK(BindOutputToDevice, binding, "z", cpu);
    FAILS(RunWithBinding, session, NULL, binding);
    ort->ReleaseIoBinding(binding);
}

/* A decoder's cache, of the whole context's length, is both the past and the present. */
static void tour_shared_cache(void) {
    OrtSession *session = open_model("cache.onnx", new_options());
    float keys[4 * 8] = {0}, values[4 * 8] = {0}, token[8];
    int32_t last = 0, total = 1;
    OrtValue *fed[] = {floats(token, SHAPE(1, 1, 8)), floats(keys, SHAPE(1, 1, 4, 8)),
                       floats(values, SHAPE(1, 1, 4, 8)), NULL, NULL};
    OK(CreateTensorWithDataAsOrtValue, cpu, &last, 4, SHAPE(1), ELEMENT(INT32), &fed[3]);
    OK(CreateTensorWithDataAsOrtValue, cpu, &total, 4, NULL, 0, ELEMENT(INT32), &fed[4]);
    const char *names[] = {"token", "past_keys", "past_values", "last", "total"};
    OrtIoBinding *binding;
    OK(CreateIoBinding, session, &binding);
    for (size_t i = 0; i < COUNT_OF(fed); i++)
        OK(BindInput, binding, names[i], fed[i]);
    OK(BindOutputToDevice, binding, "mixed", cpu);
    OK(BindOutput, binding, "keys", fed[1]);
    OK(BindOutput, binding, "values", fed[2]);
    for (; last < 3; last++, total++) {
        for (int i = 0; i < 8; i++)
            token[i] = (float)(i + last) / 16;
        OK(RunWithBinding, session, NULL, binding);
        OrtValue *mixed = bound_output(binding, 0);
        void *data;
        OK(GetTensorMutableData, mixed, &data);
        note("token %d mixes to %.4f", last, ((float *)data)[7]);
        ort->ReleaseValue(mixed);
    }
    note("the cache has %g %g %g, and %g", keys[7], keys[15], keys[23], values[23]);
    ort->ReleaseIoBinding(binding);
    ort->ReleaseSession(session);
    for (size_t i = 0; i < COUNT_OF(fed); i++)
        ort->ReleaseValue(fed[i]);
}

void tour_runs(void) {
    OrtSession *session = open_model("linear.onnx", new_options());
    tour_plain_runs(session);
    tour_run_options(session);
    tour_adapters(session);
    tour_profiles(session);
    tour_binding(session);
    ort->ReleaseSession(session);
    tour_kinds();
    tour_shared_cache();
}
