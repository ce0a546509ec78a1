#include "base/table.h"

#include "base/os/machine.h"

#include <stdatomic.h>
#include <string.h>

typedef struct table_entry {
    const void *key;
    size_t key_size;
    uint64_t hash;
    void *item;
} table_entry;

static uint64_t mix(uint64_t x) {
    x *= 0x9e3779b97f4a7c15U;
    return x ^ (x >> 29);
}

uint64_t hash_bytes(const void *data, size_t size, uint64_t seed) {
    const unsigned char *bytes = data;
    uint64_t hash = mix(seed ^ size), word;
    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = mix(hash ^ word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | bytes[size - 1];
    return mix(mix(hash ^ word));
}

static uint64_t process_secret(void) {
    static _Atomic uint64_t secret;
    uint64_t known = atomic_load_explicit(&secret, memory_order_relaxed);
    if (known)
        return known;
    uint64_t fresh = machine_entropy() | 1;
    return atomic_compare_exchange_strong(&secret, &known, fresh) ? fresh : known;
}

/* With both halves of the product, what a changed bit changes depends on all the others. */
static uint64_t folded_multiply(uint64_t x) {
    unsigned __int128 product = (unsigned __int128)x * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_secretly(const void *data, size_t size) {
    const unsigned char *bytes = data;
    uint64_t secret = process_secret(), hash = folded_multiply(secret ^ size), word;
    for (; size >= sizeof word; size -= sizeof word, bytes += sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = folded_multiply(folded_multiply(hash ^ word) ^ secret);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | bytes[size - 1];
    return folded_multiply(folded_multiply(hash ^ word) ^ secret);
}

static table_entry *probe(const table *map, const void *key, size_t key_size, uint64_t hash) {
    for (size_t i = hash;; i++) {
        table_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->item || (entry->hash == hash && entry->key_size == key_size &&
                             (key_size == 0 || memcmp(entry->key, key, key_size) == 0)))
            return entry;
    }
}

void *table_find(const table *map, const void *key, size_t key_size) {
    return map->count ? probe(map, key, key_size, hash_secretly(key, key_size))->item : NULL;
}

static bool grow(table *map) {
    table larger = *map;
    larger.capacity = map->capacity ? map->capacity * 2 : 16;
    larger.entries = arena_array(map->memory, larger.capacity, sizeof *larger.entries);
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const table_entry *entry = &map->entries[i];
        if (entry->item)
            *probe(&larger, entry->key, entry->key_size, entry->hash) = *entry;
    }
    *map = larger;
    return true;
}

bool table_put(table *map, const void *key, size_t key_size, void *item) {
    if (map->count * 2 >= map->capacity && !grow(map))
        return false;
    uint64_t hash = hash_secretly(key, key_size);
    table_entry *entry = probe(map, key, key_size, hash);
    map->count += !entry->item;
    *entry = (table_entry){.key = key, .key_size = key_size, .hash = hash, .item = item};
    return true;
}
