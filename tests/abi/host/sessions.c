/* Creating and describing sessions, their options, and the providers. */
#include "tour.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct port_functions {
    OrtStatus *(*count)(const OrtSession *, size_t *);
    OrtStatus *(*name)(const OrtSession *, size_t, OrtAllocator *, char **);
    OrtStatus *(*type)(const OrtSession *, size_t, OrtTypeInfo **);
} port_functions;

/* Releases the session. */
static void show_ports(const char *label, OrtSession *session) {
    const port_functions roles[] = {
        {ort->SessionGetInputCount, ort->SessionGetInputName, ort->SessionGetInputTypeInfo},
        {ort->SessionGetOverridableInitializerCount, ort->SessionGetOverridableInitializerName,
         ort->SessionGetOverridableInitializerTypeInfo},
        {ort->SessionGetOutputCount, ort->SessionGetOutputName, ort->SessionGetOutputTypeInfo}};
    for (const port_functions *role = roles; role < roles + COUNT_OF(roles); role++) {
        size_t count;
        char *name;
        OrtTypeInfo *info;
        need_success("count", role->count(session, &count));
        for (size_t i = 0; i < count; i++) {
            need_success("name", role->name(session, i, &counting, &name));
            need_success("type", role->type(session, i, &info));
            show_text(label, name);
            show_type(label, info);
        }
        note_failure("a name past the end", role->name(session, count, &counting, &name), NULL,
                     true);
        note_failure("a type past the end", role->type(session, count, &info), NULL, true);
    }
    ort->ReleaseSession(session);
}

static void tour_metadata(void) {
    OrtSession *session = open_model("linear.onnx", NULL);
    OrtModelMetadata *metadata;
    OK(SessionGetModelMetadata, session, &metadata);
    ort->ReleaseSession(session);
    OrtStatus *(*const getters[])(const OrtModelMetadata *, OrtAllocator *, char **) = {
        ort->ModelMetadataGetProducerName, ort->ModelMetadataGetGraphName,
        ort->ModelMetadataGetDomain, ort->ModelMetadataGetDescription,
        ort->ModelMetadataGetGraphDescription};
    char *text, **keys;
    for (size_t i = 0; i < COUNT_OF(getters); i++) {
        need_success("metadata", getters[i](metadata, &counting, &text));
        show_text("metadata", text);
    }
    int64_t version, count;
    OK(ModelMetadataGetVersion, metadata, &version);
    OK(ModelMetadataGetCustomMetadataMapKeys, metadata, &counting, &keys, &count);
    note("version %" PRId64 ", %" PRId64 " keys in %d blocks", version, count, live_blocks);
    for (int turn = 0; turn < 2; turn++) {
        char *key = keys[(strcmp(keys[0], keys[1]) > 0) != turn]; /* they come in any order */
        OK(ModelMetadataLookupCustomMetadataMap, metadata, &counting, key, &text);
        show_text(key, text);
    }
    while (count > 0)
        counting.Free(&counting, keys[--count]);
    counting.Free(&counting, keys);
    OK(ModelMetadataLookupCustomMetadataMap, metadata, &counting, "absent", &text);
    show_text("absent", text);
    ort->ReleaseModelMetadata(metadata);
}

static void show_and_release(const char *label, OrtSession *session) {
    show_linear(label, session, NULL);
    ort->ReleaseSession(session);
}

