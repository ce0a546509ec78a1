#include "onnxruntime/session/providers.h"

#include "base/text.h"
#include "onnxruntime/session/session_options.h"
#include "session/providers.h"

#include <stdio.h>
#include <string.h>

/* The list of providers ---------------------------------------------------------------------- */

struct OrtHardwareDevice {
    OrtHardwareDeviceType type;
    uint32_t vendor;
    const char *vendor_name;
};

struct OrtEpDevice {
    provider_choice choice;
    const char *name;
    OrtHardwareDevice hardware;
};

/* Best first. */
static const OrtEpDevice devices[] = {
    {.choice = PROVIDER_CUDA,
     .name = "CUDAExecutionProvider",
     .hardware = {.type = OrtHardwareDeviceType_GPU,
                  .vendor = VENDOR_NVIDIA,
                  .vendor_name = "NVIDIA"}},
    {.choice = PROVIDER_OPENCL,
     .name = "OpenCLExecutionProvider",
     .hardware = {.type = OrtHardwareDeviceType_GPU, .vendor_name = ""}},
    {.choice = PROVIDER_CPU,
     .name = "CPUExecutionProvider",
     .hardware = {.type = OrtHardwareDeviceType_CPU, .vendor_name = ""}},
};

static const OrtKeyValuePairs no_pairs;

static bool is_available(const OrtEpDevice *listed) {
    sard_error description;
    return provider_is_available(listed->choice, &description);
}

const OrtEpDevice *provider_device(const char *provider_name) {
    int choice = provider_find(provider_name, strlen(provider_name));
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if ((int)devices[i].choice == choice || strcmp(devices[i].name, provider_name) == 0)
            return &devices[i];
    return NULL;
}

OrtStatus *GetAvailableProviders(char ***result, int *count) {
    NEED(result, count);
    const char **names = memory_allocate(NULL, COUNT_OF(devices) * sizeof *names);
    if (!names)
        return status_memory();
    *count = 0;
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (is_available(&devices[i]))
            names[(*count)++] = devices[i].name;
    *result = (char **)names;
    return NULL;
}

OrtStatus *ReleaseAvailableProviders(char **names, int count) {
    (void)count;
    memory_free(names);
    return NULL;
}

/* The CPU comes first here, as it does in ONNX Runtime. */
OrtStatus *GetEpDevices(const OrtEnv *env, const OrtEpDevice *const **result, size_t *count) {
    static const OrtEpDevice *const with_cuda[] = {&devices[2], &devices[0], &devices[1]};
    static const OrtEpDevice *const without_cuda[] = {&devices[2], &devices[1]};
    NEED(env, result, count);
    bool has_cuda = is_available(&devices[0]);
    *result = has_cuda ? with_cuda : without_cuda;
    *count = 1 + (size_t)has_cuda + is_available(&devices[1]);
    return NULL;
}

const char *EpDevice_EpName(const OrtEpDevice *listed) {
    return listed ? listed->name : NULL;
}

const char *EpDevice_EpVendor(const OrtEpDevice *listed) {
    return listed ? "Sard" : NULL;
}

const OrtKeyValuePairs *EpDevice_EpMetadata(const OrtEpDevice *listed) {
    return listed ? &no_pairs : NULL;
}

const OrtKeyValuePairs *EpDevice_EpOptions(const OrtEpDevice *listed) {
    return listed ? &no_pairs : NULL;
}

const OrtHardwareDevice *EpDevice_Device(const OrtEpDevice *listed) {
    return listed ? &listed->hardware : NULL;
}

/* NULL means that the provider takes the host's memory, which each of Sard's does. */
const OrtMemoryInfo *EpDevice_MemoryInfo(const OrtEpDevice *listed, OrtDeviceMemoryType type) {
    OrtAllocator *on_device = NULL;
    if (listed && listed->choice == PROVIDER_CUDA && type == OrtDeviceMemoryType_DEFAULT)
        ReleaseStatus(cuda_allocator(0, &on_device));
    return on_device ? on_device->Info(on_device) : NULL;
}

