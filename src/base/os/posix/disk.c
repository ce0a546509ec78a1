#include "base/os/posix/disk.h"

#include "base/os/machine.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(PATH_BYTES >= PATH_MAX, "realpath writes up to PATH_MAX bytes");

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#define CACHES "Library/Caches"
#else
#define CACHES ".cache"
#endif

/* macOS refuses to move 2 GiB in one call. */
#define MOST_BYTES ((size_t)1 << 30)

static path_kind describe(const struct stat *facts, file_stamp *stamp) {
    *stamp = (file_stamp){.device = (uint64_t)facts->st_dev,
                          .inode = facts->st_ino,
                          .size = (uint64_t)facts->st_size,
                          .modified = nanoseconds_of(facts->st_mtim),
                          .changed = nanoseconds_of(facts->st_ctim),
                          .links = facts->st_nlink,
                          .mode = facts->st_mode,
                          .owner = (uint64_t)facts->st_uid << 32 | facts->st_gid};
    return S_ISREG(facts->st_mode)   ? PATH_FILE
           : S_ISDIR(facts->st_mode) ? PATH_FOLDER
                                     : PATH_SPECIAL;
}

path_kind disk_examine(file_handle opened, file_stamp *stamp) {
    struct stat facts;
    return fstat((int)opened, &facts) == 0 ? describe(&facts, stamp) : PATH_MISSING;
}

path_kind disk_examine_path(const char *path, file_stamp *stamp) {
    struct stat facts;
    return stat(path, &facts) == 0 ? describe(&facts, stamp) : PATH_MISSING;
}

bool disk_real_path(const char *path, char real[PATH_BYTES]) {
    return realpath(path, real) != NULL;
}

bool disk_absolute_path(const char *path, char absolute[2 * PATH_BYTES]) {
    char folder[PATH_BYTES] = "";
    if (*path != '/' && !realpath(".", folder))
        return false;
    errno = ENAMETOOLONG;
    return snprintf(absolute, 2 * PATH_BYTES, "%s%s%s", folder, path_separator_after(folder),
                    path) < 2 * PATH_BYTES;
}

bool disk_list(const char *folder, void (*visit)(void *user, const char *name), void *user) {
    DIR *listing = opendir(folder);
    if (!listing)
        return false;
    for (const struct dirent *item; (errno = 0, item = readdir(listing));)
        visit(user, item->d_name);
    int cause = errno;
    closedir(listing);
    errno = cause;
    return cause == 0;
}

file_handle disk_open(const char *path) {
    /* Without O_NONBLOCK, opening a pipe waits for a writer. */
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

file_handle disk_duplicate(file_handle opened) {
    return fcntl((int)opened, F_DUPFD_CLOEXEC, 0);
}

void disk_close(file_handle opened) {
    close((int)opened);
}

bool disk_is_as_opened(file_handle opened, const file_stamp *stamp) {
    file_stamp now;
    return disk_examine(opened, &now) != PATH_MISSING && file_stamps_match(stamp, &now);
}

int64_t disk_read(file_handle opened, void *out, size_t size, size_t offset) {
    ssize_t count;
    do
        count = pread((int)opened, out, size < MOST_BYTES ? size : MOST_BYTES, (off_t)offset);
    while (count < 0 && errno == EINTR);
    return count;
}

size_t disk_map_alignment(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

const unsigned char *disk_map(file_handle opened, size_t offset, size_t size) {
    void *pages = mmap(NULL, size, PROT_READ, MAP_SHARED, (int)opened, (off_t)offset);
    return pages == MAP_FAILED ? NULL : pages;
}

void disk_unmap(const unsigned char *pages, size_t size) {
    munmap((void *)pages, size);
}

file_handle posix_take_over(int created, const char *replaced) {
    if (created < 0)
        return -1;
    struct stat earlier;
    flock(created, LOCK_EX | LOCK_NB);
    if (stat(replaced, &earlier) == 0)
        fchmod(created, earlier.st_mode & 0777);
    return created;
}

file_handle disk_create(const char *path, const char *replaced) {
    return posix_take_over(open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666), replaced);
}

bool disk_keep(file_handle *created, const char *path) {
    (void)created, (void)path;
    return true;
}

int64_t disk_write(file_handle created, const void *data, size_t size, size_t offset) {
    ssize_t count;
    do
        count = pwrite((int)created, data, size < MOST_BYTES ? size : MOST_BYTES, (off_t)offset);
    while (count < 0 && errno == EINTR);
    return count;
}

bool disk_replace(const char *from, const char *to) {
    return rename(from, to) == 0;
}

bool disk_link(const char *from, const char *to) {
    return linkat(AT_FDCWD, from, AT_FDCWD, to, 0) == 0;
}

void disk_remove(const char *path) {
    unlink(path);
}

void disk_remove_unless_locked(const char *path) {
    file_handle left = disk_open(path);
    if (left < 0)
        return;
    if (flock((int)left, LOCK_SH | LOCK_NB) == 0)
        unlink(path);
    disk_close(left);
}

bool disk_create_folder(const char *path, bool is_private) {
    return mkdir(path, is_private ? 0700 : 0777) == 0;
}

void disk_flush_folder(const char *path) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

file_handle disk_lock_folder(const char *path) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || flock(folder, LOCK_EX | LOCK_NB) == 0)
        return folder;
    int cause = errno;
    close(folder);
    errno = cause;
    return -1;
}

bool disk_cache_folder(char path[PATH_BYTES]) {
    const char *home = environment_text("HOME");
    return home && snprintf(path, PATH_BYTES, "%s/" CACHES, home) < PATH_BYTES;
}
