#include "base/os/output.h"

#include <stdlib.h>

typedef struct sink {
    output_function *function;
    void *user;
} sink;

static int write_to_sink(void *cookie, const char *data, int size) {
    const sink *target = cookie;
    return target->function(target->user, data, (size_t)size) == size ? size : -1;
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
    FILE *opened = funopen(target, NULL, write_to_sink, NULL, close_sink);
    if (!opened)
        free(target);
    return opened;
}
