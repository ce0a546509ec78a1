#include "onnxruntime/logger.h"

#include "base/log.h"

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

static void write_to(const logger *log, int level, const char *location, const char *message) {
    static const char letters[] = "VIWEF";
    if (level < log->level)
        return;
    if (log->function)
        log->function(log->user, (OrtLoggingLevel)level, "sard", log->id, location, message);
    else
        fprintf(stderr, "[%c:sard:%s] %s\n", letters[level], log->id, message);
}

static void write_message(void *unused, sard_log_level level, const char *message) {
    (void)unused;
    if (current)
        write_to(current, (int)level, "", message);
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

static void write_to_sards_log(void *user, OrtLoggingLevel level, const char *category,
                               const char *id, const char *location, const char *message) {
    (void)user, (void)category, (void)id, (void)location;
    log_message(level < ORT_LOGGING_LEVEL_WARNING ? (sard_log_level)level : SARD_LOG_WARNING, "%s",
                message);
}

const logger *logger_current(void) {
    static const logger sards = {.function = write_to_sards_log};
    return current ? current : &sards;
}

OrtStatus *Logger_LogMessage(const OrtLogger *log, OrtLoggingLevel level, const char *message,
                             const ORTCHAR_T *path, int line, const char *function) {
    NEED(log, message, path, function);
    DECODE_PATH(decoded, path);
    CHECK(logger_check_level((int)level, ORT_LOGGING_LEVEL_VERBOSE));
    sard_error location;
    error_write(&location, "%s:%d %s", decoded, line, function);
    write_to((const logger *)log, (int)level, location.message, message);
    return NULL;
}

OrtStatus *Logger_GetLoggingSeverityLevel(const OrtLogger *log, OrtLoggingLevel *result) {
    NEED(log, result);
    *result = (OrtLoggingLevel)((const logger *)log)->level;
    return NULL;
}