OrtHardwareDeviceType HardwareDevice_Type(const OrtHardwareDevice *hardware) {
    return hardware ? hardware->type : OrtHardwareDeviceType_CPU;
}

uint32_t HardwareDevice_VendorId(const OrtHardwareDevice *hardware) {
    return hardware ? hardware->vendor : 0;
}

const char *HardwareDevice_Vendor(const OrtHardwareDevice *hardware) {
    return hardware ? hardware->vendor_name : NULL;
}

/* This would be the model's number on the bus, which Sard does not know. */
uint32_t HardwareDevice_DeviceId(const OrtHardwareDevice *hardware) {
    (void)hardware;
    return 0;
}

const OrtKeyValuePairs *HardwareDevice_Metadata(const OrtHardwareDevice *hardware) {
    return hardware ? &no_pairs : NULL;
}

/* A provider's options. Those of CUDA and TensorRT are pairs under another name. -------------- */

static bool is_provider_key(const char *key) {
    static const char *const prefixes[] = {"trt_", "cudnn_", "enable_", "gpu_external_",
                                           "tunable_op_"};
    static const char *const keys[] = {"device_id",
                                       "gpu_mem_limit",
                                       "has_user_compute_stream",
                                       "user_compute_stream",
                                       "use_tf32",
                                       "tactics",
                                       "arena_extend_strategy",
                                       "do_copy_in_default_stream",
                                       "fuse_conv_bias",
                                       "prefer_nhwc",
                                       "sdpa_kernel",
                                       "use_ep_level_unified_stream"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(key, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(key, keys[i]) == 0)
            return true;
    return false;
}

static OrtStatus *check_option(const char *key, const char *given) {
    if (!is_provider_key(key))
        return status_invalid("the provider has no option '%s'", key);
    if (strcmp(key, "device_id") == 0)
        return entry_integer(key, given, &(int){0});
    sard_options *trial = NULL;
    sard_error error;
    sard_status status = sard_options_create(&trial, &error);
    if (status == SARD_OK)
        status = sard_options_set_provider_entry(trial, key, given, &error);
    sard_options_release(trial);
    return status_of(status, &error);
}

static OrtStatus *update_options(OrtKeyValuePairs *options, const char *const *keys,
                                 const char *const *texts, size_t count) {
    NEED(options);
    CHECK(pairs_check(keys, texts, count));
    for (size_t i = 0; i < count; i++)
        CHECK(check_option(keys[i], texts[i]));
    for (size_t i = 0; i < count; i++)
        CHECK(pairs_put(options, keys[i], texts[i]));
    return NULL;
}

static OrtStatus *put_number(OrtKeyValuePairs *options, const char *key, uint64_t number) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    return pairs_put(options, key, digits);
}

static OrtStatus *need_stream_key(const OrtKeyValuePairs *options, const char *key) {
    NEED(options, key);
    if (strcmp(key, "user_compute_stream") != 0)
        return status_invalid("only the option user_compute_stream is a pointer, not '%s'", key);
    return NULL;
}

static OrtStatus *set_pointer(OrtKeyValuePairs *options, const char *key, void *pointer) {
    CHECK(need_stream_key(options, key));
    return put_number(options, key, (uintptr_t)pointer);
}

static OrtStatus *get_pointer(const OrtKeyValuePairs *options, const char *key, void **result) {
    NEED(result);
    CHECK(need_stream_key(options, key));
    const char *address = GetKeyValue(options, key);
    run_settings settings = {0};
    sard_error error;
    if (address)
        CHECK(status_of(run_settings_set(&settings, "stream", address, &error), &error));
    *result = settings.borrowed_stream;
    return NULL;
}

static OrtStatus *create_options(OrtKeyValuePairs **result) {
    NEED(result);
    return pairs_give(&no_pairs, result);
}

