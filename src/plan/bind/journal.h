/* The journal makes it cheap to bind a plan again when only a few shapes have changed. This header
 * is internal to the planner.
 *
 * A language model binds for every token, but most of its steps see the same shapes each time. The
 * first bind therefore takes notes of what each step did to the binder. If a step's inputs are
 * unchanged in a later bind, its notes are replayed and its tasks are reused. Any other step is
 * bound afresh, then and in every later bind, in an arena that is emptied each time. A node's
 * outputs keep their operands, so reused tasks still find them. The resulting plan is the same as a
 * first bind would give. */
#ifndef PLAN_BIND_JOURNAL_H
#define PLAN_BIND_JOURNAL_H

#include "plan/bind/plan.h"

typedef enum note_kind {
    NOTE_OUTPUT,  /* `subject` is an output of a node, and `number` is the value's id */
    NOTE_INPUT,   /* `subject` is an input of a node, and not a constant */
    NOTE_STORAGE, /* `subject` was given `memory`, at the step's time `number` */
    NOTE_VIEW,    /* `subject` views `viewed`, `number` bytes in */
    NOTE_USE      /* `subject` was used at the step's time `number` */
} note_kind;

typedef struct note {
    note_kind kind;
    operand *subject;
    int64_t number;
    union {
        storage *memory;
        const operand *viewed;
    };
} note;

typedef struct step_record {
    size_t first_note, end_note;
    task *first_task, **task_end; /* `task_end` is the `next` field of the last task */
    int ticks;                    /* how far the step advances the binder's time */
    bool varies;                  /* the step cannot be replayed */
} step_record;

typedef struct journal {
    step_record *records; /* by step */
    note *notes;
    size_t note_count, note_capacity;
    operand *worker_space; /* as the first bind left it */
    arena renewed;         /* all that a later bind allocates */
    step **varying;        /* the steps that the last bind could not replay */
    int varying_count;
} journal;

/* On failure, it stores the status in the binder and returns NULL. */
journal *journal_create(binder *b);

/* Accepts NULL. */
void journal_destroy(journal *self);

/* Whether the plan has a journal, and enough of its steps could be replayed. */
bool journal_pays(const plan *bound, const stage *current);

/* For the first bind ------------------------------------------------------------------------- */

void journal_open_step(binder *b, int index);
void journal_close_step(binder *b);
void journal_add_note(binder *b, note added);

static inline void journal_note(binder *b, note added) {
    if (b->record)
        journal_add_note(b, added);
}

/* Marks the present step as one that cannot be replayed, because no note describes what it did. */
static inline void journal_give_up_step(binder *b) {
    if (b->record)
        b->record->varies = true;
}

/* For later binds ---------------------------------------------------------------------------- */

/* Takes the plan back to before its first step. */
void journal_rewind(binder *b);

/* Replays the step and returns true, or else clears its outputs so that it can be bound afresh. */
bool journal_replay_step(binder *b, int index);

/* After a step is bound afresh, this marks the outputs whose type, shape or strides changed. */
void journal_compare_step(binder *b, int index);

/* Clears an operand that is to be bound afresh. Returns its old state for journal_compare, or NULL
 * if it counts as changed in any case. */
const operand *journal_renew(binder *b, operand *renewed);
void journal_compare(operand *renewed, const operand *before);

#endif
