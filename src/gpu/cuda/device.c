/* Opening a card, its memory, and loading the kernels. */
#include "base/os/library.h"
#include "base/table.h"
#include "gpu/cuda/tactics.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OLDEST_CAPABILITY 75
#define MEBIBYTE 1048576.0

/* Each module's compressed code for all its architectures; empty in a build without nvcc. */
#define CUDA_MODULE(name, ...)                                                                     \
    extern const unsigned char cuda_image_##name[];                                                \
    extern const size_t cuda_image_##name##_size;
#include "gpu/cuda/kernels/modules.inc"

static const struct {
    const unsigned char *bytes;
    const size_t *size;
} images[MODULE_COUNT] = {
#define CUDA_MODULE(name, ...) {cuda_image_##name, &cuda_image_##name##_size},
#include "gpu/cuda/kernels/modules.inc"
};

static mutex opening = MUTEX_INITIALIZER;
static cuda_device *opened;

sard_status cuda_attach(cuda_device *card, sard_error *error) {
    mutex_lock(&card->lock);
    CUresult result = CUDA_SUCCESS;
    if (!card->context) {
        CUcontext context;
        result = libcuda.cuDevicePrimaryCtxRetain(&context, card->handle);
        card->context = result == CUDA_SUCCESS ? context : NULL;
    }
    mutex_unlock(&card->lock);
    return libcuda_check(result, "cuDevicePrimaryCtxRetain", error);
}

static sard_status allocate(const device *self, size_t size, void **address, sard_error *error) {
    TRY(cuda_attach((cuda_device *)self, error));
    CUcontext context = ((const cuda_device *)self)->context;
    CUdeviceptr memory = 0;
    sard_status status = CUDA_CALL(context, error, cuMemAlloc_v2, &memory, size);
    *address = (void *)(uintptr_t)memory;
    size_t available, total;
    if (status == SARD_OUT_OF_MEMORY &&
        CUDA_CALL(context, NULL, cuMemGetInfo_v2, &available, &total) == SARD_OK)
        error_write(error,
                    "CUDA device %d is out of memory: %.1f MiB more are needed, and %.1f of its "
                    "%.0f MiB are free; use a smaller batch or float16, free the GPU, or choose "
                    "another device",
                    self->number, (double)size / MEBIBYTE, (double)available / MEBIBYTE,
                    (double)total / MEBIBYTE);
    return status;
}

static void release(const device *self, void *address) {
    cuda_wait_for_all_deferred((cuda_device *)self);
    CUDA_CALL(((const cuda_device *)self)->context, NULL, cuMemFree_v2, cuda_address(address));
}

/* A kernel that follows a wrong pointer ends CUDA for the whole process. */
static sard_status check_memory(const device *self, const void *address, size_t size,
                                sard_error *error) {
    TRY(cuda_attach((cuda_device *)self, error));
    const char *ends[] = {address, (const char *)address + size - 1};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        int owner;
        if (CUDA_CALL(((const cuda_device *)self)->context, NULL, cuPointerGetAttribute, &owner,
                      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, cuda_address(ends[i])) != SARD_OK)
            return fail(error, SARD_INVALID_ARGUMENT, "the %zu bytes at %p are not CUDA memory",
                        size, address);
        if (owner != self->number)
            return fail(error, SARD_INVALID_ARGUMENT, "%p is memory of CUDA device %d, not of %d",
                        address, owner, self->number);
    }
    return SARD_OK;
}

static sard_status wait_for_all(const device *self, sard_error *error) {
    cuda_device *card = (cuda_device *)self;
    TRY(cuda_attach(card, error));
    rwlock_lock_exclusive(&card->capture_lock);
    sard_status status = CUDA_CALL(card->context, error, cuCtxSynchronize, );
    rwlock_unlock_exclusive(&card->capture_lock);
    return status;
}

static sard_status find_kernel(cuda_device *card, gpu_kernel kernel, sard_error *error) {
    const gpu_kernel_entry *entry = &gpu_kernels[kernel];
    if (!card->modules[entry->module]) {
        CUmodule module;
        TRY(CUDA_CALL(card->context, error, cuModuleLoadData, &module,
                      images[entry->module].bytes));
        card->modules[entry->module] = module;
    }
    TRY(CUDA_CALL(card->context, error, cuModuleGetFunction, &card->kernels[kernel],
                  card->modules[entry->module], entry->symbol));
    if (entry->shared_bytes == 0)
        return SARD_OK;
    return CUDA_CALL(card->context, error, cuFuncSetAttribute, card->kernels[kernel],
                     CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, entry->shared_bytes);
}

