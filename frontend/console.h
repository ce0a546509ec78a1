/* Terminal output. Names from models, labels and paths may hold any bytes, so every line goes
 * through console_line, which shows control characters as escapes. */
#ifndef FRONTEND_CONSOLE_H
#define FRONTEND_CONSOLE_H

#include "frontend/failure.h"

#include <stdbool.h>
#include <stdio.h>

/* Replaces stdout with a stream that remembers why a write failed. Call it before any output. */
void console_open(void);

/* Flushes stdout. If any of the output was lost, prints the cause and returns false. */
bool console_finish(void);

/* Prints one line, and its newline. */
void console_line(FILE *stream, const char *format, ...) PRINTF_LIKE(2);

/* Draws a progress bar on standard error, if that is a terminal. The next line erases it. */
void console_progress(const char *activity, double fraction);
void console_progress_end(void);

/* Returns a column's width once it also holds `text`. A long text counts as 48 bytes, which keeps
 * the table readable. */
int console_widen(int width, const char *text);

typedef struct size_text {
    char text[24];
} size_text;

/* Formats a size, such as "46.8 MB". */
size_text console_size(double bytes);

/* clock_nanoseconds, in seconds. */
double clock_seconds(void);

#endif
