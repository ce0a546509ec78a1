#include "base/os/pages.h"

#include "base/os/windows/win32.h"

#include <malloc.h>

#define PAGE_BYTES ((size_t)4096)

void *pages_map(size_t size) {
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void pages_unmap(void *pages, size_t size) {
    (void)size;
    VirtualFree(pages, 0, MEM_RELEASE);
}

/* Large pages need a privilege that users do not have. */
void pages_prefer_huge(void *pages, size_t size) {
    (void)pages, (void)size;
}

/* No call faults fresh pages in faster than touching them does. */
void pages_populate(page_supply *supply, size_t offset, size_t size) {
    (void)supply, (void)offset, (void)size;
}

void pages_discard(void *block, size_t size) {
    size_t skipped = -(uintptr_t)block & (PAGE_BYTES - 1);
    VirtualAlloc((char *)block + skipped, (size - skipped) / PAGE_BYTES * PAGE_BYTES, MEM_RESET,
                 PAGE_READWRITE);
}

void memory_trim(void) {
    _heapmin();
}

size_t physical_memory_size(void) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    return GlobalMemoryStatusEx(&status) ? status.ullTotalPhys : SIZE_MAX;
}
