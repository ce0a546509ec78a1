/* Compiles the kernels for a device, and keeps the binary in the user's cache. */
#include "base/log.h"
#include "base/os/cache.h"
#include "base/table.h"
#include "gpu/opencl/opencl_device.h"

#include <stdio.h>
#include <string.h>

/* Without -w, some drivers print their warnings. */
#define BUILD_OPTIONS "-cl-std=CL1.2 -w"

extern const unsigned char gpu_kernel_text[];
extern const size_t gpu_kernel_text_size;

static cl_int build(const opencl_device *self, cl_program program) {
    return opencl.clBuildProgram(program, 1, &self->id, BUILD_OPTIONS, NULL, NULL);
}

/* Releases the program, which its kernels keep alive. */
static sard_status take_kernels(opencl_device *self, cl_program program, sard_error *error) {
    cl_int result = CL_SUCCESS;
    int count = 0;
    for (; count < SHARED_KERNEL_COUNT && result == CL_SUCCESS; count++)
        self->kernels[count] = opencl.clCreateKernel(program, gpu_kernels[count].symbol, &result);
    for (int i = 0; result != CL_SUCCESS && i < count - 1; i++) {
        opencl.clReleaseKernel(self->kernels[i]);
        self->kernels[i] = NULL;
    }
    opencl.clReleaseProgram(program);
    return opencl_check(result, "clCreateKernel", error);
}

static bool load_cached(opencl_device *self, const char *name) {
    size_t size;
    unsigned char *binary = cache_read(name, &size);
    if (!binary)
        return false;
    cl_int result;
    cl_program program = opencl.clCreateProgramWithBinary(
        self->context, 1, &self->id, &size, (const unsigned char *[]){binary}, NULL, &result);
    memory_free(binary);
    if (result != CL_SUCCESS)
        return false;
    if (build(self, program) == CL_SUCCESS)
        return take_kernels(self, program, NULL) == SARD_OK;
    opencl.clReleaseProgram(program);
    return false;
}

static void save_binary(cl_program program, const char *name) {
    size_t size = 0;
    opencl.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
    unsigned char *binary = size > 0 ? memory_allocate(NULL, size) : NULL;
    if (binary && opencl.clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary,
                                          NULL) == CL_SUCCESS)
        cache_write(name, binary, size);
    memory_free(binary);
}

static sard_status fail_with_log(const opencl_device *self, cl_program program, cl_int result,
                                 sard_error *error) {
    size_t size = 0;
    opencl.clGetProgramBuildInfo(program, self->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = memory_allocate_zeroed(NULL, size + 1);
    if (log)
        opencl.clGetProgramBuildInfo(program, self->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    error_write(error,
                "the OpenCL driver of %s could not compile the kernels (%d); update it, or choose "
                "another provider. It says: %s",
                self->base.description, result, log ? log : "");
    memory_free(log);
    opencl.clReleaseProgram(program);
    return SARD_PROVIDER_ERROR;
}

uint64_t opencl_fingerprint(const gpu_device *gpu) {
    const char *identity = ((const opencl_device *)gpu)->identity;
    uint64_t hash = hash_bytes(BUILD_OPTIONS, sizeof BUILD_OPTIONS, 0);
    hash = hash_bytes(identity, strlen(identity), hash);
    return hash_bytes(gpu_kernel_text, gpu_kernel_text_size, hash);
}

static sard_status load(opencl_device *self, const char **source, sard_error *error) {
    char name[32];
    snprintf(name, sizeof name, "opencl-%016" PRIx64, opencl_fingerprint(&self->base));
    *source = "read from the cache";
    if (self->caches_binaries && load_cached(self, name))
        return SARD_OK;
    *source = "compiled";
    cl_int result;
    cl_program program = opencl.clCreateProgramWithSource(
        self->context, 1, (const char *[]){(const char *)gpu_kernel_text}, NULL, &result);
    TRY(opencl_check(result, "clCreateProgramWithSource", error));
    result = build(self, program);
    if (result != CL_SUCCESS)
        return fail_with_log(self, program, result, error);
    if (self->caches_binaries)
        save_binary(program, name);
    return take_kernels(self, program, error);
}

sard_status opencl_load_kernels(const gpu_device *gpu, sard_error *error) {
    opencl_device *self = (opencl_device *)gpu;
    const char *source = NULL;
    TRY(opencl_enter(self, error));
    sard_status status = self->kernels[0] ? SARD_OK : load(self, &source, error);
    mutex_unlock(&self->lock);
    if (source && status == SARD_OK)
        log_message(SARD_LOG_INFO, "the OpenCL kernels were %s for %s", source, gpu->description);
    return status;
}
