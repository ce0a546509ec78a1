#include "base/os/thread.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

static int create(pthread_t *thread, void *(*function)(void *), void *argument) {
    pthread_attr_t attributes;
    size_t usual = 0;
    int cause = pthread_attr_init(&attributes);
    if (cause != 0)
        return cause;
    pthread_attr_getstacksize(&attributes, &usual);
    if (usual < THREAD_STACK_BYTES)
        pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    cause = pthread_create(thread, &attributes, function, argument);
    pthread_attr_destroy(&attributes);
    return cause;
}

bool thread_start(void *(*function)(void *), void *argument) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    bool has_started = create(&thread, function, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (has_started)
        pthread_detach(thread);
    return has_started;
}

int thread_create(thread_handle *result, void *(*function)(void *), void *argument) {
    pthread_t thread;
    int cause = create(&thread, function, argument);
    if (cause == 0)
        *result = (thread_handle)thread;
    return cause;
}

void thread_join(thread_handle started) {
    pthread_join((pthread_t)started, NULL);
}

void thread_sleep(int milliseconds) {
    nanosleep(&(struct timespec){.tv_sec = milliseconds / 1000,
                                 .tv_nsec = milliseconds % 1000 * 1000000L},
              NULL);
}

void thread_yield(void) {
    sched_yield();
}

void on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    pthread_atfork(before, in_parent, in_child);
}
