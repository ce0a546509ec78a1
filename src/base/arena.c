#include "base/arena.h"

#include "base/checked.h"
#include "base/guard.h"

#include <stdio.h>
#include <string.h>

enum {
    FIRST_BLOCK = 4 << 10,
    LARGEST_BLOCK = 256 << 10,
    ALIGNMENT = 16
};

typedef struct arena_block {
    struct arena_block *next;
    _Alignas(ALIGNMENT) char data[];
} arena_block;

static char *add_block(arena *pool, size_t size) {
    arena_block *block = memory_allocate(pool->account, size_add(sizeof *block, size));
    if (!block)
        return NULL;
    block->next = pool->blocks;
    pool->blocks = block;
    pool->size += size;
    return block->data;
}

void *arena_allocate(arena *pool, size_t size) {
    if (size > LARGEST_BLOCK / 2) {
        char *own = add_block(pool, size);
        return own ? memset(own, 0, size) : NULL;
    }
    size_t padded = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT + GUARD_BYTES;
    if (!pool->next || padded > (size_t)(pool->end - pool->next)) {
        size_t block_size =
            (size_t)clamp_i64(2 * (int64_t)(pool->block_size > padded ? pool->block_size : padded),
                              FIRST_BLOCK, LARGEST_BLOCK);
        char *data = add_block(pool, block_size);
        if (!data)
            return NULL;
        pool->block_size = block_size;
        pool->next = data;
        pool->end = data + block_size;
        guard_forbid(data, block_size);
    }
    char *result = pool->next;
    pool->next += padded;
    guard_allow(result, size);
    return memset(result, 0, size);
}

void *arena_array(arena *pool, size_t count, size_t item_size) {
    return arena_allocate(pool, size_multiply(count, item_size));
}

void *arena_copy(arena *pool, const void *data, size_t size) {
    void *copy = arena_allocate(pool, size);
    return copy && size ? memcpy(copy, data, size) : copy;
}

char *arena_text(arena *pool, const char *data, size_t length) {
    char *copy = arena_allocate(pool, size_add(length, 1));
    return copy && length ? memcpy(copy, data, length) : copy;
}

char *arena_format(arena *pool, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *result = arena_allocate(pool, (size_t)max_i64(length, 0) + 1);
    if (result && length > 0) {
        va_start(arguments, format);
        vsnprintf(result, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
    return result;
}

static void free_blocks_except(arena *pool, const char *kept_data) {
    arena_block *block = pool->blocks;
    pool->blocks = NULL;
    while (block) {
        arena_block *next = block->next;
        if (block->data == kept_data) {
            block->next = NULL;
            pool->blocks = block;
        } else {
            memory_free(block);
        }
        block = next;
    }
}

void arena_reset(arena *pool) {
    if (pool->next) {
        pool->next = pool->end - pool->block_size;
        guard_forbid(pool->next, pool->block_size);
    }
    free_blocks_except(pool, pool->next);
    pool->size = pool->block_size;
}

void arena_destroy(arena *pool) {
    free_blocks_except(pool, NULL);
    *pool = (arena){.account = pool->account};
}
