/* Examining, listing and reading. */
#include "base/os/windows/win32.h"

#include "base/os/machine.h"

#include <errno.h>
#include <string.h>

file_handle win32_open(const char *path, DWORD access, DWORD sharing, DWORD creation, DWORD flags) {
    wide_text wide;
    if (!path_widen(path, &wide))
        return -1;
    HANDLE opened = CreateFileW(wide.text, access, sharing, NULL, creation, flags, NULL);
    if (opened == INVALID_HANDLE_VALUE)
        win32_fail();
    return (file_handle)opened;
}

/* Without backup semantics, a folder cannot be opened. */
static file_handle open_to_examine(const char *path) {
    return win32_open(path, FILE_READ_ATTRIBUTES, SHARE_ALL, OPEN_EXISTING,
                      FILE_FLAG_BACKUP_SEMANTICS);
}

/* Windows counts tenths of microseconds since 1601. A time that does not fit wraps around. */
static int64_t nanoseconds_of(LARGE_INTEGER moment) {
    return (int64_t)(((uint64_t)moment.QuadPart - UINT64_C(116444736000000000)) * 100);
}

path_kind disk_examine(file_handle opened, file_stamp *stamp) {
    BY_HANDLE_FILE_INFORMATION facts;
    FILE_BASIC_INFO times;
    DWORD type = GetFileType(handle_of(opened));
    *stamp = (file_stamp){0};
    if (type == FILE_TYPE_CHAR || type == FILE_TYPE_PIPE)
        return PATH_SPECIAL;
    if (!GetFileInformationByHandle(handle_of(opened), &facts) ||
        !GetFileInformationByHandleEx(handle_of(opened), FileBasicInfo, &times, sizeof times)) {
        win32_fail();
        return PATH_MISSING;
    }
    *stamp = (file_stamp){.device = facts.dwVolumeSerialNumber,
                          .inode = (uint64_t)facts.nFileIndexHigh << 32 | facts.nFileIndexLow,
                          .size = (uint64_t)facts.nFileSizeHigh << 32 | facts.nFileSizeLow,
                          .modified = nanoseconds_of(times.LastWriteTime),
                          .changed = nanoseconds_of(times.ChangeTime),
                          .links = facts.nNumberOfLinks,
                          .mode = facts.dwFileAttributes};
    return facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? PATH_FOLDER : PATH_FILE;
}

/* Opening a pipe, even to examine it, uses up its one connection. */
static bool names_pipe_or_device(const char *path) {
    char absolute[2 * PATH_BYTES];
    if (!disk_absolute_path(path, absolute) || strncmp(absolute, "//./", 4) != 0)
        return false;
    return !strchr(absolute + 4, '/') || strncasecmp(absolute + 4, "pipe/", 5) == 0;
}

path_kind disk_examine_path(const char *path, file_stamp *stamp) {
    *stamp = (file_stamp){0};
    if (names_pipe_or_device(path))
        return PATH_SPECIAL;
    file_handle opened = open_to_examine(path);
    if (opened < 0)
        return PATH_MISSING;
    path_kind kind = disk_examine(opened, stamp);
    disk_close(opened);
    return kind;
}

static bool final_path(const char *path, char real[PATH_BYTES]) {
    file_handle opened = open_to_examine(path);
    if (opened < 0)
        return false;
    wide_text wide;
    DWORD length = GetFinalPathNameByHandleW(handle_of(opened), wide.text, PATH_BYTES, 0);
    disk_close(opened);
    return length > 0 && length < PATH_BYTES && path_narrow(wide.text, real, PATH_BYTES);
}

static bool exists_and_is_no_link(const char *path) {
    wide_text wide;
    if (!path_widen(path, &wide))
        return false;
    DWORD attributes = GetFileAttributesW(wide.text);
    if (attributes == INVALID_FILE_ATTRIBUTES)
        return win32_fail();
    errno = ERRNO_OF_WINDOWS + ERROR_CANT_RESOLVE_FILENAME;
    return !(attributes & FILE_ATTRIBUTE_REPARSE_POINT);
}

/* Some drivers of RAM disks know no final paths, and wine knows no long ones. The parts that the
 * system cannot resolve are then taken as they are, if they are not links. */
