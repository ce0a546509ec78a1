#include "base/os/machine.h"

#include <dirent.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#ifndef HWCAP2_I8MM
#define HWCAP2_I8MM (1 << 13) /* since Linux 5.6 */
#endif

static unsigned detect_features(void) {
    unsigned features = 0;
#if defined(__x86_64__)
    /* Every processor with AVX2 and FMA has F16C. */
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        features |= FEATURE_AVX2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        features |= FEATURE_AVX512;
    if (__builtin_cpu_supports("avx512vnni"))
        features |= FEATURE_AVX512_VNNI;
    /* Clang's __builtin_cpu_supports knows AVX-VNNI only from version 18. */
    unsigned extensions, ignored;
    if (__get_cpuid_count(7, 1, &extensions, &ignored, &ignored, &ignored) && extensions & 1 << 4)
        features |= FEATURE_AVX_VNNI;
    if (__builtin_cpu_supports("sse4.2"))
        features |= FEATURE_CRC32;
#elif defined(__aarch64__)
    features |= FEATURE_NEON;
    if (getauxval(AT_HWCAP) & HWCAP_CRC32)
        features |= FEATURE_CRC32;
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
        features |= FEATURE_NEON_DOT;
    if (getauxval(AT_HWCAP2) & HWCAP2_I8MM)
        features |= FEATURE_NEON_I8MM;
#endif
    return features;
}

/* They are kept, since a virtual machine takes many microseconds over each cpuid. */
unsigned machine_features(void) {
    static atomic_uint known;
    if (!known)
        known = detect_features();
    return known;
}

static bool has_entry(const char *folder, const char *const *prefixes) {
    DIR *entries = opendir(folder);
    bool has = false;
    for (const struct dirent *entry; entries && !has && (entry = readdir(entries));)
        for (const char *const *prefix = prefixes; *prefix; prefix++)
            has |= strncmp(entry->d_name, *prefix, strlen(*prefix)) == 0;
    if (entries)
        closedir(entries);
    return has;
}

bool machine_has_gpu(void) {
    /* NVIDIA, Jetson, AMD, WSL2, Arm, Qualcomm and Vivante; the rest have render nodes. */
    const char *const nodes[] = {"nvidia", "nvhost", "kfd", "dxg", "mali", "kgsl", "galcore", NULL};
    return has_entry("/dev", nodes) || has_entry("/dev/dri", (const char *[]){"renderD", NULL});
}

uint64_t machine_entropy(void) {
    uint64_t bits;
    if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) != sizeof bits)
        bits = (uint64_t)clock_nanoseconds() * 0x9e3779b97f4a7c15U ^ (uintptr_t)&bits;
    return bits;
}

int64_t clock_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

const char *environment_text(const char *name) {
    const char *setting = getenv(name);
    return setting && *setting ? setting : NULL;
}

int64_t process_id(void) {
    return getpid();
}
