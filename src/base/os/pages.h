/* Memory that comes straight from the system, in whole pages. */
#ifndef BASE_OS_PAGES_H
#define BASE_OS_PAGES_H

#include <stdatomic.h>
#include <stddef.h>

/* Returns zeroed pages, or NULL. */
void *pages_map(size_t size);
void pages_unmap(void *pages, size_t size);

/* Asks that the result of pages_map be backed by huge pages. The system may decline. */
void pages_prefer_huge(void *pages, size_t size);

/* Hands back the whole pages within a block that spans several. Their contents are lost. */
void pages_discard(void *block, size_t size);

/* Asks the C library to hand the free pages of its heaps to the system. It takes milliseconds. */
void memory_trim(void);

size_t physical_memory_size(void);

/* A large block that gets its pages just before they are filled, in the way that costs least.
 * Start from `(page_supply){.block = block, .size = size}`. Threads may share one. */
typedef struct page_supply {
    unsigned char *block;
    size_t size;
    atomic_int slow_count;
} page_supply;

/* Faults in a range of at most a huge page in one call, without changing its contents.
 *
 * A huge page usually costs a fifth of what its small pages would. But a virtual machine that hands
 * free memory back to its host hands back only whole huge pages, and then each costs three times as
 * much as small ones. Only timing can tell, so once huge pages prove slow, the rest are small. */
void pages_populate(page_supply *supply, size_t offset, size_t size);

#endif