bool disk_real_path(const char *path, char real[PATH_BYTES]) {
    char start[2 * PATH_BYTES], whole[2 * PATH_BYTES];
    if (!disk_absolute_path(path, whole))
        return false;
    size_t length = (size_t)(stpcpy(start, whole) - start);
    while (!final_path(start, real)) {
        if (!exists_and_is_no_link(start))
            return false;
        char *slash = strrchr(start + 2, '/');
        bool is_root = !slash || (start[0] == '/' ? slash == strchr(start + 2, '/') : length <= 3);
        if (is_root) {
            length = 0;
            real[0] = 0;
            break;
        }
        length = (size_t)(slash - start) + (slash[-1] == ':');
        start[length] = 0;
    }
    const char *rest = whole + length + (length > 0 && whole[length] == '/');
    size_t used = strlen(real);
    errno = ENAMETOOLONG;
    return snprintf(real + used, PATH_BYTES - used, "%s%s", *rest ? path_separator_after(real) : "",
                    rest) < (int)(PATH_BYTES - used);
}

/* A name that is not Unicode is shown with U+FFFD, so that whoever opens it reports it. */
bool disk_list(const char *folder, void (*visit)(void *user, const char *name), void *user) {
    char pattern[PATH_BYTES + 2];
    snprintf(pattern, sizeof pattern, "%s%s*", folder, path_separator_after(folder));
    wide_text wide;
    WIN32_FIND_DATAW item;
    if (!path_widen(pattern, &wide))
        return false;
    HANDLE listing =
        FindFirstFileExW(wide.text, FindExInfoBasic, &item, FindExSearchNameMatch, NULL, 0);
    if (listing == INVALID_HANDLE_VALUE)
        return GetLastError() == ERROR_FILE_NOT_FOUND || win32_fail(); /* an empty drive */
    do {
        char name[3 * MAX_PATH];
        WideCharToMultiByte(CP_UTF8, 0, item.cFileName, -1, name, sizeof name, NULL, NULL);
        visit(user, name);
    } while (FindNextFileW(listing, &item));
    bool is_whole = GetLastError() == ERROR_NO_MORE_FILES || win32_fail();
    FindClose(listing);
    return is_whole;
}

/* Windows stamps a file reliably only when its writer closes it, so stamps cannot show a write
 * during the reading. Writers are locked out instead. The file can still be renamed or replaced. */
file_handle disk_open(const char *path) {
    return win32_open(path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, OPEN_EXISTING,
                      FILE_FLAG_BACKUP_SEMANTICS);
}

void disk_await_writes(file_handle opened, const file_stamp *stamp) {
    (void)opened, (void)stamp;
}

bool disk_is_as_opened(file_handle opened, const file_stamp *stamp) {
    (void)opened, (void)stamp;
    return true;
}

/* The lock ends when the handle is closed, and a mapping lasts longer. */
bool disk_is_read_only(file_handle opened) {
    (void)opened;
    return false;
}

file_handle disk_duplicate(file_handle opened) {
    HANDLE self = GetCurrentProcess(), copy;
    if (DuplicateHandle(self, handle_of(opened), self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS))
        return (file_handle)copy;
    win32_fail();
    return -1;
}

void disk_close(file_handle opened) {
    CloseHandle(handle_of(opened));
}

int64_t disk_read(file_handle opened, void *out, size_t size, size_t offset) {
    OVERLAPPED position = position_at(offset);
    DWORD count = 0;
    if (ReadFile(handle_of(opened), out, transfer_size(size), &count, &position) ||
        GetLastError() == ERROR_HANDLE_EOF)
        return count;
    win32_fail();
    return -1;
}

size_t disk_map_alignment(void) {
    SYSTEM_INFO machine;
    GetSystemInfo(&machine);
    return machine.dwAllocationGranularity;
}

const unsigned char *disk_map(file_handle opened, size_t offset, size_t size) {
    HANDLE section = CreateFileMappingW(handle_of(opened), NULL, PAGE_READONLY, 0, 0, NULL);
    void *pages =
        section ? MapViewOfFile(section, FILE_MAP_READ, (DWORD)(offset >> 32), (DWORD)offset, size)
                : NULL;
    if (!pages)
        win32_fail();
    if (section)
        CloseHandle(section);
    return pages;
}

void disk_unmap(const unsigned char *pages, size_t size) {
    (void)size;
    UnmapViewOfFile(pages);
}

bool disk_cache_folder(char path[PATH_BYTES]) {
    const char *local = environment_text("LOCALAPPDATA");
    return local && snprintf(path, PATH_BYTES, "%s", local) < PATH_BYTES;
}
