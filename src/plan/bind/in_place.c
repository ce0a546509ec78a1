#include "plan/bind/in_place.h"

#include "ops/core/registry.h"
#include "ops/transformer/attention.h"
#include "plan/bind/cache.h"
#include "plan/bind/journal.h"

/* Returns the input of the graph whose memory may also be this output's, or NULL. The node that
 * makes the output changes only some of that input, and no other node reads its contents.
 *
 * A run that fails may be tried again, and so is a stage on a device in which a value overflows. A
 * cache that evicts would then move its keys twice, so it is never overwritten. */
static const value *overwritable_past(const value *present) {
    const node *n = present->producer;
    const value *past = n && n->op == &op_tensor_scatter ? n->inputs[0] : NULL;
    for (int role = ATTENTION_KEY; n && n->op == &op_group_query_attention &&
                                   role <= ATTENTION_VALUE && role < n->output_count;
         role++)
        if (n->outputs[role] == present && !node_int(n, "sliding_window_cache"))
            past = attention_input(n, past_of(role));
    if (!past || past->producer || past->is_constant)
        return NULL;
    int readers = 0;
    for (const use *entry = past->uses; entry; entry = entry->next)
        readers += !entry->reader->op || !(entry->reader->op->flags & OP_READS_SHAPE);
    return readers == 1 ? past : NULL;
}

int program_overwritable_input(const program *prepared, int result) {
    const value *past = overwritable_past(prepared->main->source->results->inputs[result]);
    return past ? prepared->main->slots[past->id] : -1;
}

bool shares_past(const subgraph_plan *sub, const stage_value *leaving, const tensor *frame,
                 tensor *const *output_buffers) {
    const tensor *bound =
        output_buffers && leaving->result >= 0 ? output_buffers[leaving->result] : NULL;
    const value *past = bound && bound->data ? overwritable_past(leaving->value) : NULL;
    const tensor *given = past ? &frame[sub->slots[past->id]] : NULL;
    return given && given->data == bound->data && given->device == bound->device;
}

const tensor *binder_write_in_place(binder *b, const value *present, const value *past) {
    const bind_request *request = b->request;
    int slot = request->owner->slots[present->id];
    if (b->status != SARD_OK || slot < 0)
        return NULL;
    int output = slot - request->stage->outputs[0].slot;
    if (!shares_past(request->owner, &request->stage->outputs[output], request->frame,
                     request->output_buffers))
        return NULL;
    operand *before = binder_operand(b, past), *after = binder_operand(b, present);
    if (!before->storage->entering || before->view.device != b->place ||
        !tensor_same_shape(&before->view, &after->view) || type_in(after->view.type, TYPES_PACKED))
        return NULL;
    binder_write_view(b, present, binder_touch(b, before), NULL, 0);
    journal_give_up_step(b);
    before->storage->is_updated_in_place = true;
    after->shares_past = true;
    b->plan->outputs[output] = after;
    return &after->view;
}

const tensor *binder_write_over(binder *b, const value *present, const value *past) {
    const tensor *memory = binder_write_in_place(b, present, past);
    if (!memory) {
        const tensor *before = binder_read(b, past);
        binder_copy(b, memory = binder_write(b, present, NULL), before);
    }
    return memory;
}
