/* The headers in this folder come before the C library's. They add the functions of POSIX and GNU
 * that Sard uses and that Windows lacks, so that the rest of the source need not know.
 *
 * Windows has no streams that write to memory or to a function. Such a stream is a struct of
 * Sard's, which only the functions that are redefined below accept. */
#ifndef BASE_OS_WINDOWS_LIBC_STDIO_H
#define BASE_OS_WINDOWS_LIBC_STDIO_H

#include_next <stdio.h>

#include <stddef.h>

FILE *open_memstream(char **data, size_t *size);
FILE *windows_open_function(ptrdiff_t (*function)(void *user, const char *data, size_t size),
                            void *user);

/* The path is UTF-8, and may be long. */
FILE *windows_fopen(const char *path, const char *mode);
#define fopen(...) windows_fopen(__VA_ARGS__)

size_t windows_fwrite(const void *data, size_t size, size_t count, FILE *opened);
int windows_fputc(int byte, FILE *opened);
int windows_fputs(const char *text, FILE *opened);
int windows_vfprintf(FILE *opened, const char *format, va_list arguments);
int windows_fprintf(FILE *opened, const char *format, ...) __attribute__((format(printf, 2, 3)));
long long windows_ftell(FILE *opened);
int windows_ferror(FILE *opened);
int windows_fflush(FILE *opened);
int windows_fclose(FILE *opened);
#define fwrite(...) windows_fwrite(__VA_ARGS__)
#define fputc(...) windows_fputc(__VA_ARGS__)
#define putc(...) windows_fputc(__VA_ARGS__)
#define fputs(...) windows_fputs(__VA_ARGS__)
#define vfprintf(...) windows_vfprintf(__VA_ARGS__)
#define fprintf(...) windows_fprintf(__VA_ARGS__)
#define ftell(...) windows_ftell(__VA_ARGS__)
#define ferror(...) windows_ferror(__VA_ARGS__)
#define fflush(...) windows_fflush(__VA_ARGS__)
#define fclose(...) windows_fclose(__VA_ARGS__)

#endif
