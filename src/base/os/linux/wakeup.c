#include "base/os/wakeup.h"

#include <sys/eventfd.h>
#include <unistd.h>

int wakeup_create(void) {
    return eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
}

void wakeup_destroy(int descriptor) {
    close(descriptor);
}

void wakeup_signal(int descriptor) {
    eventfd_write(descriptor, 1);
}

void wakeup_clear(int descriptor) {
    eventfd_t signals;
    eventfd_read(descriptor, &signals);
}
