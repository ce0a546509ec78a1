/* What each input of a model is for, as far as the nodes that read it tell. The input's name
 * decides only between roles that the graph does not tell apart. */
#ifndef SESSION_INPUTS_ROLES_H
#define SESSION_INPUTS_ROLES_H

#include "graph/graph.h"

typedef enum role_kind {
    ROLE_DATA,
    ROLE_WAVEFORM,
    ROLE_TOKENS, /* the indices into the largest table */
    ROLE_INDICES,
    ROLE_SCALES, /* a few floats that multiply other values */
    ROLE_COUNT,  /* a few integers of no known meaning */
    ROLE_CHOICE, /* one integer that is compared with a constant, such as a sample rate */
    /* The values of these follow from the other inputs. */
    ROLE_CACHE,
    ROLE_STATE, /* of a recurrent layer, or a cache of a fixed size */
    ROLE_MASK,
    ROLE_INVERSE_MASK, /* 0 lets a position through */
    ROLE_POSITIONS,
    ROLE_TOKEN_TYPES,
    ROLE_LENGTH,
    ROLE_PAST_LENGTH,
    ROLE_TOTAL_LENGTH,
    ROLE_LAST_POSITION,
    ROLE_CACHE_FLAG, /* chooses the branch of a merged decoder that reads the caches */
    ROLE_KINDS
} role_kind;

typedef struct role {
    role_kind kind;
    int axis;       /* along which a cache grows */
    int64_t bound;  /* the rows of the smallest table that it indexes, or 0 */
    int64_t window; /* the slots along `axis` of a cache that slides; it counts as a state */
    int64_t choice; /* for ROLE_CHOICE */
    uint32_t noise; /* for ROLE_SCALES: a bit for each element that multiplies random numbers */
} role;

static inline bool role_is_derived(role_kind kind) {
    return kind >= ROLE_CACHE;
}

static inline bool role_is_mask(role_kind kind) {
    return kind == ROLE_MASK || kind == ROLE_INVERSE_MASK;
}

/* Fills one role for each input of the resolved module's main graph. */
void roles_find(const module *unit, role *roles);

/* Returns the rows of the shortest table of positions, or 0 if there is none. */
int64_t roles_most_positions(const module *unit, const role *roles);

/* Whether `name` holds the lower-case `word`, in any case. */
bool name_has(const char *name, const char *word);

#endif
