/* Reading files, and ranges of them that are read only when needed. */
#ifndef BASE_OS_FILE_H
#define BASE_OS_FILE_H

#include "base/arena.h"

/* A descriptor, or Windows' handle. -1 is none. */
typedef intptr_t file_handle;

/* What tells one state of a file from another. Times are in nanoseconds since 1970. */
typedef struct file_stamp {
    uint64_t device, inode, size;
    int64_t modified, changed; /* of the contents, which programs can set back; of anything */
    uint64_t links, mode, owner;
} file_stamp;

/* An open regular file, a part of one, or the caller's bytes standing in for one. */
typedef struct file {
    struct file *next;          /* for the owner's list */
    file_handle descriptor;     /* -1 for bytes, and after file_keep_only_mapping */
    const unsigned char *bytes; /* the caller's, or those that are mapped; else NULL */
    size_t start, size;         /* `start` is where a part begins in its file */
    bool is_part;               /* it borrows the descriptor */
    bool may_map;               /* weights may stay in a mapping of it; see file_allow_mapping */
    bool is_mapped;
    file_stamp stamp; /* from when it was opened */
    const char *path; /* as it was given; NULL for bytes */
} file;

typedef struct file_range {
    const file *source; /* NULL when there is no range */
    size_t offset, size;
} file_range;

/* Refuses folders, pipes and devices. Messages name the path. */
sard_status file_open(const char *path, file **result, sard_error *error);

/* file_open, or a file that borrows the source's bytes until file_close. */
sard_status file_open_source(const sard_source *source, file **result, sard_error *error);

/* The range as a file of its own, which can be read only while the range's file is open. */
sard_status file_open_part(file_range range, file **result, sard_error *error);

/* The absolute path with every symbolic link followed, in `memory`. On every system, it has '/'
 * between its parts. */
sard_status file_real_path(const char *path, arena *memory, const char **result, sard_error *error);

/* The absolute path with no link followed, in `memory`. */
sard_status file_absolute_path(const char *path, arena *memory, const char **result,
                               sard_error *error);

/* Fails if `path`, which is about to be written, leads to this very file. */
sard_status file_protect(const file *source, const char *path, sard_error *error);

/* Whether the stamps are of one file with the same contents. */
bool file_stamps_match(const file_stamp *a, const file_stamp *b);

/* Whether `path` still leads to the file that had this stamp, with the same contents. */
bool file_is_unchanged(const char *path, const file_stamp *stamp);

/* The range must lie within the file. Fails if the file has been written to since it was opened, so
 * all the reads that succeed come from one state of it. Any number of threads may read at once. */
sard_status file_read(file_range range, void *out, sard_error *error);

static inline sard_status fail_changed(const char *path, sard_error *error) {
    return fail(error, SARD_IO_ERROR,
                "the file '%s' changed while it was being read; try again once it is whole", path);
}

/* Sets `may_map` if the user has asked for that, or if nobody can write into the file. Whoever
 * writes into a mapped file changes the mapping, and whoever shortens it kills its readers. */
void file_allow_mapping(file *source, bool is_asked);

/* Makes the whole of a file that has `may_map` readable at `bytes`, until file_close. */
sard_status file_map(file *source, sard_error *error);

/* Lets go of the file but for its mapping, if it has one. It can no longer be read. */
void file_keep_only_mapping(file *source);

void file_close(file *source);

#endif
