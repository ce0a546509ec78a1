/* The contents of the inputs that Sard makes, by role. */
#include "session/inputs/completion.h"

#include "base/checked.h"

#include <math.h>
#include <string.h>

#define BLOCK 256

static const char *const notes[ROLE_KINDS] = {
    [ROLE_DATA] = "random",
    [ROLE_WAVEFORM] = "random sound",
    [ROLE_TOKENS] = "random token ids",
    [ROLE_INDICES] = "random indices",
    [ROLE_SCALES] = "scales of 1",
    [ROLE_COUNT] = "ones",
    [ROLE_CHOICE] = "a value that the model expects",
    [ROLE_CACHE] = "random cache",
    [ROLE_STATE] = "state of zeros",
    [ROLE_MASK] = "mask of ones",
    [ROLE_INVERSE_MASK] = "mask of zeros",
    [ROLE_POSITIONS] = "positions",
    [ROLE_TOKEN_TYPES] = "token types of 0",
    [ROLE_LENGTH] = "the sequence's length",
    [ROLE_PAST_LENGTH] = "the cache's length",
    [ROLE_TOTAL_LENGTH] = "the length with the cache",
    [ROLE_LAST_POSITION] = "the last position",
    [ROLE_CACHE_FLAG] = "whether there is a past",
};

int64_t completion_past_length(const completion *c) {
    for (int i = 0; i < c->count; i++)
        if (c->roles[i].kind == ROLE_CACHE && c->facts[i].rank > c->roles[i].axis)
            return c->facts[i].shape[c->roles[i].axis];
    return 0;
}

/* An input's sequence runs along its last axis that varies, or else along its second. */
static int64_t length_of(const completion *c, int index) {
    const sard_port *port = &c->unit->inputs[index];
    const tensor *facts = &c->facts[index];
    bool is_time_first = port->rank == 3 && port->shape[0] < 0 && port->axis_names[1] &&
                         name_has(port->axis_names[1], "batch");
    if (is_time_first)
        return facts->shape[0];
    for (int axis = port->rank - 1; axis > 0; axis--)
        if (port->shape[axis] < 0)
            return facts->shape[axis];
    return facts->shape[c->roles[index].kind == ROLE_WAVEFORM ? facts->rank - 1 : 1];
}

/* Of several sequences, this takes the one whose name starts most alike, and then the tokens. */
int64_t completion_sequence_length(const completion *c, int index) {
    const char *name = c->unit->inputs[index].name;
    int64_t length = 1;
    size_t best = 0;
    for (int i = 0; i < c->count; i++) {
        if (c->facts[i].rank < 2 || role_is_derived(c->roles[i].kind))
            continue;
        size_t shared = 0;
        while (name[shared] && name[shared] == c->unit->inputs[i].name[shared])
            shared++;
        size_t score = 1 + (c->roles[i].kind == ROLE_TOKENS) + (shared >= 3 ? shared : 0);
        if (score > best) {
            best = score;
            length = length_of(c, i);
        }
    }
    return length;
}

/* A number in [0, 1) that depends only on the input and the element. */
static double draw(int input, int64_t element) {
    return (double)(hash_bytes(&element, sizeof element, (uint64_t)input + 1) >> 40) * 0x1p-24;
}

/* Wide integers of no known use get 0 and 1, which are the likeliest to be valid. */
static double random_data(sard_type type, double unit) {
    if (type == SARD_UINT8 || type == SARD_INT8)
        return floor(unit * 256) - (type == SARD_INT8 ? 128 : 0);
    return type_is_float(type) ? unit : unit >= 0.5;
}

/* Returns the number that every element has, or NAN if they differ. */
static double constant_of(const completion *c, int index) {
    double past = (double)completion_past_length(c);
    double length = (double)completion_sequence_length(c, index);
    if (!c->invents && !role_is_derived(c->roles[index].kind))
        return 0;
    switch (c->roles[index].kind) {
    case ROLE_COUNT:
    case ROLE_MASK:
        return 1;
    case ROLE_STATE:
    case ROLE_INVERSE_MASK:
    case ROLE_TOKEN_TYPES:
        return 0;
    case ROLE_CHOICE:
        return (double)c->roles[index].choice;
    case ROLE_LENGTH:
        return length;
    case ROLE_PAST_LENGTH:
        return past;
    case ROLE_TOTAL_LENGTH:
        return past + length;
    case ROLE_LAST_POSITION:
        return past + length - 1;
    case ROLE_CACHE_FLAG:
        return past > 0;
    default:
        return NAN;
    }
}

static double element_of(const completion *c, int index, int64_t element, int64_t past) {
    const role *use = &c->roles[index];
    const tensor *facts = &c->facts[index];
    double unit = draw(index, element);
    switch (use->kind) {
    case ROLE_TOKENS: /* as in real text, the first tokens of a vocabulary are the commonest */
        return floor(pow((double)use->bound + 1, unit)) - 1;
    case ROLE_INDICES:
        return floor(unit * (double)use->bound);
    case ROLE_POSITIONS:
        return (double)(past + (facts->rank > 0 ? element % facts->shape[facts->rank - 1] : 0));
    case ROLE_SCALES: /* without noise, every run has the same sizes and results */
        return element < 32 && use->noise >> element & 1 ? 0 : 1;
    case ROLE_WAVEFORM:
    case ROLE_CACHE:
        return type_is_float(facts->type) ? unit - 0.5 : random_data(facts->type, unit);
    default:
        return random_data(facts->type, unit);
    }
}

void completion_fill(const completion *c, int index, void *data) {
    const tensor *facts = &c->facts[index];
    int64_t total = tensor_count(facts), past = completion_past_length(c);
    double constant = total > 0 ? constant_of(c, index) : 0, numbers[BLOCK];
    memset(data, 0, tensor_bytes(facts));
    for (int64_t first = 0; first < total; first += BLOCK) {
        int64_t count = min_i64(BLOCK, total - first);
        for (int64_t i = 0; i < count; i++)
            numbers[i] = isnan(constant) ? element_of(c, index, first + i, past) : constant;
        elements_write_float64(facts->type, data, first, count, numbers);
    }
}

static const char *note_for(const completion *c, int index) {
    const role *use = &c->roles[index];
    if (!c->invents && !role_is_derived(use->kind))
        return "zeros, which are not read";
    if (use->kind == ROLE_CACHE && tensor_count(&c->facts[index]) == 0)
        return "empty cache";
    if (use->kind == ROLE_SCALES && use->noise)
        return "scales of 1, and 0 for noise";
    return c->facts[index].type == SARD_STRING ? "a sentence" : notes[use->kind];
}

sard_status completion_create(const completion *c, int index, tensor *result, const char **note) {
    static const char sentence[] = "the people of this town have a good time in the new year";
    const tensor *facts = &c->facts[index];
    *result = (tensor){.type = facts->type};
    *note = note_for(c, index);
    TRY(shape_check(facts->rank, facts->shape, SARD_INVALID_ARGUMENT, c->error));
    tensor_set_shape(result, facts->rank, facts->shape);
    TRY(tensor_allocate(result, NULL, c->error));
    if (facts->type != SARD_STRING)
        completion_fill(c, index, result->data);
    for (int64_t i = 0; facts->type == SARD_STRING && i < tensor_count(facts); i++)
        ((sard_string *)result->data)[i] = (sard_string){sentence, sizeof sentence - 1};
    return SARD_OK;
}
