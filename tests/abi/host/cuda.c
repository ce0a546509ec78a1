/* A session on CUDA, with values in the device's memory. tests/cuda runs this on the stand-in. */
#include "tour.h"

#include <string.h>

static bool is_on_device(const OrtValue *value) {
    const OrtMemoryInfo *place;
    const char *name;
    OK(GetTensorMemoryInfo, value, &place);
    OK(MemoryInfoGetName, place, &name);
    return strcmp(name, "Cuda") == 0;
}

static OrtSessionOptions *options_with(const char *key, const char *text) {
    OrtSessionOptions *options = new_options();
    OrtCUDAProviderOptionsV2 *cuda;
    OK(CreateCUDAProviderOptions, &cuda);
    OK(UpdateCUDAProviderOptions, cuda, &key, &text, 1);
    OK(SessionOptionsAppendExecutionProvider_CUDA_V2, options, cuda);
    ort->ReleaseCUDAProviderOptions(cuda);
    return options;
}

static void refuse_option(const char *key, const char *text, const char *words) {
    OrtSessionOptions *options = options_with(key, text);
    FAILS_WITH(words, CreateSession, env, "linear.onnx", options, &(OrtSession *){NULL});
    ort->ReleaseSessionOptions(options);
}

void tour_cuda(void) {
    refuse_option("gpu_mem_limit", "64", "memory limit");
    refuse_option("trt_fp16_enable", "1", "trt_fp16_enable");
    OrtSession *session = open_model("linear.onnx", options_with("device_id", "0"));
    OrtMemoryInfo *card;
    OrtAllocator *allocator;
    OK(CreateMemoryInfo, "Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault, &card);
    OK(CreateAllocator, session, card, &allocator);

    float row[] = {1, 2, 3}, result[3] = {0};
    OrtValue *on_host = floats(row, SHAPE(1, 3)), *back = floats(result, SHAPE(1, 3)), *x, *view;
    OK(CreateTensorAsOrtValue, allocator, SHAPE(1, 3), ELEMENT(FLOAT32), &x);
    OK(CopyTensors, env, VALUES(on_host), &x, NULL, 1);
    void *address;
    OK(GetTensorMutableData, x, &address);
    OK(CreateTensorWithDataAsOrtValue, card, address, sizeof row, SHAPE(1, 3), ELEMENT(FLOAT32),
       &view);
    FAILS_WITH("host", SessionGetInputName, session, 0, allocator, &(char *){NULL});

    OrtIoBinding *binding;
    OrtValue **outputs, *y = NULL;
    size_t count;
    OK(CreateIoBinding, session, &binding);
    OK(BindInput, binding, "x", view);
    OK(BindOutputToDevice, binding, "y", card);
    OK(SynchronizeBoundInputs, binding);
    OK(RunWithBinding, session, NULL, binding);
    OK(GetBoundOutputValues, binding, &counting, &outputs, &count);
    expect(is_on_device(x) && is_on_device(outputs[0]));
    OK(CopyTensors, env, VALUES(outputs[0]), &back, NULL, 1);
    expect(result[0] == 12 && result[1] == 28 && result[2] == 54);
    OK(Run, session, NULL, TEXTS("x"), VALUES(x), 1, TEXTS("y"), 1, &y);
    expect(!is_on_device(y));
    show_value("from the device", y);

    OrtValue *all[] = {outputs[0], on_host, back, view, x};
    counting.Free(&counting, outputs);
    ort->ReleaseIoBinding(binding);
    ort->ReleaseAllocator(allocator);
    ort->ReleaseSession(session);
    for (size_t i = 0; i < COUNT_OF(all); i++)
        ort->ReleaseValue(all[i]);
    ort->ReleaseMemoryInfo(card);
}
