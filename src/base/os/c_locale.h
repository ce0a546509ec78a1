/* Makes the C library read and write numbers as in the "C" locale, on the calling thread alone. */
#ifndef BASE_OS_C_LOCALE_H
#define BASE_OS_C_LOCALE_H

/* Returns the thread's previous locale, to be passed to c_locale_leave. */
void *c_locale_enter(void);
void c_locale_leave(void *previous);

#endif