/* Only the options that have been set, as "key=value;key=value". */
static OrtStatus *write_options(const OrtKeyValuePairs *options, OrtAllocator *from,
                                char **result) {
    NEED(options, from, result);
    text out = {0};
    for (size_t i = 0; i < options->count; i++)
        text_format(&out, "%s%s=%s", i ? ";" : "", options->keys[i], options->texts[i]);
    OrtStatus *status = out.failed ? status_memory()
                                   : give_text(from, out.data ? out.data : "", out.length, result);
    memory_free(out.data);
    return status;
}

OrtStatus *CreateCUDAProviderOptions(OrtCUDAProviderOptionsV2 **result) {
    return create_options((OrtKeyValuePairs **)result);
}

OrtStatus *CreateTensorRTProviderOptions(OrtTensorRTProviderOptionsV2 **result) {
    return create_options((OrtKeyValuePairs **)result);
}

void ReleaseCUDAProviderOptions(OrtCUDAProviderOptionsV2 *options) {
    ReleaseKeyValuePairs((OrtKeyValuePairs *)options);
}

void ReleaseTensorRTProviderOptions(OrtTensorRTProviderOptionsV2 *options) {
    ReleaseKeyValuePairs((OrtKeyValuePairs *)options);
}

OrtStatus *UpdateCUDAProviderOptions(OrtCUDAProviderOptionsV2 *options, const char *const *keys,
                                     const char *const *texts, size_t count) {
    return update_options((OrtKeyValuePairs *)options, keys, texts, count);
}

OrtStatus *UpdateTensorRTProviderOptions(OrtTensorRTProviderOptionsV2 *options,
                                         const char *const *keys, const char *const *texts,
                                         size_t count) {
    return update_options((OrtKeyValuePairs *)options, keys, texts, count);
}

OrtStatus *UpdateCUDAProviderOptionsWithValue(OrtCUDAProviderOptionsV2 *options, const char *key,
                                              void *pointer) {
    return set_pointer((OrtKeyValuePairs *)options, key, pointer);
}

OrtStatus *UpdateTensorRTProviderOptionsWithValue(OrtTensorRTProviderOptionsV2 *options,
                                                  const char *key, void *pointer) {
    return set_pointer((OrtKeyValuePairs *)options, key, pointer);
}

OrtStatus *GetCUDAProviderOptionsByName(const OrtCUDAProviderOptionsV2 *options, const char *key,
                                        void **result) {
    return get_pointer((const OrtKeyValuePairs *)options, key, result);
}

OrtStatus *GetTensorRTProviderOptionsByName(const OrtTensorRTProviderOptionsV2 *options,
                                            const char *key, void **result) {
    return get_pointer((const OrtKeyValuePairs *)options, key, result);
}

OrtStatus *GetCUDAProviderOptionsAsString(const OrtCUDAProviderOptionsV2 *options,
                                          OrtAllocator *from, char **result) {
    return write_options((const OrtKeyValuePairs *)options, from, result);
}

OrtStatus *GetTensorRTProviderOptionsAsString(const OrtTensorRTProviderOptionsV2 *options,
                                              OrtAllocator *from, char **result) {
    return write_options((const OrtKeyValuePairs *)options, from, result);
}

/* Appending a provider ----------------------------------------------------------------------- */

/* The device is opened here, because this is where programs look for a failure and then go on with
 * the CPU. Each provider can run any model, so only the first that is appended counts. */
static OrtStatus *append(OrtSessionOptions *options, provider_choice choice,
                         const OrtKeyValuePairs *entries) {
    NEED(options, entries);
    const char *device_id = GetKeyValue(entries, "device_id");
    int number = 0;
    if (device_id)
        CHECK(entry_integer("device_id", device_id, &number));
    if (number < 0)
        return status_invalid("device_id is from 0, not %d", number);
    const device *where;
    sard_error error;
    if (providers_open_device(choice, number, &where, &error) != SARD_OK)
        return status_format(ORT_EP_FAIL, "%s:%d is not available: %s", provider_names[choice],
                             number, error.message);
    if (options->plain.provider_name)
        return NULL;
    CHECK(pairs_copy(&options->provider_entries, entries));
    options->plain.provider_name = provider_names[choice];
    return NULL;
}

