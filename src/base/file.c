#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static sard_status create(file contents, file **result, sard_error *error) {
    *result = memory_allocate(NULL, sizeof **result);
    if (!*result)
        return fail_memory(error);
    **result = contents;
    return SARD_OK;
}

static sard_status file_from_bytes(const void *data, size_t size, file **result,
                                   sard_error *error) {
    return create((file){.descriptor = -1, .bytes = data, .size = size}, result, error);
}

static sard_status fail_to_open(const char *path, sard_error *error) {
    if (errno == ENOENT || errno == ENOTDIR)
        return fail(error, SARD_FILE_NOT_FOUND, "the file '%s' does not exist", path);
    return fail(error, SARD_IO_ERROR, "cannot open '%s': %s", path, strerror(errno));
}

sard_status file_real_path(const char *path, arena *memory, const char **result,
                           sard_error *error) {
    char real[PATH_MAX];
    if (!realpath(path, real))
        return fail_to_open(path, error);
    *result = arena_text(memory, real, strlen(real));
    return *result ? SARD_OK : fail_memory(error);
}

sard_status file_open(const char *path, file **result, sard_error *error) {
    /* Without O_NONBLOCK, opening a pipe waits for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail_to_open(path, error);
    struct stat facts;
    sard_status status;
    if (fstat(descriptor, &facts) != 0)
        status = fail(error, SARD_IO_ERROR, "cannot examine '%s': %s", path, strerror(errno));
    else if (!S_ISREG(facts.st_mode))
        status = fail(error, SARD_INVALID_FILE, "'%s' is %s, not a file", path,
                      S_ISDIR(facts.st_mode) ? "a folder" : "a pipe or device");
    else
        status =
            create((file){.descriptor = descriptor, .size = (size_t)facts.st_size}, result, error);
    if (status != SARD_OK)
        close(descriptor);
    return status;
}

sard_status file_open_source(const sard_source *source, file **result, sard_error *error) {
    if (source->path)
        return file_open(source->path, result, error);
    if (!source->data && source->size > 0)
        return fail(error, SARD_INVALID_ARGUMENT, "the source has neither a path nor data");
    return file_from_bytes(source->data, source->size, result, error);
}

sard_status file_protect(const file *source, const char *path, sard_error *error) {
    struct stat own, other;
    if (source->descriptor >= 0 && fstat(source->descriptor, &own) == 0 &&
        stat(path, &other) == 0 && own.st_dev == other.st_dev && own.st_ino == other.st_ino)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "'%s' is a file of the model itself: write to another path", path);
    return SARD_OK;
}

sard_status file_map(file *source, sard_error *error) {
    if (source->bytes || source->size == 0)
        return SARD_OK;
    void *bytes = mmap(NULL, source->size, PROT_READ, MAP_SHARED, source->descriptor, 0);
    if (bytes == MAP_FAILED)
        return fail(error, SARD_IO_ERROR, "cannot map the file: %s", strerror(errno));
    source->bytes = bytes;
    return SARD_OK;
}

void file_unmap(file *source) {
    if (source->descriptor >= 0 && source->bytes) {
        munmap((void *)source->bytes, source->size);
        source->bytes = NULL;
    }
}

sard_status file_read(file_range range, void *out, sard_error *error) {
    if (range.source->descriptor < 0) {
        if (range.size)
            memcpy(out, range.source->bytes + range.offset, range.size);
        return SARD_OK;
    }
    for (size_t done = 0; done < range.size;) {
        ssize_t count = pread(range.source->descriptor, (char *)out + done, range.size - done,
                              (off_t)(range.offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0)
            return fail(error, SARD_IO_ERROR, "the file was cut short while it was being read");
        else if (errno != EINTR)
            return fail(error, SARD_IO_ERROR, "cannot read the file: %s", strerror(errno));
    }
    return SARD_OK;
}

void file_close(file *source) {
    if (!source)
        return;
    file_unmap(source);
    if (source->descriptor >= 0)
        close(source->descriptor);
    memory_free(source);
}
