/* The binder's work where there is a device: it brings each value to the memory of the step that
 * reads it. A transfer moves the bytes that a view covers, so the strides stay as they were. */
#include "plan/bind/cache.h"
#include "plan/bind/plan.h"
#include "plan/device/constants.h"

#include <string.h>

typedef struct transfer {
    const tensor *to, *from;
    int64_t first;
    size_t size;
} transfer;

static sard_status run_transfer(const void *arguments, op_runtime *runtime, sard_error *error) {
    const transfer *work = arguments;
    const device *where = runtime->queue->owner;
    return (work->to->device ? where->upload : where->download)(
        runtime->queue, (char *)work->to->data + work->first,
        (const char *)work->from->data + work->first, work->size, error);
}

operand *binder_move(binder *b, operand *source, const device *where, bool may_share) {
    transfer work = {.from = binder_touch(b, source)};
    if (tensor_count(work.from) > 0)
        tensor_extent(work.from, &work.first, &work.size);
    operand *moved = binder_new_operand(b, work.from);
    moved->view.device = where;
    /* What is known at bind is uploaded once, with the plan. */
    bool is_known = may_share && source->storage->place == PLACE_FIXED;
    binder_give_storage(b, moved, is_known ? PLACE_DEVICE_CONSTANT : PLACE_SLAB);
    if (b->status != SARD_OK)
        return moved;
    moved->storage->size = work.size;
    moved->offset = -work.first;
    work.to = &moved->view;
    if (is_known)
        moved->storage->contents = (const char *)source->view.data + work.first;
    else if (work.size > 0)
        binder_emit(b, where ? "upload" : "download", run_transfer, &work, sizeof work, 0);
    return moved;
}

const tensor *binder_read_in_each_run(binder *b, const value *number) {
    if (number->is_constant)
        return binder_read(b, number);
    return &binder_move(b, binder_operand(b, number), b->place, false)->view;
}

static storage *storage_of(const tensor *t) {
    return ((const operand *)t)->storage;
}

/* Whether the memory has its contents before the plan's first task runs. */
static bool is_at_hand(const storage *memory) {
    return (memory->entering && !memory->is_updated_in_place) || memory->place == PLACE_FIXED;
}

/* Moves the storages whose first use is now 0 to the front, which keeps the list in order. */
static void hoist_storages(plan *bound) {
    storage *early = NULL, **early_tail = &early, **link = &bound->storages;
    while (*link) {
        if ((*link)->first_use > 0) {
            link = &(*link)->next;
            continue;
        }
        *early_tail = *link;
        early_tail = &(*link)->next;
        *link = *early_tail;
    }
    *early_tail = bound->storages;
    bound->storages = early;
}

/* A download to the caller is made in the plan's last step, so its source lives to the end. */
void plan_gather_transfers(plan *bound) {
    enum {
        UPLOADS,
        OTHERS,
        DOWNLOADS
    };
    task *lists[3] = {0}, **tails[] = {&lists[UPLOADS], &lists[OTHERS], &lists[DOWNLOADS]};
    for (task *work = bound->tasks; work; work = work->next) {
        const transfer *moved = work->run == run_transfer ? work->arguments : NULL;
        int list = OTHERS;
        if (moved && moved->to->device && is_at_hand(storage_of(moved->from))) {
            storage_of(moved->to)->first_use = 0;
            list = UPLOADS;
        } else if (moved && !moved->to->device && storage_of(moved->to)->place == PLACE_CALLER) {
            list = DOWNLOADS;
        }
        *tails[list] = work;
        tails[list] = &work->next;
    }
    *tails[DOWNLOADS] = NULL;
    *tails[OTHERS] = lists[DOWNLOADS];
    *tails[UPLOADS] = lists[OTHERS];
    bound->tasks = lists[UPLOADS];
    hoist_storages(bound);
}

static const tensor *upload(binder *b, sard_type type, void *elements, int64_t count) {
    operand *on_host = binder_new_operand(
        b, &(tensor){.type = type, .rank = 1, .shape = {count}, .strides = {1}, .data = elements});
    binder_give_storage(b, on_host, PLACE_FIXED);
    return &binder_move(b, on_host, b->place, true)->view;
}

