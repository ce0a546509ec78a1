/* Locks, condition variables, and initialisation that happens once. These objects lie inside their
 * users' structs and may not be copied. Only this header of os/ includes one of the system's, for
 * their sizes and initial values. */
#ifndef BASE_OS_LOCK_H
#define BASE_OS_LOCK_H

#include <stdbool.h>
#include <stdint.h>

#ifdef _WIN32
/* Each of these is one pointer there, which starts as NULL. */
typedef struct {
    void *state;
} mutex, rwlock, condition_variable, once_guard;
#define MUTEX_INITIALIZER                                                                          \
    { 0 }
#define ONCE_INITIALIZER                                                                           \
    { 0 }
#else
#include <pthread.h>
typedef pthread_mutex_t mutex;
typedef pthread_rwlock_t rwlock;
typedef pthread_cond_t condition_variable;
typedef pthread_once_t once_guard;
#define MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define ONCE_INITIALIZER PTHREAD_ONCE_INIT
#endif

/* A mutex is not recursive. A static one starts from MUTEX_INITIALIZER, in place of mutex_init. */
void mutex_init(mutex *lock);
void mutex_destroy(mutex *lock);
void mutex_lock(mutex *lock);
void mutex_unlock(mutex *lock);

void rwlock_init(rwlock *lock);
void rwlock_lock_shared(rwlock *lock);
void rwlock_unlock_shared(rwlock *lock);
void rwlock_lock_exclusive(rwlock *lock);
void rwlock_unlock_exclusive(rwlock *lock);

void condition_init(condition_variable *wake);
void condition_destroy(condition_variable *wake);
void condition_signal(condition_variable *wake);
void condition_broadcast(condition_variable *wake);

/* A wait may end without a signal. condition_wait_until returns false once clock_nanoseconds has
 * reached `deadline`. */
void condition_wait(condition_variable *wake, mutex *held);
bool condition_wait_until(condition_variable *wake, mutex *held, int64_t deadline);

/* The first call with a guard runs the function, and the others wait until it has returned. */
void run_once(once_guard *guard, void (*function)(void));

#endif
