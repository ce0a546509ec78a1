#include "base/os/temp_file.h"

#include "base/checked.h"
#include "base/os/common/disk.h"
#include "base/os/machine.h"
#include "base/os/thread.h"
#include "base/table.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define COPY_BYTES ((size_t)4 << 20)

/* Where the file system allows it, the new file has no name until it is whole, so that a process
 * that is killed leaves nothing behind. Any name that it has on its way holds `mark`, and the file
 * is locked while its writer lives, so the next writer of the path can tell what was left. */
struct temp_file {
    file_handle descriptor;
    size_t size;
    bool is_whole; /* end_writing has run */
    char path[PATH_BYTES], folder[PATH_BYTES];
    char given_folder[PATH_BYTES];   /* differs from `folder` if the path is a symbolic link */
    char mark[24];                   /* "sard-", a hash of the file's name, and "-" */
    char temporary[PATH_BYTES + 96]; /* empty while the file has no such name */
};

static sard_status fail_to_write(const char *path, sard_error *error) {
    return fail(error, SARD_IO_ERROR, "cannot write '%s': %s", path, strerror(errno));
}

/* Gives the file, which it creates if need be, a name beside its target that nothing else has. */
static sard_status take_temporary_name(temp_file *out, sard_error *error) {
    for (int attempt = 0; attempt < 100; attempt++) {
        snprintf(out->temporary, sizeof out->temporary, "%s.%s%" PRId64 "-%" PRId64 ".partial",
                 out->folder, out->mark, process_id(), clock_nanoseconds());
        if (out->descriptor >= 0 ? disk_name(out->descriptor, out->temporary)
                                 : (out->descriptor = disk_create(out->temporary, out->path)) >= 0)
            return SARD_OK;
        if (errno != EEXIST)
            break;
    }
    out->temporary[0] = 0;
    return fail_to_write(out->path, error);
}

/* Stores the path's folder, in a form that a name can follow, and returns the file's name. */
static const char *split_folder(const char *path, char folder[PATH_BYTES]) {
    const char *name = path_name(path);
    snprintf(folder, PATH_BYTES, "%.*s", name > path ? (int)(name - path) : 2,
             name > path ? path : "./");
    return name;
}

static sard_status start(temp_file *out, const char *path, sard_error *error) {
    if (!*path || strlen(path) >= sizeof out->path)
        return fail(error, SARD_INVALID_ARGUMENT, "the path to write is %s",
                    *path ? "too long" : "empty");
    path_kind earlier = disk_examine_path(path, &(file_stamp){0});
    if (earlier == PATH_FOLDER || earlier == PATH_SPECIAL)
        return fail(error, SARD_IO_ERROR, "cannot write '%s': it is %s", path,
                    earlier == PATH_FOLDER ? "a folder" : "a pipe or device");
    if (!disk_real_path(path, out->path))
        snprintf(out->path, sizeof out->path, "%s", path);
    split_folder(out->path, out->folder);
    const char *name = split_folder(path, out->given_folder);
    if (!out->mark[0])
        snprintf(out->mark, sizeof out->mark, "sard-%016" PRIx64 "-",
                 hash_bytes(name, strlen(name), 0));

    out->descriptor = disk_create_unnamed(out->folder, out->path);
    return out->descriptor >= 0 ? SARD_OK : take_temporary_name(out, error);
}

/* An empty `mark` is derived from the path. */
static sard_status create(const char *path, const char *mark, temp_file **result,
                          sard_error *error) {
    temp_file *out = memory_allocate_zeroed(NULL, sizeof *out);
    if (!out)
        return fail_memory(error);
    out->descriptor = -1;
    snprintf(out->mark, sizeof out->mark, "%s", mark);
    sard_status status = start(out, path, error);
    if (status == SARD_OK)
        *result = out;
    else
        temp_file_destroy(out);
    return status;
}

sard_status temp_file_create(const char *path, temp_file **result, sard_error *error) {
    return create(path, "", result, error);
}

const char *temp_file_path(const temp_file *out) {
    return out->temporary;
}

size_t temp_file_size(const temp_file *out) {
    return out->size;
}

sard_status temp_file_write_at(temp_file *out, size_t offset, const void *data, size_t size,
                               sard_error *error) {
    for (size_t done = 0; done < size;) {
        int64_t count =
            disk_write(out->descriptor, (const char *)data + done, size - done, offset + done);
        if (count < 0)
            return fail_to_write(out->path, error);
        done += (size_t)count;
    }
    if (offset + size > out->size)
        out->size = offset + size;
    return SARD_OK;
}

sard_status temp_file_append(temp_file *out, const void *data, size_t size, sard_error *error) {
    return temp_file_write_at(out, out->size, data, size, error);
}

sard_status temp_file_align(temp_file *out, size_t alignment, sard_error *error) {
    static const char zeros[4096];
    for (size_t missing; (missing = (alignment - out->size % alignment) % alignment) > 0;)
        TRY(temp_file_append(out, zeros, missing < sizeof zeros ? missing : sizeof zeros, error));
    return SARD_OK;
}

sard_status temp_file_open(const temp_file *out, file **result, sard_error *error) {
    return file_adopt(disk_duplicate(out->descriptor), out->path, result, error);
}

sard_status temp_file_flush(temp_file *out, sard_error *error) {
    return out->is_whole || disk_flush(out->descriptor) ? SARD_OK : fail_to_write(out->path, error);
}

typedef struct leftovers {
    const char *folder, *mark;
} leftovers;

