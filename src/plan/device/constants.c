#include "plan/device/constants.h"

#include "base/log.h"
#include "ops/core/invoke.h"
#include "plan/bind/bind.h"

#include <string.h>

enum {
    READ_ON_HOST = 1,
    READ_ON_DEVICE = 2,
    READ_WIDE = 4 /* on the device, by a step that takes no narrow values */
};

static sard_status upload(preparer *p, const tensor *from, tensor *to) {
    const device *where = p->prepared->device;
    if (!p->queue)
        TRY(where->open_stream(where, NULL, &p->queue, p->error));
    TRY(device_buffer_create(where, p->unit->memory.account, tensor_bytes(to), &to->buffer,
                             p->error));
    to->data = to->buffer->data;
    return device_tensor_copy(p->queue, to, from, p->error);
}

/* `source` is the constant itself, or the one that it widens. */
static sard_status place(preparer *p, value *constant, value *source, const int64_t *strides) {
    /* Small constants are uploaded with each plan, all in one block. */
    if (tensor_count(&constant->facts) <= SMALL_TENSOR && strides_match(&constant->facts, strides))
        return SARD_OK;
    device_constant **forms = &p->prepared->subgraphs->device_constants[constant->id];
    for (const device_constant *form = *forms; form; form = form->next_form)
        if (strides_match(&form->contents, strides))
            return SARD_OK;
    device_constant *added = arena_allocate(&p->unit->memory, sizeof *added);
    if (!added)
        return fail_memory(p->error);
    tensor *contents = &added->contents;
    *added =
        (device_constant){.contents = {.type = source->facts.type, .device = p->prepared->device},
                          .next_form = *forms,
                          .next_in_program = p->prepared->device_constants};
    *forms = p->prepared->device_constants = added;
    tensor_set_shape(contents, constant->facts.rank, constant->facts.shape);
    memcpy(contents->strides, strides, (size_t)contents->rank * sizeof *strides);

    /* The branches of an If often capture the same weights. */
    const tensor *twin = source->stored.source
                             ? table_find(&p->placed_constants, &source->stored, sizeof(file_range))
                             : NULL;
    if (twin && tensor_same_shape(twin, contents) && strides_match(twin, strides)) {
        *contents = tensor_share(twin);
        return SARD_OK;
    }
    if (!table_put(&p->placed_constants, &source->stored, sizeof(file_range), contents))
        return fail_memory(p->error);
    TRY(value_load(p->unit, source, p->error));
    tensor from = source->facts; /* which has the same elements, but may have another shape */
    tensor_set_shape(&from, contents->rank, contents->shape);
    tensor_set_dense_strides(&from);
    TRY(upload(p, &from, contents));
    value_unload(source);
    return SARD_OK;
}

sard_status preparer_place(preparer *p, value *constant, const int64_t *strides) {
    return place(p, constant, constant->narrow ? constant->narrow : constant, strides);
}

sard_status preparer_place_packed(preparer *p, value *constant, const device_packing *packing,
                                  const tensor **result) {
    size_t key_size;
    const void *key =
        preparer_packing_key(p, constant, packing->form, packing->form_size, &key_size);
    device_constant *added = arena_allocate(&p->unit->memory, sizeof *added);
    if (!key || !added)
        return fail_memory(p->error);
    if ((*result = table_find(&p->placed_constants, key, key_size)))
        return SARD_OK;
    /* Kernels count a tensor's elements in an int, which reaches further in words than in bytes. */
    tensor words = {.type = SARD_INT32,
                    .rank = 1,
                    .shape = {divide_up(packing->size, sizeof(int32_t))},
                    .strides = {1}};
    *added = (device_constant){.contents = words, .next_in_program = p->prepared->device_constants};
    added->contents.device = p->prepared->device;
    p->prepared->device_constants = added;
    *result = &added->contents;
    TRY(value_load(p->unit, constant, p->error));
    if (!table_put(&p->placed_constants, key, key_size, &added->contents) ||
        !(words.data = memory_allocate_zeroed(p->unit->memory.account, tensor_bytes(&words))))
        return fail_memory(p->error);
    packing->pack(packing->source, words.data);
    sard_status status = upload(p, &words, &added->contents);
    memory_free(words.data);
    return status;
}

