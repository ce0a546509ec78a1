/* Creating, replacing and removing. A file is locked by a handle with the right to delete it. */
#include "base/os/windows/win32.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

/* A virus scanner or an indexer holds a new file for a moment. */
#define MOST_WAITS 40
#define WAIT_MILLISECONDS 50

file_handle disk_create_unnamed(const char *folder, const char *replaced) {
    (void)folder, (void)replaced;
    errno = ENOTSUP;
    return -1;
}

bool disk_name(file_handle unnamed, const char *path) {
    (void)unnamed, (void)path;
    errno = ENOTSUP;
    return false;
}

/* Returns the file's list of permissions, to be freed, or NULL. */
static void *permissions_of(const char *path) {
    wide_text wide;
    DWORD size = 0;
    if (path_widen(path, &wide))
        GetFileSecurityW(wide.text, DACL_SECURITY_INFORMATION, NULL, 0, &size);
    void *list = size > 0 ? malloc(size) : NULL;
    if (list && GetFileSecurityW(wide.text, DACL_SECURITY_INFORMATION, list, size, &size))
        return list;
    free(list);
    return NULL;
}

static bool is_on_network(const wchar_t *path) {
    wide_text root;
    return !GetVolumePathNameW(path, root.text, PATH_BYTES) ||
           GetDriveTypeW(root.text) == DRIVE_REMOTE;
}

static bool delete_on_close(HANDLE opened, bool deletes) {
    FILE_DISPOSITION_INFO fate = {.DeleteFile = deletes};
    return SetFileInformationByHandle(opened, FileDispositionInfo, &fate, sizeof fate);
}

/* The system deletes the file if its writer is killed. File servers refuse writes to such a file,
 * so there it is left to the next writer. */
file_handle disk_create(const char *path, const char *replaced) {
    wide_text wide;
    if (!path_widen(path, &wide))
        return -1;
    SECURITY_ATTRIBUTES security = {.nLength = sizeof security,
                                    .lpSecurityDescriptor = permissions_of(replaced)};
    HANDLE created = CreateFileW(wide.text, GENERIC_READ | GENERIC_WRITE | DELETE, SHARE_ALL,
                                 &security, CREATE_NEW, FILE_ATTRIBUTE_NORMAL, NULL);
    if (created == INVALID_HANDLE_VALUE)
        win32_fail();
    else if (!is_on_network(wide.text))
        delete_on_close(created, true);
    free(security.lpSecurityDescriptor);
    return (file_handle)created;
}

/* Readers refuse a file that is open for writing, so the lock moves to a handle that is not. */
bool disk_keep(file_handle *created, const char *path) {
    delete_on_close(handle_of(*created), false); /* if this fails, so does the opening */
    file_handle lock = win32_open(path, DELETE, SHARE_ALL, OPEN_EXISTING, 0);
    if (lock < 0)
        return false;
    disk_close(*created);
    *created = lock;
    return true;
}

int64_t disk_write(file_handle created, const void *data, size_t size, size_t offset) {
    OVERLAPPED position = position_at(offset);
    DWORD count;
    if (WriteFile(handle_of(created), data, transfer_size(size), &count, &position))
        return count;
    win32_fail();
    return -1;
}

bool disk_flush(file_handle created) {
    return FlushFileBuffers(handle_of(created)) || win32_fail();
}

static bool move(const wide_text *from, const wide_text *to, DWORD flags) {
    return MoveFileExW(from->text, to->text, flags | MOVEFILE_WRITE_THROUGH) || win32_fail();
}

/* NTFS can replace a file that others have open in one step, as POSIX does. */
static bool replace_open_file(const char *from, const wide_text *to) {
    const FILE_INFO_BY_HANDLE_CLASS rename_with_flags = 22; /* FileRenameInfoEx */
    const DWORD replace_as_posix_does = 3;
    struct {
        DWORD flags;
        HANDLE folder;
        DWORD name_bytes;
        wide_text name;
    } request = {.flags = replace_as_posix_does,
                 .name_bytes = (DWORD)(wcslen(to->text) * sizeof(wchar_t)),
                 .name = *to};
    file_handle source = win32_open(from, DELETE, SHARE_ALL, OPEN_EXISTING, 0);
    if (source < 0)
        return false;
    bool is_done =
        SetFileInformationByHandle(handle_of(source), rename_with_flags, &request, sizeof request);
    disk_close(source);
    return is_done;
}

/* Any file system can rename a file that is open or mapped. The path is empty for a moment. */
static bool replace_in_two_steps(const char *from, const wide_text *source, const wide_text *to) {
    char aside_path[PATH_BYTES + 128];
    snprintf(aside_path, sizeof aside_path, "%s.old", from);
    wide_text aside;
    if (!path_widen(aside_path, &aside) || !move(to, &aside, 0))
        return false;
    if (move(source, to, 0)) {
        disk_remove_unless_locked(aside_path);
        return true;
    }
    int cause = errno;
    move(&aside, to, 0);
    errno = cause;
    return false;
}

static bool is_protected(const wide_text *path) {
    DWORD attributes = GetFileAttributesW(path->text);
    return attributes == INVALID_FILE_ATTRIBUTES ||
           attributes & (FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_DIRECTORY);
}

bool disk_replace(const char *from, const char *to) {
    wide_text source, target;
    if (!path_widen(from, &source) || !path_widen(to, &target))
        return false;
    for (int waits = 0; !move(&source, &target, MOVEFILE_REPLACE_EXISTING); waits++) {
        if (errno == EACCES && !is_protected(&target) &&
            (replace_open_file(from, &target) || replace_in_two_steps(from, &source, &target)))
            break;
        if (errno != EBUSY || waits == MOST_WAITS)
            return false;
        Sleep(WAIT_MILLISECONDS);
    }
    return true;
}

bool disk_link(const char *from, const char *to) {
    wide_text source, target;
    return path_widen(from, &source) && path_widen(to, &target) &&
           (CreateHardLinkW(target.text, source.text, NULL) || win32_fail());
}

/* Unlike DeleteFileW, this also takes a file that is mapped, which goes with its last mapping. */
static void remove_sharing(const char *path, DWORD sharing) {
    file_handle doomed = win32_open(path, DELETE, sharing, OPEN_EXISTING,
                                    FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT);
    if (doomed >= 0)
        disk_close(doomed);
}

void disk_remove(const char *path) {
    remove_sharing(path, SHARE_ALL);
}

void disk_remove_unless_locked(const char *path) {
    remove_sharing(path, FILE_SHARE_READ | FILE_SHARE_WRITE);
}

/* A folder inherits its permissions, and those of the user's caches are private already. */
bool disk_create_folder(const char *path, bool is_private) {
    (void)is_private;
    wide_text wide;
    return path_widen(path, &wide) && (CreateDirectoryW(wide.text, NULL) || win32_fail());
}

/* Each rename is written through. */
void disk_flush_folder(const char *path) {
    (void)path;
}

/* The lock is a file that only one can have open. It is refused too while it is being deleted. */
file_handle disk_lock_folder(const char *path) {
    char lock_path[PATH_BYTES + 16];
    snprintf(lock_path, sizeof lock_path, "%s%s.sard-lock", path, path_separator_after(path));
    file_handle lock = win32_open(lock_path, DELETE, 0, OPEN_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE);
    if (lock < 0 && (errno == EBUSY || errno == EACCES))
        errno = EWOULDBLOCK;
    return lock;
}
