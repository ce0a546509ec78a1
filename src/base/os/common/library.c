#include "base/os/library.h"

#include "base/os/common/disk.h"
#include "base/os/common/loader.h"
#include "base/table.h"

#include <stdio.h>
#include <string.h>

sard_status library_open(const char *const *files, const char *const *symbols, void *table,
                         const char **missing, sard_error *error) {
    void *library = NULL;
    sard_error reason = {0};
    for (size_t i = 0; !library && files[i]; i++)
        library = loader_open(files[i], i == 0 ? &reason : NULL);
    if (!library)
        return fail(error, SARD_PROVIDER_ERROR, "%s", reason.message);
    *missing = NULL;
    for (size_t i = 0; symbols[i]; i++) {
        void *function = loader_symbol(library, symbols[i]);
        if (!function && !*missing)
            *missing = symbols[i];
        memcpy((char *)table + i * sizeof function, &function, sizeof function);
    }
    return SARD_OK;
}

typedef struct neighbours {
    char folder[PATH_BYTES];
    const char *prefix;
} neighbours;

static void open_if_neighbour(void *user, const char *name) {
    const neighbours *sought = user;
    char path[PATH_BYTES];
    if (strncmp(name, sought->prefix, strlen(sought->prefix)) == 0 &&
        snprintf(path, sizeof path, "%s%s", sought->folder, name) < PATH_BYTES)
        loader_open(path, NULL);
}

void library_open_neighbours(const void *functions, const char *prefix) {
    const char *path = library_path(functions);
    neighbours sought = {.prefix = prefix};
    snprintf(sought.folder, sizeof sought.folder, "%.*s", (int)(path_name(path) - path), path);
    disk_list(sought.folder, open_if_neighbour, &sought);
}

bool library_is_loaded(const char *name) {
    void *library = library_share(name);
    if (library)
        loader_close(library);
    return library != NULL;
}

bool library_exists(const char *path) {
    return disk_examine_path(path, &(file_stamp){0}) != PATH_MISSING;
}

uint64_t library_fingerprint(const void *functions) {
    file_stamp stamp;
    if (disk_examine_path(library_path(functions), &stamp) == PATH_MISSING)
        return 1;
    const int64_t facts[] = {(int64_t)stamp.size, stamp.modified / 1000000000};
    return hash_bytes(facts, sizeof facts, 0);
}

/* Cuts off the last part of a path if it has this name. */
static bool remove_last(char *path, const char *name) {
    char *slash = strrchr(path, '/');
    if (!slash || strcmp(slash + 1, name) != 0)
        return false;
    *slash = '\0';
    return true;
}

bool library_site_folder(char folder[PATH_BYTES]) {
    if (!loader_own_path(folder))
        return false;
    *strrchr(folder, '/') = '\0';
    remove_last(folder, "bin");
    char marker[PATH_BYTES + sizeof "/__init__.py"];
    snprintf(marker, sizeof marker, "%s/__init__.py", folder);
    return library_exists(marker) && remove_last(folder, "sard");
}
