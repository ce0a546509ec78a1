#include "base/log.h"

#include "base/os/lock.h"
#include "base/os/thread.h"
#include "base/text.h"

#include <stdatomic.h>

/* A sequence lock keeps the function and its user together. Unlike a mutex, a reader cannot be
 * holding it when another thread forks. */
static atomic_uint version;
static _Atomic(sard_log_function *) sink;
static _Atomic(void *) sink_user;
static atomic_int threshold;
static mutex writing = MUTEX_INITIALIZER;

static void start_writing(void) {
    mutex_lock(&writing);
}

static void end_writing(void) {
    mutex_unlock(&writing);
}

/* A fork waits for sard_set_log to end. Otherwise the child could inherit a held lock. */
__attribute__((constructor)) static void watch_forks(void) {
    on_fork(start_writing, end_writing, end_writing);
}

void sard_set_log(sard_log_function *function, void *user, sard_log_level level) {
    start_writing();
    version++;
    sink = function;
    sink_user = user;
    threshold = (int)level;
    version++;
    end_writing();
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
    number_format_list(raw.message, sizeof raw.message, format, arguments);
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