static bool is_view(const step *s) {
    return !s->kind && !s->is_early && s->nodes[0]->op->view;
}

static bool is_on_device(const step *s) {
    return s->provider && s->provider->device;
}

/* A view is read wherever its outputs are. */
static void note_readers(const step *s, const node *n, unsigned char *readers) {
    for (int i = 0; i < n->input_count - n->capture_count; i++) {
        if (!n->inputs[i])
            continue;
        unsigned char *read = &readers[n->inputs[i]->id];
        if (is_view(s) && i == 0)
            for (int k = 0; k < n->output_count; k++)
                *read |= readers[n->outputs[k]->id];
        else if (is_on_device(s) && !input_in(i, n->op->host_inputs))
            *read |= READ_ON_DEVICE | (s->kind->reads_narrow ? 0 : READ_WIDE);
        else
            *read |= READ_ON_HOST;
    }
}

sard_status place_constants(preparer *p, subgraph_plan *sub) {
    const graph *g = sub->source;
    unsigned char *readers = arena_allocate(&p->temporary, (size_t)g->value_count);
    if (!readers)
        return fail_memory(p->error);
    for (int i = 0; i < g->results->input_count; i++)
        readers[g->results->inputs[i]->id] = READ_ON_HOST;
    for (int index = sub->step_count - 1; index >= 0; index--)
        for (int k = 0; k < sub->steps[index]->node_count; k++)
            note_readers(sub->steps[index], sub->steps[index]->nodes[k], readers);
    for (value *v = g->values; v; v = v->next_in_graph) {
        if (!v->is_constant || !(readers[v->id] & READ_ON_DEVICE) ||
            p->spent_uses[v->id] == v->use_count)
            continue;
        bool is_narrow = v->narrow && !(readers[v->id] & READ_WIDE);
        if (!sub->device_constants[v->id])
            TRY(place(p, v, is_narrow ? v->narrow : v, v->facts.strides));
        if (!(readers[v->id] & READ_ON_HOST) && tensor_count(&v->facts) > SMALL_TENSOR) {
            p->spent_uses[v->id] = v->use_count;
            tensor_release(&v->facts);
        }
    }
    return SARD_OK;
}

const char *step_host_reason(const program *prepared, const step *s) {
    const node *n = s->nodes[0];
    if (!prepared->device || is_on_device(s) || is_view(s) || s->is_early ||
        n->op->flags & OP_READS_SHAPE || node_subgraph(n, 0))
        return NULL;
    return prepared->accelerator->why_not(n);
}

typedef struct host_group {
    struct {
        const op_definition *op;
        const char *reason;
    } key;
    const node *first;
    int count;
} host_group;

sard_status report_host_steps(preparer *p, const subgraph_plan *sub) {
    host_group *groups = arena_array(&p->temporary, (size_t)sub->step_count, sizeof *groups);
    if (!groups)
        return fail_memory(p->error);
    table known = {.memory = &p->temporary};
    host_group *end = groups;
    for (int index = 0; index < sub->step_count; index++) {
        const node *n = sub->steps[index]->nodes[0];
        *end = (host_group){.key = {n->op, step_host_reason(p->prepared, sub->steps[index])},
                            .first = n,
                            .count = 1};
        if (!end->key.reason)
            continue;
        host_group *same = table_find(&known, &end->key, sizeof end->key);
        if (same)
            same->count++;
        else if (table_put(&known, &end->key, sizeof end->key, end))
            end++;
        else
            return fail_memory(p->error);
    }
    for (const host_group *group = groups; group < end; group++) {
        if (group->count == 1)
            log_message(SARD_LOG_WARNING, "%s '%s' runs on the CPU: %s", group->key.op->name,
                        group->first->name, group->key.reason);
        else
            log_message(SARD_LOG_WARNING, "%s '%s' and %d more like it run on the CPU: %s",
                        group->key.op->name, group->first->name, group->count - 1,
                        group->key.reason);
    }
    return SARD_OK;
}

void release_device_constants(program *prepared) {
    for (device_constant *form = prepared->device_constants; form; form = form->next_in_program)
        tensor_release(&form->contents);
}
