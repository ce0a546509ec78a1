/* How machine_features learns about the processor. */
#ifndef BASE_OS_COMMON_FEATURES_H
#define BASE_OS_COMMON_FEATURES_H

#include "base/os/machine.h"

/* On AArch64 only the system knows the features beyond NEON, so each system supplies this. */
unsigned arm_features(void);

/* What machine_cache_size gives for a second-level cache that this many cores share. A size of 0
 * means that it is not known. */
int64_t cache_share(int64_t size, int64_t cores);

#endif
