#include "base/os/machine.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int64_t clock_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

const char *environment_text(const char *name) {
    const char *setting = getenv(name);
    return setting && *setting ? setting : NULL;
}

int64_t process_id(void) {
    return getpid();
}
