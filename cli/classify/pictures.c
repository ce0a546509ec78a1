#include "classify/pictures.h"

#include "base/os/path.h"
#include "frontend/failure.h"
#include "frontend/files.h"

#include <stdlib.h>
#include <string.h>

/* The folders being walked, so that a link to one of them is not followed for ever. */
typedef struct ancestor {
    path_facts facts;
    const struct ancestor *parent;
} ancestor;

static sard_status append(picture_list *list, const char *path, sard_error *error) {
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 64;
        char **grown = realloc(list->paths, capacity * sizeof *grown);
        if (!grown)
            return OUT_OF_MEMORY(error);
        list->paths = grown;
        list->capacity = capacity;
    }
    list->paths[list->count] = strdup(path);
    if (!list->paths[list->count])
        return OUT_OF_MEMORY(error);
    list->count++;
    return SARD_OK;
}

static bool has_picture_extension(const char *path) {
    static const char *const extensions[] = {".jpg",  ".jpeg", ".png", ".gif", ".webp",
                                             ".heic", ".avif", ".bmp", ".tif", ".tiff"};
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        if (path_has_extension(path, extensions[i]))
            return true;
    return false;
}

static bool has_picture_content(const char *path) {
    FILE *stream = fopen(path, "rb");
    if (!stream)
        return false;
    uint8_t signature[IMAGE_SIGNATURE_SIZE];
    size_t size = fread(signature, 1, sizeof signature, stream);
    fclose(stream);
    return image_format(signature, size) != NULL;
}

static sard_status add_entry(picture_list *list, const char *path, const ancestor *parent,
                             sard_error *error);

static sard_status add_folder(picture_list *list, const char *path, const ancestor *self,
                              sard_error *error) {
    for (const ancestor *above = self->parent; above; above = above->parent)
        if (path_facts_same_file(above->facts, self->facts))
            return SARD_OK;
    folder_listing entries;
    if (!folder_list(path, order_naturally, &entries))
        return append(list, path, error);
    const char *separator = path_separator_after(path);
    sard_status status = SARD_OK;
    for (size_t i = 0; i < entries.count && status == SARD_OK; i++) {
        char *child = NULL;
        if (asprintf(&child, "%s%s%s", path, separator, entries.names[i]) < 0) {
            status = OUT_OF_MEMORY(error);
            break;
        }
        status = add_entry(list, child, self, error);
        free(child);
    }
    folder_listing_free(&entries);
    return status;
}

static sard_status add_entry(picture_list *list, const char *path, const ancestor *parent,
                             sard_error *error) {
    path_facts facts = path_examine(path);
    if (facts.kind == PATH_FOLDER)
        return add_folder(list, path, &(ancestor){.facts = facts, .parent = parent}, error);
    if (parent && facts.kind == PATH_SPECIAL)
        return SARD_OK; /* opening a pipe could block */
    bool is_other = list->lists_arrays &&
                    (path_has_extension(path, ".npy") || path_has_extension(path, ".npz"));
    if (!parent || is_other || has_picture_extension(path) || has_picture_content(path))
        return append(list, path, error);
    return SARD_OK;
}

sard_status pictures_add(picture_list *list, const char *path, sard_error *error) {
    return add_entry(list, path, NULL, error);
}

void pictures_free(picture_list *list) {
    for (size_t i = 0; i < list->count; i++)
        free(list->paths[i]);
    free(list->paths);
}

sard_status picture_load(const char *path, image *result, sard_error *error) {
    file_contents file;
    TRY(file_read_all(path, &file, error));
    sard_status status = image_decode(file.data, file.size, result, error);
    free(file.data);
    return status;
}
