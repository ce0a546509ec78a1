/* Writing a file that appears whole or not at all. The bytes go to a new file, which takes the
 * path's place only in draft_publish, so whoever has the earlier file open keeps its contents. */
#ifndef BASE_TEMP_FILE_H
#define BASE_TEMP_FILE_H

#include "base/file.h"

typedef struct draft draft;

/* Follows a symbolic link at `path`. Refuses to replace a folder, pipe or device. */
sard_status draft_create(const char *path, draft **result, sard_error *error);

/* One past the last byte written. */
size_t draft_size(const draft *out);

sard_status draft_append(draft *out, const void *data, size_t size, sard_error *error);
sard_status draft_write_at(draft *out, size_t offset, const void *data, size_t size,
                           sard_error *error);

/* Appends zeros up to a multiple of `alignment`. */
sard_status draft_align(draft *out, size_t alignment, sard_error *error);

/* Opens what has been written so far, for reading. It outlives the draft. */
sard_status draft_open(const draft *out, file **result, sard_error *error);

/* Waits until the bytes are on the disk, which is when some file systems find that it is full. */
sard_status draft_flush(draft *out, sard_error *error);

/* Flushes, and replaces the file at the path. Then removes what writers of that path who were
 * killed have left beside it. */
sard_status draft_publish(draft *out, sard_error *error);

/* Publishing two files, of which `head` names `data`, so that at every moment the head's path leads
 * to the old pair or to the new one. For a while, the path holds `interim`: the same as `head`, but
 * naming the data by `interim_name`, which is in the same folder. */
typedef struct draft_pair {
    draft *head, *data, *interim;
    char interim_name[80];
} draft_pair;

/* Creates the other two drafts and the name, for a pair that has its `head`. */
sard_status draft_pair_start(draft_pair *pair, const char *data_path, sard_error *error);
sard_status draft_pair_publish(const draft_pair *pair, sard_error *error);

/* Discards the bytes unless they were published. Accepts NULL. */
void draft_destroy(draft *out);

#endif