static void remove_if_left_over(void *user, const char *name) {
    const leftovers *sought = user;
    char path[PATH_BYTES];
    if (strncmp(name + (name[0] == '.'), sought->mark, strlen(sought->mark)) == 0 &&
        snprintf(path, sizeof path, "%s%s", sought->folder, name) < PATH_BYTES)
        disk_remove_unless_locked(path);
}

static void remove_leftovers(const char *folder, const char *mark) {
    disk_list(folder, remove_if_left_over, &(leftovers){.folder = folder, .mark = mark});
}

/* Afterwards the file is on the disk under its temporary name, and others can read it. */
static sard_status end_writing(temp_file *out, sard_error *error) {
    if (out->is_whole)
        return SARD_OK;
    TRY(temp_file_flush(out, error));
    if (!out->temporary[0])
        TRY(take_temporary_name(out, error));
    out->is_whole = disk_keep(&out->descriptor, out->temporary);
    return out->is_whole ? SARD_OK : fail_to_write(out->path, error);
}

static sard_status replace(temp_file *out, sard_error *error) {
    TRY(end_writing(out, error));
    if (!disk_replace(out->temporary, out->path))
        return fail_to_write(out->path, error);
    out->temporary[0] = 0;
    disk_flush_folder(out->folder);
    return SARD_OK;
}

sard_status temp_file_publish(temp_file *out, sard_error *error) {
    TRY(replace(out, error));
    remove_leftovers(out->folder, out->mark);
    if (strcmp(out->given_folder, out->folder) != 0)
        remove_leftovers(out->given_folder, out->mark);
    return SARD_OK;
}

/* Creates a temporary file whose leftovers are removed with those of the pair's head. */
static sard_status create_beside(const temp_file_pair *pair, const char *path, temp_file **result,
                                 sard_error *error) {
    return create(path, pair->head->mark, result, error);
}

sard_status temp_file_pair_start(temp_file_pair *pair, const char *data_path, sard_error *error) {
    snprintf(pair->interim_name, sizeof pair->interim_name, "%s%" PRId64 "-%" PRId64 ".data",
             pair->head->mark, process_id(), clock_nanoseconds());
    TRY(create_beside(pair, data_path, &pair->data, error));
    return create_beside(pair, pair->head->path, &pair->interim, error);
}

static sard_status copy_contents(const temp_file *from, temp_file *to, sard_error *error) {
    file *source;
    TRY(file_open(from->temporary, &source, error));
    void *piece = memory_allocate_lasting(NULL, COPY_BYTES);
    sard_status status = piece ? SARD_OK : fail_memory(error);
    while (status == SARD_OK && to->size < from->size) {
        size_t size = from->size - to->size < COPY_BYTES ? from->size - to->size : COPY_BYTES;
        status = file_read((file_range){.source = source, .offset = to->size, .size = size}, piece,
                           error);
        if (status == SARD_OK)
            status = temp_file_append(to, piece, size, error);
    }
    memory_free(piece);
    file_close(source);
    return status;
}

/* Gives the data a second name, or where hard links cannot do that, a copy. */
static sard_status put_also_at(const temp_file_pair *pair, const char *path, sard_error *error) {
    temp_file *data = pair->data, *copy = NULL;
    TRY(end_writing(data, error));
    if (disk_link(data->temporary, path)) {
        disk_flush_folder(pair->head->given_folder);
        return SARD_OK;
    }
    TRY(create_beside(pair, path, &copy, error));
    sard_status status = copy_contents(data, copy, error);
    if (status == SARD_OK)
        status = replace(copy, error);
    temp_file_destroy(copy);
    return status;
}

static sard_status publish_in_steps(const temp_file_pair *pair, sard_error *error) {
    char interim_path[PATH_BYTES + sizeof pair->interim_name];
    snprintf(interim_path, sizeof interim_path, "%s%s", pair->head->given_folder,
             pair->interim_name);
    TRY(put_also_at(pair, interim_path, error));
    sard_status status = replace(pair->interim, error);
    if (status != SARD_OK) {
        disk_remove(interim_path);
        return status;
    }
    /* Not every file system of Windows can replace an open file in one step. */
    disk_close(pair->interim->descriptor);
    pair->interim->descriptor = -1;
    TRY(replace(pair->data, error));
    TRY(temp_file_publish(pair->head, error));
    disk_remove(interim_path);
    return SARD_OK;
}

/* Two writers of one pair must take turns, or one's head could end up on the other's data. A turn
 * is short, so a lock that is held for seconds is some other program's. Close the result. */
static file_handle lock_folder(const char *path) {
    for (int waits = 0;; waits++) {
        file_handle lock = disk_lock_folder(path);
        if (lock >= 0 || errno != EWOULDBLOCK || waits == 1000)
            return lock;
        thread_sleep(10);
    }
}

sard_status temp_file_pair_publish(const temp_file_pair *pair, sard_error *error) {
    /* Nothing is replaced until everything is safely written. */
    TRY(temp_file_flush(pair->data, error));
    TRY(temp_file_flush(pair->interim, error));
    TRY(temp_file_flush(pair->head, error));
    file_handle locked = lock_folder(pair->head->folder);
    sard_status status = publish_in_steps(pair, error);
    if (locked >= 0)
        disk_close(locked);
    return status;
}

void temp_file_destroy(temp_file *out) {
    if (!out)
        return;
    if (out->descriptor >= 0)
        disk_close(out->descriptor);
    if (out->temporary[0])
        disk_remove(out->temporary);
    memory_free(out);
}
