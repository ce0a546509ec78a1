#include "base/error.h"

#include "base/text.h"

/* Names come from files, so a message must not carry their control characters to a log. */
static void make_printable(char *message) {
    for (; *message; message++)
        if ((unsigned char)*message < ' ' || *message == 0x7f)
            *message = '?';
}

void error_write(sard_error *error, const char *format, ...) {
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    number_format_list(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    make_printable(error->message);
}

void error_prefix(sard_error *error, const char *format, ...) {
    if (!error)
        return;
    char prefix[320];
    va_list arguments;
    va_start(arguments, format);
    number_format_list(prefix, sizeof prefix, format, arguments);
    va_end(arguments);
    sard_error cause = *error;
    error_write(error, "%s: %s", prefix, cause.message);
}
