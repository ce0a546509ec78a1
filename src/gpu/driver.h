/* What a GPU driver gives the provider: a device, as in base/device.h, that launches kernels. */
#ifndef GPU_DRIVER_H
#define GPU_DRIVER_H

#include "base/device.h"
#include "gpu/kernels/arguments.h"

typedef enum gpu_kernel {
#define GPU_KERNEL(name, arguments) KERNEL_##name,
#include "gpu/kernels/list.h"
#undef GPU_KERNEL
    KERNEL_COUNT,
    SHARED_KERNEL_COUNT = KERNEL_mma_gemm_64
} gpu_kernel;

/* Each kernel's symbol is "sard_" followed by its name. */
extern const char *const gpu_kernel_symbols[KERNEL_COUNT];

/* Every kernel runs on a one-dimensional grid of work-groups, which CUDA calls thread blocks, with
 * GROUP_SIZE threads each. It takes MAX_POINTERS addresses and one struct of numbers. */
typedef struct gpu_launch {
    gpu_kernel kernel;
    uint32_t groups;              /* from 1 to INT32_MAX */
    void *pointers[MAX_POINTERS]; /* on the device; NULL where unused */
    const void *arguments;
    size_t argument_size;
} gpu_launch;

typedef struct gpu_device {
    device base;
    char description[256]; /* for `sard providers` */
    int processors;        /* multiprocessors or compute units */
    /* Queues a kernel. Nothing in `work` is needed once this returns. */
    sard_status (*launch)(stream *queue, const gpu_launch *work, sard_error *error);
    /* Makes the kernels ready to launch. It is called for each model, but is slow only once. */
    sard_status (*load_kernels)(const struct gpu_device *self, sard_error *error);
    /* A hash of the card's model, the driver and the kernels' code. */
    uint64_t (*fingerprint)(const struct gpu_device *self);
    /* An array of TACTIC_COUNT, or NULL if there is only the tiled kernel. See tactics/tactic.h. */
    const struct gpu_tactic *const *tactics;
    /* Replays a CUDA graph, waits, and gives its time on the device. Only tactics need this. */
    sard_status (*time)(stream *queue, cuda_graph *captured, float *milliseconds,
                        sard_error *error);
} gpu_device;

/* Each opens a device, or finds it open already. The message of a failure says what is missing and
 * what to do about it. Thread-safe, and quick where there is no driver. A context, which takes
 * memory on the device, is made only by the first call that needs one.
 *
 * OpenCL numbers its GPUs first. Other devices, such as PoCL's, count only with `takes_any`. */
sard_status cuda_open(int number, const gpu_device **result, sard_error *error);
sard_status opencl_open(int number, bool takes_any, const gpu_device **result, sard_error *error);

/* Loads cuBLASLt and cuDNN, and appends where each was found, or why it was not. */
void cuda_describe_libraries(sard_error *description);

#endif
