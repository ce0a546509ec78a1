#include "base/os/lock.h"

#include <time.h>

void mutex_init(mutex *lock) {
    pthread_mutex_init(lock, NULL);
}

void mutex_destroy(mutex *lock) {
    pthread_mutex_destroy(lock);
}

void mutex_lock(mutex *lock) {
    pthread_mutex_lock(lock);
}

void mutex_unlock(mutex *lock) {
    pthread_mutex_unlock(lock);
}

void rwlock_init(rwlock *lock) {
    pthread_rwlock_init(lock, NULL);
}

void rwlock_lock_shared(rwlock *lock) {
    pthread_rwlock_rdlock(lock);
}

void rwlock_unlock_shared(rwlock *lock) {
    pthread_rwlock_unlock(lock);
}

void rwlock_lock_exclusive(rwlock *lock) {
    pthread_rwlock_wrlock(lock);
}

void rwlock_unlock_exclusive(rwlock *lock) {
    pthread_rwlock_unlock(lock);
}

void condition_init(condition_variable *wake) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(wake, &attributes);
    pthread_condattr_destroy(&attributes);
}

void condition_destroy(condition_variable *wake) {
    pthread_cond_destroy(wake);
}

void condition_signal(condition_variable *wake) {
    pthread_cond_signal(wake);
}

void condition_broadcast(condition_variable *wake) {
    pthread_cond_broadcast(wake);
}

void condition_wait(condition_variable *wake, mutex *held) {
    pthread_cond_wait(wake, held);
}

bool condition_wait_until(condition_variable *wake, mutex *held, int64_t deadline) {
    struct timespec until = {.tv_sec = deadline / 1000000000, .tv_nsec = deadline % 1000000000};
    return pthread_cond_timedwait(wake, held, &until) == 0;
}

void run_once(once_guard *guard, void (*function)(void)) {
    pthread_once(guard, function);
}
