/* What this machine and process have: instruction sets, processors, a clock and an environment. */
#ifndef BASE_OS_MACHINE_H
#define BASE_OS_MACHINE_H

#include "base/error.h"

typedef enum machine_feature {
    FEATURE_AVX2 = 1 << 0,   /* with FMA and F16C */
    FEATURE_AVX512 = 1 << 1, /* F, VL, BW and DQ */
    FEATURE_AVX512_VNNI = 1 << 2,
    FEATURE_NEON = 1 << 3,
    FEATURE_NEON_DOT = 1 << 4,
    FEATURE_AVX_VNNI = 1 << 5,
    FEATURE_NEON_I8MM = 1 << 6,
    FEATURE_NEON_BF16 = 1 << 7,
    FEATURE_CRC32 = 1 << 8,
    FEATURE_AVX512_BF16 = 1 << 9
} machine_feature;

/* The features that both the processor and the operating system support. */
unsigned machine_features(void);

/* The physical cores in this process's affinity mask, capped by its cgroup's quota. On a Mac, they
 * are the performance cores. */
int machine_processors(void);

/* The bytes of second-level cache for each core, from 256 KiB to 2 MiB. It is for blocking, and no
 * result or packing may depend on it. */
int64_t machine_cache_size(void);

/* Whether the system shows a GPU of any vendor to this process, without starting a driver. */
bool machine_has_gpu(void);

/* Bits that differ from process to process, and that nobody outside it can foresee. */
uint64_t machine_entropy(void);

/* The time on a clock that never goes back. */
int64_t clock_nanoseconds(void);

/* An environment variable, in UTF-8; NULL when unset or empty. */
const char *environment_text(const char *name);

int64_t process_id(void);

#endif
