/* Many small allocations with one lifetime. Start from `(arena){.account = account}`. */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include "base/memory.h"

typedef struct arena {
    allocator *account;
    struct arena_block *blocks;
    char *next, *end;
    size_t block_size;
    size_t size; /* of all its blocks */
} arena;

/* The memory is zeroed and aligned to 16 bytes. Even a size of 0 gives a pointer, so after NULL,
 * return fail_memory(). */
void *arena_allocate(arena *pool, size_t size);
void *arena_array(arena *pool, size_t count, size_t item_size);
void *arena_copy(arena *pool, const void *data, size_t size);

/* A terminated copy of `length` bytes. */
char *arena_text(arena *pool, const char *data, size_t length);
char *arena_format(arena *pool, const char *format, ...) PRINTF_LIKE(2);

/* Forgets every allocation, and keeps one block of modest size for the next. */
void arena_reset(arena *pool);
void arena_destroy(arena *pool);

#endif
