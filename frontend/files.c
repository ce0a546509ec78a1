#include "frontend/files.h"

#include "base/os/temp_file.h"
#include "frontend/failure.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* A pipe or device has no size to check beforehand, and may never end. */
static const size_t stream_limit = (size_t)1 << 30;

static sard_status read_stream(FILE *stream, file_contents *result, sard_error *error) {
    struct stat facts;
    bool is_regular = fstat(fileno(stream), &facts) == 0 && S_ISREG(facts.st_mode);
    for (size_t capacity = is_regular ? (size_t)facts.st_size + 1 : 1 << 16;; capacity *= 2) {
        if (!is_regular && capacity > stream_limit)
            return fail(error, SARD_UNSUPPORTED, "a pipe may hold up to 1 GiB; use a file");
        uint8_t *grown = realloc(result->data, capacity);
        if (!grown)
            return OUT_OF_MEMORY(error);
        result->data = grown;
        result->size += fread(grown + result->size, 1, capacity - result->size, stream);
        if (ferror(stream))
            return fail(error, SARD_IO_ERROR, "%s", strerror(errno));
        if (result->size < capacity)
            return result->size > 0 ? SARD_OK : fail(error, SARD_INVALID_FILE, "the file is empty");
    }
}

sard_status file_read_all(const char *path, file_contents *result, sard_error *error) {
    *result = (file_contents){0};
    FILE *stream = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (!stream) {
        sard_status status = errno == ENOENT ? SARD_FILE_NOT_FOUND : SARD_IO_ERROR;
        error_write(error, "%s", strerror(errno));
        return status;
    }
    sard_status status = read_stream(stream, result, error);
    if (stream != stdin)
        fclose(stream);
    if (status != SARD_OK) {
        free(result->data);
        *result = (file_contents){0};
    }
    return status;
}

bool path_has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

sard_status path_protect(const char *output, const char *input, sard_error *error) {
    struct stat target;
    struct stat source;
    if (input && stat(output, &target) == 0 && S_ISREG(target.st_mode) &&
        stat(input, &source) == 0 && target.st_dev == source.st_dev &&
        target.st_ino == source.st_ino)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "%s is an input of this command, so it will not be overwritten", output);
    return SARD_OK;
}

sard_status folder_create(const char *path, sard_error *error) {
    char *prefix = strdup(path);
    if (!prefix)
        return OUT_OF_MEMORY(error);
    for (char *slash = strchr(prefix, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(prefix, 0777); /* a failure here shows again below */
        *slash = '/';
    }
    free(prefix);
    if (mkdir(path, 0777) == 0)
        return SARD_OK;
    int cause = errno;
    struct stat facts;
    if (stat(path, &facts) == 0 && S_ISDIR(facts.st_mode))
        return SARD_OK;
    return fail(error, SARD_IO_ERROR, "cannot create the folder %s: %s", path, strerror(cause));
}

size_t open_file_limit_raise(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return SIZE_MAX;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    return limit.rlim_max;
}

static output_file *volatile unfinished;

/* Most file systems let a temporary file have no name, and then there is nothing to remove. */
static void remove_unfinished(int number) {
    for (const output_file *entry = unfinished; entry; entry = entry->next)
        unlink(temp_file_path(entry->temporary));
    raise(number);
}

/* Makes the signals that end the program remove the temporary files first. A signal that is
 * ignored, as under nohup, or that a command handles itself, is left alone. */
static void remove_on_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) != 0 || action.sa_handler != SIG_DFL)
            continue;
        action.sa_handler = remove_unfinished;
        action.sa_flags = (int)SA_RESETHAND;
        sigaction(numbers[i], &action, NULL);
    }
}

static void keep_errno(output_file *out, int cause) {
    if (out->status == SARD_OK)
        out->status =
            fail(&out->failure, SARD_IO_ERROR, "cannot write %s: %s", out->path, strerror(cause));
}

/* Keeps the outcome of a call on the temporary file. Its message ends with the cause, which gets
 * the same wording as for a pipe or device. */
static void keep_status(output_file *out, sard_status status, const sard_error *problem) {
    const char *cause = status == SARD_IO_ERROR ? strrchr(problem->message, ':') : NULL;
    if (cause)
        out->status = fail(&out->failure, status, "cannot write %s%s", out->path, cause);
    else if (status != SARD_OK)
        out->status = fail(&out->failure, status, "%s", problem->message);
}

static ssize_t append_to_temporary(void *cookie, const char *data, size_t size) {
    output_file *out = cookie;
    sard_error problem;
    if (out->status == SARD_OK)
        keep_status(out, temp_file_append(out->temporary, data, size, &problem), &problem);
    return out->status == SARD_OK ? (ssize_t)size : 0;
}

static FILE *open_temporary(output_file *out) {
    sard_error problem;
    remove_on_signals();
    keep_status(out, temp_file_create(out->path, &out->temporary, &problem), &problem);
    if (out->status != SARD_OK)
        return NULL;
    out->next = unfinished;
    unfinished = out;
    return fopencookie(out, "w", (cookie_io_functions_t){.write = append_to_temporary});
}

static FILE *open_directly(output_file *out) {
    int descriptor = open(out->path, O_WRONLY | O_CLOEXEC);
    FILE *stream = descriptor < 0 ? NULL : checked_stream_open(&out->direct, descriptor);
    if (!stream && descriptor >= 0)
        close(descriptor);
    return stream;
}

sard_status output_file_open(const char *path, output_file *out, sard_error *error) {
    *out = (output_file){.path = strdup(path)};
    if (!out->path)
        return OUT_OF_MEMORY(error);
    struct stat facts;
    bool is_special = stat(path, &facts) == 0 && !S_ISREG(facts.st_mode);
    out->stream = is_special ? open_directly(out) : open_temporary(out);
    if (out->stream)
        return SARD_OK;
    keep_errno(out, errno);
    return output_file_close(out, SARD_OK, error);
}

static void close_stream(output_file *out) {
    if (!out->stream)
        return;
    fclose(out->stream);
    out->stream = NULL;
    if (out->direct.cause != 0)
        keep_errno(out, out->direct.cause);
    if (!out->temporary && close(out->direct.descriptor) != 0)
        keep_errno(out, errno);
}

/* Closes the stream, applies `step` to the temporary file, and reports the first failure. */
static sard_status conclude(output_file *out, sard_status (*step)(temp_file *, sard_error *),
                            sard_error *error) {
    sard_error problem;
    close_stream(out);
    if (out->status == SARD_OK && out->temporary)
        keep_status(out, step(out->temporary, &problem), &problem);
    if (out->status != SARD_OK)
        *error = out->failure;
    return out->status;
}

sard_status output_file_finish(output_file *out, sard_error *error) {
    return conclude(out, temp_file_flush, error);
}

sard_status output_file_close(output_file *out, sard_status status, sard_error *error) {
    if (status == SARD_OK)
        status = conclude(out, temp_file_publish, error);
    close_stream(out);
    output_file *volatile *link = &unfinished;
    while (*link && *link != out)
        link = &(*link)->next;
    if (*link)
        *link = out->next;
    temp_file_destroy(out->temporary);
    free(out->path);
    *out = (output_file){0};
    return status;
}
