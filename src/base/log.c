#include "base/log.h"

#include <stdatomic.h>
#include <stdio.h>

/* A sequence lock keeps the function and its user together. Unlike a mutex, a reader cannot be
 * holding it when another thread forks. */
static atomic_uint version;
static _Atomic(sard_log_function *) sink;
static _Atomic(void *) sink_user;
static atomic_int threshold;

void sard_set_log(sard_log_function *function, void *user, sard_log_level level) {
    unsigned even;
    do
        even = version & ~1U;
    while (!atomic_compare_exchange_weak(&version, &even, even + 1));
    sink = function;
    sink_user = user;
    threshold = (int)level;
    version = even + 2;
}

static bool log_enabled(sard_log_level level) {
    return sink != NULL && (int)level >= threshold;
}

void log_message(sard_log_level level, const char *format, ...) {
    if (!log_enabled(level))
        return;
    sard_error raw, line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw.message, sizeof raw.message, format, arguments);
    va_end(arguments);
    error_write(&line, "%s", raw.message);

    sard_log_function *function;
    void *user;
    unsigned seen;
    do {
        seen = version;
        function = sink;
        user = sink_user;
    } while (seen % 2 != 0 || seen != version);
    if (function)
        function(user, level, line.message);
}
