#include "base/os/posix/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define MILLISECOND INT64_C(1000000)

/* The clock that stamps files ticks at least this often. */
#define LONGEST_TICK (10 * MILLISECOND)

/* Two kinds of write would change the bytes and leave the stamp as it is: one in the same tick of
 * the clock, and one that is under way, since a write stamps the file first. */
void disk_await_writes(file_handle opened, const file_stamp *stamp) {
    struct timespec now;
    for (int waits = 0; waits < 20 && clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0; waits++) {
        int64_t tick = nanoseconds_of(now);
        if (stamp->changed < tick || stamp->changed > tick + LONGEST_TICK)
            break;
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    }
    lseek((int)opened, 0, SEEK_DATA); /* takes the lock that a write holds */
}

typedef struct descriptor_link {
    char path[32];
} descriptor_link;

static descriptor_link link_to(int descriptor) {
    descriptor_link link;
    snprintf(link.path, sizeof link.path, "/proc/self/fd/%d", descriptor);
    return link;
}

file_handle disk_create_unnamed(const char *folder, const char *replaced) {
    int created = open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (created >= 0 && access(link_to(created).path, F_OK) != 0) {
        close(created);
        return -1;
    }
    return posix_take_over(created, replaced);
}

bool disk_name(file_handle unnamed, const char *path) {
    return linkat(AT_FDCWD, link_to((int)unnamed).path, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

bool disk_flush(file_handle created) {
    return fsync((int)created) == 0 || errno == EINVAL;
}
