#include "frontend/files.h"

#include "frontend/failure.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A pipe or device has no size to check beforehand, and may never end. */
static const size_t stream_limit = (size_t)1 << 30;

static sard_status read_stream(FILE *stream, file_contents *result, sard_error *error) {
    struct stat facts;
    bool is_regular = fstat(fileno(stream), &facts) == 0 && S_ISREG(facts.st_mode);
    for (size_t capacity = is_regular ? (size_t)facts.st_size + 1 : 1 << 16;; capacity *= 2) {
        if (!is_regular && capacity > stream_limit)
            return FAIL(error, SARD_UNSUPPORTED, "a pipe may hold up to 1 GiB; use a file");
        uint8_t *grown = realloc(result->data, capacity);
        if (!grown)
            return OUT_OF_MEMORY(error);
        result->data = grown;
        result->size += fread(grown + result->size, 1, capacity - result->size, stream);
        if (ferror(stream))
            return FAIL(error, SARD_IO_ERROR, "%s", strerror(errno));
        if (result->size < capacity)
            return result->size > 0 ? SARD_OK : FAIL(error, SARD_INVALID_FILE, "the file is empty");
    }
}

sard_status file_read_all(const char *path, file_contents *result, sard_error *error) {
    *result = (file_contents){0};
    FILE *stream = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (!stream) {
        sard_status status = errno == ENOENT ? SARD_FILE_NOT_FOUND : SARD_IO_ERROR;
        failure_set(error, "%s", strerror(errno));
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
        return FAIL(error, SARD_INVALID_ARGUMENT,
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
    return FAIL(error, SARD_IO_ERROR, "cannot create the folder %s: %s", path, strerror(cause));
}

static const char *volatile unfinished_path;

static void remove_unfinished(int number) {
    if (unfinished_path)
        unlink(unfinished_path);
    raise(number);
}

/* Makes the signals that end the program remove the temporary file first. A signal that is ignored,
 * as under nohup, or that a command handles itself, is left alone. */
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

/* Returns the descriptor of a new file beside the target, or -1 with errno set. */
static int open_temporary(output_file *file, mode_t mode) {
    const char *slash = strrchr(file->path, '/');
    int folder_length = slash ? (int)(slash - file->path) + 1 : 0;
    char *name = NULL;
    if (asprintf(&name, "%.*s.sard-XXXXXX", folder_length, file->path) < 0)
        return -1;
    remove_on_signals();
    int descriptor = mkstemp(name);
    if (descriptor < 0) {
        free(name);
        return -1;
    }
    unfinished_path = file->temporary_path = name;
    fchmod(descriptor, mode); /* may fail, as some file systems have no modes */
    return descriptor;
}

static mode_t new_file_mode(void) {
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static sard_status cannot_write(const char *path, int cause, sard_error *error) {
    return FAIL(error, SARD_IO_ERROR, "cannot write %s: %s", path, strerror(cause));
}

sard_status output_file_open(const char *path, output_file *file, sard_error *error) {
    struct stat facts;
    bool exists = stat(path, &facts) == 0;
    bool is_regular = exists && S_ISREG(facts.st_mode);
    /* Resolving a link replaces the file that it names, and keeps the link. */
    *file = (output_file){.path = is_regular ? realpath(path, NULL) : strdup(path)};
    if (!file->path)
        return cannot_write(path, errno, error);
    int descriptor = exists && !is_regular
                         ? open(path, O_WRONLY | O_CLOEXEC)
                         : open_temporary(file, exists ? facts.st_mode & 0777 : new_file_mode());
    file->stream = descriptor < 0 ? NULL : checked_stream_open(&file->writes, descriptor);
    if (file->stream)
        return SARD_OK;
    sard_status status = cannot_write(path, errno, error);
    if (descriptor >= 0)
        close(descriptor);
    return output_file_close(file, status, error);
}

/* Returns the errno of the first failure since the stream was opened, or 0. */
static int close_stream(output_file *file, bool must_reach_disk) {
    fclose(file->stream);
    int cause = file->writes.cause;
    if (cause == 0 && must_reach_disk && fsync(file->writes.descriptor) != 0)
        cause = errno;
    if (close(file->writes.descriptor) != 0 && cause == 0)
        cause = errno;
    return cause;
}

sard_status output_file_close(output_file *file, sard_status status, sard_error *error) {
    int cause = file->stream ? close_stream(file, status == SARD_OK && file->temporary_path) : 0;
    if (cause != 0 && status == SARD_OK)
        status = cannot_write(file->path, cause, error);
    if (file->temporary_path) {
        if (status == SARD_OK && rename(file->temporary_path, file->path) != 0)
            status = cannot_write(file->path, errno, error);
        if (status != SARD_OK)
            unlink(file->temporary_path);
        unfinished_path = NULL;
    }
    free(file->temporary_path);
    free(file->path);
    *file = (output_file){0};
    return status;
}
