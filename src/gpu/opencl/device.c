/* Finds the OpenCL devices of every vendor, once. */
#include "base/os/gpu_libraries.h"
#include "base/os/library.h"
#include "base/os/machine.h"
#include "gpu/opencl/opencl_device.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_PLATFORMS = 16,
    MAX_DEVICES = 32,
    LOCAL_MEMORY_NEEDED = 32 << 10
};

#define ADVICE                                                                                     \
    "install the OpenCL driver of your GPU, such as intel-opencl-icd, mesa-opencl-icd, "           \
    "rocm-opencl-runtime or NVIDIA's driver"

struct opencl_functions opencl;

static struct {
    once_guard once;
    sard_status status;
    sard_error error;
    int64_t process;
    opencl_device devices[MAX_DEVICES];
    int count, gpu_count;
} found = {.once = ONCE_INITIALIZER};

sard_status opencl_check(cl_int result, const char *function, sard_error *error) {
    if (result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_HOST_MEMORY)
        return fail(error, SARD_OUT_OF_MEMORY,
                    "OpenCL's %s is out of memory (%d): free some on the device, use a smaller "
                    "batch, or choose another device",
                    function, result);
    if (result != CL_SUCCESS)
        return fail(
            error, SARD_PROVIDER_ERROR, "OpenCL's %s failed with error %d%s", function, result,
            result == CL_OUT_OF_RESOURCES ? ": the device is short of memory or registers" : "");
    return SARD_OK;
}

static sard_status check_process(sard_error *error) {
    if (process_id() != found.process)
        return fail(error, SARD_PROVIDER_ERROR,
                    "OpenCL does not survive fork: start worker processes with spawn");
    return SARD_OK;
}

sard_status opencl_enter(opencl_device *self, sard_error *error) {
    TRY(check_process(error));
    mutex_lock(&self->lock);
    cl_int result = CL_SUCCESS;
    const intptr_t properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)self->platform, 0};
    if (!self->context)
        self->context = opencl.clCreateContext(properties, 1, &self->id, NULL, NULL, &result);
    if (result != CL_SUCCESS)
        mutex_unlock(&self->lock);
    return opencl_check(result, "clCreateContext", error);
}

/* A fact that the driver will not give stays zero. */
static void read_fact(cl_device_id id, cl_uint name, void *fact, size_t size) {
    if (opencl.clGetDeviceInfo(id, name, size, fact, NULL) != CL_SUCCESS)
        memset(fact, 0, size);
}

static void add_device(cl_platform_id platform, cl_device_id id) {
    opencl_device *added = &found.devices[found.count];
    char platform_name[128] = "", name[160], version[200], driver[200];
    cl_uint processors;
    cl_ulong memory;
    opencl.clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof platform_name, platform_name, NULL);
    read_fact(id, CL_DEVICE_NAME, name, sizeof name);
    read_fact(id, CL_DEVICE_VERSION, version, sizeof version);
    read_fact(id, CL_DRIVER_VERSION, driver, sizeof driver);
    read_fact(id, CL_DEVICE_MAX_COMPUTE_UNITS, &processors, sizeof processors);
    read_fact(id, CL_DEVICE_GLOBAL_MEM_SIZE, &memory, sizeof memory);
    /* PoCL has a cache of its own, and would compile every kernel to hand out a binary. */
    *added = (opencl_device){.base = {.base = {.provider_name = "opencl", .number = found.count++},
                                      .processors = processors > 0 ? (int)processors : 1,
                                      .load_kernels = opencl_load_kernels,
                                      .fingerprint = opencl_fingerprint},
                             .platform = platform,
                             .id = id,
                             .caches_binaries =
                                 strcmp(platform_name, "Portable Computing Language") != 0};
    mutex_init(&added->lock);
    opencl_add_queue_functions(&added->base);
    read_fact(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, &added->largest_buffer, sizeof(cl_ulong));
    snprintf(added->identity, sizeof added->identity, "%s\n%s\n%s\n%s\n", platform_name, name,
             version, driver);
    snprintf(added->base.description, sizeof added->base.description, "%s, %" PRIu64 " MiB (%.48s)",
             name, memory >> 20, platform_name);
}

