/* Chooses the sizes that vary. Each starts with the usual size for its place. While a dry run
 * refuses them, the search changes one size, or a picture's two sides, so that it gets further. */
#include "session/inputs/completion.h"

#include "base/checked.h"
#include "ops/core/resolve.h"
#include "session/inputs/dry_run.h"
#include "session/inputs/inputs.h"

#include <string.h>

enum {
    USUAL_SIDE = 224,
    USUAL_FRAMES = 16,
    USUAL_LENGTH = 128,
    USUAL_SAMPLES = 16000,
    MOST_SEARCHED_SIZE = 4096,
    MOST_SEARCHED_NODES = 2000000
};

/* These are tried first, and then every size up to MOST_SEARCHED_SIZE. */
static const int64_t likely_sizes[] = {512, 256, 384, 128, 64, 1024, 640,  320,  96,
                                       80,  32,  16,  8,   4,  1,    1500, 3000, USUAL_SAMPLES};

static variable *find_variable(const completion *c, const char *name, size_t length) {
    for (variable *v = c->variables; v; v = v->next)
        if (v->name && strlen(v->name) == length && memcmp(v->name, name, length) == 0)
            return v;
    return NULL;
}

static int64_t fixed_size(const sard_options *sizes, const char *name) {
    for (const fixed_axis *fixed = name && sizes->overrides ? sizes->overrides->axes : NULL; fixed;
         fixed = fixed->next)
        if (!fixed->is_denotation && strcmp(fixed->label, name) == 0)
            return fixed->size;
    return -1;
}

bool axis_name_is_placeholder(const char *name) {
    return strcmp(name, "?") == 0 || strcmp(name, "None") == 0 || strcmp(name, "-1") == 0;
}

static sard_status add_axis(completion *c, const sard_options *sizes, int input, int axis,
                            int64_t settled) {
    const char *name = c->unit->inputs[input].axis_names[axis];
    if (name && axis_name_is_placeholder(name))
        name = NULL;
    variable *v = name ? find_variable(c, name, strlen(name)) : NULL, **end = &c->variables;
    if (!v) {
        if (!(v = arena_allocate(&c->memory, sizeof *v)))
            return fail_memory(c->error);
        *v =
            (variable){.name = name, .size = fixed_size(sizes, name), .input = input, .axis = axis};
        while (*end)
            end = &(*end)->next;
        *end = v;
    } else if (c->roles[input].kind == ROLE_CACHE ? axis == c->roles[input].axis
                                                  : role_is_derived(c->roles[v->input].kind) &&
                                                        !role_is_derived(c->roles[input].kind)) {
        v->input = input;
        v->axis = axis;
    }
    if (settled >= 0 && v->size <= 0)
        v->size = settled;
    v->is_pinned = v->is_given = v->size >= 0;
    c->axes[input][axis] = settled < 0 ? v : NULL;
    return SARD_OK;
}

static const shape_hint *hint_for(const sard_options *sizes, const char *name) {
    const shape_hint *hint = sizes->hints[HINT_EXPECTED];
    while (hint && strcmp(hint->input, name) != 0)
        hint = hint->next;
    return hint;
}

static sard_status add_input(completion *c, const sard_options *sizes, int index) {
    const sard_port *port = &c->unit->inputs[index];
    const tensor *given = c->given[index];
    const shape_hint *hint = hint_for(sizes, port->name);
    tensor *facts = &c->facts[index];
    *facts = (tensor){.kind = port->kind, .type = port->type, .rank = -1};
    if (port->kind != SARD_KIND_TENSOR || port->is_optional)
        return SARD_OK;
    /* A given input that does not fit is left for the run to report. */
    if (given &&
        (given->kind != SARD_KIND_TENSOR || (port->rank >= 0 && given->rank != port->rank)))
        return SARD_OK;
    if (given)
        tensor_set_shape(facts, given->rank, given->shape);
    else if (hint && (port->rank < 0 || hint->rank == port->rank))
        tensor_set_shape(facts, hint->rank, hint->shape);
    else if (port->rank >= 0)
        tensor_set_shape(facts, port->rank, port->shape);
    for (int axis = 0; axis < port->rank; axis++)
        if (port->shape[axis] < 0)
            TRY(add_axis(c, sizes, index, axis, facts->shape[axis]));
    return SARD_OK;
}

/* The first size of the first input that has a sequence or other data, or 1. */
static int64_t batch_size(const completion *c) {
    for (int i = 0; i < c->count; i++)
        if (c->facts[i].rank > 1 && !role_is_derived(c->roles[i].kind))
            return c->facts[i].shape[0];
    return 1;
}

/* Whether the caller has set the length of a mask, which no other input has as an axis. */
static bool is_mask_length(const completion *c, const variable *v) {
    return v->is_given && role_is_mask(c->roles[v->input].kind) && v->axis > 0 &&
           v->axis == c->facts[v->input].rank - 1;
}