void tour_sessions(void) {
    show_ports("linear", open_model("linear.onnx", new_options()));
    show_ports("kinds", open_model("kinds.onnx", new_options()));
    tour_metadata();

    size_t size;
    char *bytes = read_file("linear.onnx", &size);
    OrtSession *session, *from_bytes, *packed;
    OrtPrepackedWeightsContainer *container;
    OK(CreateSessionFromArray, env, bytes, size, NULL, &from_bytes);
    OK(CreatePrepackedWeightsContainer, &container);
    OK(CreateSessionFromArrayWithPrepackedWeightsContainer, env, bytes, size, NULL, container,
       &packed);
    OK(CreateSessionWithPrepackedWeightsContainer, env, "linear.onnx", NULL, container, &session);
    FAILS(CreateSessionFromArray, env, bytes, size / 2, NULL, &(OrtSession *){NULL});
    free(bytes);
    show_and_release("from bytes", from_bytes);
    show_and_release("from bytes, with a container", packed);
    OK(SetEpDynamicOptions, session, TEXTS("ep.dynamic.workload_type"), TEXTS("Default"), 1);
    FAILS(SetEpDynamicOptions, session, TEXTS(""), TEXTS(""), 0);
    show_and_release("with a container", session);
    ort->ReleasePrepackedWeightsContainer(container);
    FAILS(CreateSession, env, "absent.onnx", NULL, &session);
    FAILS(CreateSession, env, "bias.onnx_adapter", NULL, &session);
    FAILS_WITH("Unheard", CreateSession, env, "unknown.onnx", NULL, &session);
}

static void tour_entries(void) {
    OrtSessionOptions *first = new_options(), *options;
    OK(AddSessionConfigEntry, first, "a.key", "earlier");
    OK(AddSessionConfigEntry, first, "a.key", "text");
    FAILS(AddSessionConfigEntry, first, "", "text");
    FAILS(AddSessionConfigEntry, first, "session.intra_op_num_threads", "many");
    OK(SetSessionExecutionMode, first, ORT_PARALLEL);
    OK(EnableMemPattern, first);
    OK(DisableMemPattern, first);
    OK(SetInterOpNumThreads, first, 1);
    OK(SetDeterministicCompute, first, true);
    OK(CloneSessionOptions, first, &options);
    ort->ReleaseSessionOptions(first);

    int has_key, has_other, has_pattern;
    ExecutionMode mode;
    char text[8];
    size_t size = 0, too_small = 4;
    OrtKeyValuePairs *entries;
    OK(HasSessionConfigEntry, options, "a.key", &has_key);
    OK(HasSessionConfigEntry, options, "other", &has_other);
    OK(GetSessionConfigEntry, options, "a.key", NULL, &size);
    OK(GetSessionConfigEntry, options, "a.key", text, &size);
    FAILS(GetSessionConfigEntry, options, "other", text, &size);
    OK(GetSessionOptionsConfigEntries, options, &entries);
    OK(GetMemPatternEnabled, options, &has_pattern);
    OK(GetSessionExecutionMode, options, &mode);
    note("entries %d %d, '%s' in %zu, '%s', pattern %d, mode %d", has_key, has_other, text, size,
         ort->GetKeyValue(entries, "a.key"), has_pattern, mode);
    note_failure("too little room",
                 direct->GetSessionConfigEntry(options, "a.key", text, &too_small), NULL, true);
    note("it needs %zu", too_small);
    ort->ReleaseKeyValuePairs(entries);

    FAILS(SetSessionGraphOptimizationLevel, options, (GraphOptimizationLevel)7);
    OK(SetSessionGraphOptimizationLevel, options, ORT_DISABLE_ALL);
    OK(SessionOptionsSetLoadCancellationFlag, options, true);
    FAILS(CreateSession, env, "linear.onnx", options, &(OrtSession *){NULL});
    OK(SessionOptionsSetLoadCancellationFlag, options, false);
    show_and_release("not optimised", open_model("linear.onnx", options));
}

static void tour_fixed_axes(void) {
    for (int by_name = 0; by_name < 2; by_name++) {
        OrtSessionOptions *options = new_options();
        if (by_name)
            OK(AddFreeDimensionOverrideByName, options, "N", 2);
        else
            OK(AddFreeDimensionOverride, options, "DATA_BATCH", 4);
        OrtSession *session = open_model("linear.onnx", options);
        OrtTypeInfo *info;
        OK(SessionGetInputTypeInfo, session, 0, &info);
        show_type("a fixed axis", info);
        float row[3] = {0};
        OrtValue *x = floats(row, SHAPE(1, 3)), *y = NULL;
        FAILS(Run, session, NULL, TEXTS("x"), VALUES(x), 1, TEXTS("y"), 1, &y);
        ort->ReleaseValue(x);
        ort->ReleaseSession(session);
    }
}

