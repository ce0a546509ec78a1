#include "base/os/path.h"

#include <string.h>

bool is_path_separator(char character) {
    return character == '/';
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool name_is_ordinary(const char *name, size_t length) {
    (void)name, (void)length;
    return true;
}

const char *native_text(const native_char *given, char buffer[PATH_BYTES]) {
    (void)buffer;
    return given;
}
