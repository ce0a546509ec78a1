/* Reporting a failure as an OrtStatus, of which NULL means success. */
#ifndef ONNXRUNTIME_STATUS_H
#define ONNXRUNTIME_STATUS_H

#include "base/memory.h"
#include "onnxruntime/api.h"

/* Neither gives NULL: without memory for the message, the status says that instead. */
OrtStatus *status_format(OrtErrorCode code, const char *format, ...) PRINTF_LIKE(2);
OrtStatus *status_memory(void);

/* NULL for SARD_OK. */
OrtStatus *status_of(sard_status status, const sard_error *error);

/* The other way round: releases the status, and gives `kind` with its message. */
sard_status status_take(OrtStatus *status, sard_status kind, sard_error *error);

/* Calls a library's code. An exception that it throws becomes a status. */
OrtStatus *status_catching(OrtStatus *(*function)(void *), void *argument);

#define status_invalid(...) status_format(ORT_INVALID_ARGUMENT, __VA_ARGS__)

/* Returns early with a status that is not NULL. */
#define CHECK(call)                                                                                \
    do {                                                                                           \
        OrtStatus *check_status = (call);                                                          \
        if (check_status)                                                                          \
            return check_status;                                                                   \
    } while (0)

/* Returns early, naming the function and the arguments, unless all those pointers are set. */
#define NEED(...)                                                                                  \
    CHECK(status_need(__func__, #__VA_ARGS__, (const void *[]){__VA_ARGS__},                       \
                      sizeof((const void *[]){__VA_ARGS__}) / sizeof(void *)))

/* NEED for an array, which may be NULL if it is empty. */
#define NEED_ARRAY(array, count)                                                                   \
    do {                                                                                           \
        if ((count) > 0)                                                                           \
            NEED(array);                                                                           \
    } while (0)

/* Declares `name`, which is a caller's path in UTF-8, or returns early. */
#define DECODE_PATH(name, given)                                                                   \
    char name##_buffer[PATH_BYTES];                                                                \
    const char *name = native_text(given, name##_buffer);                                          \
    if (!name)                                                                                     \
    return status_invalid("%s: the path is too long, or is not valid Unicode", __func__)

/* `names` are those of the pointers, with ", " between them. */
OrtStatus *status_need(const char *function, const char *names, const void *const *pointers,
                       size_t count);

#endif
