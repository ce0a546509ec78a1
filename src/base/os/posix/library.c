#include "base/os/common/loader.h"

#include <dlfcn.h>
#include <string.h>

void *loader_open(const char *name, sard_error *reason) {
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        error_write(reason, "%s", dlerror());
    return library;
}

void *loader_symbol(void *library, const char *symbol) {
    return dlsym(library, symbol);
}

void loader_close(void *library) {
    dlclose(library);
}

void *library_share(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_NOLOAD);
}

void *library_find_global(const char *symbol) {
    return dlsym(RTLD_DEFAULT, symbol);
}

const char *library_path(const void *functions) {
    void *first;
    memcpy((void *)&first, functions, sizeof first);
    Dl_info place;
    return dladdr(first, &place) ? place.dli_fname : "";
}
