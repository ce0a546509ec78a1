/* Giving a large block its pages just before they are filled, in the way that costs least. */
#ifndef BASE_OS_PAGES_H
#define BASE_OS_PAGES_H

#include <stdatomic.h>
#include <stddef.h>

/* Start from `(page_supply){.block = block, .size = size}`. Threads may share one. */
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