static sard_status find_kernels(cuda_device *card, sard_error *error) {
    for (gpu_kernel kernel = 0; kernel < KERNEL_COUNT; kernel++)
        if (gpu_can_launch(&card->gpu, kernel))
            TRY(find_kernel(card, kernel, error));
    card->has_kernels = true;
    return SARD_OK;
}

static sard_status load_kernels(const gpu_device *self, sard_error *error) {
    cuda_device *card = (cuda_device *)self;
    TRY(cuda_attach(card, error));
    mutex_lock(&card->lock);
    sard_status status = card->has_kernels ? SARD_OK : find_kernels(card, error);
    mutex_unlock(&card->lock);
    return status;
}

static uint64_t fingerprint(const gpu_device *self) {
    uint64_t hash = library_fingerprint(&libcuda);
    hash = hash_bytes(self->description, strlen(self->description), hash);
    for (int i = 0; i < MODULE_COUNT; i++)
        hash = hash_bytes(images[i].bytes, *images[i].size, hash);
    return hash;
}

#define QUERY(function, ...) TRY(libcuda_check(libcuda.function(__VA_ARGS__), #function, error))

static sard_status describe(cuda_device *card, int number, int version, sard_error *error) {
    int count, major, minor;
    QUERY(cuDeviceGetCount, &count);
    if (number >= count)
        return fail(error, SARD_PROVIDER_ERROR,
                    "there is no CUDA device %d: %d %s visible, numbered from 0; choose another, "
                    "or check CUDA_VISIBLE_DEVICES",
                    number, count, count == 1 ? "is" : "are");
    CUdevice handle;
    char name[128];
    size_t memory;
    QUERY(cuDeviceGet, &handle, number);
    QUERY(cuDeviceGetName, name, (int)sizeof name, handle);
    QUERY(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle);
    QUERY(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle);
    if (10 * major + minor < OLDEST_CAPABILITY)
        return fail(error, SARD_PROVIDER_ERROR,
                    "CUDA device %d (%s) has compute capability %d.%d, but Sard's kernels need 7.5 "
                    "(T4, GTX 16, RTX 20) or later; use the opencl provider for this card",
                    number, name, major, minor);
    QUERY(cuDeviceGetAttribute, &card->gpu.processors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
          handle);
    QUERY(cuDeviceTotalMem_v2, &memory, handle);
    card->handle = handle;
    card->gpu.architecture = 10 * major + minor;
    snprintf(card->gpu.description, sizeof card->gpu.description,
             "%s, compute capability %d.%d, %.0f MiB, driver for CUDA %d.%d", name, major, minor,
             (double)memory / MEBIBYTE, version / 1000, version % 1000 / 10);
    return SARD_OK;
}

static sard_status find_or_add(int number, int version, cuda_device **result, sard_error *error) {
    for (*result = opened; *result; *result = (*result)->next)
        if ((*result)->gpu.base.number == number)
            return SARD_OK;
    cuda_device *card = calloc(1, sizeof *card);
    if (!card)
        return fail(error, SARD_OUT_OF_MEMORY, "out of memory");
    sard_status status = describe(card, number, version, error);
    if (status != SARD_OK) {
        free(card);
        return status;
    }
    card->gpu.base = (device){.provider_name = "cuda",
                              .number = number,
                              .allocate = allocate,
                              .release = release,
                              .check_memory = check_memory,
                              .wait_for_all = wait_for_all};
    card->gpu.load_kernels = load_kernels;
    card->gpu.fingerprint = fingerprint;
    card->gpu.tactics = cuda_tactics;
    card->gpu.attention_tactics = cuda_attention_tactics;
    cuda_add_stream_functions(&card->gpu);
    cuda_add_deferring_functions(&card->gpu);
    mutex_init(&card->lock);
    mutex_init(&card->deferring_lock);
    mutex_init(&card->cudnn_lock);
    rwlock_init(&card->capture_lock);
    card->next = opened;
    *result = opened = card;
    return SARD_OK;
}

sard_status cuda_open(int number, const gpu_device **result, sard_error *error) {
    int version;
    TRY(libcuda_open(&version, error));
    cuda_device *card;
    mutex_lock(&opening);
    sard_status status = find_or_add(number, version, &card, error);
    mutex_unlock(&opening);
    if (status == SARD_OK)
        *result = &card->gpu;
    return status;
}
