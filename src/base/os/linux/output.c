#include "base/os/output.h"

#ifdef __GLIBC__
FILE *output_open_function(output_function *function, void *user) {
    return fopencookie(user, "w", (cookie_io_functions_t){.write = function});
}
#else
#include <stdlib.h>

typedef struct sink {
    output_function *function;
    void *user;
} sink;

/* musl takes only a negative count for a failure, and glibc only a short one. */
static ssize_t write_to_sink(void *cookie, const char *data, size_t size) {
    const sink *target = cookie;
    return target->function(target->user, data, size) == (ssize_t)size ? (ssize_t)size : -1;
}

static int close_sink(void *cookie) {
    free(cookie);
    return 0;
}

FILE *output_open_function(output_function *function, void *user) {
    sink *target = malloc(sizeof *target);
    if (!target)
        return NULL;
    *target = (sink){.function = function, .user = user};
    cookie_io_functions_t functions = {.write = write_to_sink, .close = close_sink};
    FILE *opened = fopencookie(target, "w", functions);
    if (!opened)
        free(target);
    return opened;
}
#endif
