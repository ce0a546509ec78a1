#include "plan/bind/slack.h"

#include "plan/bind/cache.h"
#include "plan/bind/join.h"
#include "plan/bind/journal.h"

#include <string.h>

enum {
    LENGTH_AXIS = 2
};

/* Two inputs whose lengths must keep their difference. */
typedef struct length_tie {
    int inputs[2];
    int64_t difference;
    struct length_tie *next;
} length_tie;

static int64_t length_of(const stage_value *entering, const tensor *t) {
    return entering->is_key ? *(const int32_t *)t->data : t->shape[LENGTH_AXIS];
}

/* The number of the stage's input that is this operand, or -1. */
static int find_input(const binder *b, const operand *wanted) {
    int input = b->request->stage->input_count - 1;
    while (input >= 0 && b->plan->inputs[input] != wanted)
        input--;
    return input;
}

static void accept(binder *b, int input, int64_t least, int64_t most) {
    plan *bound = b->plan;
    if (!bound->slacks)
        bound->slacks = binder_allocate(b, (size_t)b->request->stage->input_count, sizeof(slack));
    if (!bound->slacks)
        return;
    slack *range = &bound->slacks[input];
    range->least = range->reads > 0 ? max_i64(range->least, least) : least;
    range->most = range->reads > 0 ? min_i64(range->most, most) : most;
    range->reads++;
    journal_give_up_step(b);
}

void binder_accept_range(binder *b, const value *number, int64_t least, int64_t most) {
    int input = find_input(b, binder_operand(b, number));
    if (input >= 0)
        accept(b, input, least, most);
}

static void tie(binder *b, int first, int second, int64_t difference) {
    length_tie *added = binder_allocate(b, 1, sizeof *added);
    if (added) {
        *added = (length_tie){
            .inputs = {first, second}, .difference = difference, .next = b->plan->length_ties};
        b->plan->length_ties = added;
    }
}

/* Whether the past is an input that lies as the present will, and only the caller reads that. */
static bool can_lengthen(const binder *b, const growth *item) {
    const stage *current = b->request->stage;
    return item && item->step == b->step && tensor_count(&item->past->view) > 0 &&
           item->past == b->plan->inputs[item->input] && !current->inputs[item->input].is_key &&
           strides_match(&item->past->view, b->plan->outputs[item->output]->view.strides) &&
           current->outputs[item->output].value->use_count == 1;
}

int64_t binder_accept_longer_pasts(binder *b, const value *total) {
    const growth *values = b->plan->growths, *keys = values ? values->next : NULL;
    int total_input = total ? find_input(b, binder_operand(b, total)) : 0;
    if (b->status != SARD_OK || !can_lengthen(b, keys) || !can_lengthen(b, values) ||
        total_input < 0)
        return 0;
    int64_t length = keys->past->view.shape[LENGTH_AXIS];
    int64_t longest = capacity_above(length + keys->added) - 1;
    accept(b, keys->input, length, longest - keys->added);
    accept(b, values->input, length, longest - keys->added);
    tie(b, keys->input, values->input, 0);
    if (total) {
        accept(b, total_input, length + keys->added, longest);
        tie(b, keys->input, total_input, keys->added);
    }
    return longest;
}

static const slack *slack_of(const plan *bound, const stage *current, int input) {
    return bound->slacks && bound->slacks[input].reads == current->inputs[input].reads
               ? &bound->slacks[input]
               : NULL;
}

static bool input_fits(const stage_value *entering, const slack *range, const tensor *given,
                       const tensor *planned) {
    if (given->kind != SARD_KIND_TENSOR || given->type != planned->type ||
        given->device != planned->device || given->rank != planned->rank ||
        !strides_match(given, planned->strides))
        return false;
    for (int axis = 0; axis < given->rank; axis++)
        if (given->shape[axis] != planned->shape[axis] &&
            (!range || entering->is_key || axis != LENGTH_AXIS))
            return false;
    if (range)
        return length_of(entering, given) >= range->least &&
               length_of(entering, given) <= range->most;
    return !entering->is_key || memcmp(given->data, planned->data, tensor_bytes(given)) == 0;
}

bool inputs_fit(const plan *bound, const stage *current, const tensor *frame) {
    for (int i = 0; i < current->input_count; i++)
        if (!input_fits(&current->inputs[i], slack_of(bound, current, i),
                        &frame[current->inputs[i].slot], &bound->inputs[i]->view))
            return false;
    for (const length_tie *item = bound->length_ties; item; item = item->next) {
        const stage_value *first = &current->inputs[item->inputs[0]];
        const stage_value *second = &current->inputs[item->inputs[1]];
        if (length_of(second, &frame[second->slot]) - length_of(first, &frame[first->slot]) !=
            item->difference)
            return false;
    }
    return true;
}

void slack_connect(const plan *bound, const stage *current, const tensor *frame) {
    for (int i = 0; bound->slacks && i < current->input_count; i++) {
        const tensor *given = &frame[current->inputs[i].slot];
        tensor *planned = &bound->inputs[i]->view;
        if (!slack_of(bound, current, i))
            continue;
        if (current->inputs[i].is_key)
            memcpy(planned->data, given->data, sizeof(int32_t));
        else
            planned->shape[LENGTH_AXIS] = given->shape[LENGTH_AXIS];
    }
}
