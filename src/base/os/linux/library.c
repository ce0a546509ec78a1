#include "base/os/library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Finds the absolute path of the program or shared library that holds this code. */
static bool find_own_file(char path[PATH_BYTES]) {
    static const char anchor = 0;
    Dl_info place;
    struct link_map *object;
    if (!dladdr1(&anchor, &place, (void **)&object, RTLD_DL_LINKMAP))
        return false;
    ssize_t length = object->l_name[0] ? snprintf(path, PATH_BYTES, "%s", object->l_name)
                                       : readlink("/proc/self/exe", path, PATH_BYTES);
    if (length <= 0 || length >= PATH_BYTES)
        return false;
    path[length] = '\0';
    return path[0] == '/';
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
    if (!find_own_file(folder))
        return false;
    *strrchr(folder, '/') = '\0';
    remove_last(folder, "bin");
    char marker[PATH_BYTES + sizeof "/__init__.py"];
    snprintf(marker, sizeof marker, "%s/__init__.py", folder);
    return access(marker, F_OK) == 0 && remove_last(folder, "sard");
}
