/* A descriptor that any thread can make readable, to wake an event loop that watches it. */
#ifndef BASE_OS_WAKEUP_H
#define BASE_OS_WAKEUP_H

/* Returns -1 with errno set on failure. */
int wakeup_create(void);
void wakeup_destroy(int descriptor);

/* Neither of these blocks. One wakeup_clear undoes any number of signals. */
void wakeup_signal(int descriptor);
void wakeup_clear(int descriptor);

#endif
