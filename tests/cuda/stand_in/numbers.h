// Arrays in device memory, for the stand-ins of the libraries.
#ifndef STAND_IN_NUMBERS_H
#define STAND_IN_NUMBERS_H

#include "stand_in.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <library_types.h>

#include <cmath>

struct numbers {
    numbers(const void *address, int64_t count, cudaDataType element)
        : data(reach(address, size_t(count) * (element == CUDA_R_32F ? 4 : 2))), type(element) {
    }

    double get(int64_t at) const {
        if (type == CUDA_R_16BF)
            return __bfloat162float(reinterpret_cast<__nv_bfloat16 *>(data)[at]);
        return type == CUDA_R_16F ? __half2float(reinterpret_cast<__half *>(data)[at])
                                  : reinterpret_cast<float *>(data)[at];
    }

    // What a tensor core keeps of a float32: ten bits of its fraction.
    double get(int64_t at, bool as_tf32) const {
        if (!as_tf32 || type != CUDA_R_32F || !std::isfinite(get(at)))
            return get(at);
        union {
            uint32_t bits;
            float value;
        } cut = {(reinterpret_cast<uint32_t *>(data)[at] + 0x1000) & ~0x1fffU};
        return cut.value;
    }

    void set(int64_t at, double x) const {
        if (type == CUDA_R_16BF)
            reinterpret_cast<__nv_bfloat16 *>(data)[at] = __float2bfloat16_rn(float(x));
        else if (type == CUDA_R_16F)
            reinterpret_cast<__half *>(data)[at] = __float2half_rn(float(x));
        else
            reinterpret_cast<float *>(data)[at] = float(x);
    }

    char *data; // nullptr if the range is not the device's
    cudaDataType type;
};

#endif
