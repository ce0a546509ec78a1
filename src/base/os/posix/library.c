#include "base/os/library.h"

#include "base/table.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

sard_status library_open(const char *const *files, const char *const *symbols, void *table,
                         const char **missing, sard_error *error) {
    void *library = NULL;
    sard_error reason = {0};
    for (size_t i = 0; !library && files[i]; i++)
        if (!(library = dlopen(files[i], RTLD_NOW | RTLD_LOCAL)) && i == 0)
            error_write(&reason, "%s", dlerror());
    if (!library)
        return fail(error, SARD_PROVIDER_ERROR, "%s", reason.message);
    *missing = NULL;
    for (size_t i = 0; symbols[i]; i++) {
        void *function = dlsym(library, symbols[i]);
        if (!function && !*missing)
            *missing = symbols[i];
        memcpy((char *)table + i * sizeof function, &function, sizeof function);
    }
    return SARD_OK;
}

void *library_share(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_NOLOAD);
}

void *library_find_global(const char *symbol) {
    return dlsym(RTLD_DEFAULT, symbol);
}

bool library_is_loaded(const char *name) {
    void *library = library_share(name);
    if (library)
        dlclose(library);
    return library != NULL;
}

bool library_exists(const char *path) {
    return access(path, F_OK) == 0;
}

const char *library_path(const void *functions) {
    void *first;
    memcpy((void *)&first, functions, sizeof first);
    Dl_info place;
    return dladdr(first, &place) ? place.dli_fname : "";
}

uint64_t library_fingerprint(const void *functions) {
    struct stat about;
    if (stat(library_path(functions), &about) != 0)
        return 1;
    const int64_t facts[] = {about.st_size, about.st_mtime};
    return hash_bytes(facts, sizeof facts, 0);
}
