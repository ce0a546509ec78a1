#include "frontend/checked_stream.h"

#include <errno.h>
#include <unistd.h>

static ssize_t write_all(void *cookie, const char *data, size_t size) {
    checked_stream *state = cookie;
    size_t done = 0;
    while (done < size && state->cause == 0) {
        ssize_t written = write(state->descriptor, data + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            state->cause = errno;
    }
    return (ssize_t)done;
}

FILE *checked_stream_open(checked_stream *state, int descriptor) {
    *state = (checked_stream){.descriptor = descriptor};
    return fopencookie(state, "w", (cookie_io_functions_t){.write = write_all});
}
