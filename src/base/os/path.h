/* Examining paths, and listing and creating folders. A function that fails leaves errno set. On
 * Windows, paths are UTF-8 and may have either slash. */
#ifndef BASE_OS_PATH_H
#define BASE_OS_PATH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Room for any path that Sard accepts. */
#define PATH_BYTES 4096

bool is_path_separator(char character);

/* What follows the path's folder or drive. It is empty if the path ends with a separator. */
const char *path_name(const char *path);

/* "/", or "" if a name can follow the folder as it is. */
const char *path_separator_after(const char *folder);

/* Whether the system takes a part of a path, which has no separator, for just that name in its
 * folder. On Windows it could be a drive, a device or a stream, or be trimmed to another name. */
bool name_is_ordinary(const char *name, size_t length);

/* A character of the system's own paths. native_text gives such a text in UTF-8, for which it may
 * use the buffer. It gives NULL if the text is too long or is not Unicode. */
#ifdef _WIN32
typedef wchar_t native_char;
#else
typedef char native_char;
#endif
const char *native_text(const native_char *given, char buffer[PATH_BYTES]);

/* The rest is only in the command and the server. --------------------------------------------- */

typedef enum path_kind {
    PATH_MISSING, /* or it cannot be examined */
    PATH_FILE,
    PATH_FOLDER,
    PATH_SPECIAL /* a pipe, socket or device */
} path_kind;

typedef struct path_facts {
    path_kind kind;
    uint64_t device, inode, size;
} path_facts;

/* Follows symbolic links. */
path_facts path_examine(const char *path);
path_facts path_examine_stream(FILE *opened);

static inline bool path_facts_same_file(path_facts a, path_facts b) {
    return a.kind != PATH_MISSING && a.kind == b.kind && a.device == b.device && a.inode == b.inode;
}

/* Finds the absolute path, with every symbolic link followed. */
bool path_resolve(const char *path, char real[PATH_BYTES]);

/* Creates an empty file with a new name in the system's temporary folder. */
bool path_create_temporary(char path[PATH_BYTES]);

/* Removes a file. A signal handler may call this. */
void path_remove(const char *path);

/* Creates a folder and its missing parents. A folder that already exists is no failure. */
bool path_create_folder(const char *path);

/* In the pattern, `*` stands for any text, and `[0-9]` for a digit. */
bool name_matches(const char *pattern, const char *name);

typedef struct folder_listing {
    char **names;
    size_t count;
} folder_listing;

/* These compare two items of `names`. In natural order, "2.png" comes before "10.png". */
typedef int name_order(const void *a, const void *b);
name_order order_by_bytes, order_naturally;

/* Lists the names that do not start with a dot. The listing is empty after a failure. */
bool folder_list(const char *path, name_order *order, folder_listing *result);
void folder_listing_free(folder_listing *listing);

#endif
