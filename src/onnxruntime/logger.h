/* Where the library's messages go. Sard logs on the thread that called it, so each thread has a
 * current logger, which is that of the session or run that it is working for. */
#ifndef ONNXRUNTIME_LOGGER_H
#define ONNXRUNTIME_LOGGER_H

#include "onnxruntime/status.h"

#define LOG_LEVEL_UNSET (-1)

typedef struct logger {
    OrtLoggingFunction function; /* NULL for standard error */
    void *user;
    int level;
    char id[128];
} logger;

/* A longer id is cut short. Accepts NULL. */
void logger_set_id(logger *log, const char *id);

/* `lowest` is LOG_LEVEL_UNSET where that is allowed. */
OrtStatus *logger_check_level(int level, int lowest);

/* Makes `log`, which may be NULL, this thread's logger. Returns the one to go back to. */
const logger *logger_use(const logger *log);

/* An OrtLogger is a logger. This gives the thread's, or one that leads to sard_set_log's function
 * if the call did not come through the C ABI. */
const logger *logger_current(void);

#endif
