/* What a GPU driver gives the provider: a device, as in base/device.h, that launches kernels. */
#ifndef GPU_DRIVER_H
#define GPU_DRIVER_H

#include "base/device.h"
#include "gpu/registry.h"

/* Every kernel runs on a one-dimensional grid of work-groups, which CUDA calls thread blocks. It
 * takes MAX_POINTERS addresses and one struct of numbers. */
typedef struct gpu_launch {
    gpu_kernel kernel;
    uint32_t groups;              /* from 1 to INT32_MAX */
    void *pointers[MAX_POINTERS]; /* on the device; NULL where unused */
    const void *arguments;
    size_t argument_size;
} gpu_launch;

typedef struct gpu_recording gpu_recording;
struct gpu_matmul;

#define RECORDING_SLACK 4096

typedef struct gpu_device {
    device base;
    char description[256]; /* for `sard providers` */
    int processors;        /* multiprocessors or compute units */
    int architecture;      /* CUDA's compute capability, such as 86, or 0 for OpenCL */
    /* Queues a kernel. Nothing in `work` is needed once this returns. */
    sard_status (*launch)(stream *queue, const gpu_launch *work, sard_error *error);
    /* Makes the kernels ready to launch. It is called for each model, but is slow only once. */
    sard_status (*load_kernels)(const struct gpu_device *self, sard_error *error);
    /* A hash of the card's model, the driver and the kernels' code. */
    uint64_t (*fingerprint)(const struct gpu_device *self);

    /* The remaining fields are NULL if there are only the tiled kernels. See tactics/tactic.h. */
    const struct gpu_tactic *const *tactics, *const *attention_tactics; /* TACTIC_COUNT of each */
    /* Records a library's launches, for graphs that will use them with other addresses. Each of the
     * work's pointers is aligned to DEVICE_ALIGNMENT, and RECORDING_SLACK spare bytes follow its
     * memory. SARD_UNSUPPORTED says that these launches cannot be moved. */
    sard_status (*record)(stream *queue, const struct gpu_tactic *tactic,
                          const struct gpu_matmul *work, gpu_recording **result, sard_error *error);
    void (*destroy_recording)(const struct gpu_device *self, gpu_recording *recording);
    /* Adds a library's launches to the graph that the stream is building. Without a recording it
     * captures them, and meanwhile cudaDeviceSynchronize fails in every thread. */
    sard_status (*add_library_work)(stream *queue, const struct gpu_tactic *tactic,
                                    const struct gpu_matmul *work, const gpu_recording *recording,
                                    sard_error *error);
} gpu_device;

/* Whether the device has the kernel. */
bool gpu_can_launch(const gpu_device *gpu, gpu_kernel kernel);

/* Whether it has the kernel, and that multiplies factors of this gpu_type on tensor cores. */
static inline bool gpu_can_multiply(const gpu_device *gpu, gpu_kernel kernel, int type) {
    return gpu_kernels[kernel].factors >> type & 1 && gpu_can_launch(gpu, kernel);
}

static inline gpu_type gpu_type_of(const tensor *t) {
    return t->type == SARD_FLOAT16         ? GPU_FLOAT16
           : t->type == SARD_BFLOAT16      ? GPU_BFLOAT16
           : t->type == SARD_INT8          ? GPU_INT8
           : t->type == SARD_UINT8         ? GPU_UINT8
           : t->type == SARD_FLOAT8_E4M3FN ? GPU_FLOAT8_E4M3
           : t->type == SARD_FLOAT8_E5M2   ? GPU_FLOAT8_E5M2
                                           : GPU_FLOAT32;
}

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
