/* What the disk functions of Linux and macOS share with those in this folder. */
#ifndef BASE_OS_POSIX_DISK_H
#define BASE_OS_POSIX_DISK_H

#include "base/os/common/disk.h"

#include <time.h>

/* A time that does not fit wraps around. */
static inline int64_t nanoseconds_of(struct timespec moment) {
    return (int64_t)((uint64_t)moment.tv_sec * 1000000000 + (uint64_t)moment.tv_nsec);
}

/* Locks a new file, and gives it the mode of the one that it will replace. It passes -1 on. */
file_handle posix_take_over(int created, const char *replaced);

#endif
