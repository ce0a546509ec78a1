#include "plan/device/static_values.h"

#include "base/device/pool.h"

enum {
    /* Copying more than this would cost more than a CUDA graph saves in launches. */
    MOST_STATIC_BYTES = 32 << 20,
    /* A value that stays at one address for so many runs is used in place again. */
    RUNS_TO_SETTLE = 64
};

/* An input or output of the stage that is on the device. */
typedef struct caller_value {
    const operand *planned;
    bool is_input, is_static;
    int64_t first; /* this and `size` are its extent */
    size_t size;
    size_t end;        /* of its place in the block; 0 until it has one */
    char *address;     /* in the caller's memory, in the latest run */
    int unsettled_for; /* runs that it must yet stay there */
    struct caller_value *next;
} caller_value;

static sard_status add_values(plan *bound, operand *const *operands, int count, bool are_inputs,
                              caller_value **list, sard_error *error) {
    for (int i = 0; i < count; i++) {
        const tensor *view = &operands[i]->view;
        if (!view->device || operands[i]->storage->is_updated_in_place)
            continue;
        caller_value *added = arena_allocate(&bound->memory, sizeof *added);
        if (!added)
            return fail_memory(error);
        *added = (caller_value){
            .planned = operands[i], .is_input = are_inputs, .address = view->data, .next = *list};
        if (tensor_count(view) > 0)
            tensor_extent(view, &added->first, &added->size);
        *list = added;
    }
    return SARD_OK;
}

static sard_status list_values(plan *bound, const stage *current, sard_error *error) {
    caller_value *list = NULL;
    TRY(add_values(bound, bound->inputs, current->input_count, true, &list, error));
    TRY(add_values(bound, bound->outputs, current->output_count, false, &list, error));
    bound->caller_values = list;
    return SARD_OK;
}

static size_t room_for(const caller_value *item) {
    return (item->size / DEVICE_ALIGNMENT + 1) * DEVICE_ALIGNMENT;
}

/* Notes where each value lies now. Returns the size of the block that those which move need, or 0
 * if none moves or they are too large. */
static size_t place_moving_values(plan *bound) {
    size_t size = bound->static_size;
    bool has_moving = false;
    for (caller_value *item = bound->caller_values; item; item = item->next) {
        if (item->address != item->planned->view.data)
            item->unsettled_for = RUNS_TO_SETTLE;
        else if (item->unsettled_for > 0)
            item->unsettled_for--;
        item->address = item->planned->view.data;
        has_moving |= item->unsettled_for > 0;
        if (item->unsettled_for > 0 && item->end == 0)
            size += room_for(item);
    }
    if (!has_moving || size > MOST_STATIC_BYTES)
        return 0;
    for (caller_value *item = bound->caller_values; item; item = item->next)
        if (item->unsettled_for > 0 && item->end == 0)
            item->end = bound->static_size += room_for(item);
    return size;
}

/* A library may decline an address for its alignment, which shows only in a run without graphs. So
 * if the alignment stays, the new graph can be built in this run. */
static void switch_address(plan *bound, storage *memory, char *start) {
    plan_destroy_graphs(bound);
    if (memory->address && ((uintptr_t)memory->address - (uintptr_t)start) % DEVICE_ALIGNMENT == 0)
        memory->address = start;
}

static sard_status copy_static(const plan *bound, bool are_inputs, stream *queue,
                               sard_error *error) {
    for (const caller_value *item = bound->caller_values; item; item = item->next) {
        if (!item->is_static || item->is_input != are_inputs || item->size == 0)
            continue;
        char *inside = (char *)item->planned->view.data + item->first;
        char *outside = item->address + item->first;
        TRY(queue->owner->copy(queue, are_inputs ? inside : outside, are_inputs ? outside : inside,
                               item->size, error));
    }
    return SARD_OK;
}

sard_status static_values_enter(plan *bound, const stage *current, stream *queue, buffer **block,
                                sard_error *error) {
    if (!bound->caller_values)
        return list_values(bound, current, error);
    size_t size = place_moving_values(bound);
    /* Without room for the block, the run works in place and does without a graph. */
    bool has_block =
        size > 0 && device_pool_take_reserved(queue->pool, size, block, NULL) == SARD_OK;
    for (caller_value *item = bound->caller_values; item; item = item->next) {
        bool is_static = has_block && item->unsettled_for > 0;
        char *start = is_static ? (char *)(*block)->data + item->end - room_for(item) - item->first
                                : item->address;
        if (is_static != item->is_static)
            switch_address(bound, item->planned->storage, start);
        item->is_static = is_static;
        storage_move(item->planned->storage, start);
    }
    return copy_static(bound, true, queue, error);
}

sard_status static_values_leave(const plan *bound, stream *queue, sard_error *error) {
    return copy_static(bound, false, queue, error);
}
