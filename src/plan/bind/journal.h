/* Binds a plan again for new shapes, at the cost of only the steps that they reach. Internal to the
 * planner.
 *
 * A language model binds on every token, and most of its steps see the same shapes each time. So
 * the first bind of a plan notes what each step did to the binder. A later one replays those notes
 * for a step whose inputs are as they were, and keeps its tasks. Any other step binds anew, now and
 * in every later bind, in memory that is emptied each time. The outputs of nodes keep their
 * operands, so the tasks that were kept find them. The result is the plan that a first bind would
 * give. */
#ifndef PLAN_BIND_JOURNAL_H
#define PLAN_BIND_JOURNAL_H

#include "plan/bind/plan.h"

typedef enum note_kind {
    NOTE_OUTPUT,  /* of one of the step's nodes; `number` is the value's id */
    NOTE_INPUT,   /* of one of them, if it is no constant */
    NOTE_STORAGE, /* the operand was given `memory`, at the step's time `number` */
    NOTE_VIEW,    /* it views `viewed`, `number` bytes in */
    NOTE_USE      /* at the step's time `number` */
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
    task *first_task, **task_end; /* the second is the link after its last task */
    int ticks;                    /* by which it moves the binder's time */
    bool varies;                  /* it binds anew */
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

/* After a failure, which the binder has, it gives NULL. */
journal *journal_create(binder *b);

/* Accepts NULL. */
void journal_destroy(journal *kept);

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

/* The step does what no note can tell. */
static inline void journal_give_up_step(binder *b) {
    if (b->record)
        b->record->varies = true;
}

/* For a later one ---------------------------------------------------------------------------- */

/* Takes the plan back to before its first step. */
void journal_rewind(binder *b);

/* Replays the step and returns true, or else readies its outputs' operands to be bound anew. */
bool journal_replay_step(binder *b, int index);

/* After the step has bound anew: marks the outputs that its readers would not recognise. */
void journal_compare_step(binder *b, int index);

/* Empties an operand that is to be bound anew, and returns what it was, or NULL if that is of no
 * more interest. */
const operand *journal_renew(binder *b, operand *renewed);
void journal_compare(operand *renewed, const operand *before);

#endif
