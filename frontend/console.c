#include "frontend/console.h"

#include "base/os/machine.h"
#include "base/os/output.h"
#include "base/os/process.h"
#include "frontend/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static atomic_bool progress_is_drawn;
static checked_stream output;

void console_open(void) {
    process_survive_file_size_limit();
    checked_stream_replace_stdout(&output);
}

bool console_finish(void) {
    int cause = fflush(stdout) == 0 ? EIO : errno;
    if (!ferror(stdout))
        return true;
    console_line(stderr, "sard: cannot write to standard output: %s",
                 strerror(output.cause != 0 ? output.cause : cause));
    return false;
}

static void put_escaped(FILE *stream, const char *text) {
    for (const char *end = text + strlen(text); text < end;) {
        const char *start = text;
        int32_t code = utf8_next(&text, end);
        if (code >= 0x20 && (code < 0x7F || code > 0x9F))
            fwrite(start, 1, (size_t)(text - start), stream);
        else
            for (; start < text; start++)
                fprintf(stream, "\\x%02x", (uint8_t)*start);
    }
}

void console_line(FILE *stream, const char *format, ...) {
    char *line = NULL;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&line, format, values);
    va_end(values);
    console_progress_end();
    if (stream == stderr)
        fflush(stdout); /* keeps the order when both go to one file */
    output_lock(stream);
    put_escaped(stream, length < 0 ? "(out of memory)" : line);
    fputc('\n', stream);
    output_unlock(stream);
    if (length >= 0)
        free(line);
}

void console_progress(const char *activity, double fraction) {
    static const char bar[] = "########################";
    static double last_drawn;
    double now = clock_seconds();
    if (now - last_drawn < 0.1)
        return;
    last_drawn = now;
    if (!stderr_is_terminal())
        return;
    int width = (int)sizeof bar - 1;
    fprintf(stderr, "\r%s [%-*.*s] %3.0f%%", activity, width, (int)(fraction * width), bar,
            100 * fraction);
    fflush(stderr);
    progress_is_drawn = true;
}

void console_progress_end(void) {
    if (!progress_is_drawn)
        return;
    fputs("\r\x1b[K", stderr);
    fflush(stderr);
    progress_is_drawn = false;
}

int console_widen(int width, const char *text) {
    int length = (int)strnlen(text, 48);
    return length > width ? length : width;
}

size_text console_size(double bytes) {
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB"};
    size_t unit = 0;
    for (; bytes >= 1000 && unit + 1 < COUNT_OF(units); unit++)
        bytes /= 1000;
    size_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, bytes, units[unit]);
    return result;
}

double clock_seconds(void) {
    return (double)clock_nanoseconds() / 1e9;
}
