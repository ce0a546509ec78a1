#include "base/device/pool.h"

#include "base/os/lock.h"

enum {
    MOST_IDLE_RUNS = 16
};

struct device_pool {
    const device *where;
    allocator *account;
    atomic_size_t references; /* the owner's, and one for each buffer that is in use */
    bool is_closed;
    uint64_t runs;
    size_t idle_bytes;        /* without the reserved buffer */
    size_t taken, most_taken; /* in bytes: by this run, and by the largest since the last trim */
};

typedef struct device_buffer {
    buffer base;
    device_pool *pool; /* may be NULL */
    atomic_bool is_exposed;
    bool is_reserved;
    uint64_t idle_since; /* in its pool's runs */
    struct device_buffer *next_idle;
} device_buffer;

/* The lock guards the idle buffers of all pools, and the pools' counts. Nothing is allocated or
 * freed while it is held. */
static mutex lock = MUTEX_INITIALIZER;
static device_buffer *idle_buffers;
static atomic_size_t idle_count;

/* The caller holds the lock. */
static device_buffer *unlink_idle(device_buffer **link) {
    device_buffer *found = *link;
    *link = found->next_idle;
    found->pool->idle_bytes -= found->is_reserved ? 0 : found->base.capacity;
    idle_count--;
    return found;
}

static void free_buffer(device_buffer *unused) {
    unused->base.device->release(unused->base.device, unused->base.data);
    memory_free(unused);
}

typedef bool idle_filter(const device_buffer *idle, const void *subject);

/* Frees the idle buffers that the filter chooses, and says whether there were any. */
static bool free_idle(idle_filter *chooses, const void *subject) {
    if (idle_count == 0)
        return false;
    device_buffer *chosen = NULL;
    mutex_lock(&lock);
    for (device_buffer **link = &idle_buffers; *link;) {
        if (chooses(*link, subject)) {
            device_buffer *found = unlink_idle(link);
            found->next_idle = chosen;
            chosen = found;
        } else {
            link = &(*link)->next_idle;
        }
    }
    mutex_unlock(&lock);
    bool has_freed = chosen != NULL;
    for (device_buffer *next; chosen; chosen = next) {
        next = chosen->next_idle;
        free_buffer(chosen);
    }
    return has_freed;
}

static bool is_on_device(const device_buffer *idle, const void *where) {
    return idle->base.device == where;
}

static bool is_in_account(const device_buffer *idle, const void *account) {
    return idle->pool->account == account;
}

static bool is_in_pool(const device_buffer *idle, const void *pool) {
    return idle->pool == pool;
}

static bool is_stale(const device_buffer *idle, const void *pool) {
    return idle->pool == pool && !idle->is_reserved &&
           idle->pool->runs - idle->idle_since > MOST_IDLE_RUNS;
}

bool device_pools_reclaim(const allocator *account) {
    return free_idle(is_in_account, account);
}

/* Allocates the host's record of a buffer, which counts the device's bytes against the account. */
static device_buffer *create_record(const device *where, allocator *account, size_t capacity) {
    device_buffer *created = memory_allocate_proxy(account, sizeof *created, capacity);
    if (created)
        *created =
            (device_buffer){.base = {.references = 1, .capacity = capacity, .device = where}};
    return created;
}

sard_status device_buffer_create(const device *where, allocator *account, size_t capacity,
                                 buffer **result, sard_error *error) {
    buffer *counted = where ? (buffer *)create_record(where, account, capacity)
                            : buffer_create(account, capacity);
    if (!counted)
        return fail_memory(error);
    size_t size = capacity ? capacity : 1;
    sard_status status = where ? where->allocate(where, size, &counted->data, error) : SARD_OK;
    if (status == SARD_OUT_OF_MEMORY && free_idle(is_on_device, where))
        status = where->allocate(where, size, &counted->data, error);
    if (status == SARD_OK)
        *result = counted;
    else
        memory_free(counted);
    return status;
}

device_pool *device_pool_create(const device *where, allocator *account) {
    device_pool *pool = memory_allocate(account, sizeof *pool);
    if (pool)
        *pool = (device_pool){.where = where, .account = account, .references = 1};
    return pool;
}

static void pool_release(device_pool *pool) {
    if (atomic_fetch_sub(&pool->references, 1) == 1)
        memory_free(pool);
}

void device_pool_close(device_pool *pool) {
    if (!pool)
        return;
    mutex_lock(&lock);
    pool->is_closed = true;
    mutex_unlock(&lock);
    free_idle(is_in_pool, pool);
    pool_release(pool);
}

void device_pool_trim(device_pool *pool) {
    mutex_lock(&lock);
    pool->most_taken = pool->taken;
    mutex_unlock(&lock);
    free_idle(is_in_pool, pool);
}

