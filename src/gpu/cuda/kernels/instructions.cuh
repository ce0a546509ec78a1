/* The PTX instructions that CUDA's own kernels use. The tests' stand-in for the driver emulates
 * those under __CUDA_ARCH__. A fragment holds its elements from the low bits up, and lies across
 * the lanes as the PTX manual's tables say. */
#ifndef GPU_CUDA_KERNELS_INSTRUCTIONS_CUH
#define GPU_CUDA_KERNELS_INSTRUCTIONS_CUH

#include <cuda_fp16.h>

#include "fuse/epilogue_code.h"
#include "gpu/kernels/arguments.h"

#include "gpu/kernels/prelude.cl"

#ifdef __CUDA_ARCH__

/* The `shared_bytes` of the kernel's entry in the registry. */
FUNCTION uint4 *dynamic_shared_memory() {
    extern __shared__ uint4 memory[];
    return memory;
}

FUNCTION unsigned shared_address(const void *place) {
    return (unsigned)__cvta_generic_to_shared(place);
}

/* Four 8x8 matrices of 16-bit elements from shared memory. Lanes 8i to 8i + 7 give the rows of
 * matrix i. */
FUNCTION void load_matrices(unsigned (&x)[4], const uint4 *row, bool transposes) {
    if (transposes)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                     : "r"(shared_address(row))
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
                     : "r"(shared_address(row))
                     : "memory");
}

/* Each of these does sums += A B. The first two are sm_75's, and the others need sm_80. */
FUNCTION void mma_m16n8k8(float (&sums)[4], unsigned a_top, unsigned a_bottom, unsigned b) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
                 : "r"(a_top), "r"(a_bottom), "r"(b));
}

#define MMA_8X8(types)                                                                             \
    asm volatile("mma.sync.aligned.m8n8k16.row.col." types " {%0, %1}, {%2}, {%3}, {%0, %1};"      \
                 : "+r"(left), "+r"(right)                                                         \
                 : "r"(a), "r"(b))

FUNCTION void mma_m8n8k16(int a_type, int &left, int &right, unsigned a, unsigned b) {
    if (a_type == GPU_INT8)
        MMA_8X8("s32.s8.s8.s32");
    else
        MMA_8X8("s32.u8.s8.s32");
}

#define MMA_16X8(form, constraint)                                                                 \
    asm volatile("mma.sync.aligned." form                                                          \
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                \
                 : constraint(sums[0]), constraint(sums[1]), constraint(sums[2]),                  \
                   constraint(sums[3])                                                             \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_first), "r"(b_second))

FUNCTION void mma_m16n8k16(int type, float (&sums)[4], const unsigned (&a)[4], unsigned b_first,
                           unsigned b_second) {
    if (type == GPU_FLOAT16)
        MMA_16X8("m16n8k16.row.col.f32.f16.f16.f32", "+f");
    else
        MMA_16X8("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
}

FUNCTION void mma_m16n8k32(int a_type, int (&sums)[4], const unsigned (&a)[4], unsigned b_first,
                           unsigned b_second) {
    if (a_type == GPU_INT8)
        MMA_16X8("m16n8k32.row.col.s32.s8.s8.s32", "+r");
    else
        MMA_16X8("m16n8k32.row.col.s32.u8.s8.s32", "+r");
}

/* Starts a copy of `size` bytes, from 0 to 16, and fills the rest of the 16 with zeros. It needs
 * sm_80. The copy belongs to the thread's next commit, and is done only after a wait for that. */
FUNCTION void copy_async(uint4 *to, const void *from, int size) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(size)
                 : "memory");
}

/* Works like copy_async with a size of 16 or 0. It also has the L2 cache fetch the whole line. */
FUNCTION void copy_async_or_zero(uint4 *to, const void *from, bool copies) {
    asm volatile("{ .reg .pred zero; setp.eq.u32 zero, %2, 0;"
                 "cp.async.cg.shared.global.L2::128B [%0], [%1], 16, zero; }"
                 :
                 : "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"((int)copies)
                 : "memory");
}

FUNCTION void commit_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

/* Waits for all but this thread's latest commits. Other threads see the copies after a barrier. */
template <int pending> FUNCTION void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" : : "n"(pending) : "memory");
}

FUNCTION void prefetch(const void *place) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(__cvta_generic_to_global(place)));
}

/* Both are within two units of the last place, and take subnormal numbers for zero. */
FUNCTION float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

FUNCTION float fast_reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

#endif

/* Each rounds two floats to the nearest, in one instruction where the card has one. */
FUNCTION unsigned pack_halves(float low, float high) {
    __half2_raw pair = __floats2half2_rn(low, high);
    return pair.x | (unsigned)pair.y << 16;
}

FUNCTION unsigned pack_bfloats(float low, float high) {
#if __CUDA_ARCH__ >= 800
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
#else
    return to_bfloat(low) | to_bfloat(high) << 16;
#endif
}

/* sums += A B on any architecture, for a 16x8 result and a depth of 32 bytes. The registers of `a`
 * are the top and the bottom rows of the first half of the depth, and then those of the second. */
template <int architecture, int type>
FUNCTION void mma(float (&sums)[4], const unsigned (&a)[4], unsigned b_first, unsigned b_second) {
    static_assert(architecture >= 80 || type == GPU_FLOAT16, "bfloat16 needs sm_80");
    if constexpr (architecture >= 80) {
        mma_m16n8k16(type, sums, a, b_first, b_second);
    } else {
        mma_m16n8k8(sums, a[0], a[1], b_first);
        mma_m16n8k8(sums, a[2], a[3], b_second);
    }
}

/* The same for an A of GPU_INT8 or GPU_UINT8 and a B of GPU_INT8. */
template <int architecture, int a_type>
FUNCTION void mma(int (&sums)[4], const unsigned (&a)[4], unsigned b_first, unsigned b_second) {
    if constexpr (architecture >= 80) {
        mma_m16n8k32(a_type, sums, a, b_first, b_second);
    } else {
        UNROLL
        for (int i = 0; i < 4; i++)
            mma_m8n8k16(a_type, sums[i % 2 * 2], sums[i % 2 * 2 + 1], a[i],
                        i < 2 ? b_first : b_second);
    }
}

#endif
