/* The command's output streams: the console, pipes and devices. */
#ifndef BASE_OS_OUTPUT_H
#define BASE_OS_OUTPUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Returns a stream that passes its bytes to a function, or NULL. The function returns how many it
 * took, and fewer than `size` is a failure. On Windows, no other library can use such a stream,
 * nor one from open_memstream. */
typedef ptrdiff_t output_function(void *user, const char *data, size_t size);
FILE *output_open_function(output_function *function, void *user);

/* The state of a stream that remembers why it failed, and writes nothing after that. A plain FILE
 * remembers only that a write failed, and errno has usually changed by the time that the stream is
 * checked. It must outlive the stream. */
typedef struct checked_stream {
    intptr_t descriptor;
    int cause; /* the errno of the first failure, or 0 */
} checked_stream;

/* Opens a pipe or device that exists. Returns NULL with errno set on failure. */
FILE *checked_stream_open(checked_stream *state, const char *path);
void checked_stream_close(checked_stream *state, FILE *opened);

/* Does nothing where the C library's stdout cannot be replaced. */
void checked_stream_replace_stdout(checked_stream *state);

bool stderr_is_terminal(void);

/* Between these calls, no other thread writes to the stream. */
void output_lock(FILE *opened);
void output_unlock(FILE *opened);

#endif
