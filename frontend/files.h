/* Reading whole files, and writing files that appear complete or not at all. */
#ifndef FRONTEND_FILES_H
#define FRONTEND_FILES_H

#include "frontend/checked_stream.h"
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
 * the program removes it. Only one output file may be open at a time, and the struct must not be
 * copied. Writers need not check the stream: output_file_close reports the first failure. */
typedef struct output_file {
    FILE *stream;
    checked_stream writes;
    char *path;
    char *temporary_path; /* NULL for a device or pipe, which is written directly */
} output_file;

sard_status output_file_open(const char *path, output_file *file, sard_error *error);

/* Publishes the file if `status` is SARD_OK, and otherwise discards it and returns `status`.
 * Accepts a zeroed file. */
sard_status output_file_close(output_file *file, sard_status status, sard_error *error);

#endif
