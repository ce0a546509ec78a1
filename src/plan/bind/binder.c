/* Implements most of bind.h: operands, their storage, and tasks. */
#include "plan/bind/cache.h"
#include "plan/bind/journal.h"

#include <stdlib.h>
#include <string.h>

/* All constants share this storage, since they need no bookkeeping. It is never written. */
static storage fixed_storage = {.place = PLACE_FIXED};

void *binder_allocate(binder *b, size_t count, size_t item_size) {
    void *memory = b->status == SARD_OK ? arena_array(b->memory, count, item_size) : NULL;
    if (!memory)
        binder_fail_memory(b);
    return memory;
}

void binder_fail_memory(binder *b) {
    if (b->status == SARD_OK)
        b->status = fail_memory(b->request->error);
}

bool binder_has_failed(const binder *b) {
    return b->status != SARD_OK;
}

int64_t binder_offset(const tensor *t) {
    return ((const operand *)t)->offset;
}

operand *binder_new_operand(binder *b, const tensor *view) {
    operand *fresh = binder_allocate(b, 1, sizeof *fresh);
    if (!fresh) {
        fresh = &b->spare;
        fresh->storage = &fixed_storage;
    }
    if (view) {
        fresh->view = *view;
        fresh->view.buffer = NULL;
    }
    return fresh;
}

void binder_give_storage(binder *b, operand *target, storage_place place) {
    storage *memory = place == PLACE_FIXED ? NULL : binder_allocate(b, 1, sizeof *memory);
    if (memory) {
        *memory = (storage){.place = place,
                            .size = tensor_bytes(&target->view),
                            .first_use = b->time,
                            .last_use = b->time,
                            .device = target->view.device};
        binder_enlist(b, memory);
        if (place == PLACE_SLAB)
            journal_note(b, (note){.kind = NOTE_STORAGE, .subject = target, .memory = memory});
    }
    operand_attach(target, memory ? memory : &fixed_storage, 0);
}

operand *binder_operand(binder *b, const value *v) {
    if (!v->is_constant)
        return b->status == SARD_OK ? b->request->operands[v->id] : &b->spare;
    operand *constant = binder_new_operand(b, &v->facts);
    constant->storage = &fixed_storage;
    return b->request->owner->device_constants ? binder_add_device_constants(b, v, constant)
                                               : constant;
}

const tensor *binder_peek(binder *b, const value *v) {
    if (!v)
        return NULL;
    if (v->is_constant)
        return &v->facts;
    const operand *held = b->request->operands[v->id];
    return held->declared ? held->declared : &held->view;
}

const tensor *binder_touch(binder *b, operand *used) {
    if (used->is_in_memory) {
        used->storage->last_use = b->time;
        journal_note(b, (note){.kind = NOTE_USE, .subject = used});
    }
    return &used->view;
}

const tensor *binder_read(binder *b, const value *v) {
    if (!v || b->status != SARD_OK)
        return binder_peek(b, v);
    if (b->request->prepared->device)
        return binder_read_as(b, v, binder_peek(b, v)->strides);
    return binder_touch(b, binder_operand(b, v));
}

static void set_strides(tensor *t, const int64_t *strides) {
    if (strides)
        memmove(t->strides, strides, (size_t)t->rank * sizeof *strides);
    else
        tensor_set_dense_strides(t);
}

operand *binder_copy_as(binder *b, operand *source, const int64_t *strides) {
    operand *copy = binder_new_operand(b, &source->view);
    set_strides(&copy->view, strides);
    copy->is_narrow = source->is_narrow;
    binder_give_storage(b, copy, PLACE_SLAB);
    binder_copy(b, &copy->view, binder_touch(b, source));
    return copy;
}

static operand *find_form(const binder *b, operand *first, const int64_t *strides, sard_type type) {
    while (first && (first->view.device != b->place || first->view.type != type ||
                     !strides_match(&first->view, strides)))
        first = first->copy;
    return first;
}

static operand *add_form(binder *b, operand *first, operand *form) {
    if (b->status == SARD_OK) {
        form->copy = first->copy;
        first->copy = form;
    }
    return form;
}

/* Gives the value in the binder's place, with the strides of `source`. The host gets float32. */
static operand *bring(binder *b, operand *source) {
    bool widens = source->is_narrow && !b->place;
    operand *form =
        find_form(b, source, source->view.strides, widens ? SARD_FLOAT32 : source->view.type);
    if (form)
        return form;
    form = widens ? binder_convert(b, source, NULL, SARD_FLOAT32) : source;
    return add_form(b, source, binder_move(b, form, b->place, true));
}

