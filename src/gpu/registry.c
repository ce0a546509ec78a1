#include "gpu/driver.h"

_Static_assert(MODULE_shared == 0, "an entry that names no module means this one");

const gpu_kernel_entry gpu_kernels[KERNEL_COUNT] = {
#define GPU_KERNEL(name, arguments, ...) {.symbol = "sard_" #name, __VA_ARGS__},
#include "gpu/kernels/list.h"
#undef GPU_KERNEL
};

static const struct {
    int least, most;
} architectures[MODULE_COUNT] = {
#define CUDA_MODULE(name, least, most) {least, most},
#include "gpu/cuda/kernels/modules.inc"
};

bool gpu_can_launch(const gpu_device *gpu, gpu_kernel kernel) {
    cuda_module module = gpu_kernels[kernel].module;
    return kernel < SHARED_KERNEL_COUNT || (gpu->architecture >= architectures[module].least &&
                                            gpu->architecture <= architectures[module].most);
}
