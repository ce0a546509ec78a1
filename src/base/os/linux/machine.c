#include "base/os/machine.h"

#include "base/os/common/features.h"
#include "base/os/common/loader.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <unistd.h>

#ifdef __aarch64__
#ifndef HWCAP2_I8MM
#define HWCAP2_I8MM (1 << 13) /* since Linux 5.6 */
#endif
#ifndef HWCAP2_BF16
#define HWCAP2_BF16 (1 << 14) /* likewise */
#endif

unsigned arm_features(void) {
    return (getauxval(AT_HWCAP) & HWCAP_CRC32 ? FEATURE_CRC32 : 0) |
           (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? FEATURE_NEON_DOT : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? FEATURE_NEON_I8MM : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_BF16 ? FEATURE_NEON_BF16 : 0);
}
#endif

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

/* For the program itself, the loader knows only the name by which it was called. */
bool loader_own_path(char path[PATH_BYTES]) {
    static const char anchor = 0;
    Dl_info place, program;
    bool is_library = dladdr(&anchor, &place) && dladdr((void *)getauxval(AT_PHDR), &program) &&
                      place.dli_fbase != program.dli_fbase;
    ssize_t length = is_library ? snprintf(path, PATH_BYTES, "%s", place.dli_fname)
                                : readlink("/proc/self/exe", path, PATH_BYTES);
    if (length <= 0 || length >= PATH_BYTES)
        return false;
    path[length] = '\0';
    return path[0] == '/';
}
