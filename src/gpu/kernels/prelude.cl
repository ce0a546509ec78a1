/* The kernels are written in what CUDA C and OpenCL C 1.2 have in common, and this file names what
 * differs. A float4 has only its members there: no operators. A 16-bit float is only stored, never
 * computed with. `at` counts elements, and the wide accesses need their natural alignment. */

#if defined(__OPENCL_VERSION__) || defined(__OPENCL_C_VERSION__)

#define KERNEL(name, arguments)                                                                    \
    __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void sard_##name(             \
        GLOBAL char *buffer0, GLOBAL char *buffer1, GLOBAL char *buffer2, GLOBAL char *buffer3,    \
        GLOBAL char *buffer4, GLOBAL char *buffer5, GLOBAL char *buffer6, GLOBAL char *buffer7,    \
        const gpu_offsets offsets, const arguments p)
#define SMALL_KERNEL KERNEL
#define MEDIUM_KERNEL KERNEL
#define POINTER(index) (buffer##index + offsets.bytes[index])
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define LOCAL __local  /* on a pointer */
#define SHARED __local /* on an array, at a kernel's outermost scope */
#define THREAD ((int)get_local_id(0))
#define GROUP ((int)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define make_float4(x, y, z, w) ((float4)(x, y, z, w))
#define make_uint2(x, y) ((uint2)(x, y))
#define make_uint4(x, y, z, w) ((uint4)(x, y, z, w))
#define float_bits as_uint
#define float_from_bits as_float
#define claim_flag(flag) (atomic_xchg(flag, 1) == 0)
#define acosf acos
#define asinf asin
#define atanf atan
#define ceilf ceil
#define copysignf copysign
#define coshf cosh
#define fmodf fmod
#define sinhf sinh
#define tanf tan
#define cosf cos
#define erfcf erfc
#define erff erf
#define floorf floor
#define log1pf log1p
#define sinf sin
#define expf exp
#define expm1f expm1
#define fabsf fabs
#define logf log
#define powf pow
#define rintf rint
#define sqrtf sqrt
#define tanhf tanh
/* Without an fma instruction, fma is a slow function. The compiler contracts this form instead. */
#define fmaf(a, b, c) ((a) * (b) + (c))
#define exact_fma fma
#define exact_product(a, b) ((a) * (b))

typedef long wide;
typedef ulong unsigned_wide;
typedef struct gpu_offsets {
    ulong bytes[MAX_POINTERS];
} gpu_offsets;

FUNCTION float from_half(unsigned bits) {
    ushort low = (ushort)bits;
    return vload_half(0, (const half *)&low);
}

FUNCTION float load_half(GLOBAL const char *data, int at) {
    return vload_half(0, (GLOBAL const half *)data + at);
}

FUNCTION float4 load_half4(GLOBAL const char *data, int at) {
    return vloada_half4(0, (GLOBAL const half *)data + at);
}

FUNCTION void store_half(GLOBAL char *data, int at, float x) {
    vstore_half_rte(x, 0, (GLOBAL half *)data + at);
}

FUNCTION void store_half4(GLOBAL char *data, int at, float4 x) {
    vstorea_half4_rte(x, 0, (GLOBAL half *)data + at);
}

#else

/* Without the 1, ptxas spills registers to fit more thread blocks on a multiprocessor. */
#define KERNEL(name, arguments) CUDA_KERNEL(name, arguments, GROUP_SIZE, 1)
/* A kernel that waits for memory needs more thread blocks at once. */
#define SMALL_KERNEL(name, arguments) CUDA_KERNEL(name, arguments, GROUP_SIZE, 3)
#define MEDIUM_KERNEL(name, arguments) CUDA_KERNEL(name, arguments, GROUP_SIZE, 2)
/* ptxas leaves registers for at least `blocks` thread blocks on a multiprocessor. */
#define CUDA_KERNEL(name, arguments, threads, blocks)                                              \
    extern "C" __global__ void __launch_bounds__(threads, blocks)                                  \
        sard_##name(const gpu_pointers pointers, const __grid_constant__ arguments p)
