/* A name in parentheses is the C library's own function. */
#include "base/os/windows/win32.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define BUFFER_BYTES ((size_t)64 << 10)

/* A stream to a function passes its buffer on when that is full. One to memory lets it grow. */
typedef struct own_stream {
    const void *mark; /* where the C library's streams start with a pointer into their buffer */
    ptrdiff_t (*function)(void *user, const char *data, size_t size);
    void *user;
    char **shown_data;
    size_t *shown_size;
    char *buffer;
    size_t length, capacity, position;
    bool has_failed;
} own_stream;

static const char own_mark;

static own_stream *own(FILE *opened) {
    return opened && *(const void *const *)opened == &own_mark ? (own_stream *)opened : NULL;
}

static FILE *open_own(own_stream contents) {
    own_stream *stream = malloc(sizeof *stream);
    contents.mark = &own_mark;
    if (stream && (contents.buffer = malloc(contents.capacity + 1))) {
        *stream = contents;
        return (FILE *)stream;
    }
    free(stream);
    return NULL;
}

FILE *open_memstream(char **data, size_t *size) {
    return open_own((own_stream){.shown_data = data, .shown_size = size, .capacity = 1024});
}

FILE *windows_open_function(ptrdiff_t (*function)(void *user, const char *data, size_t size),
                            void *user) {
    return open_own((own_stream){.function = function, .user = user, .capacity = BUFFER_BYTES});
}

FILE *windows_fopen(const char *path, const char *mode) {
    wide_text wide_path, wide_mode;
    if (!path_widen(path, &wide_path) || !text_widen(mode, &wide_mode))
        return NULL;
    FILE *opened = _wfopen(wide_path.text, wide_mode.text);
    int cause = errno;
    if (!opened)
        errno = disk_examine_path(path, &(file_stamp){0}) == PATH_FOLDER ? EISDIR : cause;
    return opened;
}

static void pass_on(own_stream *stream, const char *data, size_t size) {
    if (size > 0 && stream->function(stream->user, data, size) != (ptrdiff_t)size)
        stream->has_failed = true;
}

static void flush_own(own_stream *stream) {
    if (stream->function) {
        pass_on(stream, stream->buffer, stream->length);
        stream->length = 0;
    } else {
        stream->buffer[stream->length] = 0;
        *stream->shown_data = stream->buffer;
        *stream->shown_size = stream->length;
    }
}

static void make_room(own_stream *stream, size_t size) {
    if (stream->function) {
        flush_own(stream);
        return;
    }
    size_t capacity = stream->length + (size > stream->length ? size : stream->length);
    char *larger = realloc(stream->buffer, capacity + 1);
    stream->has_failed |= !larger;
    if (larger) {
        stream->buffer = larger;
        stream->capacity = capacity;
    }
}

static bool write_own(own_stream *stream, const void *data, size_t size) {
    if (size > stream->capacity - stream->length)
        make_room(stream, size);
    if (stream->has_failed || size == 0)
        return !stream->has_failed;
    if (size > stream->capacity) {
        pass_on(stream, data, size);
    } else {
        memcpy(stream->buffer + stream->length, data, size);
        stream->length += size;
    }
    stream->position += size;
    return !stream->has_failed;
}

size_t windows_fwrite(const void *data, size_t size, size_t count, FILE *opened) {
    if (!own(opened))
        return (fwrite)(data, size, count, opened);
    return write_own(own(opened), data, size * count) ? count : 0;
}

int windows_fputc(int byte, FILE *opened) {
    unsigned char written = (unsigned char)byte;
    return fwrite(&written, 1, 1, opened) == 1 ? written : EOF;
}

int windows_fputs(const char *text, FILE *opened) {
    return !*text || fwrite(text, strlen(text), 1, opened) == 1 ? 0 : EOF;
}

/* MinGW's vfprintf writes one byte at a time, which on a console splits a character. */
int windows_vfprintf(FILE *opened, const char *format, va_list arguments) {
    char brief[256], *text = brief;
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(brief, sizeof brief, format, arguments);
    if (length >= (int)sizeof brief && (text = malloc((size_t)length + 1)))
        vsnprintf(text, (size_t)length + 1, format, again);
    va_end(again);
    if (!text && own(opened))
        own(opened)->has_failed = true;
    if (!text || length < 0 || fwrite(text, 1, (size_t)length, opened) != (size_t)length)
        length = -1;
    if (text != brief)
        free(text);
    return length;
}

int windows_fprintf(FILE *opened, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vfprintf(opened, format, arguments);
    va_end(arguments);
    return length;
}

long long windows_ftell(FILE *opened) {
    return own(opened) ? (long long)own(opened)->position : _ftelli64(opened);
}

int windows_ferror(FILE *opened) {
    return own(opened) ? own(opened)->has_failed : (ferror)(opened);
}

int windows_fflush(FILE *opened) {
    if (!own(opened))
        return (fflush)(opened);
    flush_own(own(opened));
    return own(opened)->has_failed ? EOF : 0;
}

int windows_fclose(FILE *opened) {
    own_stream *stream = own(opened);
    if (!stream)
        return (fclose)(opened);
    int outcome = fflush(opened);
    if (stream->function)
        free(stream->buffer);
    free(stream);
    return outcome;
}
