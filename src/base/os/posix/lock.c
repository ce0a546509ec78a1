#include "base/os/lock.h"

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

void run_once(once_guard *guard, void (*function)(void)) {
    pthread_once(guard, function);
}
