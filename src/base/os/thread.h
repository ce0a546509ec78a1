/* Starting threads, and preparing for a fork. A new thread has at least THREAD_STACK_BYTES. */
#ifndef BASE_OS_THREAD_H
#define BASE_OS_THREAD_H

#include <stdbool.h>
#include <stdint.h>

/* It is glibc's usual size. Other C libraries give as little as 128 KiB. */
#define THREAD_STACK_BYTES (8 << 20)

/* Starts a detached thread that takes no signals. Returns false if the system refuses. */
bool thread_start(void *(*function)(void *), void *argument);

typedef uintptr_t thread_handle;

/* Starts a thread that must be joined. Returns 0, or the errno that says why the system refused. */
int thread_create(thread_handle *result, void *(*function)(void *), void *argument);
void thread_join(thread_handle started);

void thread_sleep(int milliseconds);

/* Offers the processor to another thread. */
void thread_yield(void);

/* Registers functions that every fork calls, as pthread_atfork does. Each may be NULL. */
void on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

#endif
