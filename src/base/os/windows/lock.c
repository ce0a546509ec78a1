#include "base/os/lock.h"

#include "base/checked.h"
#include "base/os/machine.h"
#include "base/os/windows/win32.h"

_Static_assert(sizeof(mutex) == sizeof(SRWLOCK) && sizeof(mutex) == sizeof(CONDITION_VARIABLE) &&
                   sizeof(mutex) == sizeof(INIT_ONCE),
               "lock.h has their sizes");

void mutex_init(mutex *lock) {
    InitializeSRWLock((SRWLOCK *)lock);
}

void mutex_destroy(mutex *lock) {
    (void)lock;
}

void mutex_lock(mutex *lock) {
    AcquireSRWLockExclusive((SRWLOCK *)lock);
}

void mutex_unlock(mutex *lock) {
    ReleaseSRWLockExclusive((SRWLOCK *)lock);
}

void rwlock_init(rwlock *lock) {
    mutex_init(lock);
}

void rwlock_lock_shared(rwlock *lock) {
    AcquireSRWLockShared((SRWLOCK *)lock);
}

void rwlock_unlock_shared(rwlock *lock) {
    ReleaseSRWLockShared((SRWLOCK *)lock);
}

void rwlock_lock_exclusive(rwlock *lock) {
    mutex_lock(lock);
}

void rwlock_unlock_exclusive(rwlock *lock) {
    mutex_unlock(lock);
}

void condition_init(condition_variable *wake) {
    InitializeConditionVariable((CONDITION_VARIABLE *)wake);
}

void condition_destroy(condition_variable *wake) {
    (void)wake;
}

void condition_signal(condition_variable *wake) {
    WakeConditionVariable((CONDITION_VARIABLE *)wake);
}

void condition_broadcast(condition_variable *wake) {
    WakeAllConditionVariable((CONDITION_VARIABLE *)wake);
}

void condition_wait(condition_variable *wake, mutex *held) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)wake, (SRWLOCK *)held, INFINITE, 0);
}

/* Windows counts a wait in ticks of another clock, so it may end a little early. */
bool condition_wait_until(condition_variable *wake, mutex *held, int64_t deadline) {
    int64_t left = deadline - clock_nanoseconds();
    if (left <= 0)
        return false;
    DWORD milliseconds = (DWORD)min_i64((left - 1) / 1000000 + 1, INT32_MAX);
    SleepConditionVariableSRW((CONDITION_VARIABLE *)wake, (SRWLOCK *)held, milliseconds, 0);
    return clock_nanoseconds() < deadline;
}

static BOOL CALLBACK call_once(INIT_ONCE *guard, void *function, void **result) {
    (void)guard, (void)result;
    ((void (*)(void))function)();
    return TRUE;
}

void run_once(once_guard *guard, void (*function)(void)) {
    InitOnceExecuteOnce((INIT_ONCE *)guard, call_once, (void *)function, NULL);
}
