#include "base/os/output.h"

#include "base/os/windows/win32.h"

#include <errno.h>

FILE *output_open_function(output_function *function, void *user) {
    return windows_open_function(function, user);
}

static ptrdiff_t write_all(void *user, const char *data, size_t size) {
    checked_stream *state = user;
    size_t done = 0;
    for (DWORD written = 0; done < size && state->cause == 0; done += written)
        if (!WriteFile(handle_of(state->descriptor), data + done, transfer_size(size - done),
                       &written, NULL)) {
            win32_fail();
            state->cause = errno;
        }
    return (ptrdiff_t)done;
}

FILE *checked_stream_open(checked_stream *state, const char *path) {
    *state = (checked_stream){.descriptor =
                                  win32_open(path, GENERIC_WRITE, SHARE_ALL, OPEN_EXISTING, 0)};
    if (state->descriptor < 0)
        return NULL;
    FILE *opened = output_open_function(write_all, state);
    if (!opened)
        disk_close(state->descriptor);
    return opened;
}

void checked_stream_close(checked_stream *state, FILE *opened) {
    fclose(opened);
    disk_close(state->descriptor);
}

void checked_stream_replace_stdout(checked_stream *state) {
    *state = (checked_stream){.descriptor = -1};
}

/* _isatty is also true of NUL. */
bool stderr_is_terminal(void) {
    return GetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), &(DWORD){0});
}

void output_lock(FILE *opened) {
    _lock_file(opened);
}

void output_unlock(FILE *opened) {
    _unlock_file(opened);
}
