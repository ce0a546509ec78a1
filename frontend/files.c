#include "frontend/files.h"

#include "base/os/path.h"
#include "base/os/process.h"
#include "base/os/temp_file.h"
#include "frontend/failure.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A pipe or device has no size to check beforehand, and may never end. */
static const size_t stream_limit = (size_t)1 << 30;

static sard_status read_stream(FILE *stream, file_contents *result, sard_error *error) {
    path_facts facts = path_examine_stream(stream);
    bool is_regular = facts.kind == PATH_FILE;
    for (size_t capacity = is_regular ? (size_t)facts.size + 1 : 1 << 16;; capacity *= 2) {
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
    path_facts target = path_examine(output);
    if (input && target.kind == PATH_FILE && path_facts_same_file(target, path_examine(input)))
        return fail(error, SARD_INVALID_ARGUMENT,
                    "%s is an input of this command, so it will not be overwritten", output);
    return SARD_OK;
}

sard_status folder_create(const char *path, sard_error *error) {
    if (path_create_folder(path))
        return SARD_OK;
    return fail(error, SARD_IO_ERROR, "cannot create the folder %s: %s", path, strerror(errno));
}

static output_file *volatile unfinished;

/* Most file systems let a temporary file have no name, and then there is nothing to remove. */
static void remove_unfinished(void) {
    for (const output_file *entry = unfinished; entry; entry = entry->next)
        path_remove(temp_file_path(entry->temporary));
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

static ptrdiff_t append_to_temporary(void *user, const char *data, size_t size) {
    output_file *out = user;
    sard_error problem;
    if (out->status == SARD_OK)
        keep_status(out, temp_file_append(out->temporary, data, size, &problem), &problem);
    return out->status == SARD_OK ? (ptrdiff_t)size : 0;
}

static FILE *open_temporary(output_file *out) {
    sard_error problem;
    process_on_fatal_signal(remove_unfinished);
    keep_status(out, temp_file_create(out->path, &out->temporary, &problem), &problem);
    if (out->status != SARD_OK)
        return NULL;
    out->next = unfinished;
    unfinished = out;
    return output_open_function(append_to_temporary, out);
}

sard_status output_file_open(const char *path, output_file *out, sard_error *error) {
    *out = (output_file){.path = strdup(path)};
    if (!out->path)
        return OUT_OF_MEMORY(error);
    path_kind kind = path_examine(path).kind;
    out->stream = kind == PATH_MISSING || kind == PATH_FILE
                      ? open_temporary(out)
                      : checked_stream_open(&out->direct, path);
    if (out->stream)
        return SARD_OK;
    keep_errno(out, errno);
    return output_file_close(out, SARD_OK, error);
}

static void close_stream(output_file *out) {
    if (!out->stream)
        return;
    if (out->temporary)
        fclose(out->stream);
    else
        checked_stream_close(&out->direct, out->stream);
    out->stream = NULL;
    if (out->direct.cause != 0)
        keep_errno(out, out->direct.cause);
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
