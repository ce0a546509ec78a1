/* Appends new elements to a past tensor, as a key-value cache does. The result is the present.
 *
 * Where the past comes from the caller and the present goes back, the present may be a strided view
 * of a buffer with room to spare along the axis. When it returns as the next past, only what is new
 * is written. Any number of views may share the buffer, since what they see never changes: the
 * first run to continue the longest of them claims the room, and any other copies. */
#include "plan/bind/join.h"

#include "base/os/machine.h"
#include "ops/core/registry.h"
#include "plan/bind/cache.h"
#include "plan/bind/journal.h"

int64_t capacity_above(int64_t length) {
    int64_t power = 2;
    while (power + power / 2 <= length)
        power *= 2;
    return power > length ? power : power + power / 2;
}

/* Describes how `present` can grow in place. The result's `past` is NULL if it cannot. */
static growth find_growth(binder *b, const value *present, const value *past, int axis) {
    const bind_request *request = b->request;
    const stage *current = request->stage;
    const tensor *whole = binder_peek(b, present), *facts = &past->facts;
    growth found = {.axis = axis, .step = b->step};
    if (!request->grows || b->status != SARD_OK || past->is_constant || axis == 0 ||
        (facts->rank > axis && dim_is_constant(facts->shape[axis])) || tensor_count(whole) == 0 ||
        whole->type == SARD_STRING || type_in(whole->type, TYPES_PACKED))
        return found;
    operand *before = binder_operand(b, past);
    bool is_empty = tensor_count(&before->view) == 0;
    int slot = request->owner->slots[present->id];
    if (slot < 0 || (!is_empty && !before->storage->entering))
        return found;
    found.output = slot - current->outputs[0].slot; /* a stage's outputs have consecutive slots */
    int result = current->outputs[found.output].result;
    if (result < 0 || (request->output_buffers && request->output_buffers[result]))
        return found;
    if (!is_empty)
        found.input = (int)(before->storage->entering - current->inputs);
    found.past = before;
    found.added = whole->shape[axis] - before->view.shape[axis];
    return found;
}

static const tensor *write_growing(binder *b, const value *present, const growth *found) {
    tensor room = *binder_peek(b, present);
    room.shape[found->axis] = capacity_above(room.shape[found->axis]);
    tensor_set_dense_strides(&room);
    const tensor *whole = binder_write(b, present, room.strides);
    journal_give_up_step(b);
    growth *added = binder_allocate(b, 1, sizeof *added);
    if (added) {
        *added = *found;
        added->next = b->plan->growths;
        b->plan->growths = added;
        b->plan->outputs[found->output] = binder_operand(b, present);
        b->plan->outputs[found->output]->storage->place = PLACE_CALLER;
    }
    return whole;
}

void binder_copy_part(binder *b, const tensor *whole, const tensor *part, int axis, int64_t start) {
    tensor layout = *whole;
    layout.shape[axis] = part->shape[axis];
    binder_copy(b, binder_view(b, whole, &layout, start * whole->strides[axis]), part);
}

const tensor *binder_extend(binder *b, const value *present, const value *past, int axis,
                            const tensor *last_keys) {
    growth found = find_growth(b, present, past, axis);
    const tensor *before = binder_read(b, past);
    found.last_keys = (const operand *)last_keys;
    if (found.past)
        return write_growing(b, present, &found);
    const tensor *whole = binder_write(b, present, NULL);
    binder_copy_part(b, whole, before, axis, 0);
    return whole;
}

bool binder_grow_concat(binder *b, const step *s) {
    const node *n = s->nodes[0];
    if (!b->request->grows || n->op != &op_concat || s->node_count != 1 || n->input_count != 2)
        return false;
    int axis = (int)node_int(n, "axis");
    axis += axis < 0 ? binder_peek(b, n->outputs[0])->rank : 0;
    if (!find_growth(b, n->outputs[0], n->inputs[0], axis).past)
        return false;
    const tensor *recent = binder_read(b, n->inputs[1]);
    const tensor *whole = binder_extend(b, n->outputs[0], n->inputs[0], axis, NULL);
    binder_copy_part(b, whole, recent, axis, binder_peek(b, n->inputs[0])->shape[axis]);
    return true;
}

static size_t run_bytes(const tensor *t, int axis) {
    return type_bytes(t->type, tensor_span(t, axis, t->rank));
}

static bool claim_room(buffer *held, const tensor *past, const tensor *present, int axis,
                       size_t run_capacity, size_t capacity) {
    size_t filled = run_bytes(past, axis);
    return held && held->run_capacity == run_capacity && held->capacity == capacity &&
           past->data == held->data && strides_match(past, present->strides) &&
           atomic_compare_exchange_strong(&held->run_filled, &filled, run_bytes(present, axis));
}

/* Whether it is known before the run that the step leaves the past as it is. */
static bool only_appends(const growth *item, const tensor *present) {
    const operand *last_keys = item->last_keys;
    if (last_keys && last_keys->is_in_memory && !last_keys->storage->entering)
        return false;
    for (int64_t i = 0; last_keys && i < tensor_count(&last_keys->view); i++)
        if (((const int32_t *)last_keys->view.data)[i] != present->shape[item->axis] - 1)
            return false;
    return true;
}

sard_status growth_connect(const growth *item, const plan *bound, const stage *current,
                           tensor *frame, allocator *account, profile *log, sard_error *error) {
    const tensor *past = &item->past->view;
    operand *planned = bound->outputs[item->output];
    int axis = item->axis;
    planned->view.shape[axis] = past->shape[axis] + item->added;
    tensor present = planned->view;
    size_t run_capacity = type_bytes(present.type, present.strides[axis - 1]);
    size_t capacity = run_capacity * (size_t)tensor_span(&present, 0, axis);
    bool has_past = tensor_count(past) > 0;
    const tensor *given = has_past ? &frame[current->inputs[item->input].slot] : NULL;
    if (given && only_appends(item, &present) &&
        claim_room(given->buffer, past, &present, axis, run_capacity, capacity)) {
        present.buffer = tensor_share(given).buffer;
        present.data = past->data;
    } else {
        int64_t start = log->is_on ? clock_nanoseconds() : 0;
        if (!(present.buffer = buffer_create(account, capacity)))
            return fail_memory(error);
        present.buffer->run_capacity = run_capacity;
        present.buffer->run_filled = run_bytes(&present, axis);
        present.data = present.buffer->data;
        tensor older = present;
        older.shape[axis] = past->shape[axis];
        if (has_past)
            tensor_copy(&older, past);
        if (has_past && log->is_on)
            profile_record(log, item->step, "copy_past", 0, start);
    }
    frame[current->outputs[item->output].slot] = present;
    storage_move(planned->storage, present.data);
    return SARD_OK;
}
