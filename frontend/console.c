#include "frontend/console.h"

#include "frontend/checked_stream.h"
#include "frontend/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static atomic_bool progress_is_drawn;
static checked_stream output;

void console_open(void) {
    signal(SIGXFSZ, SIG_IGN); /* makes a file size limit an ordinary write error */
    /* If standard output is closed, the next file to be opened takes its descriptor. */
    bool is_open = fcntl(STDOUT_FILENO, F_GETFD) != -1;
    FILE *stream = checked_stream_open(&output, is_open ? STDOUT_FILENO : -1);
    if (!stream)
        return;
    if (isatty(STDOUT_FILENO))
        setvbuf(stream, NULL, _IOLBF, 0);
    stdout = stream;
}

bool console_finish(void) {
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    console_line(stderr, "sard: cannot write to standard output: %s",
                 strerror(output.cause != 0 ? output.cause : errno));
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
    flockfile(stream);
    put_escaped(stream, length < 0 ? "(out of memory)" : line);
    fputc('\n', stream);
    funlockfile(stream);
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
    if (!isatty(STDERR_FILENO))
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
    for (; bytes >= 1000 && unit + 1 < sizeof units / sizeof *units; unit++)
        bytes /= 1000;
    size_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, bytes, units[unit]);
    return result;
}

double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}
