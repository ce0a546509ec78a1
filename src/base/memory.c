#include "base/memory.h"

#include "base/checked.h"
#include "base/device/pool.h"
#include "base/guard.h"
#include "base/os/pages.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#if defined(__SANITIZE_ADDRESS__)
#define UNDER_ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define UNDER_ADDRESS_SANITIZER 1
#endif
#endif

#ifdef UNDER_ADDRESS_SANITIZER
#define LARGE_FROM SIZE_MAX /* the sanitizer guards only the heap, and watches what is freed */
#else
#define LARGE_FROM ((size_t)128 << 10)
#endif

#define MOST_SPARES 128

struct allocator {
    atomic_size_t references, used, peak;
    size_t limit;
    atomic_bool keeps_spares;
    _Atomic uint32_t runs;
    _Atomic(void *) spares[MOST_SPARES]; /* whoever takes one out owns it, so there is no lock */
    atomic_int spare_count;
};

/* This header lies just before each block. */
typedef struct block_header {
    allocator *account;
    size_t size;
    void *base;
    uint32_t freed_in_run; /* of a spare */
    bool is_mapped, is_reusable;
    bool is_disowned; /* it no longer counts, but still holds its account */
} block_header;

static block_header *header_of(void *block) {
    return (block_header *)((char *)block - GUARD_BYTES / 2) - 1;
}

static atomic_size_t live_blocks;
static _Atomic int64_t successes_left = -1;
static _Thread_local struct { size_t size, used, limit; } last_failure;

allocator *allocator_create(size_t limit) {
    allocator *account = memory_allocate_zeroed(NULL, sizeof *account);
    if (account) {
        account->references = 1;
        account->limit = limit;
    }
    return account;
}

static void block_free(const block_header *header) {
    live_blocks--;
    if (header->is_mapped)
        pages_unmap(header->base, header->size + MEMORY_ALIGNMENT);
    else
        free(header->base);
}

static void *take_spare(allocator *account, int slot) {
    void *block = account->spares[slot] ? atomic_exchange(&account->spares[slot], NULL) : NULL;
    account->spare_count -= block != NULL;
    return block;
}

static void put_spare(allocator *account, int first_slot, void *block) {
    account->spare_count++;
    for (int slot = first_slot; slot < MOST_SPARES; slot++)
        if (!account->spares[slot] &&
            atomic_compare_exchange_strong(&account->spares[slot], &(void *){NULL}, block))
            return;
    account->spare_count--;
    block_free(header_of(block));
}

typedef enum spare_reason {
    SPARES_MAKE_ROOM, /* other blocks are about to take their place */
    SPARES_ARE_OLD,   /* only those that the last run did not free */
    SPARES_ARE_OVER
} spare_reason;

static void free_spares(allocator *account, spare_reason reason) {
    for (int slot = 0; slot < MOST_SPARES && account->spare_count > 0; slot++) {
        void *block = take_spare(account, slot);
        if (!block)
            continue;
        if (reason == SPARES_ARE_OLD && header_of(block)->freed_in_run == account->runs) {
            put_spare(account, slot, block);
            continue;
        }
        /* malloc would keep the pages, up to tens of megabytes for each thread that allocated. */
        if (reason != SPARES_MAKE_ROOM)
            pages_discard(block, header_of(block)->size);
        block_free(header_of(block));
    }
}

/* If no spare has this size, the shapes have changed. The spares are then freed, so that they never
 * add to the peak. */
static void *reuse_spare(allocator *account, size_t size) {
    for (int slot = 0; slot < MOST_SPARES && account->spare_count > 0; slot++) {
        void *block = take_spare(account, slot);
        if (block && header_of(block)->size == size)
            return block;
        if (block)
            put_spare(account, slot, block);
    }
    free_spares(account, SPARES_MAKE_ROOM);
    return NULL;
}

void allocator_end_run(allocator *account) {
    if (account->limit)
        return;
    if (account->spare_count > 0) {
        free_spares(account, SPARES_ARE_OLD);
        account->runs++;
    }
    if (!account->keeps_spares)
        account->keeps_spares = true;
}

void allocator_drop_spares(allocator *account) {
    account->keeps_spares = false;
    free_spares(account, SPARES_ARE_OVER);
}

void allocator_release(allocator *account) {
    if (account && atomic_fetch_sub(&account->references, 1) == 1) {
        free_spares(account, SPARES_ARE_OVER);
        block_free(header_of(account));
    }
}

size_t allocator_used(const allocator *account) {
    return account->used;
}

size_t allocator_peak(const allocator *account) {
    return account->peak;
}

static bool charge_within_limit(allocator *account, size_t size) {
    size_t used = account->used;
    do {
        if (account->limit && size_add(used, size) > account->limit) {
            last_failure.size = size;
            last_failure.used = used;
            last_failure.limit = account->limit;
            return false;
        }
    } while (!atomic_compare_exchange_weak(&account->used, &used, used + size));
    account->references++;
    return true;
}

static bool account_charge(allocator *account, size_t size) {
    return charge_within_limit(account, size) ||
           (device_pools_reclaim(account) && charge_within_limit(account, size));
}

static void account_refund(allocator *account, size_t size) {
    if (account) {
        account->used -= size;
        allocator_release(account);
    }
}