/* A sequence and its past fill a mask, and are not longer than a table of positions. */
static int64_t usual_length(const completion *c) {
    int64_t past = -1, total = c->most_positions;
    bool has_mask = false;
    for (const variable *v = c->variables; v; v = v->next) {
        if (v->is_given && c->roles[v->input].kind == ROLE_CACHE &&
            v->axis == c->roles[v->input].axis)
            past = max_i64(past, v->size);
        if (is_mask_length(c, v)) {
            has_mask = true;
            total = v->size;
        }
    }
    if (has_mask && past >= 0)
        return max_i64(1, total - past);
    return total ? clamp_i64(total - max_i64(past, 0), 1, USUAL_LENGTH) : USUAL_LENGTH;
}

static int64_t usual_size(const completion *c, const variable *v) {
    const sard_port *port = &c->unit->inputs[v->input];
    role_kind kind = c->roles[v->input].kind;
    int last = port->rank - 1;
    if (kind == ROLE_CACHE && v->axis == c->roles[v->input].axis)
        return 0;
    if (c->roles[v->input].window > 0 && v->axis == c->roles[v->input].axis)
        return c->roles[v->input].window;
    if (kind == ROLE_WAVEFORM)
        return v->axis == last ? USUAL_SAMPLES : 1;
    if (v->axis == 0 || kind == ROLE_STATE || (v->name && name_has(v->name, "batch")))
        return 1;
    bool is_picture =
        port->rank >= 4 && kind == ROLE_DATA && (port->shape[1] <= 4 || port->shape[last] <= 4);
    if (!is_picture)
        return usual_length(c);
    int channel_axis = port->shape[last] > 0 && port->shape[last] <= 4 ? last : 1;
    int height_axis = channel_axis == 1 ? last - 1 : last - 2;
    return v->axis == channel_axis ? 3 : v->axis < height_axis ? USUAL_FRAMES : USUAL_SIDE;
}

/* Evaluates a name such as "past + new" or "past_length + 1", or returns -1. */
static int64_t named_sum(const completion *c, const char *name) {
    if (!name || !strchr(name, '+'))
        return -1;
    int64_t sum = 0;
    for (name += strspn(name, " +"); *name; name += strspn(name, " +")) {
        size_t length = strcspn(name, " +");
        const variable *term = find_variable(c, name, length);
        int64_t size = term ? term->size : 0;
        if (!term && (length > 6 || strspn(name, "0123456789") < length))
            return -1;
        for (size_t i = 0; !term && i < length; i++)
            size = 10 * size + (name[i] - '0');
        sum += size;
        name += length;
    }
    return sum;
}

/* The past is what a mask of a set length covers beyond the new tokens. */
static int64_t masked_past(const completion *c) {
    for (const variable *v = c->variables; v && c->invents; v = v->next)
        if (is_mask_length(c, v))
            return max_i64(0, v->size - completion_sequence_length(c, v->input));
    return 0;
}

/* The size of an axis that only derived inputs have. */
static int64_t following_size(const completion *c, const variable *v) {
    role_kind kind = c->roles[v->input].kind;
    int rank = c->facts[v->input].rank;
    if (role_is_mask(kind) && rank > 1 && v->axis == rank - 1)
        return completion_past_length(c) + completion_sequence_length(c, v->input);
    bool is_sequence = role_is_mask(kind) ? rank > 2 && v->axis == rank - 2
                                          : (kind == ROLE_POSITIONS || kind == ROLE_TOKEN_TYPES) &&
                                                v->axis == rank - 1;
    if (is_sequence)
        return completion_sequence_length(c, v->input);
    if (kind == ROLE_CACHE && v->axis == c->roles[v->input].axis)
        return masked_past(c);
    if (v->axis == 0 || (kind == ROLE_STATE && v->axis == 1))
        return batch_size(c);
    return role_is_mask(kind) ? 1 : v->size;
}

static void write_shapes(completion *c) {
    for (int i = 0; i < c->count; i++)
        for (int axis = 0; axis < c->facts[i].rank; axis++)
            if (c->axes[i][axis])
                c->facts[i].shape[axis] = c->axes[i][axis]->size;
}

/* Small inputs get their contents too, since these may decide shapes and branches. */
static sard_status write_contents(completion *c, int index, void *room) {
    tensor *facts = &c->facts[index];
    const tensor *given = c->given[index];
    facts->data = NULL;
    if (facts->rank < 0)
        return SARD_OK;
    TRY(shape_check(facts->rank, facts->shape, SARD_INVALID_ARGUMENT, c->error));
    tensor_set_dense_strides(facts);
    if (tensor_count(facts) > SMALL_TENSOR || !type_in(facts->type, TYPES_REAL))
        return SARD_OK;
    if (!given)
        completion_fill(c, index, facts->data = room);
    else if (!given->device && given->type == facts->type && tensor_is_dense(given))
        facts->data = given->data;
    return SARD_OK;
}