#define POINTER(index) (pointers.to[index])
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define THREAD ((int)threadIdx.x)
#define GROUP ((int)blockIdx.x)
#define BARRIER() __syncthreads()
#define exact_fma fmaf
#define exact_product __fmul_rn /* which is never contracted with an addition */
#define float_bits __float_as_uint
#define float_from_bits __uint_as_float
#define claim_flag(flag) (atomicExch(flag, 1) == 0)

typedef long long wide;
typedef unsigned long long unsigned_wide;
typedef struct gpu_pointers {
    char *to[MAX_POINTERS];
} gpu_pointers;

FUNCTION float from_half(unsigned bits) {
    return __half2float(__ushort_as_half((unsigned short)bits));
}

FUNCTION unsigned to_half(float x) {
    return __half_as_ushort(__float2half_rn(x));
}

FUNCTION float load_half(const char *data, int at) {
    return from_half(((const unsigned short *)data)[at]);
}

FUNCTION float4 load_half4(const char *data, int at) {
    uint2 bits = *(const uint2 *)((const unsigned short *)data + at);
    return make_float4(from_half(bits.x), from_half(bits.x >> 16), from_half(bits.y),
                       from_half(bits.y >> 16));
}

FUNCTION void store_half(char *data, int at, float x) {
    ((unsigned short *)data)[at] = (unsigned short)to_half(x);
}

FUNCTION void store_half4(char *data, int at, float4 x) {
    *(uint2 *)((unsigned short *)data + at) =
        make_uint2(to_half(x.x) | to_half(x.y) << 16, to_half(x.z) | to_half(x.w) << 16);
}

#endif

#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")
#define UNROLL_BY_FOUR _Pragma("unroll 4")

/* This thread's item, in a kernel that has one thread for each. */
#define ITEM (GROUP * GROUP_SIZE + THREAD)

FUNCTION float4 splat(float x) {
    return make_float4(x, x, x, x);
}

