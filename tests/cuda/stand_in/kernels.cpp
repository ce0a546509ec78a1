// The table of kernels. Their code is the CUDA modules, compiled for the host.
#include "stand_in.h"

#include "gpu/registry.h"

#include "gpu/cuda/kernels/guard_arguments.h"
#include "gpu/cuda/kernels/quantized_arguments.h"
#include "gpu/kernels/axis_arguments.h"
#include "gpu/kernels/image_arguments.h"
#include "gpu/kernels/recurrent_arguments.h"

typedef struct gpu_pointers {
    char *to[MAX_POINTERS];
} gpu_pointers;

#define GPU_KERNEL(name, arguments, ...) extern "C" void sard_##name(gpu_pointers, arguments);
#include "gpu/kernels/list.h"
#undef GPU_KERNEL

template <typename arguments, void kernel(gpu_pointers, arguments)>
static void run(char *const *pointers, const void *numbers) {
    kernel(*reinterpret_cast<const gpu_pointers *>(pointers),
           *static_cast<const arguments *>(numbers));
}

CUfunction find_kernel(const char *symbol) {
    static CUfunc_st kernels[] = {
#define GPU_KERNEL(name, arguments, ...) {#name, sizeof(arguments), run<arguments, sard_##name>},
#include "gpu/kernels/list.h"
    };
    for (CUfunc_st &kernel : kernels)
        if (symbol == std::string("sard_") + kernel.name)
            return &kernel;
    return nullptr;
}
