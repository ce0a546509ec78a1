/* The process's one log callback, set by sard_set_log. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include "base/error.h"

void log_message(sard_log_level level, const char *format, ...) PRINTF_LIKE(2);

#endif
