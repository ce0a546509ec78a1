#include "base/os/common/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* APFS stamps a file in nanoseconds, so there is no tick to wait for. */
void disk_await_writes(file_handle opened, const file_stamp *stamp) {
    (void)opened, (void)stamp;
}

bool disk_is_read_only(file_handle opened) {
    (void)opened;
    return false;
}

file_handle disk_create_unnamed(const char *folder, const char *replaced) {
    (void)folder, (void)replaced;
    errno = ENOTSUP;
    return -1;
}

bool disk_name(file_handle unnamed, const char *path) {
    (void)unnamed, (void)path;
    errno = ENOTSUP;
    return false;
}

/* Here fsync leaves the bytes in the drive's cache, but it is all that some file systems have. */
bool disk_flush(file_handle created) {
    return fcntl((int)created, F_FULLFSYNC) == 0 || fsync((int)created) == 0 || errno == EINVAL;
}
