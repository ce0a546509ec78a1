/* For kernels that read their operand once, straight from memory. A core draws the most from a few
 * streams at a time, each fetched a little ahead into the second-level cache. */
#ifndef CPU_SIMD_STREAMING_H
#define CPU_SIMD_STREAMING_H

#include "cpu/simd/vector.h"

/* In bytes, for each of several streams, and for one alone. A Zen 3, which stops at AVX2, draws up
 * to a fifth less with the longer lead that suits a Zen 5. */
#define STREAM_LEAD (VEC_LANES == 8 ? 256 : 2048)
#define LONE_STREAM_LEAD 4096

/* Fetches the `bytes` that start `lead` bytes after `next`. They need not exist. */
ALWAYS_INLINE void fetch_ahead(const void *next, int64_t lead, int64_t bytes) {
    UNROLL
    for (int64_t line = 0; line < bytes; line += 64)
        __builtin_prefetch((const void *)((uintptr_t)next + (uintptr_t)(lead + line)), 0, 2);
}

#endif
