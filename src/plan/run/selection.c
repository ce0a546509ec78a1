/* Prunes the main graph to the outputs that a run wants, and keeps the latest such selections. */
#include "plan/run/state.h"

#include "plan/prepare/stages.h"

static bool selects(const subgraph_plan *sub, const unsigned char *wanted) {
    for (int i = 0; i < sub->source->results->input_count; i++)
        if (subgraph_computes(sub, i) != (wanted[i] != 0))
            return false;
    return true;
}

static sard_status replace_selection(executor *self, selection *oldest, const unsigned char *wanted,
                                     sard_error *error) {
    const subgraph_plan *whole = self->prepared->main;
    if (oldest->pruned.wanted)
        executor_drop_plans(self, &oldest->pruned, SIZE_MAX);
    arena_destroy(&oldest->memory);
    *oldest = (selection){.memory.account = self->runtime.account};
    int count = whole->source->results->input_count;
    bool *flags = arena_array(&oldest->memory, (size_t)count, sizeof *flags);
    if (!flags)
        return fail_memory(error);
    for (int i = 0; i < count; i++)
        flags[i] = wanted[i] != 0;
    subgraph_plan pruned;
    sard_status status =
        subgraph_prune(whole, flags, &oldest->memory, &self->runtime.scratch, &pruned, error);
    arena_reset(&self->runtime.scratch);
    TRY(status);
    pruned.index = self->prepared->subgraph_count + (int)(oldest - self->selections);
    if (!executor_create_state(self, &pruned, &oldest->memory))
        return fail_memory(error);
    oldest->pruned = pruned;
    return SARD_OK;
}

sard_status executor_select_outputs(executor *self, const unsigned char *wanted,
                                    sard_error *error) {
    self->main = self->prepared->main;
    if (!wanted || selects(self->main, wanted))
        return SARD_OK;
    selection *found = NULL, *oldest = self->selections;
    for (selection *each = oldest; !found && each < self->selections + MOST_SELECTIONS; each++) {
        if (each->pruned.wanted && selects(&each->pruned, wanted))
            found = each;
        else if (each->last_use < oldest->last_use)
            oldest = each;
    }
    if (!found)
        TRY(replace_selection(self, found = oldest, wanted, error));
    found->last_use = ++self->selection_clock;
    self->main = &found->pruned;
    return SARD_OK;
}
