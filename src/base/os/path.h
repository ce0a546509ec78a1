/* Examining paths, and listing and creating folders. A function that fails leaves errno set. */
#ifndef BASE_OS_PATH_H
#define BASE_OS_PATH_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Room for any path that the system accepts. */
#define PATH_BYTES 4096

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

/* Matches as the shell does, where `*` stands for any text. */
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
