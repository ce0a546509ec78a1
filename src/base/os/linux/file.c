#include "base/os/file.h"

#include "base/os/linux/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MILLISECOND INT64_C(1000000)

/* The clock that stamps files ticks at least this often. */
#define LONGEST_TICK (10 * MILLISECOND)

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

/* A time that does not fit wraps around. */
static int64_t nanoseconds_of(struct timespec moment) {
    return (int64_t)((uint64_t)moment.tv_sec * 1000000000 + (uint64_t)moment.tv_nsec);
}

static file_stamp stamp_of(const struct stat *facts) {
    return (file_stamp){.device = facts->st_dev,
                        .inode = facts->st_ino,
                        .size = (uint64_t)facts->st_size,
                        .modified = nanoseconds_of(facts->st_mtim),
                        .changed = nanoseconds_of(facts->st_ctim),
                        .links = facts->st_nlink,
                        .mode = facts->st_mode,
                        .owner = (uint64_t)facts->st_uid << 32 | facts->st_gid};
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
    struct stat facts;
    if (stat(path, &facts) != 0)
        return false;
    file_stamp now = stamp_of(&facts);
    return file_stamps_match(stamp, &now);
}

/* Two kinds of write would change the bytes and leave the stamp as it is: one in the same tick of
 * the clock, and one that is under way, since a write stamps the file first. Waits for both. */
static void await_unstamped_writes(const file *source) {
    struct timespec now;
    for (int waits = 0; waits < 20 && clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0; waits++) {
        int64_t tick = nanoseconds_of(now);
        if (source->stamp.changed < tick || source->stamp.changed > tick + LONGEST_TICK)
            break;
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    }
    lseek(source->descriptor, 0, SEEK_DATA); /* takes the lock that a write holds */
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

sard_status file_absolute_path(const char *path, arena *memory, const char **result,
                               sard_error *error) {
    const char *folder = NULL;
    if (*path != '/')
        TRY(file_real_path(".", memory, &folder, error));
    *result = folder ? arena_format(memory, "%s/%s", folder[1] ? folder : "", path)
                     : arena_text(memory, path, strlen(path));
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
        status = create((file){.descriptor = descriptor,
                               .size = (size_t)facts.st_size,
                               .stamp = stamp_of(&facts),
                               .path = path},
                        result, error);
    if (status == SARD_OK)
        await_unstamped_writes(*result);
    else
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
    struct stat other;
    if (source->path && !source->is_part && stat(path, &other) == 0 &&
        source->stamp.device == other.st_dev && source->stamp.inode == other.st_ino)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "'%s' is a file of the model itself: write to another path", path);
    return SARD_OK;
}

static bool is_as_opened(const file *source) {
    struct stat facts;
    if (fstat(source->descriptor, &facts) != 0)
        return false;
    file_stamp now = stamp_of(&facts);
    return file_stamps_match(&source->stamp, &now);
}

sard_status file_read(file_range range, void *out, sard_error *error) {
    const file *source = range.source;
    if (!source->path) {
        if (range.size)
            memcpy(out, source->bytes + range.offset, range.size);
        return SARD_OK;
    }
    size_t done = 0;
    for (ssize_t count = 1; done < range.size && count != 0;) {
        count = pread(source->descriptor, (char *)out + done, range.size - done,
                      (off_t)(source->start + range.offset + done));
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return fail(error, SARD_IO_ERROR, "cannot read '%s': %s", source->path,
                        strerror(errno));
    }
    return done == range.size && is_as_opened(source) ? SARD_OK : fail_changed(source->path, error);
}

void file_allow_mapping(file *source, bool is_asked) {
    source->may_map = source->descriptor >= 0 && source->size > 0 &&
                      (is_asked || is_on_read_only_file_system(source->descriptor));
}

/* A mapping begins at a page, which may be before a part does. */
static size_t bytes_before(const file *source) {
    return source->start % (size_t)sysconf(_SC_PAGESIZE);
}

sard_status file_map(file *source, sard_error *error) {
    if (source->is_mapped)
        return SARD_OK;
    size_t before = bytes_before(source);
    unsigned char *pages = mmap(NULL, before + source->size, PROT_READ, MAP_SHARED,
                                source->descriptor, (off_t)(source->start - before));
    if (pages == MAP_FAILED)
        return fail(error, SARD_IO_ERROR, "cannot map '%s': %s", source->path, strerror(errno));
    source->bytes = pages + before;
    source->is_mapped = true;
    return SARD_OK;
}

void file_keep_only_mapping(file *source) {
    if (source->descriptor >= 0 && !source->is_part)
        close(source->descriptor);
    source->descriptor = -1;
}

void file_close(file *source) {
    if (!source)
        return;
    if (source->is_mapped)
        munmap((void *)(source->bytes - bytes_before(source)), bytes_before(source) + source->size);
    file_keep_only_mapping(source);
    memory_free(source);
}
