// Devices, contexts, modules and launches, and the switches for tests.
#include "fibres.h"
#include "stand_in.h"

#include "gpu/kernels/arguments.h"

#include <array>
#include <cstring>
#include <map>
#include <vector>

namespace {

long long first_capability() {
    const char *chosen = getenv("STAND_IN_CAPABILITY");
    return chosen ? atoll(chosen) : 80;
}

std::recursive_mutex the_lock;
// Never destroyed: Python releases models while the process exits.
auto &variables = *new std::map<std::string, long long>{{"version", CUDA_VERSION},
                                                        {"devices", 2},
                                                        {"capability", first_capability()},
                                                        {"processors", 4},
                                                        {"memory", 1 << 30}};
auto &violations = *new std::string;
bool is_initialized;
CUctx_st contexts[] = {{0}, {1}};
thread_local CUcontext context_stack[8];
thread_local int context_depth;

// "fail:NAME" counts calls down, and the one that takes it to 0 fails.
bool must_fail(const std::string &name) {
    long long &countdown = variable("fail:" + name);
    return countdown > 0 && --countdown == 0;
}

} // namespace

long long &variable(const std::string &name) {
    return variables[name];
}

CUresult violation(CUresult result, const std::string &text) {
    violations += text + "\n";
    return result;
}

void miscompute(const std::string &kind, void *result) {
    long long mask = variable("flip:" + kind);
    for (auto *byte = static_cast<unsigned char *>(result); mask != 0; byte++, mask >>= 8)
        *byte ^= static_cast<unsigned char>(mask);
}

CUcontext current_context() {
    return context_depth > 0 ? context_stack[context_depth - 1] : nullptr;
}

entry::entry(const char *function, needs need, bool may_fail) : lock(the_lock) {
    const std::string name = function;
    variable(name)++;
    if (need >= INITIALIZED && !is_initialized)
        result = violation(CUDA_ERROR_NOT_INITIALIZED, name + " before cuInit");
    else if (need >= CONTEXT && !current_context())
        result = violation(CUDA_ERROR_INVALID_CONTEXT, name + " without a context");
    else if (need == NO_CAPTURE && spoil_capture())
        result = violation(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, name + " during a capture");
    else if (may_fail && (must_fail(name) || must_fail("any")))
        result = variable("failure") ? CUresult(variable("failure")) : CUDA_ERROR_UNKNOWN;
}

