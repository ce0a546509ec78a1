/* The GPU's kernels and what each needs. They are listed in kernels/list.h. */
#ifndef GPU_REGISTRY_H
#define GPU_REGISTRY_H

#include "gpu/cuda/kernels/matmul_arguments.h"
#include "gpu/kernels/arguments.h"

#include "gpu/kernels/attention/arguments.h"

#include <stdbool.h>

typedef enum gpu_kernel {
#define GPU_KERNEL(name, ...) KERNEL_##name,
#include "gpu/kernels/list.h"
#undef GPU_KERNEL
    KERNEL_COUNT,
    SHARED_KERNEL_COUNT = KERNEL_epilogue_in_place
} gpu_kernel;

typedef enum cuda_module {
#define CUDA_MODULE(name, ...) MODULE_##name,
#include "gpu/cuda/kernels/modules.inc"
    MODULE_COUNT
} cuda_module;

#define FACTOR(type) (1U << GPU_##type)
#define HALF_FACTORS (FACTOR(FLOAT16) | FACTOR(BFLOAT16))

/* The fields of a kernel that the tactic `mma` may choose. */
#define MMA_TILE(rows, columns, async)                                                             \
    .threads = MMA_THREADS, .shared_bytes = MMA_SHARED_BYTES(rows, columns, async),                \
    .tile_rows = (rows), .tile_columns = (columns), .is_async = (async)

typedef struct gpu_kernel_entry {
    const char *symbol;          /* "sard_" followed by the kernel's name */
    cuda_module module;          /* which decides the architectures that have it */
    int threads;                 /* in a work-group; 0 means GROUP_SIZE */
    int shared_bytes;            /* of dynamic shared memory */
    unsigned factors;            /* the types that it multiplies on tensor cores, as FACTOR bits */
    int tile_rows, tile_columns; /* of the result, for a matmul on tensor cores */
    bool is_async; /* it copies its factors with cp.async, so they must be in aligned vectors */
} gpu_kernel_entry;

extern const gpu_kernel_entry gpu_kernels[KERNEL_COUNT];

static inline int gpu_kernel_threads(gpu_kernel kernel) {
    return gpu_kernels[kernel].threads ? gpu_kernels[kernel].threads : GROUP_SIZE;
}

#endif
