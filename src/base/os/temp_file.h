/* Writing a file that appears whole or not at all. The bytes go to a temporary file, which replaces
 * the target only in temp_file_publish. Whoever has the earlier file open keeps its contents. */
#ifndef BASE_OS_TEMP_FILE_H
#define BASE_OS_TEMP_FILE_H

#include "base/os/file.h"

typedef struct temp_file temp_file;

/* Follows a symbolic link at `path`. Refuses to replace a folder, pipe or device. */
sard_status temp_file_create(const char *path, temp_file **result, sard_error *error);

/* One past the last byte written. */
size_t temp_file_size(const temp_file *out);

/* The file's temporary path, which is empty while it has none. A signal handler may read it. */
const char *temp_file_path(const temp_file *out);

sard_status temp_file_append(temp_file *out, const void *data, size_t size, sard_error *error);
sard_status temp_file_write_at(temp_file *out, size_t offset, const void *data, size_t size,
                               sard_error *error);

/* Appends zeros up to a multiple of `alignment`. */
sard_status temp_file_align(temp_file *out, size_t alignment, sard_error *error);

/* Opens what has been written so far, for reading. It outlives the temp_file. */
sard_status temp_file_open(const temp_file *out, file **result, sard_error *error);

/* Waits until the bytes are on the disk, which is when some file systems find that it is full. */
sard_status temp_file_flush(temp_file *out, sard_error *error);

/* Flushes, and replaces the file at the path. Then removes what writers of that path who were
 * killed have left beside it. */
sard_status temp_file_publish(temp_file *out, sard_error *error);

/* Publishing two files, of which `head` names `data`, so that at every moment the head's path leads
 * to the old pair or to the new one. For a while, the path holds `interim`: the same as `head`, but
 * naming the data by `interim_name`, which is in the same folder. */
typedef struct temp_file_pair {
    temp_file *head, *data, *interim;
    char interim_name[80];
} temp_file_pair;

/* Creates the other two temporary files and the name, for a pair that has its `head`. */
sard_status temp_file_pair_start(temp_file_pair *pair, const char *data_path, sard_error *error);
sard_status temp_file_pair_publish(const temp_file_pair *pair, sard_error *error);

/* Discards the bytes unless they were published. Accepts NULL. */
void temp_file_destroy(temp_file *out);

#endif
