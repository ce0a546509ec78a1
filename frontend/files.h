/* Reading whole files, and writing files that appear complete or not at all. */
#ifndef FRONTEND_FILES_H
#define FRONTEND_FILES_H

#include "base/os/output.h"
#include "sard.h"

#include <stdbool.h>
#include <stdio.h>

typedef struct file_contents {
    uint8_t *data; /* the caller frees it */
    size_t size;
} file_contents;

/* Reads a file or a pipe; "-" is standard input. The message leaves out the path, so that the
 * caller can name it once for reading and parsing alike. */
sard_status file_read_all(const char *path, file_contents *result, sard_error *error);

/* Compares without regard to case. `extension` includes the dot. */
bool path_has_extension(const char *path, const char *extension);

/* Fails when writing `output` would replace the file at `input`, which may be NULL. */
sard_status path_protect(const char *output, const char *input, sard_error *error);

/* Creates a folder and its missing parents. */
sard_status folder_create(const char *path, sard_error *error);

/* Data goes to a temporary file, which replaces the target once it is whole. A signal that ends
 * the program removes it. Use output files from one thread, and do not copy the struct. Writers
 * need not check the stream, because the functions below report the first failure. */
typedef struct output_file {
    FILE *stream;
    char *path;
    struct temp_file *temporary; /* NULL for a device or pipe */
    checked_stream direct;       /* writes to a device or pipe */
    sard_status status;          /* of the first failure */
    sard_error failure;
    struct output_file *next; /* in the list of files that a signal removes */
} output_file;

sard_status output_file_open(const char *path, output_file *out, sard_error *error);

/* Ends the writing and waits until the data is on the disk, but leaves the target as it is. Only
 * files that should be published together need this call. */
sard_status output_file_finish(output_file *out, sard_error *error);

/* Publishes the file if `status` is SARD_OK, and otherwise discards it and returns `status`.
 * Accepts a zeroed file. */
sard_status output_file_close(output_file *out, sard_status status, sard_error *error);

#endif
