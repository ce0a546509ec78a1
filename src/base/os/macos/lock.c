#include "base/os/lock.h"

#include "base/os/machine.h"

void condition_init(condition_variable *wake) {
    pthread_cond_init(wake, NULL);
}

/* A condition variable cannot have the monotonic clock here, but it can wait for a length of time.
 */
bool condition_wait_until(condition_variable *wake, mutex *held, int64_t deadline) {
    int64_t left = deadline - clock_nanoseconds();
    if (left <= 0)
        return false;
    struct timespec length = {.tv_sec = left / 1000000000, .tv_nsec = left % 1000000000};
    pthread_cond_timedwait_relative_np(wake, held, &length);
    return clock_nanoseconds() < deadline;
}
