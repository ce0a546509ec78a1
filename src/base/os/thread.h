/* Starting threads, and preparing for a fork. */
#ifndef BASE_OS_THREAD_H
#define BASE_OS_THREAD_H

#include <stdbool.h>

/* Starts a detached thread that takes no signals. Returns false if the system refuses. */
bool thread_start(void *(*function)(void *), void *argument);

void thread_sleep(int milliseconds);

/* Offers the processor to another thread. */
void thread_yield(void);

/* Registers functions that every fork calls, as pthread_atfork does. Each may be NULL. */
void on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

#endif
