/* Windows' error codes as errno, and their texts. */
#include "base/os/windows/win32.h"

#include <errno.h>
#include <string.h>

static int errno_of(DWORD code) {
    switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
        return ENOENT;
    case ERROR_DIRECTORY:
        return ENOTDIR;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
        return EEXIST;
    case ERROR_ACCESS_DENIED:
        return EACCES;
    case ERROR_SHARING_VIOLATION:
        return EBUSY;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
        return ENOSPC;
    case ERROR_BROKEN_PIPE:
    case ERROR_NO_DATA:
        return EPIPE;
    case ERROR_INSUFFICIENT_BUFFER:
    case ERROR_FILENAME_EXCED_RANGE:
        return ENAMETOOLONG;
    case ERROR_NO_UNICODE_TRANSLATION:
        return EILSEQ;
    default:
        return ERRNO_OF_WINDOWS + (int)(code & 0xffff);
    }
}

bool win32_fail(void) {
    errno = errno_of(GetLastError());
    return false;
}

char *windows_strerror(int cause) {
    static _Thread_local char message[512];
    if (cause == EBUSY)
        return "Another program is using it";
    if (cause == EILSEQ)
        return "The text is not valid Unicode";
    if (cause < ERRNO_OF_WINDOWS)
        return (strerror)(cause);
    DWORD code = (DWORD)cause - ERRNO_OF_WINDOWS;
    wchar_t wide[160];
    DWORD length = FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS |
                                      FORMAT_MESSAGE_MAX_WIDTH_MASK,
                                  NULL, code, 0, wide, COUNT_OF(wide), NULL);
    while (length > 0 && (wide[length - 1] <= L' ' || wide[length - 1] == L'.'))
        wide[--length] = 0;
    if (length == 0 || !text_narrow(wide, message, sizeof message))
        snprintf(message, sizeof message, "Windows error %lu", code);
    return message;
}
