/* Threads of the library's own. */
#ifndef BASE_OS_THREAD_H
#define BASE_OS_THREAD_H

#include <stdbool.h>

/* Starts a detached thread that takes no signals. Returns false if the system refuses. */
bool thread_start(void *(*function)(void *), void *argument);

void thread_sleep(int milliseconds);

#endif
