#include "base/os/pages.h"

#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* since Linux 5.14; an older one faults each page in later */
#endif

/* About what 2 MiB of small pages take. */
#define SLOW_NANOSECONDS 1000000
#define MOST_SLOW_PAGES 2

void pages_prefer_huge(void *pages, size_t size) {
    madvise(pages, size, MADV_HUGEPAGE);
}

void pages_discard(void *block, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)block & (page - 1);
    madvise((char *)block + skipped, (size - skipped) / page * page, MADV_DONTNEED);
}

void memory_trim(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

/* The thread's own time, which a busy machine does not stretch. */
static int64_t thread_nanoseconds(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void advise(unsigned char *start, size_t size, int advice) {
    size_t before = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    madvise(start - before, before + size, advice);
}

void pages_populate(page_supply *supply, size_t offset, size_t size) {
    int64_t start = thread_nanoseconds();
    advise(supply->block + offset, size, MADV_POPULATE_WRITE);
    if (thread_nanoseconds() - start > SLOW_NANOSECONDS && ++supply->slow_count == MOST_SLOW_PAGES)
        advise(supply->block, supply->size, MADV_NOHUGEPAGE);
}
