#include "gpu/cuda/libraries.h"

#include "base/log.h"
#include "base/os/library.h"
#include "base/os/lock.h"
#include "gpu/driver.h"

#include <stdio.h>

/* Keeps the reason for a failure, unless an earlier one says more than that nothing was found. */
static bool try_file(vendor_library *library, const vendor_file *file, const char *path) {
    const char *missing;
    sard_error reason;
    if (library_open((const char *[]){path, NULL}, library->symbols, library->table, &missing,
                     &reason) == SARD_OK) {
        if (!missing && file->parts)
            library_open_neighbours(library->table, file->parts);
        if (!missing)
            return true;
        error_write(&library->reason, "%s lacks %s", path, missing);
    } else if (!library->reason.message[0]) {
        library->reason = reason;
    }
    return false;
}

/* pip's copy comes before the system's, because PyTorch needs that one if it is imported later. */
static bool search(vendor_library *library) {
    for (const vendor_file *file = library->files; file->name; file++)
        if (library_is_loaded(file->name) && try_file(library, file, file->name))
            return true;
    char site[PATH_BYTES], path[2 * PATH_BYTES];
    bool has_site = library_site_folder(site);
    for (const vendor_file *file = library->files; has_site && file->name; file++) {
        snprintf(path, sizeof path, "%s/%s/%s", site, file->wheel_folder, file->name);
        if (library_exists(path) && try_file(library, file, path))
            return true;
    }
    for (const vendor_file *file = library->files; file->name; file++)
        if (try_file(library, file, file->name))
            return true;
    return false;
}

bool vendor_library_open(vendor_library *library) {
    static mutex lock = MUTEX_INITIALIZER;
    mutex_lock(&lock);
    bool is_first = !library->was_tried;
    if (is_first) {
        library->was_tried = true;
        library->works = search(library);
    }
    mutex_unlock(&lock);
    if (is_first && !library->works)
        log_message(SARD_LOG_INFO, "%s is not used: %s", library->name, library->reason.message);
    return library->works;
}

void cuda_describe_libraries(sard_error *description) {
    vendor_library *const libraries[] = {&cublaslt_library, &cudnn_library};
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        vendor_library *library = libraries[i];
        const sard_error before = *description;
        if (vendor_library_open(library))
            error_write(description, "%s; %s from %s", before.message, library->name,
                        library_path(library->table));
        else
            error_write(description, "%s; no %s (%s)", before.message, library->name,
                        library->reason.message);
    }
}