typedef struct search {
    completion *state;
    int64_t (*contents)[SMALL_TENSOR]; /* by input */
    dry_run_result best;
    int64_t node_count;
} search;

static sard_status try_sizes(search *s, dry_run_result *result) {
    completion *c = s->state;
    write_shapes(c);
    for (variable *v = c->variables; v; v = v->next) {
        int64_t sum = v->is_pinned ? -1 : named_sum(c, v->name);
        if (sum >= 0)
            v->size = sum;
        else if (!v->is_pinned && role_is_derived(c->roles[v->input].kind))
            v->size = following_size(c, v);
    }
    write_shapes(c);
    *result = (dry_run_result){.progress = -1};
    s->node_count += c->count + 1;
    for (int i = 0; i < c->count; i++)
        if (write_contents(c, i, s->contents[i]) != SARD_OK)
            return SARD_OK;
    TRY(dry_run(c->unit, c->facts, c->is_read, result, c->error));
    s->node_count += result->node_count;
    return SARD_OK;
}

/* Keeps the size, for both variables, if the dry run gets further with it. */
static sard_status try_change(search *s, variable *first, variable *second, int64_t size,
                              bool *is_better) {
    variable before[] = {*first, *second};
    first->size = second->size = size;
    first->is_pinned = second->is_pinned = true;
    dry_run_result result;
    TRY(try_sizes(s, &result));
    *is_better = result.is_accepted || result.progress > s->best.progress;
    if (*is_better) {
        s->best = result;
    } else {
        *second = before[1];
        *first = before[0];
    }
    return SARD_OK;
}

/* Tries one size in each place. The batch and the caches' length come only `with_batch`. */
static sard_status try_everywhere(search *s, int64_t size, bool with_batch, bool *is_better) {
    const completion *c = s->state;
    for (variable *v = c->variables; v && !*is_better; v = v->next) {
        const role *use = &c->roles[v->input];
        bool is_past = use->kind == ROLE_CACHE && v->axis == use->axis;
        bool is_last_resort = is_past || (v->axis == 0 && c->facts[v->input].rank > 1);
        if (v->is_given || is_last_resort != with_batch || (is_past && !c->invents))
            continue;
        variable *beside = v->next;
        if (beside && !beside->is_given && beside->input == v->input && beside->size == v->size)
            TRY(try_change(s, v, beside, size, is_better));
        if (!*is_better)
            TRY(try_change(s, v, v, size, is_better));
    }
    return SARD_OK;
}

/* The sizes of the other inputs are the likeliest of all. */
static sard_status improve(search *s, bool with_batch, bool *is_better) {
    for (const variable *v = s->state->variables; v && !*is_better; v = v->next)
        if (v->is_given && s->node_count < MOST_SEARCHED_NODES)
            TRY(try_everywhere(s, v->size, with_batch, is_better));
    int64_t listed = COUNT_OF(likely_sizes);
    for (int64_t i = 0;
         i < listed + (with_batch ? USUAL_LENGTH : MOST_SEARCHED_SIZE) && !*is_better &&
         (s->node_count < MOST_SEARCHED_NODES || (with_batch && i < listed));
         i++)
        TRY(try_everywhere(s, i < listed ? likely_sizes[i] : i - listed + 1, with_batch,
                           is_better));
    return SARD_OK;
}

/* With `keeps_caches`, what the search has found out about caches and states still holds. */
static void take_usual_sizes(completion *c, bool keeps_caches) {
    for (variable *v = c->variables; v; v = v->next) {
        role_kind kind = c->roles[v->input].kind;
        if (v->is_given || (keeps_caches && (kind == ROLE_CACHE || kind == ROLE_STATE)))
            continue;
        v->is_pinned = false;
        v->size = usual_size(c, v);
    }
}

sard_status completion_choose_sizes(completion *c, const sard_options *sizes) {
    for (int i = 0; i < c->count; i++)
        TRY(add_input(c, sizes, i));
    search s = {.state = c,
                .contents = arena_array(&c->memory, (size_t)c->count, sizeof *s.contents)};
    if (!s.contents)
        return fail_memory(c->error);
    take_usual_sizes(c, false);
    TRY(try_sizes(&s, &s.best));
    for (bool is_better = true; is_better && !s.best.is_accepted;) {
        is_better = false;
        TRY(improve(&s, false, &is_better));
        TRY(improve(&s, true, &is_better));
    }
    if (s.best.is_accepted)
        return SARD_OK;
    take_usual_sizes(c, true);
    TRY(try_sizes(&s, &s.best));
    memset(c->is_read, true, (size_t)c->count);
    return SARD_OK;
}
