/* The one allocator. It counts, obeys a limit, and can be made to fail. Thread-safe. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include "base/error.h"

#define MEMORY_ALIGNMENT 64

/* The memory of one model and its contexts. A function that takes an `account` accepts NULL for
 * none. */
typedef struct allocator allocator;

/* `limit` is in bytes; 0 means none. */
allocator *allocator_create(size_t limit);

/* The account lives on until its last block is freed. */
void allocator_release(allocator *account);

/* From the first allocator_end_run until allocator_drop_spares, an account without a limit keeps
 * the large blocks that are freed, as spares for requests of the same size. Otherwise the system
 * would take their pages back, and fault each in again for the next run's outputs. A spare that a
 * whole run has not needed is freed. */
void allocator_end_run(allocator *account);
void allocator_drop_spares(allocator *account);

size_t allocator_used(const allocator *account);
size_t allocator_peak(const allocator *account);

/* Blocks are aligned to MEMORY_ALIGNMENT. Even a size of 0 gives one, so after NULL, return
 * fail_memory(). */
void *memory_allocate(allocator *account, size_t size);
void *memory_allocate_zeroed(allocator *account, size_t size);

/* Allocates a long-lived block, such as weights. A large one comes straight from the system, and
 * goes straight back. */
void *memory_allocate_lasting(allocator *account, size_t size);

/* Asks for huge pages for a new lasting block that is about to be filled as fast as memory allows.
 * Faulting small pages in would take most of that time. */
void memory_expect_filling(void *block);

/* A block of `size` bytes that also counts as `elsewhere` more, which lie on a device. */
void *memory_allocate_proxy(allocator *account, size_t size, size_t elsewhere);

void memory_free(void *block);

/* Stops counting a block against its account. Only its one holder may be the first to call this. */
void memory_disown(void *block);

/* Returns `array`, or a larger copy with room for `count` items, updating `*capacity`. On failure
 * returns NULL and leaves the array as it was. `array` may be NULL. */
void *memory_reserve(allocator *account, void *array, size_t *capacity, size_t count,
                     size_t item_size);

/* Describes this thread's last failed allocation, and says whether the limit refused it. */
bool memory_describe_failure(sard_error *error);

static inline sard_status fail_memory(sard_error *error) {
    return memory_describe_failure(error) ? SARD_MEMORY_LIMIT : SARD_OUT_OF_MEMORY;
}

/* For tests: makes one allocation fail, after `successes` more; a negative count cancels that.
 * Returns whether the failure that was set before is still to come. */
bool memory_fail_after(int64_t successes);

/* For tests: the number of blocks that are not yet freed, in the whole process. */
size_t memory_live_blocks(void);

#endif