extern "C" {

void stand_in_set(const char *name, long long value) {
    std::lock_guard lock(the_lock);
    variable(name) = value;
}

long long stand_in_get(const char *name) {
    std::lock_guard lock(the_lock);
    return variable(name);
}

// Returns the violations since the last call, one on each line.
const char *stand_in_take_violations() {
    static std::string taken;
    std::lock_guard lock(the_lock);
    taken = std::move(violations);
    violations.clear();
    for (CUctx_st &context : contexts)
        context.fault = CUDA_SUCCESS;
    return taken.c_str();
}

CUresult cuDriverGetVersion(int *version) {
    ENTER(NOTHING);
    *version = int(variable("version"));
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
    *name = error == CUDA_ERROR_UNKNOWN ? "CUDA_ERROR_UNKNOWN" : nullptr;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned flags) {
    ENTER(NOTHING);
    if (flags != 0)
        return violation(CUDA_ERROR_INVALID_VALUE, "cuInit takes no flags");
    is_initialized = variable("devices") > 0;
    return is_initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER(INITIALIZED);
    *count = int(variable("devices"));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER(INITIALIZED);
    variable("opened:" + std::to_string(ordinal))++;
    *device = ordinal;
    return ordinal >= 0 && ordinal < variable("devices") ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice) {
    ENTER(INITIALIZED);
    snprintf(name, size_t(length), "stand-in for tests (not a GPU)");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    ENTER(INITIALIZED);
    if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        *value = int(variable("capability") / 10);
    else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        *value = int(variable("capability") % 10);
    else if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
        *value = int(variable("processors"));
    else
        return violation(CUDA_ERROR_INVALID_VALUE, "an attribute that the stand-in lacks");
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER(INITIALIZED);
    variable("retained:" + std::to_string(device))++;
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    ENTER(INITIALIZED, false);
    if (!context || context_depth == int(std::size(context_stack)))
        return violation(CUDA_ERROR_INVALID_CONTEXT, "no context, or pushes without pops");
    context_stack[context_depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    ENTER(CONTEXT, false);
    *context = context_stack[--context_depth];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    if (!current_context())
        return CUDA_ERROR_INVALID_CONTEXT;
    *device = current_context()->device;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER(NO_CAPTURE);
    const uint32_t fatbin_magic = 0xBA55ED50;
    if (uintptr_t(image) % 8 != 0 || memcmp(image, &fatbin_magic, sizeof fatbin_magic) != 0)
        return violation(CUDA_ERROR_INVALID_IMAGE, "the image is not an aligned fatbin");
    *module = reinterpret_cast<CUmodule>(current_context());
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER(CONTEXT);
    if (module != reinterpret_cast<CUmodule>(current_context()))
        return violation(CUDA_ERROR_INVALID_HANDLE, "a module of another context");
    *function = find_kernel(name);
    return *function ? CUDA_SUCCESS : violation(CUDA_ERROR_NOT_FOUND, name);
}

// The limits are those of the CUDA programming guide's table of compute capabilities.
CUresult cuFuncSetAttribute(CUfunction kernel, CUfunction_attribute attribute, int value) {
    ENTER(CONTEXT);
    long long card = variable("capability");
    int most_kibibytes = card == 75                          ? 64
                         : card == 80 || card == 87          ? 163
                         : card / 10 == 9 || card / 10 == 10 ? 227
                                                             : 99;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > most_kibibytes
                                                                                    << 10)
        return violation(CUDA_ERROR_INVALID_VALUE, "more shared memory than the card has");
    kernel->most_shared_bytes = unsigned(value);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned groups, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **parameters, void **extra) {
    ENTER(CONTEXT);
    CUgraphNode_st node;
    CUresult result = make_kernel_node({kernel, groups, grid_y, grid_z, threads, block_y, block_z,
                                        shared_bytes, parameters, extra},
                                       &node);
    return result == CUDA_SUCCESS ? enqueue_node(stream, node) : result;
}
}

CUresult make_kernel_node(const CUDA_KERNEL_NODE_PARAMS &launch, CUgraphNode_st *node) {
    CUfunction kernel = launch.func;
    unsigned groups = launch.gridDimX, threads = launch.blockDimX;
    unsigned shared_bytes = launch.sharedMemBytes;
    if (!kernel || groups < 1 || groups > INT32_MAX || threads < 1 || threads > MOST_THREADS ||
        threads % WARP_SIZE != 0 || shared_bytes > kernel->most_shared_bytes || launch.extra ||
        launch.gridDimY * launch.gridDimZ * launch.blockDimY * launch.blockDimZ != 1)
        return violation(CUDA_ERROR_INVALID_VALUE, "a launch of the wrong form");
    using pointer_array = std::array<char *, MAX_POINTERS>;
    node->kernel = launch;
    node->parameters.resize(sizeof(pointer_array) + kernel->argument_size);
    memcpy(node->parameters.data(), launch.kernelParams[0], sizeof(pointer_array));
    memcpy(&node->parameters[sizeof(pointer_array)], launch.kernelParams[1], kernel->argument_size);
    node->body = [=](const char *parameters) {
        pointer_array pointers;
        memcpy(pointers.data(), parameters, sizeof pointers);
        for (char *&pointer : pointers)
            if (pointer && !is_mapped(pointer) && !(pointer = reach(pointer, 0)))
                return violation(CUDA_ERROR_ILLEGAL_ADDRESS, std::string("in ") + kernel->name);
        if (variable("skips_kernels")) { // for tests that only count launches
            variable("skipped")++;
            return CUDA_SUCCESS;
        }
        CUresult result = run_groups(groups, threads, shared_bytes, [&] {
            kernel->run(pointers.data(), parameters + sizeof pointers);
        });
        miscompute(kernel->name, pointers[0]);
        return result;
    };
    return CUDA_SUCCESS;
}