static OrtStatus *append_with(OrtSessionOptions *options, provider_choice choice,
                              const char *const *keys, const char *const *texts, size_t count) {
    OrtKeyValuePairs entries = {0};
    OrtStatus *status = choice == PROVIDER_CPU ? pairs_check(keys, texts, count)
                                               : update_options(&entries, keys, texts, count);
    if (!status)
        status = append(options, choice, &entries);
    pairs_clear(&entries);
    return status;
}

static OrtStatus *append_cuda(OrtSessionOptions *options, int number, size_t memory_limit,
                              void *queue) {
    char texts[3][24];
    snprintf(texts[0], sizeof texts[0], "%d", number);
    snprintf(texts[1], sizeof texts[1], "%zu", memory_limit);
    snprintf(texts[2], sizeof texts[2], "%" PRIuPTR, (uintptr_t)queue);
    return append_with(options, PROVIDER_CUDA,
                       (const char *[]){"device_id", "gpu_mem_limit", "user_compute_stream"},
                       (const char *[]){texts[0], texts[1], texts[2]}, 3);
}

OrtStatus *SessionOptionsAppendExecutionProvider(OrtSessionOptions *options, const char *name,
                                                 const char *const *keys, const char *const *texts,
                                                 size_t count) {
    NEED(name);
    const OrtEpDevice *named = provider_device(name);
    if (!named)
        return status_invalid("Sard's providers are CPU, CUDA and OpenCL, not '%s'", name);
    return append_with(options, named->choice, keys, texts, count);
}

OrtStatus *SessionOptionsAppendExecutionProvider_V2(OrtSessionOptions *options, OrtEnv *env,
                                                    const OrtEpDevice *const *listed,
                                                    size_t device_count, const char *const *keys,
                                                    const char *const *texts, size_t count) {
    NEED(env, listed);
    if (device_count != 1 || !listed[0])
        return status_invalid("a session runs on 1 device of those that GetEpDevices gives");
    return append_with(options, listed[0]->choice, keys, texts, count);
}

OrtStatus *SessionOptionsSetEpSelectionPolicy(OrtSessionOptions *options,
                                              OrtExecutionProviderDevicePolicy policy) {
    NEED(options);
    options->plain.prefers_gpu = policy == OrtExecutionProviderDevicePolicy_PREFER_GPU ||
                                 policy == OrtExecutionProviderDevicePolicy_MAX_PERFORMANCE;
    return NULL;
}

OrtStatus *SessionOptionsAppendExecutionProvider_CUDA(OrtSessionOptions *options,
                                                      const OrtCUDAProviderOptions *cuda) {
    NEED(cuda);
    return append_cuda(options, cuda->device_id, cuda->gpu_mem_limit,
                       cuda->has_user_compute_stream ? cuda->user_compute_stream : NULL);
}

OrtStatus *SessionOptionsAppendExecutionProvider_CUDA_V2(OrtSessionOptions *options,
                                                         const OrtCUDAProviderOptionsV2 *cuda) {
    return append(options, PROVIDER_CUDA, (const OrtKeyValuePairs *)cuda);
}

OrtStatus *
SessionOptionsAppendExecutionProvider_TensorRT_V2(OrtSessionOptions *options,
                                                  const OrtTensorRTProviderOptionsV2 *tensorrt) {
    return append(options, PROVIDER_CUDA, (const OrtKeyValuePairs *)tensorrt);
}

OrtStatus *session_options_append_cpu(OrtSessionOptions *options, bool has_arena) {
    CHECK(append(options, PROVIDER_CPU, &no_pairs));
    options->plain.has_arena = has_arena;
    return NULL;
}

OrtStatus *session_options_append_cuda(OrtSessionOptions *options, int number) {
    return append_cuda(options, number, 0, NULL);
}
