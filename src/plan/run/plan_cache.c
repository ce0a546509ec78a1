/* Keeps the latest plans of each stage, and binds one when none fits the inputs. */
#include "plan/run/state.h"

#include "base/os/machine.h"
#include "plan/bind/in_place.h"
#include "plan/bind/join.h"
#include "plan/bind/journal.h"
#include "plan/bind/slack.h"
#include "plan/bind/slices.h"

enum {
    PLANS_PER_STAGE = 8
};

static bool plan_fits(const plan *bound, const subgraph_plan *sub, const stage *current,
                      const tensor *frame, tensor *const *output_buffers, bool grows) {
    if (bound->grows != grows || !inputs_fit(bound, current, frame))
        return false;
    for (const growth *item = bound->growths; output_buffers && item; item = item->next)
        if (output_buffers[current->outputs[item->output].result])
            return false;
    for (int i = 0; i < current->output_count; i++) {
        const stage_value *leaving = &current->outputs[i];
        if (leaving->result >= 0 &&
            (bound->outputs[i]->view.device != output_device(output_buffers, leaving->result) ||
             bound->outputs[i]->shares_past != shares_past(sub, leaving, frame, output_buffers)))
            return false;
    }
    return true;
}

/* A plan that has just extended a cache will hardly be wanted again, since the next past is longer.
 * So it is bound again for the new shapes, if that is cheaper than making a new plan. */
static sard_status bind_stage(executor *self, const subgraph_plan *sub, int index,
                              tensor *const *output_buffers, plan **result, sard_error *error) {
    const subgraph_state *state = &self->states[sub->index];
    plan *latest = state->plans[index];
    bool decodes = self->grows && latest && latest->growths;
    bind_request request = {.prepared = self->prepared,
                            .owner = sub,
                            .stage = &sub->stages[index],
                            .frame = state->frame,
                            .operands = self->operands,
                            .runtime = &self->runtime,
                            .error = error,
                            .output_buffers = output_buffers,
                            .reported = &self->reported,
                            .grows = self->grows,
                            .keeps_journal = decodes,
                            .is_wide = self->is_wide};
    int64_t start = self->log->is_on ? clock_nanoseconds() : 0;
    bool is_again = decodes && journal_pays(latest, request.stage);
    if (is_again) {
        state->plans[index] = latest->next_in_cache;
        sard_status status = plan_bind_again(&request, *result = latest);
        if (status != SARD_OK) {
            plan_destroy(latest);
            return status;
        }
    } else {
        bool slices = self->may_slice && sub == self->main;
        TRY((slices ? plan_bind_sliced : plan_bind)(&request, result));
    }
    if (self->log->is_on)
        profile_record(self->log, NULL, is_again ? "bind_again" : "bind", 0, start);
    return SARD_OK;
}

sard_status executor_find_plan(executor *self, const subgraph_plan *sub, int index,
                               tensor *const *output_buffers, plan **result, sard_error *error) {
    const subgraph_state *state = &self->states[sub->index];
    plan **cache = &state->plans[index], **entry = cache;
    bool is_captured = self->runtime.queue && self->runtime.queue->is_captured;
    for (int count = 1; *entry && ((*entry)->is_wide != self->is_wide ||
                                   !plan_fits(*entry, sub, &sub->stages[index], state->frame,
                                              output_buffers, self->grows));
         count++) {
        if (count == PLANS_PER_STAGE && !is_captured) {
            plan_destroy(*entry);
            *entry = NULL;
        } else {
            entry = &(*entry)->next_in_cache;
        }
    }
    *result = *entry;
    if (*entry)
        *entry = (*entry)->next_in_cache;
    else if (is_captured)
        return stream_refuse_capture(NEEDS_WARM_UP, error);
    else
        TRY(bind_stage(self, sub, index, output_buffers, result, error));
    (*result)->next_in_cache = *cache;
    *cache = *result;
    return SARD_OK;
}

void executor_drop_plans(executor *self, const subgraph_plan *sub, size_t needed) {
    plan **plans = self->states[sub->index].plans;
    for (int index = 0; plans && index < sub->stage_count; index++) {
        for (plan **entry = &plans[index], *bound; (bound = *entry);) {
            if (needed == SIZE_MAX || is_oversized(plan_footprint(bound), needed)) {
                *entry = bound->next_in_cache;
                plan_destroy(bound);
            } else {
                entry = &bound->next_in_cache;
            }
        }
    }
}