static const tensor *read_form(binder *b, const value *v, operand *source, const int64_t *strides,
                               sard_type type) {
    operand *form = find_form(b, source, strides, type);
    if (!form)
        form = bring(b, source);
    if (form->view.type != type)
        form = add_form(b, source, binder_convert(b, form, strides, type));
    else if (!strides_match(&form->view, strides))
        form = add_form(b, source, binder_copy_as(b, form, strides));
    if (form != source && !v->is_constant) /* other steps may share it */
        journal_give_up_step(b);
    return binder_touch(b, form);
}

const tensor *binder_read_as(binder *b, const value *v, const int64_t *strides) {
    if (!v || b->status != SARD_OK)
        return binder_peek(b, v);
    operand *source = binder_operand(b, v);
    bool widens = source->is_narrow && !(b->place && b->reads_narrow);
    return read_form(b, v, source, strides, widens ? SARD_FLOAT32 : source->view.type);
}

const tensor *binder_read_converted(binder *b, const value *v, const int64_t *strides,
                                    sard_type type) {
    if (!v || b->status != SARD_OK)
        return binder_peek(b, v);
    operand *source = binder_operand(b, v);
    int64_t dense[MAX_RANK];
    strides_like(&source->view, &source->view, dense);
    if (!strides)
        strides = source->view.type == type ? source->view.strides : dense;
    return read_form(b, v, source, strides, type);
}

const tensor *binder_read_dense(binder *b, const value *v) {
    if (!v || tensor_is_dense(binder_peek(b, v)))
        return binder_read(b, v);
    tensor dense = *binder_peek(b, v);
    tensor_set_dense_strides(&dense);
    return binder_read_as(b, v, dense.strides);
}

const tensor *read_channels_last(binder *b, const value *v) {
    int64_t strides[MAX_RANK];
    strides_channels_last(binder_peek(b, v), strides);
    return binder_read_as(b, v, strides);
}

const tensor *binder_write_as(binder *b, const value *v, const int64_t *strides, sard_type type) {
    operand *output = b->request->operands[v->id];
    bool is_narrow = type != output->view.type;
    set_strides(&output->view, strides);
    output->view.type = type;
    output->view.device = b->place;
    binder_give_storage(b, output, PLACE_SLAB);
    if (is_narrow)
        binder_mark_narrow(b, output);
    return &output->view;
}

const tensor *binder_write(binder *b, const value *v, const int64_t *strides) {
    return binder_write_as(b, v, strides, binder_peek(b, v)->type);
}

static void attach_view(binder *b, operand *target, const tensor *source, int64_t offset) {
    if (b->status != SARD_OK)
        return;
    const operand *viewed = (const operand *)source;
    int64_t bytes = offset * (int64_t)type_size(source->type);
    if (viewed->storage->place == PLACE_FIXED)
        target->view.data = (char *)source->data + bytes;
    else
        journal_note(
            b, (note){.kind = NOTE_VIEW, .subject = target, .number = bytes, .viewed = viewed});
    target->view.device = source->device;
    target->is_narrow = viewed->is_narrow;
    operand_attach(target, viewed->storage, viewed->offset + bytes);
}

void binder_write_view(binder *b, const value *v, const tensor *source, const int64_t *strides,
                       int64_t offset) {
    operand *output = b->request->operands[v->id];
    set_strides(&output->view, strides);
    attach_view(b, output, source, offset);
    if (output->is_narrow) {
        output->view.type = source->type;
        binder_mark_narrow(b, output);
    }
}

const tensor *binder_view(binder *b, const tensor *source, const tensor *layout, int64_t offset) {
    operand *view = binder_new_operand(b, layout);
    view->view.type = source->type;
    attach_view(b, view, source, offset);
    return &view->view;
}

const tensor *binder_scratch(binder *b, sard_type type, int64_t count) {
    operand *scratch =
        binder_new_operand(b, &(tensor){.type = type, .rank = 1, .shape = {count}, .strides = {1}});
    scratch->view.device = b->place;
    binder_give_storage(b, scratch, PLACE_SLAB);
    return &scratch->view;
}

void binder_share(binder *b, const void *key, size_t key_size, const tensor *scratch) {
    void *copy = binder_allocate(b, 1, key_size);
    if (copy && !table_put(&b->shared, memcpy(copy, key, key_size), key_size, (void *)scratch))
        binder_fail_memory(b);
    journal_give_up_step(b);
}