static void tour_weights(void) {
    float scales[] = {-1, -2, -3};
    OrtValue *w = floats(scales, SHAPE(3));
    OrtSessionOptions *options = new_options(), *clone;
    OK(AddInitializer, options, "w", w);
    FAILS(AddInitializer, options, "w", w);
    OK(CloneSessionOptions, options, &clone);
    ort->ReleaseSessionOptions(options);
    show_and_release("a replaced initializer", open_model("linear.onnx", clone));

    FAILS_WITH("weights.bin", CreateSession, env, "external.onnx", NULL, &(OrtSession *){NULL});
    options = new_options();
    OK(AddExternalInitializers, options, TEXTS("w"), VALUES(w), 1);
    show_and_release("an external initializer", open_model("external.onnx", options));
    ort->ReleaseValue(w);

    options = new_options();
    OK(AddExternalInitializersFromFilesInMemory, options, TEXTS("weights.bin"),
       (char *[]){(char *)scales}, (size_t[]){sizeof scales}, 1);
    show_and_release("a data file in memory", open_model("external.onnx", options));
}

static void tour_saving(void) {
    for (int by_entry = 0; by_entry < 2; by_entry++) {
        OrtSessionOptions *options = new_options();
        OK(AddSessionConfigEntry, options, "session.graph_optimization_level", "enable_basic");
        if (by_entry)
            OK(AddSessionConfigEntry, options, "session.optimized_model_filepath", "saved.onnx");
        else
            OK(SetOptimizedModelFilePath, options, "saved.onnx");
        ort->ReleaseSession(open_model("linear.onnx", options));
        show_and_release("saved", open_model("saved.onnx", new_options()));
        expect(unlink("saved.onnx") == 0);
    }
}

static void refuse_entry(const char *key, const char *text, const char *words) {
    OrtSessionOptions *options = new_options();
    OK(AddSessionConfigEntry, options, key, text);
    FAILS_WITH(words, CreateSession, env, "linear.onnx", options, &(OrtSession *){NULL});
    ort->ReleaseSessionOptions(options);
}

static void refuse_options(void) {
    refuse_entry("optimization.enable_gelu_approximation", "1", "not supported");
    refuse_entry("session.optimized_model_filepath", "saved.ort", ".ort format");
    refuse_entry("session.optimized_model_filepath", "absent/saved.onnx", "absent");
    refuse_entry("sard.timeout", "soon", "timeout");
}

void tour_options(void) {
    tour_entries();
    tour_fixed_axes();
    tour_weights();
    tour_saving();
    only_on_sard(refuse_options);
}

