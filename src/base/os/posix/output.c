#include "base/os/output.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static ptrdiff_t write_all(void *user, const char *data, size_t size) {
    checked_stream *state = user;
    size_t done = 0;
    while (done < size && state->cause == 0) {
        ssize_t written = write((int)state->descriptor, data + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            state->cause = errno;
    }
    return (ptrdiff_t)done;
}

FILE *checked_stream_open(checked_stream *state, const char *path) {
    *state = (checked_stream){.descriptor = open(path, O_WRONLY | O_CLOEXEC)};
    if (state->descriptor < 0)
        return NULL;
    FILE *opened = output_open_function(write_all, state);
    if (!opened)
        close((int)state->descriptor);
    return opened;
}

void checked_stream_close(checked_stream *state, FILE *opened) {
    fclose(opened);
    if (close((int)state->descriptor) != 0 && state->cause == 0)
        state->cause = errno;
}

void checked_stream_replace_stdout(checked_stream *state) {
    /* If standard output is closed, the next file to be opened takes its descriptor. */
    bool is_open = fcntl(STDOUT_FILENO, F_GETFD) != -1;
    *state = (checked_stream){.descriptor = is_open ? STDOUT_FILENO : -1};
#if defined(__GLIBC__) || defined(__APPLE__) /* musl's stdout is a constant */
    FILE *opened = output_open_function(write_all, state);
    if (!opened)
        return;
    if (isatty(STDOUT_FILENO))
        setvbuf(opened, NULL, _IOLBF, 0);
    stdout = opened;
#endif
}

bool stderr_is_terminal(void) {
    return isatty(STDERR_FILENO);
}

void output_lock(FILE *opened) {
    flockfile(opened);
}

void output_unlock(FILE *opened) {
    funlockfile(opened);
}
