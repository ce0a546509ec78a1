// Comes before each CUDA module when that is compiled for the host. It supplies CUDA's built-in
// functions, and the instructions of instructions.cuh.
#ifndef STAND_IN_DEVICE_CODE_H
#define STAND_IN_DEVICE_CODE_H

#include "fibres.h"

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

unsigned atomicInc(unsigned *place, unsigned limit);

inline void __threadfence() {
}

inline void __threadfence_system() {
}

template <typename type> type __ldg(const type *place) {
    return *place;
}

inline float __saturatef(float x) {
    return x > 0 ? min(x, 1.0F) : 0;
}

inline float fast_exp2(float x) {
    return exp2f(x);
}

inline float fast_reciprocal(float x) {
    return 1 / x;
}

// It reads, so that an address outside the operand faults.
inline void prefetch(const void *place) {
    (void)*static_cast<const volatile char *>(place);
}

inline float __fmul_rn(float x, float y) {
    return x * y;
}

inline unsigned __float_as_uint(float x) {
    return __builtin_bit_cast(unsigned, x);
}

inline float __uint_as_float(unsigned bits) {
    return __builtin_bit_cast(float, bits);
}

float __shfl_xor_sync(unsigned mask, float x, int lane_mask);
void __syncwarp();

void load_matrices(unsigned (&x)[4], const uint4 *row, bool transposes);
void mma_m16n8k8(float (&sums)[4], unsigned a_top, unsigned a_bottom, unsigned b);
void mma_m8n8k16(int a_type, int &left, int &right, unsigned a, unsigned b);
void mma_m16n8k16(int type, float (&sums)[4], const unsigned (&a)[4], unsigned b_first,
                  unsigned b_second);
void mma_m16n8k32(int a_type, int (&sums)[4], const unsigned (&a)[4], unsigned b_first,
                  unsigned b_second);

void copy_async(uint4 *to, const void *from, int size);
void commit_copies();
void finish_copies(size_t pending);

inline void copy_async_or_zero(uint4 *to, const void *from, bool copies) {
    copy_async(to, from, copies ? 16 : 0);
}

template <int pending> void wait_for_copies() {
    finish_copies(pending);
}

#endif