/* Rounds to the nearest bfloat16, ties to even. A NaN stays one. */
FUNCTION unsigned to_bfloat(float x) {
    unsigned bits = float_bits(x);
    return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

FUNCTION float4 load_bfloat4(GLOBAL const char *data, int at) {
    uint2 bits = *(GLOBAL const uint2 *)((GLOBAL const unsigned short *)data + at);
    return make_float4(float_from_bits(bits.x << 16), float_from_bits(bits.x & 0xffff0000),
                       float_from_bits(bits.y << 16), float_from_bits(bits.y & 0xffff0000));
}

FUNCTION void store_bfloat4(GLOBAL char *data, int at, float4 x) {
    *(GLOBAL uint2 *)((GLOBAL unsigned short *)data + at) =
        make_uint2(to_bfloat(x.x) | to_bfloat(x.y) << 16, to_bfloat(x.z) | to_bfloat(x.w) << 16);
}

/* From here on, `type` is a gpu_type of floats. */
FUNCTION float load_float(GLOBAL const char *data, int at, int type) {
    if (type == GPU_BFLOAT16)
        return float_from_bits((unsigned)((GLOBAL const unsigned short *)data)[at] << 16);
    return type == GPU_FLOAT16 ? load_half(data, at) : ((GLOBAL const float *)data)[at];
}

FUNCTION void store_float(GLOBAL char *data, int at, int type, float x) {
    if (type == GPU_FLOAT16)
        store_half(data, at, x);
    else if (type == GPU_BFLOAT16)
        ((GLOBAL unsigned short *)data)[at] = (unsigned short)to_bfloat(x);
    else
        ((GLOBAL float *)data)[at] = x;
}

FUNCTION int is_aligned(GLOBAL const char *data, int at, int type) {
    return (((size_t)data >> (type == GPU_FLOAT32 ? 2 : 1)) + (size_t)at) % 4 == 0;
}

/* Loads `count` elements `step` apart, padded to four with zeros, in one wide load if possible. */
FUNCTION float4 load_four(GLOBAL const char *data, int at, int step, int count, int type) {
    if (count >= 4 && step == 1 && is_aligned(data, at, type))
        return type == GPU_FLOAT16    ? load_half4(data, at)
               : type == GPU_BFLOAT16 ? load_bfloat4(data, at)
                                      : *(GLOBAL const float4 *)((GLOBAL const float *)data + at);
    return make_float4(count > 0 ? load_float(data, at, type) : 0,
                       count > 1 ? load_float(data, at + step, type) : 0,
                       count > 2 ? load_float(data, at + 2 * step, type) : 0,
                       count > 3 ? load_float(data, at + 3 * step, type) : 0);
}

/* The first `count` of four elements, side by side. */
FUNCTION void store_four(GLOBAL char *data, int at, int count, int type, float4 x) {
    if (count >= 4 && is_aligned(data, at, type)) {
        if (type == GPU_FLOAT16)
            store_half4(data, at, x);
        else if (type == GPU_BFLOAT16)
            store_bfloat4(data, at, x);
        else
            *(GLOBAL float4 *)((GLOBAL float *)data + at) = x;
        return;
    }
    NO_UNROLL
    for (int i = 0; i < count && i < 4; i++)
        store_float(data, at + i, type, i == 0 ? x.x : i == 1 ? x.y : i == 2 ? x.z : x.w);
}

/* Sets the flag unless the first `count` elements fit float16. */
FUNCTION void check_range(GLOBAL const char *flag, int count, float4 x) {
    const float limit = RANGE_LIMIT;
    if (!(fabsf(x.x) < limit && (count < 2 || fabsf(x.y) < limit) &&
          (count < 3 || fabsf(x.z) < limit) && (count < 4 || fabsf(x.w) < limit)))
        *(GLOBAL int *)flag = 1;
}

FUNCTION float4 plus(float4 x, float4 y) {
    return make_float4(x.x + y.x, x.y + y.y, x.z + y.z, x.w + y.w);
}

FUNCTION float4 times(float4 x, float4 y) {
    return make_float4(x.x * y.x, x.y * y.y, x.z * y.z, x.w * y.w);
}

/* sum + a * b */
FUNCTION float4 multiply_add(float4 a, float4 b, float4 sum) {
    return make_float4(fmaf(a.x, b.x, sum.x), fmaf(a.y, b.y, sum.y), fmaf(a.z, b.z, sum.z),
                       fmaf(a.w, b.w, sum.w));
}

/* Both `larger` and `smaller` propagate NaN. */
FUNCTION float larger(float x, float y) {
    return x > y || x != x ? x : y;
}

FUNCTION float smaller(float x, float y) {
    return x < y || x != x ? x : y;
}

FUNCTION float4 larger_four(float4 x, float4 y) {
    return make_float4(larger(x.x, y.x), larger(x.y, y.y), larger(x.z, y.z), larger(x.w, y.w));
}

/* Divides and rounds up. `size` is positive, and `count` is not negative. */
FUNCTION int pieces_of(int count, int size) {
    return (count + size - 1) / size;
}

/* Where item number `index` of the space lies in an operand with these strides. */
FUNCTION int offset_in(const gpu_space *space, const int *strides, int index) {
    int offset = 0;
    for (int axis = space->rank - 1; axis > 0; axis--) {
        int outer = index / space->shape[axis];
        offset += (index - outer * space->shape[axis]) * strides[axis];
        index = outer;
    }
    return space->rank > 0 ? offset + index * strides[0] : 0;
}

/* Where the first element of an item of four lies in an operand with these strides. */
FUNCTION int offset_of_four(const gpu_fours *space, const int *strides, int index) {
    int last = space->items.rank - 1;
    return offset_in(&space->items, strides, index) +
           index % space->items.shape[last] * 3 * strides[last];
}

/* How many elements are left along the last axis, from this item's first on. */
FUNCTION int left_in_row(const gpu_fours *space, int index) {
    return space->length - index % space->items.shape[space->items.rank - 1] * 4;
}
