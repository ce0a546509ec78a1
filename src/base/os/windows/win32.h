/* Windows' own header, and the conversions of text and errors that each call of it needs. */
#ifndef BASE_OS_WINDOWS_WIN32_H
#define BASE_OS_WINDOWS_WIN32_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "base/os/common/disk.h"

/* An errno from here on holds a code of Windows that has no counterpart. strerror knows them. */
#define ERRNO_OF_WINDOWS 0x10000

/* Sets errno from GetLastError, and returns false. */
bool win32_fail(void);

static inline HANDLE handle_of(file_handle opened) {
    return (HANDLE)opened;
}

typedef struct wide_text {
    wchar_t text[PATH_BYTES + 16];
} wide_text;

/* These fail with errno set if the text is too long, or is not Unicode. */
bool text_widen(const char *text, wide_text *result);
bool text_narrow(const wchar_t *text, char *result, size_t room);

/* Makes the path absolute, and gives a long one the prefix that lifts Windows' limit of 260. */
bool path_widen(const char *path, wide_text *result);

/* The reverse: without that prefix, and with '/' between the parts. It overwrites `path`. */
bool path_narrow(wchar_t *path, char *result, size_t room);

/* CreateFileW, with the conventions of disk.h. */
file_handle win32_open(const char *path, DWORD access, DWORD sharing, DWORD creation, DWORD flags);

#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)

/* One call moves fewer than 4 GiB, and the kernel locks the whole buffer into memory for it. */
static inline DWORD transfer_size(size_t size) {
    return size < (size_t)32 << 20 ? (DWORD)size : 32 << 20;
}

static inline OVERLAPPED position_at(size_t offset) {
    return (OVERLAPPED){.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
}

#endif
