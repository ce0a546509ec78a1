/* Loads the numbers of a cache in their own type, for its kernels. */
#ifndef CPU_ATTENTION_CACHED_VECTORS_H
#define CPU_ATTENTION_CACHED_VECTORS_H

#include "base/element.h"
#include "cpu/simd/convert.h"

/* For float32, float16 and bfloat16. */
ALWAYS_INLINE int64_t element_bytes(sard_type type) {
    return type == SARD_FLOAT32 ? 4 : 2;
}

/* For any `count` above 0: a whole vector where there is one. */
ALWAYS_INLINE vec load_some(sard_type type, const char *x, int64_t count) {
    if (type == SARD_FLOAT32)
        return vec_load_some((const float *)x, count);
    uint16_t last[VEC_LANES] = {0};
    const void *whole = count >= VEC_LANES ? (const void *)x : memcpy(last, x, 2 * (size_t)count);
    return type == SARD_FLOAT16 ? vec_load_halves(whole) : vec_load_bfloat16(whole);
}

#endif
