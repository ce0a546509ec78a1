#include "session/model_files.h"

#include "base/checked.h"

#include <string.h>

typedef struct model_file {
    const char *path; /* links are followed anew by each check, since they can change too */
    file_stamp stamp;
} model_file;

struct model_files {
    arena memory;
    table by_path;
    model_file **list;
    size_t count, capacity;
};

sard_status model_files_create(model_files **result, sard_error *error) {
    model_files *files = *result = memory_allocate(NULL, sizeof *files);
    if (!files)
        return fail_memory(error);
    *files = (model_files){.by_path.memory = &files->memory};
    return SARD_OK;
}

void model_files_destroy(model_files *files) {
    if (!files)
        return;
    memory_free(files->list);
    arena_destroy(&files->memory);
    memory_free(files);
}

sard_status model_files_note(void *user, const char *location, const char *path, const file *opened,
                             sard_error *error) {
    (void)location;
    model_files *files = user;
    if (!path)
        return SARD_OK;
    TRY(file_absolute_path(path, &files->memory, &path, error));
    model_file *entry = table_find(&files->by_path, path, strlen(path));
    if (entry)
        return file_stamps_match(&entry->stamp, &opened->stamp) ? SARD_OK
                                                                : fail_changed(path, error);
    model_file **list =
        memory_reserve(NULL, files->list, &files->capacity, files->count + 1, sizeof(model_file *));
    if (!list)
        return fail_memory(error);
    files->list = list;
    entry = arena_copy(&files->memory, &(model_file){.path = path, .stamp = opened->stamp},
                       sizeof *entry);
    if (!entry || !table_put(&files->by_path, path, strlen(path), entry))
        return fail_memory(error);
    list[files->count++] = entry;
    return SARD_OK;
}

const char *model_files_path(const model_files *files, size_t index) {
    return index < files->count ? files->list[index]->path : NULL;
}

sard_status model_files_check(const model_files *files, sard_error *error) {
    for (size_t i = 0; i < files->count; i++)
        if (!file_is_unchanged(files->list[i]->path, &files->list[i]->stamp))
            return fail(error, SARD_IO_ERROR, "%s has changed or gone since the model was loaded",
                        files->list[i]->path);
    return SARD_OK;
}

int64_t model_files_modified(const model_files *files) {
    int64_t newest = INT64_MIN;
    for (size_t i = 0; i < files->count; i++)
        newest = max_i64(newest, files->list[i]->stamp.modified);
    return newest;
}
