/* What the files of the OpenCL driver share. */
#ifndef GPU_OPENCL_OPENCL_DEVICE_H
#define GPU_OPENCL_OPENCL_DEVICE_H

#include "base/os/lock.h"
#include "gpu/driver.h"

#define VENDOR_LIST "gpu/opencl/opencl_api.inc"
#define VENDOR_TABLE opencl_functions
#define VENDOR_SYMBOLS opencl_symbols
#include "gpu/cuda/vendor.inc"

extern struct opencl_functions opencl;

typedef struct opencl_device {
    gpu_device base;
    cl_platform_id platform;
    cl_device_id id;
    cl_context context; /* NULL until the kernels or memory are first needed */
    cl_ulong largest_buffer;
    char identity[768]; /* the platform, the device and the versions: what a binary is good for */
    bool caches_binaries;

    /* Guards the rest. OpenCL keeps a kernel's arguments in the kernel, so launches take turns. */
    mutex lock;
    cl_kernel kernels[SHARED_KERNEL_COUNT];
    cl_mem *buffers; /* by number; NULL where free */
    size_t buffer_count;
} opencl_device;

sard_status opencl_check(cl_int result, const char *function, sard_error *error);

/* Takes the lock and creates the context if needed. On failure, as after fork, no lock is held. */
sard_status opencl_enter(opencl_device *self, sard_error *error);

/* Fills the device's functions for memory, streams and launches. */
void opencl_add_queue_functions(gpu_device *gpu);

uint64_t opencl_fingerprint(const gpu_device *gpu);
sard_status opencl_load_kernels(const gpu_device *gpu, sard_error *error);

#endif
