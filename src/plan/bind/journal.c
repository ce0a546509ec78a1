#include "plan/bind/journal.h"

#include <string.h>

journal *journal_create(binder *b) {
    size_t steps = (size_t)b->request->stage->step_count;
    journal *self = binder_allocate(b, 1, sizeof *self);
    step_record *records = binder_allocate(b, steps, sizeof *records);
    step **varying = binder_allocate(b, steps, sizeof(step *));
    if (b->status != SARD_OK)
        return NULL;
    *self =
        (journal){.records = records, .renewed.account = b->memory->account, .varying = varying};
    return self;
}

void journal_destroy(journal *self) {
    if (self) {
        memory_free(self->notes);
        arena_destroy(&self->renewed);
    }
}

bool journal_pays(const plan *bound, const stage *current) {
    return bound->journal && bound->journal->varying_count <= current->step_count * 0.8;
}

void journal_open_step(binder *b, int index) {
    journal *self = b->plan->journal;
    if (!self)
        return;
    b->record = &self->records[index];
    *b->record =
        (step_record){.first_note = self->note_count, .task_end = b->task_tail, .ticks = b->time};
}

void journal_add_note(binder *b, note added) {
    journal *self = b->plan->journal;
    note *notes = memory_reserve(b->memory->account, self->notes, &self->note_capacity,
                                 self->note_count + 1, sizeof *notes);
    if (!notes) {
        b->status = b->status == SARD_OK ? fail_memory(b->request->error) : b->status;
        return;
    }
    if (added.kind == NOTE_STORAGE || added.kind == NOTE_USE)
        added.number = b->time - b->record->ticks;
    self->notes = notes;
    notes[self->note_count++] = added;
}

void journal_close_step(binder *b) {
    step_record *record = b->record;
    if (!record)
        return;
    record->end_note = b->plan->journal->note_count;
    record->first_task = *record->task_end;
    record->task_end = b->task_tail;
    record->ticks = b->time - record->ticks;
    b->plan->journal->worker_space = b->plan->worker_space;
    b->record = NULL;
}

static void enlist_again(binder *b, operand *owner, storage *memory, storage_place place,
                         int time) {
    *memory = (storage){.place = place, .size = memory->size, .first_use = time, .last_use = time};
    binder_enlist(b, memory);
    operand_attach(owner, memory, 0);
}

void journal_rewind(binder *b) {
    plan *bound = b->plan;
    journal *self = bound->journal;
    const stage *current = b->request->stage;
    for (const note *item = self->notes; item < self->notes + self->note_count; item++) {
        __builtin_prefetch(&item->subject->storage, 1, 2);
        if (item->kind == NOTE_STORAGE || item->kind == NOTE_VIEW) {
            __builtin_prefetch(&item->subject->view.data, 1, 2);
            __builtin_prefetch(item->memory, 1, 2);
        }
    }
    if (self->varying_count > 0)
        steps_prefetch(self->varying, self->varying_count);
    else
        steps_prefetch(current->steps, current->step_count);
    self->varying_count = 0;
    arena_reset(&self->renewed);
    b->memory = &self->renewed;
    *bound = (plan){.memory = bound->memory,
                    .inputs = bound->inputs,
                    .outputs = bound->outputs,
                    .worker_space = self->worker_space,
                    .grows = b->request->grows,
                    .journal = self};
    memset((void *)bound->outputs, 0, (size_t)current->output_count * sizeof(operand *));
    if (self->worker_space)
        enlist_again(b, self->worker_space, self->worker_space->storage, PLACE_WORKERS, 0);
}

static void replay(binder *b, const note *item) {
    operand *subject = item->subject;
    if (item->kind == NOTE_OUTPUT) {
        b->request->operands[item->number] = subject;
        subject->copy = NULL;
    } else if (item->kind == NOTE_STORAGE) {
        enlist_again(b, subject, item->memory, PLACE_SLAB, b->time + (int)item->number);
    } else if (item->kind == NOTE_VIEW) {
        operand_attach(subject, item->viewed->storage, item->viewed->offset + item->number);
    } else if (item->kind == NOTE_USE) {
        subject->storage->last_use = b->time + (int)item->number;
    }
}

/* A value that was computed at bind always counts as changed, because its contents have moved. */
const operand *journal_renew(binder *b, operand *renewed) {
    operand *before = NULL;
    if (!renewed->has_changed && renewed->is_in_memory &&
        (before = binder_allocate(b, 1, sizeof *before)))
        before->view = renewed->view;
    *renewed = (operand){.has_changed = !before};
    return before;
}

void journal_compare(operand *renewed, const operand *before) {
    const tensor *now = &renewed->view;
    renewed->has_changed =
        !before || !renewed->is_in_memory || now->type != before->view.type ||
        !tensor_same_shape(now, &before->view) ||
        memcmp(now->strides, before->view.strides, (size_t)now->rank * sizeof *now->strides) != 0;
}

bool journal_replay_step(binder *b, int index) {
    journal *self = b->plan->journal;
    step_record *record = &self->records[index];
    note *first = self->notes + record->first_note, *end = self->notes + record->end_note;
    for (const note *item = first; !record->varies && item < end; item++)
        record->varies = item->kind == NOTE_INPUT && item->subject->has_changed;
    for (note *item = first; item < end; item++) {
        if (!record->varies) {
            replay(b, item);
        } else if (item->kind == NOTE_OUTPUT) {
            item->viewed = journal_renew(b, item->subject);
            b->request->operands[item->number] = item->subject;
        }
    }
    if (record->varies) {
        self->varying[self->varying_count++] = b->step;
        return false;
    }
    if (record->first_task) {
        *b->task_tail = record->first_task;
        b->task_tail = record->task_end;
    }
    b->time += record->ticks;
    return true;
}

void journal_compare_step(binder *b, int index) {
    const journal *self = b->plan->journal;
    const step_record *record = &self->records[index];
    for (size_t i = record->first_note; i < record->end_note; i++)
        if (self->notes[i].kind == NOTE_OUTPUT)
            journal_compare(self->notes[i].subject, self->notes[i].viewed);
}
