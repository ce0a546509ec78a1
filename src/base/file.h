/* Reading files, and ranges of them that are read only when needed. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "base/arena.h"

/* An open regular file, or the caller's bytes standing in for one. */
typedef struct file {
    struct file *next; /* for the owner's list */
    int descriptor;    /* -1 for bytes */
    const unsigned char *bytes;
    size_t size;
} file;

typedef struct file_range {
    const file *source; /* NULL when there is no range */
    size_t offset, size;
} file_range;

/* Refuses folders, pipes and devices. Messages name the path. */
sard_status file_open(const char *path, file **result, sard_error *error);

/* The absolute path with every symbolic link followed, in `memory`. */
sard_status file_real_path(const char *path, arena *memory, const char **result, sard_error *error);

/* Fails if `path`, which is about to be written, leads to this very file. */
sard_status file_protect(const file *source, const char *path, sard_error *error);

/* file_open, or a file that borrows the source's bytes until file_close. */
sard_status file_open_source(const sard_source *source, file **result, sard_error *error);

/* Makes the whole file readable at `bytes`, until file_unmap or file_close. */
sard_status file_map(file *source, sard_error *error);
void file_unmap(file *source);

/* The range must lie within the file. Fails if the file has shrunk since it was opened. */
sard_status file_read(file_range range, void *out, sard_error *error);

void file_close(file *source);

#endif