static void account_note_peak(allocator *account) {
    size_t used = account->used, peak = account->peak;
    while (used > peak && !atomic_compare_exchange_weak(&account->peak, &peak, used)) {
    }
}

static char *heap_block(block_header *header) {
#ifdef UNDER_ADDRESS_SANITIZER
    /* No slack after the block, so that a read one byte past it is caught. */
    if (posix_memalign(&header->base, MEMORY_ALIGNMENT, header->size + MEMORY_ALIGNMENT) != 0)
        return NULL;
    return (char *)header->base + MEMORY_ALIGNMENT;
#else
    header->base = malloc(header->size + sizeof *header + MEMORY_ALIGNMENT);
    if (!header->base)
        return NULL;
    char *start = (char *)header->base + sizeof *header;
    return start + (-(uintptr_t)start & (MEMORY_ALIGNMENT - 1));
#endif
}

/* Huge pages are not asked for here. They make runs about 1% faster, but the first touch three
 * times slower on a virtual machine that hands free memory back to its host. */
static char *mapped_block(block_header *header) {
    header->base = pages_map(header->size + MEMORY_ALIGNMENT);
    return header->base ? (char *)header->base + MEMORY_ALIGNMENT : NULL;
}

/* The system may grant more than it has, and kill the process when the pages are touched. */
static bool exceeds_machine(size_t size) {
    return size > (size_t)1 << 30 && size > physical_memory_size();
}

static void *refuse(size_t size) {
    last_failure.size = size;
    last_failure.limit = 0;
    return NULL;
}

static void *allocate(allocator *account, size_t size, bool mapped) {
    if (atomic_load_explicit(&successes_left, memory_order_relaxed) >= 0 && successes_left-- == 0)
        return refuse(size);
    if (account && !account_charge(account, size))
        return NULL;
    block_header header = {.account = account,
                           .size = size,
                           .is_mapped = mapped,
                           .is_reusable = account && !mapped && size >= LARGE_FROM};
    char *block = header.is_reusable ? reuse_spare(account, size) : NULL;
    if (block) {
        header.base = header_of(block)->base;
    } else if (!exceeds_machine(size)) {
        block = mapped ? mapped_block(&header) : heap_block(&header);
        live_blocks += block != NULL;
    }
    if (!block) {
        account_refund(account, size);
        return refuse(size);
    }
    if (account)
        account_note_peak(account);
    /* Copying the whole struct would stall on the small stores that have just filled it. */
    block_header *kept = header_of(block);
    kept->account = account;
    kept->size = size;
    kept->base = header.base;
    kept->is_mapped = mapped;
    kept->is_reusable = header.is_reusable;
    kept->is_disowned = false;
    guard_forbid(header_of(block) + 1, GUARD_BYTES / 2);
    return block;
}

void *memory_allocate(allocator *account, size_t size) {
    return allocate(account, size, false);
}

void *memory_allocate_zeroed(allocator *account, size_t size) {
    void *block = allocate(account, size, false);
    return block ? memset(block, 0, size) : NULL;
}

void *memory_allocate_lasting(allocator *account, size_t size) {
    if (account && size >= LARGE_FROM)
        free_spares(account, SPARES_MAKE_ROOM);
    return allocate(account, size, size >= LARGE_FROM);
}

void memory_expect_filling(void *block) {
    const block_header *header = header_of(block);
    if (header->is_mapped)
        pages_prefer_huge(header->base, header->size + MEMORY_ALIGNMENT);
}

void *memory_allocate_proxy(allocator *account, size_t size, size_t elsewhere) {
    void *block = allocate(NULL, size, false);
    if (!block || !account)
        return block;
    size_t total = size_add(size, elsewhere);
    if (!account_charge(account, total)) {
        memory_free(block);
        return NULL;
    }
    account_note_peak(account);
    header_of(block)->account = account;
    header_of(block)->size = total;
    return block;
}

void memory_free(void *block) {
    if (!block)
        return;
    block_header header = *header_of(block);
    if (header.is_reusable && header.account->keeps_spares) {
        header_of(block)->freed_in_run = header.account->runs;
        put_spare(header.account, 0, block);
    } else {
        block_free(&header);
    }
    account_refund(header.account, header.is_disowned ? 0 : header.size);
}

void memory_disown(void *block) {
    block_header *header = header_of(block);
    if (!header->account || header->is_disowned)
        return;
    header->account->used -= header->size;
    header->is_disowned = true;
}

void *memory_reserve(allocator *account, void *array, size_t *capacity, size_t count,
                     size_t item_size) {
    if (array && count <= *capacity)
        return array;
    size_t larger = size_add(size_add(count, count / 2), 8);
    void *copy = memory_allocate(account, size_multiply(larger, item_size));
    if (!copy)
        return NULL;
    if (array)
        memcpy(copy, array, *capacity * item_size);
    memory_free(array);
    *capacity = larger;
    return copy;
}

bool memory_describe_failure(sard_error *error) {
    if (last_failure.limit)
        error_write(error, "memory limit of %zu bytes exceeded: %zu are in use and %zu more needed",
                    last_failure.limit, last_failure.used, last_failure.size);
    else
        error_write(error, "out of memory: could not allocate %zu bytes", last_failure.size);
    return last_failure.limit != 0;
}

bool memory_fail_after(int64_t successes) {
    return atomic_exchange(&successes_left, successes) >= 0;
}

size_t memory_live_blocks(void) {
    return live_blocks;
}