/* The real library here is built for the CPU alone. No machine has device 63. */
static void tour_gpu_options(void) {
    OrtSessionOptions *options = new_options();
    OrtCUDAProviderOptionsV2 *cuda;
    OrtTensorRTProviderOptionsV2 *tensorrt;
    void *queue;
    char *text;
    OK(CreateCUDAProviderOptions, &cuda);
    OK(UpdateCUDAProviderOptions, cuda, TEXTS("device_id", "use_tf32"), TEXTS("63", "1"), 2);
    FAILS_WITH("no option 'device'", UpdateCUDAProviderOptions, cuda, TEXTS("device"), TEXTS("1"),
               1);
    FAILS_WITH("lots", UpdateCUDAProviderOptions, cuda, TEXTS("gpu_mem_limit"), TEXTS("lots"), 1);
    OK(UpdateCUDAProviderOptionsWithValue, cuda, "user_compute_stream", (void *)4096);
    OK(GetCUDAProviderOptionsByName, cuda, "user_compute_stream", &queue);
    OK(GetCUDAProviderOptionsAsString, cuda, &counting, &text);
    expect(queue == (void *)4096);
    expect(strcmp(text, "device_id=63;use_tf32=1;user_compute_stream=4096") == 0);
    show_text("CUDA", text);
    FAILS_WITH("cuda:63", SessionOptionsAppendExecutionProvider_CUDA_V2, options, cuda);
    FAILS_WITH("cuda:63", SessionOptionsAppendExecutionProvider_CUDA, options,
               &(OrtCUDAProviderOptions){.device_id = 63});
    ort->ReleaseCUDAProviderOptions(cuda);

    OK(CreateTensorRTProviderOptions, &tensorrt);
    OK(UpdateTensorRTProviderOptions, tensorrt, TEXTS("device_id"), TEXTS("63"), 1);
    OK(UpdateTensorRTProviderOptionsWithValue, tensorrt, "user_compute_stream", (void *)8192);
    OK(GetTensorRTProviderOptionsByName, tensorrt, "user_compute_stream", &queue);
    OK(GetTensorRTProviderOptionsAsString, tensorrt, &counting, &text);
    expect(queue == (void *)8192 && strcmp(text, "device_id=63;user_compute_stream=8192") == 0);
    show_text("TensorRT", text);
    FAILS_WITH("cuda:63", SessionOptionsAppendExecutionProvider_TensorRT_V2, options, tensorrt);
    ort->ReleaseTensorRTProviderOptions(tensorrt);
    show_and_release("on the CPU after that", open_model("linear.onnx", options));
}

void tour_providers(void) {
    char **names;
    int count;
    OK(GetAvailableProviders, &names, &count);
    note("the last provider is %s", names[count - 1]);
    OK(ReleaseAvailableProviders, names, count);

    const OrtEpDevice *const *devices;
    size_t device_count;
    OK(GetEpDevices, env, &devices, &device_count);
    const OrtHardwareDevice *hardware = ort->EpDevice_Device(devices[0]);
    note("the first device is %s, of type %d and number %u", ort->EpDevice_EpName(devices[0]),
         ort->HardwareDevice_Type(hardware), ort->HardwareDevice_DeviceId(hardware));
    expect(ort->EpDevice_EpVendor(devices[0]) && ort->EpDevice_EpMetadata(devices[0]) &&
           ort->EpDevice_EpOptions(devices[0]) && ort->HardwareDevice_Vendor(hardware) &&
           ort->HardwareDevice_Metadata(hardware));
    expect(ort->HardwareDevice_VendorId(hardware) == 0 || !is_sard);
    note("it has memory of its own: %d",
         ort->EpDevice_MemoryInfo(devices[0], OrtDeviceMemoryType_DEFAULT) != NULL);

    OrtSessionOptions *options = new_options();
    FAILS(SessionOptionsAppendExecutionProvider, options, "Abacus", TEXTS("a"), TEXTS("b"), 1);
    OK(SessionOptionsAppendExecutionProvider_V2, options, env, devices, 1, TEXTS("a"), TEXTS("b"),
       1);
    OrtSession *session = open_model("linear.onnx", options);
    const OrtMemoryInfo *places[4];
    const OrtEpDevice *used[4];
    const char *input_name, *output_name;
    OK(SessionGetMemoryInfoForInputs, session, places, 1);
    OK(SessionGetMemoryInfoForOutputs, session, places + 1, 3);
    OK(SessionGetEpDeviceForInputs, session, used, 1);
    OK(SessionGetEpDeviceForOutputs, session, used + 1, 3);
    FAILS_WITH("room for 2", SessionGetMemoryInfoForOutputs, session, places, 2);
    OK(MemoryInfoGetName, places[0], &input_name);
    OK(MemoryInfoGetName, places[3], &output_name);
    note("ports in %s and %s, on that device %d %d", input_name, output_name, used[0] == devices[0],
         used[3] == devices[0]);
    ort->ReleaseSession(session);

    options = new_options();
    OK(SessionOptionsSetEpSelectionPolicy, options, (OrtExecutionProviderDevicePolicy)0);
    show_and_release("by a policy", open_model("linear.onnx", options));
    only_on_sard(tour_gpu_options);
}
