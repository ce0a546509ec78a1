#include "base/os/file.h"

#include "base/os/common/disk.h"

#include <errno.h>
#include <string.h>

/* The new file has its own copy of the path. */
static sard_status create(file contents, file **result, sard_error *error) {
    size_t path_size = contents.path ? strlen(contents.path) + 1 : 0;
    *result = memory_allocate(NULL, sizeof **result + path_size);
    if (!*result)
        return fail_memory(error);
    if (contents.path)
        contents.path = memcpy(*result + 1, contents.path, path_size);
    **result = contents;
    return SARD_OK;
}

/* A new link, mode or owner explains a later `changed`. So does the lost link of an open file that
 * another has replaced. */
bool file_stamps_match(const file_stamp *a, const file_stamp *b) {
    return a->device == b->device && a->inode == b->inode && a->size == b->size &&
           a->modified == b->modified &&
           (a->changed == b->changed || a->links != b->links || a->mode != b->mode ||
            a->owner != b->owner);
}

bool file_is_unchanged(const char *path, const file_stamp *stamp) {
    file_stamp now;
    return disk_examine_path(path, &now) != PATH_MISSING && file_stamps_match(stamp, &now);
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
    char real[PATH_BYTES];
    if (!disk_real_path(path, real))
        return fail_to_open(path, error);
    *result = arena_text(memory, real, strlen(real));
    return *result ? SARD_OK : fail_memory(error);
}

sard_status file_absolute_path(const char *path, arena *memory, const char **result,
                               sard_error *error) {
    char absolute[2 * PATH_BYTES];
    if (!disk_absolute_path(path, absolute))
        return fail_to_open(path, error);
    *result = arena_text(memory, absolute, strlen(absolute));
    return *result ? SARD_OK : fail_memory(error);
}

sard_status file_adopt(file_handle opened, const char *path, file **result, sard_error *error) {
    if (opened < 0)
        return fail_to_open(path, error);
    file contents = {.descriptor = opened, .path = path};
    path_kind kind = disk_examine(opened, &contents.stamp);
    contents.size = (size_t)contents.stamp.size;
    sard_status status;
    if (kind == PATH_MISSING)
        status = fail(error, SARD_IO_ERROR, "cannot examine '%s': %s", path, strerror(errno));
    else if (kind != PATH_FILE)
        status = fail(error, SARD_INVALID_FILE, "'%s' is %s, not a file", path,
                      kind == PATH_FOLDER ? "a folder" : "a pipe or device");
    else
        status = create(contents, result, error);
    if (status == SARD_OK)
        disk_await_writes(opened, &contents.stamp);
    else
        disk_close(opened);
    return status;
}

sard_status file_open(const char *path, file **result, sard_error *error) {
    return file_adopt(disk_open(path), path, result, error);
}

sard_status file_open_source(const sard_source *source, file **result, sard_error *error) {
    if (source->path)
        return file_open(source->path, result, error);
    if (!source->data && source->size > 0)
        return fail(error, SARD_INVALID_ARGUMENT, "the source has neither a path nor data");
    return file_from_bytes(source->data, source->size, result, error);
}

sard_status file_open_part(file_range range, file **result, sard_error *error) {
    const file *whole = range.source;
    if (whole->descriptor < 0)
        return file_from_bytes(whole->bytes + range.offset, range.size, result, error);
    return create((file){.descriptor = whole->descriptor,
                         .start = whole->start + range.offset,
                         .size = range.size,
                         .is_part = true,
                         .stamp = whole->stamp,
                         .path = whole->path},
                  result, error);
}

sard_status file_protect(const file *source, const char *path, sard_error *error) {
    file_stamp other;
    if (source->path && !source->is_part && disk_examine_path(path, &other) == PATH_FILE &&
        source->stamp.device == other.device && source->stamp.inode == other.inode)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "'%s' is a file of the model itself: write to another path", path);
    return SARD_OK;
}

sard_status file_read(file_range range, void *out, sard_error *error) {
    const file *source = range.source;
    if (!source->path) {
        if (range.size)
            memcpy(out, source->bytes + range.offset, range.size);
        return SARD_OK;
    }
    size_t done = 0;
    for (int64_t count = 1; done < range.size && count != 0; done += (size_t)count) {
        count = disk_read(source->descriptor, (char *)out + done, range.size - done,
                          source->start + range.offset + done);
        if (count < 0)
            return fail(error, SARD_IO_ERROR, "cannot read '%s': %s", source->path,
                        strerror(errno));
    }
    return done == range.size && disk_is_as_opened(source->descriptor, &source->stamp)
               ? SARD_OK
               : fail_changed(source->path, error);
}

void file_allow_mapping(file *source, bool is_asked) {
    source->may_map = source->descriptor >= 0 && source->size > 0 &&
                      (is_asked || disk_is_read_only(source->descriptor));
}

/* A mapping begins at a page, which may be before a part does. */
static size_t bytes_before(const file *source) {
    return source->start % disk_map_alignment();
}

sard_status file_map(file *source, sard_error *error) {
    if (source->is_mapped)
        return SARD_OK;
    size_t before = bytes_before(source);
    const unsigned char *pages =
        disk_map(source->descriptor, source->start - before, before + source->size);
    if (!pages)
        return fail(error, SARD_IO_ERROR, "cannot map '%s': %s", source->path, strerror(errno));
    source->bytes = pages + before;
    source->is_mapped = true;
    return SARD_OK;
}

void file_keep_only_mapping(file *source) {
    if (source->descriptor >= 0 && !source->is_part)
        disk_close(source->descriptor);
    source->descriptor = -1;
}

void file_close(file *source) {
    if (!source)
        return;
    if (source->is_mapped)
        disk_unmap(source->bytes - bytes_before(source), bytes_before(source) + source->size);
    file_keep_only_mapping(source);
    memory_free(source);
}
