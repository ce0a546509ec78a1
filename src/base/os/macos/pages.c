#include "base/os/pages.h"

#include <malloc/malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

/* Apple's processors have pages of 16 KiB, and no others that a program could ask for. */
void pages_prefer_huge(void *pages, size_t size) {
    (void)pages, (void)size;
}

void pages_populate(page_supply *supply, size_t offset, size_t size) {
    (void)supply, (void)offset, (void)size;
}

void pages_discard(void *block, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)block & (page - 1);
    madvise((char *)block + skipped, (size - skipped) / page * page, MADV_FREE);
}

void memory_trim(void) {
    malloc_zone_pressure_relief(NULL, 0);
}
