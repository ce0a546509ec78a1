#include "base/os/machine.h"

#include "base/checked.h"
#include "base/os/common/disk.h"
#include "base/os/common/features.h"
#include "base/os/common/loader.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/sysctl.h>

/* Gives 0 for a name that the system lacks. A number of four bytes fills the lower half. */
static int64_t fact(const char *name) {
    int64_t number = 0;
    size_t size = sizeof number;
    return sysctlbyname(name, &number, &size, NULL, 0) == 0 ? number : 0;
}

unsigned arm_features(void) {
    return (fact("hw.optional.armv8_crc32") ? FEATURE_CRC32 : 0) |
           (fact("hw.optional.arm.FEAT_DotProd") ? FEATURE_NEON_DOT : 0) |
           (fact("hw.optional.arm.FEAT_I8MM") ? FEATURE_NEON_I8MM : 0) |
           (fact("hw.optional.arm.FEAT_BF16") ? FEATURE_NEON_BF16 : 0);
}

/* Level 0 is the fastest kind of core. A loop that the others shared would wait for them. */
int machine_processors(void) {
    int64_t fastest = fact("hw.perflevel0.physicalcpu");
    return (int)max_i64(fastest ? fastest : fact("hw.physicalcpu"), 1);
}

int64_t machine_cache_size(void) {
    static _Atomic int64_t known;
    if (!known)
        known = cache_share(fact("hw.perflevel0.l2cachesize"), fact("hw.perflevel0.cpusperl2"));
    return known;
}

bool machine_has_gpu(void) {
    return true;
}

uint64_t machine_entropy(void) {
    uint64_t bits;
    arc4random_buf(&bits, sizeof bits);
    return bits;
}

bool loader_own_path(char path[PATH_BYTES]) {
    static const char anchor = 0;
    Dl_info place;
    return dladdr(&anchor, &place) && disk_real_path(place.dli_fname, path);
}