const tensor *binder_find_shared(binder *b, const void *key, size_t key_size) {
    operand *found = table_find(&b->shared, key, key_size);
    if (found)
        journal_give_up_step(b);
    return found ? binder_touch(b, found) : NULL;
}

const tensor *binder_worker_space(binder *b, size_t bytes) {
    operand *space = b->plan->worker_space;
    if (!space) {
        space = binder_new_operand(b, &(tensor){.type = SARD_UINT8, .rank = 2});
        binder_give_storage(b, space, PLACE_WORKERS);
    }
    if (b->status == SARD_OK && bytes >= (size_t)space->view.strides[0]) {
        /* Each worker gets whole pages, because the processor's prefetcher stays within a page. */
        size_t padded = size_add(bytes, 4096) / 4096 * 4096;
        space->view.strides[0] = (int64_t)(padded < MAX_ELEMENTS ? padded : MAX_ELEMENTS);
        space->storage->size = size_multiply(padded, (size_t)binder_threads(b));
        b->plan->worker_space = space;
    }
    return &space->view;
}

void binder_emit(binder *b, const char *kernel, task_function *run, const void *arguments,
                 size_t size, double flops) {
    task *added = binder_allocate(b, 1, sizeof *added);
    void *copy = binder_allocate(b, 1, size);
    if (!added || !copy)
        return;
    *added = (task){.run = run,
                    .arguments = memcpy(copy, arguments, size),
                    .step = b->step,
                    .kernel = kernel,
                    .flops = flops};
    *b->task_tail = added;
    b->task_tail = &added->next;
}

void binder_emit_launch(binder *b, const char *kernel, task_function *run, const void *arguments,
                        size_t size, double flops) {
    task **added = b->task_tail;
    binder_emit(b, kernel, run, arguments, size, flops);
    if (*added)
        (*added)->is_launch = (*added)->suits_graph = true;
}

void binder_emit_launch_outside_graph(binder *b, const char *kernel, task_function *run,
                                      const void *arguments, size_t size, double flops) {
    task **added = b->task_tail;
    binder_emit(b, kernel, run, arguments, size, flops);
    if (*added)
        (*added)->is_launch = true;
}

static sard_status run_plain_copy(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)runtime, (void)error;
    const tensor *const *ends = arguments;
    tensor_copy(ends[0], ends[1]);
    return SARD_OK;
}

void binder_copy(binder *b, const tensor *to, const tensor *from) {
    const program *prepared = b->request->prepared;
    const provider *copier = to->device ? prepared->accelerator : prepared->host;
    const tensor *ends[] = {to, from};
    if (b->status != SARD_OK || tensor_count(from) == 0)
        return;
    if (copier && (to->device || !type_in(from->type, TYPES_PACKED)))
        copier->bind_copy(b, copier, to, from);
    else
        binder_emit(b, "plain_copy", run_plain_copy, ends, sizeof ends, 0);
}

const void *binder_weights(const binder *b, int32_t number) {
    return b->request->prepared->weights[number].data;
}

int binder_threads(const binder *b) {
    return b->request->runtime->pool->threads;
}

void strides_like(const tensor *t, const tensor *model, int64_t *strides) {
    /* An axis that has size 1 or stride 0 in `model` is placed just outside the next axis. */
    int64_t keys[MAX_RANK], key = 0;
    int order[MAX_RANK], count = 0;
    for (int axis = t->rank - 1; axis >= 0; axis--) {
        if (model->shape[axis] != 1 && model->strides[axis] != 0)
            key = llabs(model->strides[axis]);
        else if (t->shape[axis] != 1 && axis == 0)
            key = INT64_MAX;
        keys[axis] = key;
        int place = count++;
        for (; place > 0 && keys[order[place - 1]] > key; place--)
            order[place] = order[place - 1];
        order[place] = axis;
    }
    int64_t stride = 1;
    for (int i = 0; i < count; i++) {
        strides[order[i]] = stride;
        stride *= t->shape[order[i]];
    }
}

void strides_channels_last(const tensor *t, int64_t *strides) {
    int64_t stride = t->shape[1];
    for (int axis = t->rank - 1; axis >= 2; axis--) {
        strides[axis] = stride;
        stride *= t->shape[axis];
    }
    strides[0] = stride;
    strides[1] = 1;
}

bool strides_match(const tensor *t, const int64_t *strides) {
    bool match = true;
    for (int axis = 0; axis < t->rank; axis++) {
        if (t->shape[axis] == 0)
            return true;
        match &= t->shape[axis] == 1 || t->strides[axis] == strides[axis];
    }
    return match;
}
