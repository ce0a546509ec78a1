#include "onnxruntime/logger.h"

#include <stdatomic.h>
#include <stdio.h>

static _Thread_local const logger *current;

/* Sard formats only the messages that some logger has asked for. */
static atomic_int threshold = SARD_LOG_WARNING + 1;

void logger_set_id(logger *log, const char *id) {
    snprintf(log->id, sizeof log->id, "%s", id ? id : "");
}

OrtStatus *logger_check_level(int level, int lowest) {
    if (level < lowest || level > ORT_LOGGING_LEVEL_FATAL)
        return status_invalid("the log severity is from %d to %d, not %d", lowest,
                              ORT_LOGGING_LEVEL_FATAL, level);
    return NULL;
}

static void write_message(void *unused, sard_log_level level, const char *message) {
    (void)unused;
    const logger *log = current;
    if (!log || (int)level < log->level)
        return;
    if (log->function)
        log->function(log->user, (OrtLoggingLevel)level, "sard", log->id, "", message);
    else
        fprintf(stderr, "[%c:sard:%s] %s\n", "VIW"[level], log -> id, message);
}

static void lower_threshold(int level) {
    int known = threshold;
    while (level < known && !atomic_compare_exchange_weak(&threshold, &known, level)) {
    }
    /* If another thread lowers it meanwhile, this call must not be the last one. */
    do {
        known = threshold;
        sard_set_log(write_message, NULL, (sard_log_level)known);
    } while (known != threshold);
}

const logger *logger_use(const logger *log) {
    if (log && log->level < threshold)
        lower_threshold(log->level);
    const logger *earlier = current;
    current = log;
    return earlier;
}
