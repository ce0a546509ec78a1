/* An entry's file holds the contents, followed by their hash. */
#include "base/os/cache.h"

#include "base/os/common/disk.h"
#include "base/os/machine.h"
#include "base/os/temp_file.h"
#include "base/table.h"

#include <stdio.h>
#include <string.h>

static bool find_entry(const char *name, char path[PATH_BYTES]) {
    char usual[PATH_BYTES];
    const char *chosen = environment_text("XDG_CACHE_HOME");
    return (chosen || disk_cache_folder(usual)) &&
           snprintf(path, PATH_BYTES, "%s/sard/%s", chosen ? chosen : usual, name) < PATH_BYTES;
}

void *cache_read(const char *name, size_t *size) {
    char path[PATH_BYTES];
    file *entry;
    if (!find_entry(name, path) || file_open(path, &entry, NULL) != SARD_OK)
        return NULL;
    char *data = entry->size > sizeof(uint64_t) ? memory_allocate(NULL, entry->size) : NULL;
    bool is_whole = data && file_read((file_range){.source = entry, .size = entry->size}, data,
                                      NULL) == SARD_OK;
    if (is_whole) {
        *size = entry->size - sizeof(uint64_t);
        uint64_t hash = hash_bytes(data, *size, 0);
        is_whole = memcmp(data + *size, &hash, sizeof hash) == 0;
    }
    file_close(entry);
    if (is_whole)
        return data;
    memory_free(data);
    return NULL;
}

void cache_write(const char *name, const void *data, size_t size) {
    char path[PATH_BYTES];
    if (!find_entry(name, path))
        return;
    create_parents(path, true);
    temp_file *out;
    if (temp_file_create(path, &out, NULL) != SARD_OK)
        return;
    uint64_t hash = hash_bytes(data, size, 0);
    if (temp_file_append(out, data, size, NULL) == SARD_OK &&
        temp_file_append(out, &hash, sizeof hash, NULL) == SARD_OK)
        temp_file_publish(out, NULL);
    temp_file_destroy(out);
}
