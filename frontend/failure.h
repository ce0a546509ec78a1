/* The command and the server fail as the library does, with a status and a sard_error. */
#ifndef FRONTEND_FAILURE_H
#define FRONTEND_FAILURE_H

#include "base/error.h"

/* For malloc and other libraries. fail_memory describes only the library's own allocator. */
#define OUT_OF_MEMORY(error) fail(error, SARD_OUT_OF_MEMORY, "out of memory")

/* Puts "; ADVICE" after the message. */
static inline void error_advise(sard_error *error, const char *advice) {
    sard_error cause = *error;
    error_write(error, "%s; %s", cause.message, advice);
}

#endif