static void add_devices(cl_platform_id platform, bool takes_gpus) {
    cl_device_id ids[MAX_DEVICES];
    cl_uint count;
    /* A platform that has none, or whose driver is broken, must not hide the others. */
    if (opencl.clGetDeviceIDs(platform,
                              CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_ACCELERATOR,
                              MAX_DEVICES, ids, &count) != CL_SUCCESS)
        return;
    for (cl_uint i = 0; i < count && i < MAX_DEVICES && found.count < MAX_DEVICES; i++) {
        cl_ulong type;
        read_fact(ids[i], CL_DEVICE_TYPE, &type, sizeof type);
        /* A simulator claims to be every kind of device. */
        if (takes_gpus ==
            ((type & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_CPU)) == CL_DEVICE_TYPE_GPU))
            add_device(platform, ids[i]);
    }
}

static sard_status find_devices(sard_error *error) {
    const char *missing;
    sard_error reason;
    if (library_open((const char *[]){OPENCL_FILES, NULL}, opencl_symbols, &opencl, &missing,
                     &reason) != SARD_OK)
        return fail(error, SARD_PROVIDER_ERROR, "no OpenCL library was found (%.400s); " ADVICE,
                    reason.message);
    if (missing)
        return fail(error, SARD_PROVIDER_ERROR, "the OpenCL library has no %s; " ADVICE, missing);
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count;
    if (opencl.clGetPlatformIDs(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS)
        count = 0;
    for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++)
        add_devices(platforms[i], true);
    found.gpu_count = found.count;
    for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++)
        add_devices(platforms[i], false);
    if (found.count == 0)
        return fail(error, SARD_PROVIDER_ERROR, "OpenCL has no device; " ADVICE);
    return SARD_OK;
}

static void find_once(void) {
    found.process = process_id();
    found.status = find_devices(&found.error);
}

static sard_status check_abilities(const opencl_device *self, sard_error *error) {
    char version[200];
    size_t threads;
    cl_ulong local_memory;
    read_fact(self->id, CL_DEVICE_VERSION, version, sizeof version);
    read_fact(self->id, CL_DEVICE_MAX_WORK_GROUP_SIZE, &threads, sizeof threads);
    read_fact(self->id, CL_DEVICE_LOCAL_MEM_SIZE, &local_memory, sizeof local_memory);
    if (strncmp(version, "OpenCL 1.0", 10) == 0 || strncmp(version, "OpenCL 1.1", 10) == 0)
        return fail(error, SARD_PROVIDER_ERROR,
                    "%s has %s, but Sard needs OpenCL 1.2: update its driver",
                    self->base.description, version);
    if (threads < GROUP_SIZE || local_memory < LOCAL_MEMORY_NEEDED)
        return fail(error, SARD_PROVIDER_ERROR,
                    "%s has work-groups of %zu threads with %" PRIu64
                    " bytes of local memory, but Sard needs %d and %d: choose another device",
                    self->base.description, threads, local_memory, GROUP_SIZE, LOCAL_MEMORY_NEEDED);
    return SARD_OK;
}

sard_status opencl_open(int number, bool takes_any, const gpu_device **result, sard_error *error) {
    /* Asking OpenCL would start every installed driver, and a CPU's loads a whole compiler. */
    if (!takes_any && !machine_has_gpu())
        return fail(error, SARD_PROVIDER_ERROR,
                    NO_GPU_REASON
                    ". Naming this provider also tries other OpenCL devices, such as PoCL's");
    run_once(&found.once, find_once);
    if (found.status != SARD_OK)
        return fail(error, found.status, "%s", found.error.message);
    TRY(check_process(error));
    if (!takes_any && found.gpu_count == 0)
        return fail(error, SARD_PROVIDER_ERROR, "OpenCL has no GPU; " ADVICE);
    int count = takes_any ? found.count : found.gpu_count;
    if (number >= count)
        return fail(error, SARD_PROVIDER_ERROR,
                    "there is no OpenCL device %d; choose one from 0 to %d. Device 0 is %s", number,
                    count - 1, found.devices[0].base.description);
    TRY(check_abilities(&found.devices[number], error));
    *result = &found.devices[number].base;
    return SARD_OK;
}