const tensor *binder_upload(binder *b, void *bytes, size_t size) {
    return upload(b, SARD_UINT8, bytes, (int64_t)size);
}

const tensor *binder_upload_floats(binder *b, float *floats, int64_t count) {
    return upload(b, SARD_FLOAT32, floats, count);
}

static operand *add_device_constant(binder *b, const tensor *contents) {
    operand *added = binder_new_operand(b, contents);
    binder_give_storage(b, added, PLACE_DEVICE_CONSTANT);
    if (b->status == SARD_OK)
        added->storage->address = contents->data;
    return added;
}

const tensor *binder_read_packed(binder *b, const tensor *packed) {
    return &add_device_constant(b, packed)->view;
}

operand *binder_add_device_constants(binder *b, const value *constant, operand *on_host) {
    operand *first = on_host->view.data ? on_host : NULL;
    for (const device_constant *form = b->request->owner->device_constants[constant->id]; form;
         form = form->next_form) {
        operand *added = add_device_constant(b, &form->contents);
        if (b->status != SARD_OK)
            return on_host;
        added->is_narrow = form->contents.type != constant->facts.type;
        if (first == on_host && !b->place) {
            added->copy = first->copy;
            first->copy = added;
        } else {
            added->copy = first;
            first = added;
        }
    }
    return first ? first : on_host;
}

const tensor *binder_index_check(binder *b, const node *n) {
    plan *bound = b->plan;
    index_check *check = binder_allocate(b, 1, sizeof *check);
    if (!bound->faults) {
        bound->faults = binder_new_operand(b, &(tensor){.type = SARD_UINT8, .device = b->place});
        binder_give_storage(b, bound->faults, PLACE_DEVICE_CONSTANT);
    }
    if (b->status != SARD_OK)
        return &b->spare.view;
    *check = (index_check){
        .node = n, .number = bound->checks ? bound->checks->number + 1 : 0, .next = bound->checks};
    bound->checks = check;
    bound->faults->storage->size = (size_t)(check->number + 1) * sizeof(index_fault);
    return binder_view(b, &bound->faults->view, &bound->faults->view,
                       check->number * (int64_t)sizeof(index_fault));
}

const tensor *binder_range_checks(binder *b, const node *n, const char *const *subjects,
                                  int count) {
    const tensor *first = NULL;
    for (int i = 0; i < count; i++) {
        const tensor *fault = binder_index_check(b, n);
        first = first ? first : fault;
        if (b->status == SARD_OK)
            b->plan->checks->subject = subjects[i];
    }
    return first;
}

static bool is_in_block(const storage *memory) {
    return memory->place == PLACE_DEVICE_CONSTANT && !memory->address;
}

static sard_status upload_block(plan *bound, stream *queue, size_t size, sard_error *error) {
    char *staged = memory_allocate_zeroed(bound->memory.account, size);
    if (!staged)
        return fail_memory(error);
    for (const storage *memory = bound->storages; memory; memory = memory->next)
        if (is_in_block(memory) && memory->contents)
            memcpy(staged + memory->offset, memory->contents, memory->size);
    sard_status status =
        device_buffer_create(queue->owner, bound->memory.account, size, &bound->block, error);
    if (status == SARD_OK)
        status = queue->owner->upload(queue, bound->block->data, staged, size, error);
    memory_free(staged);
    return status;
}

sard_status plan_upload_constants(plan *bound, stream *queue, sard_error *error) {
    size_t size = 0;
    for (storage *memory = bound->storages; memory; memory = memory->next) {
        if (is_in_block(memory)) {
            memory->offset = size;
            size += (memory->size / MEMORY_ALIGNMENT + 1) * MEMORY_ALIGNMENT;
        }
    }
    if (size > 0)
        TRY(upload_block(bound, queue, size, error));
    for (const storage *memory = bound->storages; memory; memory = memory->next) {
        if (is_in_block(memory))
            storage_move(memory, (char *)bound->block->data + memory->offset);
        else if (memory->place == PLACE_DEVICE_CONSTANT)
            storage_move(memory, memory->address);
    }
    if (!bound->faults)
        return SARD_OK;
    bound->faults_seen = arena_allocate(&bound->memory, bound->faults->storage->size);
    return bound->faults_seen ? SARD_OK : fail_memory(error);
}
