#include "base/os/common/features.h"

#include "base/checked.h"

#include <stdatomic.h>

#if defined(__x86_64__)
#include <cpuid.h>

typedef struct registers {
    unsigned a, b, c, d;
} registers;

/* They are all 0 for a leaf that the processor lacks. */
static registers ask(unsigned leaf, unsigned subleaf) {
    registers answer = {0};
    __get_cpuid_count(leaf, subleaf, &answer.a, &answer.b, &answer.c, &answer.d);
    return answer;
}

static bool has_all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

/* __builtin_cpu_supports needs a table that not every toolchain's runtime has. */
static unsigned detect_features(void) {
    /* The registers that the system saves when it switches threads, and bits of leaf 7, 1. */
    const unsigned saves_ymm = 0x06, saves_zmm = 0xe6, avx_vnni = 1 << 4, avx512_bf16 = 1 << 5;
    registers basic = ask(1, 0), extended = ask(7, 0);
    unsigned saved = 0, features = basic.c & bit_SSE4_2 ? FEATURE_CRC32 : 0;
    if (basic.c & bit_OSXSAVE)
        __asm__ volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    if (!has_all(saved, saves_ymm) || !has_all(basic.c, bit_AVX | bit_FMA | bit_F16C) ||
        !has_all(extended.b, bit_AVX2))
        return features;
    features |= FEATURE_AVX2;
    if (extended.a >= 1 && has_all(ask(7, 1).a, avx_vnni))
        features |= FEATURE_AVX_VNNI;
    if (has_all(saved, saves_zmm) &&
        has_all(extended.b, bit_AVX512F | bit_AVX512VL | bit_AVX512BW | bit_AVX512DQ))
        features |= FEATURE_AVX512 | (extended.c & bit_AVX512VNNI ? FEATURE_AVX512_VNNI : 0);
    if (features & FEATURE_AVX512 && extended.a >= 1 && has_all(ask(7, 1).a, avx512_bf16))
        features |= FEATURE_AVX512_BF16;
    return features;
}
#elif defined(__aarch64__)
static unsigned detect_features(void) {
    return FEATURE_NEON | arm_features();
}
#else
static unsigned detect_features(void) {
    return 0;
}
#endif

/* They are kept, since a virtual machine takes many microseconds over each cpuid. */
unsigned machine_features(void) {
    static atomic_uint known;
    if (!known)
        known = detect_features();
    return known;
}

int64_t cache_share(int64_t size, int64_t cores) {
    const int64_t least = 256 << 10, usual = 512 << 10, most = 2 << 20;
    return size > 0 ? clamp_i64(size / max_i64(cores, 1), least, most) : usual;
}