void device_pool_end_run(device_pool *pool) {
    mutex_lock(&lock);
    pool->runs++;
    pool->taken = 0;
    mutex_unlock(&lock);
    free_idle(is_stale, pool);
}

typedef struct request {
    device_pool *pool;
    size_t size;
    bool is_reserved;
} request;

static bool is_same_kind(const device_buffer *idle, const request *wanted) {
    return idle->pool == wanted->pool && idle->is_reserved == wanted->is_reserved;
}

/* An ordinary buffer serves requests down to half of its size. */
static bool fits(const device_buffer *idle, const request *wanted) {
    size_t capacity = idle->base.capacity;
    return is_same_kind(idle, wanted) && capacity >= wanted->size &&
           (idle->is_reserved || capacity / 2 <= wanted->size);
}

/* A new buffer replaces those that are a little too small. Without that, a cache that grows in each
 * run would leave all its earlier sizes behind. */
static bool is_outgrown(const device_buffer *idle, const void *subject) {
    const request *wanted = subject;
    size_t capacity = idle->base.capacity;
    return is_same_kind(idle, wanted) && capacity < wanted->size &&
           (idle->is_reserved || wanted->size / 2 <= capacity);
}

/* Addresses break ties, so that runs tend to get the same buffers in whatever order they return. */
static bool is_better(const buffer *a, const buffer *b) {
    return a->capacity != b->capacity ? a->capacity < b->capacity
                                      : (uintptr_t)a->data < (uintptr_t)b->data;
}

static device_buffer *take_idle(const request *wanted) {
    device_buffer **best = NULL;
    mutex_lock(&lock);
    for (device_buffer **link = &idle_buffers; *link; link = &(*link)->next_idle)
        if (fits(*link, wanted) && (!best || is_better(&(*link)->base, &(*best)->base)))
            best = link;
    device_buffer *found = best ? unlink_idle(best) : NULL;
    mutex_unlock(&lock);
    const device *where = wanted->pool->where;
    if (found && found->is_exposed && where->wait_for_all &&
        where->wait_for_all(where, NULL) != SARD_OK) {
        free_buffer(found);
        return NULL;
    }
    return found;
}

static sard_status take(const request *wanted, buffer **result, sard_error *error) {
    device_pool *pool = wanted->pool;
    buffer *counted = (buffer *)take_idle(wanted);
    if (!counted) {
        free_idle(is_outgrown, wanted);
        TRY(device_buffer_create(pool->where, pool->account, wanted->size, &counted, error));
    }
    device_buffer *taken = (device_buffer *)counted;
    taken->pool = pool;
    taken->is_reserved = wanted->is_reserved;
    taken->is_exposed = false;
    pool->references++;
    mutex_lock(&lock);
    pool->taken += wanted->is_reserved ? 0 : counted->capacity;
    if (pool->taken > pool->most_taken)
        pool->most_taken = pool->taken;
    mutex_unlock(&lock);
    *result = counted;
    return SARD_OK;
}

sard_status device_pool_take(device_pool *pool, size_t size, buffer **result, sard_error *error) {
    return take(&(request){.pool = pool, .size = size}, result, error);
}

sard_status device_pool_take_reserved(device_pool *pool, size_t size, buffer **result,
                                      sard_error *error) {
    return take(&(request){.pool = pool, .size = size, .is_reserved = true}, result, error);
}

void device_buffer_expose(buffer *counted) {
    ((device_buffer *)counted)->is_exposed = true;
}

/* A pool keeps no more than two runs take, however many outputs its user releases at once. */
static bool put_idle(device_buffer *idle) {
    device_pool *pool = idle->pool;
    size_t size = idle->is_reserved ? 0 : idle->base.capacity;
    mutex_lock(&lock);
    bool is_kept = !pool->is_closed && pool->idle_bytes + size <= 2 * pool->most_taken;
    if (is_kept) {
        pool->idle_bytes += size;
        idle->idle_since = pool->runs;
        idle->next_idle = idle_buffers;
        idle_buffers = idle;
        idle_count++;
    }
    mutex_unlock(&lock);
    return is_kept;
}

void device_buffer_destroy(buffer *counted) {
    device_buffer *ended = (device_buffer *)counted;
    device_pool *pool = ended->pool;
    if (!pool) {
        free_buffer(ended);
        return;
    }
    /* An output stops counting when it is handed over. A new record makes it count again. */
    memory_disown(ended);
    device_buffer *idle = create_record(pool->where, pool->account, counted->capacity);
    if (idle) {
        idle->base.data = counted->data;
        idle->pool = pool;
        idle->is_reserved = ended->is_reserved;
        idle->is_exposed = atomic_load(&ended->is_exposed);
    }
    if (idle && put_idle(idle)) {
        memory_free(ended);
    } else {
        memory_free(idle);
        free_buffer(ended);
    }
    pool_release(pool);
}
