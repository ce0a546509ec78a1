#include "base/os/windows/win32.h"

#include "base/os/common/loader.h"
#include "base/os/machine.h"

#include <errno.h>
#include <psapi.h>
#include <string.h>

/* Neither includes the working folder, where anyone may have put a library. The second adds the
 * library's own folder, for those that it needs. */
#define SEARCH_FOR_NAME LOAD_LIBRARY_SEARCH_DEFAULT_DIRS
#define SEARCH_BESIDE_PATH (LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR)

static bool is_bare(const char *name) {
    return path_name(name) == name;
}

static HMODULE load(const wide_text *name, DWORD search) {
    HMODULE library = LoadLibraryExW(name->text, NULL, search);
    if (!library)
        win32_fail();
    return library;
}

/* CUDA's toolkit puts its folder in PATH. Relative entries there are skipped. */
static HMODULE load_from_search_path(const char *name) {
    int cause = errno;
    const char *folders = environment_text("PATH");
    for (size_t length; folders && *folders; folders += length + (folders[length] == ';')) {
        length = strcspn(folders, ";");
        char path[PATH_BYTES];
        wide_text wide;
        bool is_absolute = length > 2 && is_path_separator(folders[folders[1] == ':' ? 2 : 0]);
        if (is_absolute &&
            snprintf(path, sizeof path, "%.*s/%s", (int)length, folders, name) < PATH_BYTES &&
            library_exists(path) && path_widen(path, &wide))
            return load(&wide, SEARCH_BESIDE_PATH);
    }
    errno = cause;
    return NULL;
}

void *loader_open(const char *name, sard_error *reason) {
    wide_text wide;
    HMODULE library = NULL;
    DWORD mode; /* otherwise a damaged library opens a dialog box */
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
    if (!is_bare(name) && path_widen(name, &wide))
        library = load(&wide, SEARCH_BESIDE_PATH);
    else if (is_bare(name) && text_widen(name, &wide) && !(library = load(&wide, SEARCH_FOR_NAME)))
        library = load_from_search_path(name);
    SetThreadErrorMode(mode, NULL);
    if (library)
        return library;
    if (errno == ERRNO_OF_WINDOWS + ERROR_MOD_NOT_FOUND)
        error_write(reason, "%s: it, or a library that it needs, was not found", name);
    else if (errno == ERRNO_OF_WINDOWS + ERROR_BAD_EXE_FORMAT)
        error_write(reason, "%s: it is not a library for 64-bit Windows", name);
    else
        error_write(reason, "%s: %s", name, strerror(errno));
    return NULL;
}

void *loader_symbol(void *library, const char *symbol) {
    return (void *)GetProcAddress(library, symbol);
}

void loader_close(void *library) {
    FreeLibrary(library);
}

void *library_share(const char *name) {
    wide_text wide;
    HMODULE library = NULL;
    if (is_bare(name) ? text_widen(name, &wide) : path_widen(name, &wide))
        GetModuleHandleExW(0, wide.text, &library);
    return library;
}

void *library_find_global(const char *symbol) {
    HMODULE modules[1024];
    DWORD bytes = 0;
    EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &bytes);
    void *found = NULL;
    for (size_t i = 0; !found && i < COUNT_OF(modules) && i < bytes / sizeof *modules; i++)
        found = loader_symbol(modules[i], symbol);
    return found;
}

static bool find_file_of(const void *address, char path[PATH_BYTES]) {
    HMODULE module;
    wide_text wide;
    if (!GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS |
                                GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                            address, &module))
        return false;
    DWORD length = GetModuleFileNameW(module, wide.text, PATH_BYTES);
    return length > 0 && length < PATH_BYTES && path_narrow(wide.text, path, PATH_BYTES);
}

bool loader_own_path(char path[PATH_BYTES]) {
    return find_file_of((void *)loader_own_path, path);
}

const char *library_path(const void *functions) {
    static _Thread_local char path[PATH_BYTES];
    void *first;
    memcpy((void *)&first, functions, sizeof first);
    return find_file_of(first, path) ? path : "";
}
