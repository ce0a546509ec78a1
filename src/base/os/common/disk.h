/* The calls on files that each system supplies, and on which the files beside this one are written.
 * Paths are UTF-8. A function that fails returns false, NULL or -1, and leaves errno set. */
#ifndef BASE_OS_COMMON_DISK_H
#define BASE_OS_COMMON_DISK_H

#include "base/os/file.h"
#include "base/os/path.h"

/* Examining. Both follow symbolic links, and give PATH_MISSING on failure. ------------------- */

path_kind disk_examine(file_handle opened, file_stamp *stamp);
path_kind disk_examine_path(const char *path, file_stamp *stamp);

/* Both results have '/' between their parts. Only the first has its links followed. */
bool disk_real_path(const char *path, char real[PATH_BYTES]);
bool disk_absolute_path(const char *path, char absolute[2 * PATH_BYTES]);

/* Visits every name in a folder, perhaps with "." and "..". */
bool disk_list(const char *folder, void (*visit)(void *user, const char *name), void *user);

/* Reading ------------------------------------------------------------------------------------ */

/* Opens folders, pipes and devices too, and never waits. */
file_handle disk_open(const char *path);
file_handle disk_duplicate(file_handle opened);
void disk_close(file_handle opened);

/* Waits for the writes that could still change the bytes without changing this stamp. */
void disk_await_writes(file_handle opened, const file_stamp *stamp);

/* Whether the file has the contents that it had when this stamp was taken from the handle. */
bool disk_is_as_opened(file_handle opened, const file_stamp *stamp);

/* Whether the system can tell that nobody will ever write into the file. */
bool disk_is_read_only(file_handle opened);

/* Returns the number of bytes, which is 0 only at the end. Threads may share the handle. */
int64_t disk_read(file_handle opened, void *out, size_t size, size_t offset);

/* The offset is a multiple of disk_map_alignment. A mapping outlives its handle. */
size_t disk_map_alignment(void);
const unsigned char *disk_map(file_handle opened, size_t offset, size_t size);
void disk_unmap(const unsigned char *pages, size_t size);

/* Writing. A new file is locked until it is closed, and has the permissions of the file at
 * `replaced`, if there is one. ---------------------------------------------------------------- */

/* Only some systems can create a file that has no name until disk_name gives it one. */
file_handle disk_create_unnamed(const char *folder, const char *replaced);
bool disk_name(file_handle unnamed, const char *path);

/* Fails with EEXIST if the name is taken. The system may remove the file when it is closed, unless
 * disk_keep has been called. */
file_handle disk_create(const char *path, const char *replaced);

/* Ends the writing of the file at `path`, so that others may read it. It may change the handle,
 * which then serves only as the lock. */
bool disk_keep(file_handle *created, const char *path);

int64_t disk_write(file_handle created, const void *data, size_t size, size_t offset);
bool disk_flush(file_handle created);

/* Names -------------------------------------------------------------------------------------- */

/* Renames a file over any other. Whoever has that one open or mapped keeps its contents. If it
 * cannot be removed yet, it is left under a name that starts with `from`. */
bool disk_replace(const char *from, const char *to);

/* Makes a hard link. */
bool disk_link(const char *from, const char *to);

/* A POSIX signal handler may call this. */
void disk_remove(const char *path);
void disk_remove_unless_locked(const char *path);

bool disk_create_folder(const char *path, bool is_private);

/* Makes the folder's names last through a power cut, where the file system can. */
void disk_flush_folder(const char *path);

/* Fails with EWOULDBLOCK while another holds the lock. Closing the handle releases it. */
file_handle disk_lock_folder(const char *path);

/* Finds the folder in which the user's programs keep their caches. */
bool disk_cache_folder(char path[PATH_BYTES]);

/* What common/ adds for itself ---------------------------------------------------------------- */

static inline path_facts facts_of(path_kind kind, const file_stamp *stamp) {
    return (path_facts){
        .kind = kind, .device = stamp->device, .inode = stamp->inode, .size = stamp->size};
}

/* file_open for a handle, which it owns from then on, even if it fails. */
sard_status file_adopt(file_handle opened, const char *path, file **result, sard_error *error);

/* Creates the missing folders above a path. Whoever then uses the path sees any failure. */
void create_parents(const char *path, bool is_private);

#endif
