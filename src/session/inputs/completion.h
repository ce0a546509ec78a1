/* The parts of inputs_complete, and the state that they share. */
#ifndef SESSION_INPUTS_COMPLETION_H
#define SESSION_INPUTS_COMPLETION_H

#include "session/inputs/roles.h"
#include "session/options.h"

/* A size that varies. All the axes that have one name share it. */
typedef struct variable {
    struct variable *next;
    const char *name; /* NULL if it has none */
    int64_t size;
    bool is_pinned; /* the caller has set it, or the search has */
    bool is_given;  /* the caller has set it */
    /* Where it comes first, in an input that is not derived if there is one. */
    int input, axis;
} variable;

/* Every array has an entry for each input of the main graph. */
typedef struct completion {
    const module *unit;
    const tensor *const *given; /* NULL where the caller has given nothing */
    int count;
    bool invents; /* without this, the given inputs are real, and no past may be made up */
    arena memory;
    role *roles;
    int64_t most_positions; /* 0 for no limit */
    tensor *facts;
    variable *(*axes)[MAX_RANK]; /* NULL for a size that is settled */
    variable *variables;
    bool *is_read;
    sard_error *error;
} completion;

/* Whether a value for this input has to be made. */
static inline bool completion_lacks(const completion *c, int index) {
    return !c->given[index] && !c->unit->inputs[index].is_optional;
}

/* In sizes.c. Fills `facts` with shapes that the graph accepts. If it finds none, it keeps the
 * usual sizes, so that the run itself reports what is wrong. */
sard_status completion_choose_sizes(completion *c, const sard_options *sizes);

/* In values.c. These read the current `facts`. The first is the length of the caches, or 0. */
int64_t completion_past_length(const completion *c);

/* The length of the sequence that input `index` goes with. */
int64_t completion_sequence_length(const completion *c, int index);

/* Writes the elements of a dense tensor of real numbers with the facts of input `index`. */
void completion_fill(const completion *c, int index, void *data);

/* Creates the input, and gives a static text about it. */
sard_status completion_create(const completion *c, int index, tensor *result, const char **note);

#endif
