#include "frontend/failure.h"

#include <stdarg.h>
#include <stdio.h>

void failure_set(sard_error *error, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(error->message, sizeof error->message, format, values);
    va_end(values);
}

void failure_prefix(sard_error *error, const char *format, ...) {
    /* The context gets half the room, so that a long path cannot push out the cause. */
    char context[sizeof error->message / 2];
    va_list values;
    va_start(values, format);
    vsnprintf(context, sizeof context, format, values);
    va_end(values);
    sard_error cause = *error;
    failure_set(error, "%s: %s", context, cause.message);
}

void failure_append(sard_error *error, const char *advice) {
    sard_error cause = *error;
    failure_set(error, "%s; %s", cause.message, advice);
}
