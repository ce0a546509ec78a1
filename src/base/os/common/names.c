/* The parts of paths. */
#include "base/os/common/disk.h"

#include <stdio.h>
#include <string.h>

const char *path_separator_after(const char *folder) {
    return *path_name(folder) ? "/" : "";
}

void create_parents(const char *path, bool is_private) {
    char parent[PATH_BYTES];
    for (size_t end = 1; end < sizeof parent && path[end - 1]; end++) {
        if (!is_path_separator(path[end]))
            continue;
        snprintf(parent, sizeof parent, "%.*s", (int)end, path);
        disk_create_folder(parent, is_private);
    }
}
