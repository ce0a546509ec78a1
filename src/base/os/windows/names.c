/* Paths and other texts, between Sard's UTF-8 and Windows' UTF-16. */
#include "base/os/windows/win32.h"

#include "base/text.h"

#include <errno.h>
#include <string.h>
#include <wchar.h>

/* Without the prefix, a folder's path must leave room for a name of twelve characters. */
#define LONGEST_PLAIN_PATH (MAX_PATH - 13)

bool is_path_separator(char character) {
    return character == '/' || character == '\\';
}

const char *path_name(const char *path) {
    const char *name = path[0] && path[1] == ':' ? path + 2 : path;
    for (const char *at = name; *at; at++)
        if (is_path_separator(*at))
            name = at + 1;
    return name;
}

/* A device keeps its meaning before an extension, and before spaces. */
static bool names_device(const char *name, size_t length) {
    static const char *const devices[] = {"CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"};
    static const char *const ports[] = {"0", "1", "2", "3",      "4",      "5",     "6",
                                        "7", "8", "9", "\u00b9", "\u00b2", "\u00b3"};
    const char *dot = memchr(name, '.', length);
    length = dot ? (size_t)(dot - name) : length;
    while (length > 0 && name[length - 1] == ' ')
        length--;
    bool is_device = false;
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        is_device |= word_matches(devices[i], name, length);
    if (length > 3 && (word_matches("COM", name, 3) || word_matches("LPT", name, 3)))
        for (size_t i = 0; i < COUNT_OF(ports); i++)
            is_device |= word_matches(ports[i], name + 3, length - 3);
    return is_device;
}

bool name_is_ordinary(const char *name, size_t length) {
    if (length == 0 || (length == 1 && name[0] == '.'))
        return true;
    return !memchr(name, ':', length) && name[length - 1] != '.' && name[length - 1] != ' ' &&
           !names_device(name, length);
}

bool text_widen(const char *text, wide_text *result) {
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, result->text, PATH_BYTES) ||
           win32_fail();
}

bool text_narrow(const wchar_t *text, char *result, size_t room) {
    return WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, text, -1, result, (int)room, NULL,
                               NULL) ||
           win32_fail();
}

const char *native_text(const native_char *given, char buffer[PATH_BYTES]) {
    return text_narrow(given, buffer, PATH_BYTES) ? buffer : NULL;
}

static bool starts_with(const wchar_t *text, const wchar_t *start) {
    return wcsncmp(text, start, wcslen(start)) == 0;
}

bool path_widen(const char *path, wide_text *result) {
    wide_text given;
    if (!text_widen(path, &given))
        return false;
    wchar_t *full = result->text;
    size_t length = GetFullPathNameW(given.text, PATH_BYTES, full, NULL);
    if (length == 0 || length >= PATH_BYTES) {
        errno = length == 0 ? ENOENT : ENAMETOOLONG;
        return false;
    }
    if (length <= LONGEST_PLAIN_PATH || starts_with(full, L"\\\\?\\") ||
        starts_with(full, L"\\\\.\\"))
        return true;
    size_t dropped = starts_with(full, L"\\\\"); /* a share keeps one of its two backslashes */
    const wchar_t *prefix = dropped ? L"\\\\?\\UNC" : L"\\\\?\\";
    memmove(full + wcslen(prefix), full + dropped, (length - dropped + 1) * sizeof *full);
    memcpy(full, prefix, wcslen(prefix) * sizeof *full);
    return true;
}

bool path_narrow(wchar_t *path, char *result, size_t room) {
    if (starts_with(path, L"\\\\?\\UNC\\")) {
        path += wcslen(L"\\\\?\\UN");
        path[0] = L'\\';
    } else if (starts_with(path, L"\\\\?\\") && path[4] && path[5] == L':') {
        path += 4;
    }
    for (wchar_t *slash = path; (slash = wcschr(slash, L'\\'));)
        *slash = L'/';
    return text_narrow(path, result, room);
}

bool disk_absolute_path(const char *path, char absolute[2 * PATH_BYTES]) {
    wide_text wide;
    return path_widen(path, &wide) && path_narrow(wide.text, absolute, 2 * PATH_BYTES);
}
