/* A hash table from byte strings to pointers. It lives in an arena and borrows its keys. Start
 * from `(table){.memory = arena}`. */
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include "base/arena.h"

typedef struct table {
    arena *memory;
    struct table_entry *entries;
    size_t count, capacity;
} table;

/* Gives the same hash in every process, so it may be stored. */
uint64_t hash_bytes(const void *data, size_t size, uint64_t seed);

/* The hash for tables whose keys come from files. It differs from process to process, so that no
 * file can be written to make its keys collide. Nothing that is stored or shown may depend on it.
 */
uint64_t hash_secretly(const void *data, size_t size);

/* Returns NULL if the key is absent. */
void *table_find(const table *map, const void *key, size_t key_size);

/* Adds or replaces an item, which is not NULL. After false, return fail_memory(). */
bool table_put(table *map, const void *key, size_t key_size, void *item);

#endif
