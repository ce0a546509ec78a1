// The source that nvcc compiles, compiled for the host.
#include "fibres.h"
#include "stand_in.h"
#include "tensor_cores.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include <cuda_fp16.h>

// One thread block runs at a time.
#undef __shared__
#define __shared__ static
#undef __launch_bounds__
#define __launch_bounds__(...)

using std::max;
using std::min;

inline int atomicExch(int *place, int value) {
    return std::exchange(*place, value);
}

#include "gpu/cuda/kernels.cu"

template <typename arguments, void kernel(gpu_pointers, arguments)>
static void run(char *const *pointers, const void *numbers) {
    kernel(*reinterpret_cast<const gpu_pointers *>(pointers),
           *static_cast<const arguments *>(numbers));
}

CUfunction find_kernel(const char *symbol) {
    static CUfunc_st kernels[] = {
#define GPU_KERNEL(name, arguments) {#name, sizeof(arguments), run<arguments, sard_##name>},
#include "gpu/kernels/list.h"
    };
    for (CUfunc_st &kernel : kernels)
        if (symbol == std::string("sard_") + kernel.name)
            return &kernel;
    return nullptr;
}
