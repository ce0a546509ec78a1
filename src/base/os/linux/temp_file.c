#include "base/os/temp_file.h"

#include "base/checked.h"
#include "base/os/machine.h"
#include "base/table.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define COPY_BYTES ((size_t)4 << 20)

/* Where the file system allows it, the new file has no name until it is whole, so that a process
 * that is killed leaves nothing behind. Any name that it has on its way holds `mark`, and the file
 * is locked while its writer lives, so the next writer of the path can tell what was left. */
struct temp_file {
    int descriptor;
    size_t size;
    char path[PATH_MAX], folder[PATH_MAX];
    char given_folder[PATH_MAX];   /* differs from `folder` if the path is a symbolic link */
    char mark[24];                 /* "sard-", a hash of the file's name, and "-" */
    char temporary[PATH_MAX + 96]; /* empty while the file has no such name */
};

typedef struct descriptor_link {
    char path[32];
} descriptor_link;

static descriptor_link link_to(int descriptor) {
    descriptor_link link;
    snprintf(link.path, sizeof link.path, "/proc/self/fd/%d", descriptor);
    return link;
}

static sard_status fail_to_write(const char *path, sard_error *error) {
    return fail(error, SARD_IO_ERROR, "cannot write '%s': %s", path, strerror(errno));
}

/* Gives the file, which it creates if need be, a name beside its target that nothing else has. */
static sard_status take_temporary_name(temp_file *out, sard_error *error) {
    for (int attempt = 0; attempt < 100; attempt++) {
        snprintf(out->temporary, sizeof out->temporary, "%s/.%s%" PRId64 "-%" PRId64 ".partial",
                 out->folder, out->mark, process_id(), clock_nanoseconds());
        int outcome;
        if (out->descriptor >= 0)
            outcome = linkat(AT_FDCWD, link_to(out->descriptor).path, AT_FDCWD, out->temporary,
                             AT_SYMLINK_FOLLOW);
        else
            outcome = out->descriptor =
                open(out->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (outcome >= 0)
            return SARD_OK;
        if (errno != EEXIST)
            break;
    }
    out->temporary[0] = 0;
    return fail_to_write(out->path, error);
}

/* Stores the path's folder, and returns the file's name. */
static const char *split_folder(const char *path, char folder[PATH_MAX]) {
    const char *slash = strrchr(path, '/');
    snprintf(folder, PATH_MAX, "%.*s", slash ? (int)(slash - path) + 1 : 1, slash ? path : ".");
    return slash ? slash + 1 : path;
}

static sard_status start(temp_file *out, const char *path, sard_error *error) {
    if (!*path || strlen(path) >= sizeof out->path)
        return fail(error, SARD_INVALID_ARGUMENT, "the path to write is %s",
                    *path ? "too long" : "empty");
    struct stat earlier;
    bool replaces = stat(path, &earlier) == 0;
    if (replaces && !S_ISREG(earlier.st_mode))
        return fail(error, SARD_IO_ERROR, "cannot write '%s': it is %s", path,
                    S_ISDIR(earlier.st_mode) ? "a folder" : "a pipe or device");
    if (!realpath(path, out->path))
        snprintf(out->path, sizeof out->path, "%s", path);
    split_folder(out->path, out->folder);
    const char *name = split_folder(path, out->given_folder);
    if (!out->mark[0])
        snprintf(out->mark, sizeof out->mark, "sard-%016" PRIx64 "-",
                 hash_bytes(name, strlen(name), 0));

    out->descriptor = open(out->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    if (out->descriptor >= 0 && access(link_to(out->descriptor).path, F_OK) != 0) {
        close(out->descriptor);
        out->descriptor = -1;
    }
    if (out->descriptor < 0)
        TRY(take_temporary_name(out, error));
    flock(out->descriptor, LOCK_EX | LOCK_NB);
    if (replaces)
        fchmod(out->descriptor, earlier.st_mode & 0777);
    return SARD_OK;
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
        ssize_t count =
            pwrite(out->descriptor, (const char *)data + done, size - done, (off_t)(offset + done));
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return fail_to_write(out->path, error);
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
    return file_open(out->temporary[0] ? out->temporary : link_to(out->descriptor).path, result,
                     error);
}

sard_status temp_file_flush(temp_file *out, sard_error *error) {
    bool is_flushed = fsync(out->descriptor) == 0 || errno == EINVAL;
    return is_flushed ? SARD_OK : fail_to_write(out->path, error);
}

/* Makes the folder's names last through a power cut, where the file system can. */
static void flush_folder(const char *path) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

static void remove_leftovers(const char *folder, const char *mark) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *item; (item = readdir(listing));) {
        if (strncmp(item->d_name + (item->d_name[0] == '.'), mark, strlen(mark)) != 0)
            continue;
        int left = openat(dirfd(listing), item->d_name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (left < 0)
            continue;
        if (flock(left, LOCK_SH | LOCK_NB) == 0)
            unlinkat(dirfd(listing), item->d_name, 0);
        close(left);
    }
    closedir(listing);
}

static sard_status replace(temp_file *out, sard_error *error) {
    TRY(temp_file_flush(out, error));
    if (!out->temporary[0])
        TRY(take_temporary_name(out, error));
    if (rename(out->temporary, out->path) != 0)
        return fail_to_write(out->path, error);
    out->temporary[0] = 0;
    flush_folder(out->folder);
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
    TRY(temp_file_open(from, &source, error));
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
    if (!data->temporary[0])
        TRY(take_temporary_name(data, error));
    if (linkat(AT_FDCWD, data->temporary, AT_FDCWD, path, 0) == 0) {
        flush_folder(pair->head->given_folder);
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
    char interim_path[PATH_MAX + sizeof pair->interim_name];
    snprintf(interim_path, sizeof interim_path, "%s/%s", pair->head->given_folder,
             pair->interim_name);
    TRY(put_also_at(pair, interim_path, error));
    sard_status status = replace(pair->interim, error);
    if (status != SARD_OK) {
        unlink(interim_path);
        return status;
    }
    TRY(replace(pair->data, error));
    TRY(temp_file_publish(pair->head, error));
    unlink(interim_path);
    return SARD_OK;
}

/* Two writers of one pair must take turns, or one's head could end up on the other's data. A turn
 * is short, so a lock that is held for seconds is some other program's. Close the result. */
static int lock_folder(const char *path) {
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int waits = 0; folder >= 0 && waits < 1000; waits++) {
        if (flock(folder, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            break;
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
    }
    return folder;
}

sard_status temp_file_pair_publish(const temp_file_pair *pair, sard_error *error) {
    /* Nothing is replaced until everything is safely written. */
    TRY(temp_file_flush(pair->data, error));
    TRY(temp_file_flush(pair->interim, error));
    TRY(temp_file_flush(pair->head, error));
    int locked = lock_folder(pair->head->folder);
    sard_status status = publish_in_steps(pair, error);
    if (locked >= 0)
        close(locked);
    return status;
}

void temp_file_destroy(temp_file *out) {
    if (!out)
        return;
    if (out->descriptor >= 0)
        close(out->descriptor);
    if (out->temporary[0])
        unlink(out->temporary);
    memory_free(out);
}
