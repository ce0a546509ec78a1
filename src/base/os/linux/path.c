#include "base/os/path.h"

#include "base/os/machine.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(PATH_BYTES >= PATH_MAX, "realpath writes up to PATH_MAX bytes");

static path_facts facts_of(const struct stat *found) {
    return (path_facts){.kind = S_ISREG(found->st_mode)   ? PATH_FILE
                                : S_ISDIR(found->st_mode) ? PATH_FOLDER
                                                          : PATH_SPECIAL,
                        .device = found->st_dev,
                        .inode = found->st_ino,
                        .size = (uint64_t)found->st_size};
}

path_facts path_examine(const char *path) {
    struct stat found;
    return stat(path, &found) == 0 ? facts_of(&found) : (path_facts){.kind = PATH_MISSING};
}

path_facts path_examine_stream(FILE *opened) {
    struct stat found;
    return fstat(fileno(opened), &found) == 0 ? facts_of(&found)
                                              : (path_facts){.kind = PATH_MISSING};
}

bool path_resolve(const char *path, char real[PATH_BYTES]) {
    return realpath(path, real) != NULL;
}

bool path_create_temporary(char path[PATH_BYTES]) {
    const char *folder = environment_text("TMPDIR");
    snprintf(path, PATH_BYTES, "%s/sard-XXXXXX", folder ? folder : "/tmp");
    int descriptor = mkstemp(path);
    if (descriptor >= 0)
        close(descriptor);
    return descriptor >= 0;
}

void path_remove(const char *path) {
    unlink(path);
}

bool path_create_folder(const char *path) {
    char *prefix = strdup(path);
    if (!prefix)
        return false;
    for (char *slash = strchr(prefix, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(prefix, 0777); /* a failure here shows again below */
        *slash = '/';
    }
    free(prefix);
    if (mkdir(path, 0777) == 0)
        return true;
    int cause = errno;
    bool exists = path_examine(path).kind == PATH_FOLDER;
    errno = cause;
    return exists;
}

bool name_matches(const char *pattern, const char *name) {
    return fnmatch(pattern, name, 0) == 0;
}

int order_by_bytes(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int order_naturally(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

bool folder_list(const char *path, name_order *order, folder_listing *result) {
    *result = (folder_listing){0};
    struct dirent **entries;
    int count = scandir(path, &entries, is_visible, NULL);
    if (count < 0)
        return false;
    /* One block holds the pointers, and after them the names. */
    size_t size = (size_t)count * sizeof(char *);
    for (int i = 0; i < count; i++)
        size += strlen(entries[i]->d_name) + 1;
    char **names = malloc(size + 1);
    char *next = names ? (char *)(names + count) : NULL;
    for (int i = 0; i < count; i++) {
        if (names) {
            names[i] = next;
            next = stpcpy(next, entries[i]->d_name) + 1;
        }
        free(entries[i]);
    }
    free(entries);
    if (!names)
        return false;
    qsort(names, (size_t)count, sizeof *names, order);
    *result = (folder_listing){.names = names, .count = (size_t)count};
    return true;
}

void folder_listing_free(folder_listing *listing) {
    free(listing->names);
}
