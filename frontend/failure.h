/* The command's code fails as the library does: with a status, and a message in a sard_error. */
#ifndef FRONTEND_FAILURE_H
#define FRONTEND_FAILURE_H

#include "sard.h"

#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))

void failure_set(sard_error *error, const char *format, ...) PRINTF_LIKE(2);

/* Puts "CONTEXT: " before the message. */
void failure_prefix(sard_error *error, const char *format, ...) PRINTF_LIKE(2);

/* Puts "; ADVICE" after the message. */
void failure_append(sard_error *error, const char *advice);

/* These are macros so that a static analyser sees which status they give. */
#define FAIL(error, status, ...) (failure_set(error, __VA_ARGS__), (status))
#define OUT_OF_MEMORY(error) FAIL(error, SARD_OUT_OF_MEMORY, "out of memory")

/* Returns from the calling function when `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        sard_status tried = (call);                                                                \
        if (tried != SARD_OK)                                                                      \
            return tried;                                                                          \
    } while (0)

#endif
