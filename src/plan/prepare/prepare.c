/* Creates a program: offers each node to the providers, and loads the constants that remain. */
#include "plan/prepare/prepare.h"

#include "base/os/pages.h"
#include "ops/core/invoke.h"
#include "ops/plugin/plugin.h"
#include "plan/device/constants.h"
#include "plan/prepare/stages.h"

#include <string.h>

enum {
    HUGE_PAGE = 2 << 20
};

step *preparer_add_step(preparer *p, const step_kind *kind, node *n, size_t parameter_size) {
    arena *memory = &p->unit->memory;
    step *s = arena_allocate(memory, sizeof *s);
    node **nodes = arena_copy(memory, &n, sizeof(node *));
    void *parameters = arena_allocate(memory, parameter_size);
    if (!s || !nodes || !parameters)
        return NULL;
    *s = (step){.provider = kind ? p->provider : NULL,
                .kind = kind,
                .nodes = nodes,
                .node_count = 1,
                .position = n->position,
                .parameters = parameter_size ? parameters : NULL,
                .parameter_size = parameter_size};
    return p->step_of[n->position] = s;
}

bool preparer_is_free(const preparer *p, const node *n) {
    return n && n != n->owner->results && !p->step_of[n->position];
}

node *preparer_follower(const preparer *p, const value *v) {
    node *reader = value_only_reader(v);
    return p->fuses && preparer_is_free(p, reader) ? reader : NULL;
}

sard_status preparer_take(preparer *p, step *s, node *n) {
    size_t count = (size_t)s->node_count;
    if ((count & (count - 1)) == 0) {
        node **larger = arena_array(&p->unit->memory, 2 * count, sizeof(node *));
        if (!larger)
            return fail_memory(p->error);
        s->nodes = memcpy(larger, s->nodes, count * sizeof(node *));
    }
    s->nodes[s->node_count++] = n;
    s->position = (int)max_i64(s->position, n->position);
    p->step_of[n->position] = s;
    return SARD_OK;
}

static sard_status add_block(preparer *p, weight_block block, int32_t *number) {
    program *prepared = p->prepared;
    weight_block *blocks =
        memory_reserve(p->unit->memory.account, prepared->weights, &prepared->weight_capacity,
                       prepared->weight_count + 1, sizeof *blocks);
    if (!blocks)
        return fail_memory(p->error);
    prepared->weights = blocks;
    *number = (int32_t)prepared->weight_count++;
    blocks[*number] = block;
    return SARD_OK;
}

const void *preparer_packing_key(preparer *p, const value *constant, const void *form,
                                 size_t form_size, size_t *key_size) {
    file_range identity =
        constant->stored.source ? constant->stored : (file_range){.offset = (size_t)constant};
    *key_size = sizeof identity + form_size;
    char *key = arena_allocate(&p->temporary, *key_size);
    if (key) {
        memcpy(key, &identity, sizeof identity);
        memcpy(key + sizeof identity, form, form_size);
    }
    return key;
}

static void populate_range(const void *supply, int64_t begin, int64_t end, int worker) {
    (void)worker;
    pages_populate((page_supply *)supply, (size_t)begin, (size_t)(end - begin));
}

/* Faulting a large block in, a small page at a time, would take longer than packing it. */
static void populate(thread_pool *pool, void *block, size_t size) {
    if (size < HUGE_PAGE / 8)
        return;
    if (size >= 2 * (size_t)HUGE_PAGE)
        memory_expect_filling(block);
    parallel_ranges(pool, (int64_t)size, HUGE_PAGE, populate_range,
                    &(page_supply){.block = block, .size = size});
}

static sard_status pack_once(preparer *p, value *constant, const void *form, size_t form_size,
                             size_t size, int32_t *number, void **data) {
    size_t key_size;
    const void *key = preparer_packing_key(p, constant, form, form_size, &key_size);
    int32_t *entry = arena_allocate(&p->temporary, sizeof *entry);
    if (!key || !entry)
        return fail_memory(p->error);
    const int32_t *known = table_find(&p->shared_weights, key, key_size);
    if (known && p->prepared->weights[*known].size == size) {
        *number = *known;
        *data = NULL;
        return SARD_OK;
    }
    TRY(add_block(p, (weight_block){.size = size}, number));
    *data = p->prepared->weights[*number].data =
        memory_allocate_lasting(p->unit->memory.account, size);
    if (!*data)
        return fail_memory(p->error);
    populate(p->pool, *data, size);
    *entry = *number;
    return table_put(&p->shared_weights, key, key_size, entry) ? SARD_OK : fail_memory(p->error);
}

static sard_status record_packing(preparer *p, packed_block made) {
    program *prepared = p->prepared;
    packed_block *list =
        memory_reserve(p->unit->memory.account, prepared->packings, &prepared->packing_capacity,
                       prepared->packing_count + 1, sizeof *list);
    if (!list)
        return fail_memory(p->error);
    prepared->packings = list;
    list[prepared->packing_count++] = made;
    return SARD_OK;
}

sard_status preparer_pack_unloaded(preparer *p, value *constant, const void *form, size_t form_size,
                                   size_t size, int32_t *number, void **data) {
    const program_options *options = p->options;
    uint64_t form_hash = hash_bytes(form, form_size, 0);
    if (options->ready) {
        const packed_block *next = &options->ready[p->ready_taken];
        if (p->ready_taken++ == options->ready_count || next->form_hash != form_hash ||
            next->size != size)
            return fail(p->error, SARD_INVALID_FILE, "its weights are packed in another way");
        *data = NULL;
        return add_block(p, (weight_block){.data = next->data, .size = size, .is_borrowed = true},
                         number);
    }
    TRY(pack_once(p, constant, form, form_size, size, number, data));
    packed_block made = {
        .form_hash = form_hash, .size = size, .data = p->prepared->weights[*number].data};
    return options->records_packing ? record_packing(p, made) : SARD_OK;
}

sard_status preparer_pack(preparer *p, value *constant, const void *form, size_t form_size,
                          size_t size, int32_t *number, void **data) {
    TRY(preparer_pack_unloaded(p, constant, form, form_size, size, number, data));
    p->unit->pins_loads = false;
    sard_status status = *data ? value_load(p->unit, constant, p->error) : SARD_OK;
    p->unit->pins_loads = p->options->records_packing;
    return status;
}

sard_status preparer_digest(preparer *p, value *constant, int64_t *digest) {
    if (!constant)
        return SARD_OK;
    TRY(value_load(p->unit, constant, p->error));
    const tensor *contents = &constant->facts;
    *digest = (int64_t)hash_bytes(contents->data, tensor_bytes(contents), contents->type);
    return SARD_OK;
}

void preparer_spend(preparer *p, value *constant) {
    bool is_spent = ++p->spent_uses[constant->id] == constant->use_count;
    if (is_spent && !constant->is_pinned && tensor_count(&constant->facts) > SMALL_TENSOR)
        tensor_release(&constant->facts);
    else
        value_unload(constant);
}

static sard_status offer(preparer *p, node *n) {
    for (const step_kind *const *entry = p->provider->kinds; *entry; entry++) {
        const step_kind *kind = *entry;
        if (kind->claim)
            TRY(op_blame(n, kind->claim(p, n), p->error));
        if (!preparer_is_free(p, n))
            break;
        if (kind->accepts && kind->accepts(n))
            return preparer_add_step(p, kind, n, 0) ? SARD_OK : fail_memory(p->error);
    }
    return SARD_OK;
}

static sard_status offer_ahead(preparer *p, graph *g) {
    p->provider = p->options->providers[0];
    for (const step_kind *const *kind = p->provider->kinds; *kind; kind++)
        for (node *n = g->first; (*kind)->claim_ahead && n; n = n->next)
            if (preparer_is_free(p, n))
                TRY(op_blame(n, (*kind)->claim_ahead(p, n), p->error));
    return SARD_OK;
}

static sard_status claim_nodes(preparer *p, graph *g) {
    bool *is_early, *is_length;
    TRY(find_early_nodes(g, p->prepared->device != NULL, &p->temporary, &is_early, p->error));
    TRY(find_length_nodes(g, &p->temporary, &is_length, p->error));
    for (node *n = g->first; n; n = n->next) {
        if (!is_early[n->position] && !is_length[n->position])
            continue;
        step *s = preparer_add_step(p, NULL, n, 0);
        if (!s)
            return fail_memory(p->error);
        s->is_early = true;
        s->is_length = is_length[n->position];
    }
    if (p->options->providers[0])
        TRY(offer_ahead(p, g));
    for (node *n = g->first; n; n = n->next) {
        for (int i = 0; preparer_is_free(p, n) && (p->provider = p->options->providers[i]); i++)
            TRY(offer(p, n));
        if (preparer_is_free(p, n) && !preparer_add_step(p, NULL, n, 0))
            return fail_memory(p->error);
        /* Subgraphs have their own copies of the constants that they capture. */
        for (int i = n->input_count - n->capture_count; i < n->input_count; i++)
            if (n->inputs[i]->is_constant)
                preparer_spend(p, n->inputs[i]);
    }
    return SARD_OK;
}

/* Mapped constants count against the limit as loaded ones do. */
static sard_status count_mapped(preparer *p, const value *constant) {
    int32_t number;
    TRY(add_block(p, (weight_block){0}, &number));
    void *proxy = memory_allocate_proxy(p->unit->memory.account, 0, tensor_bytes(&constant->facts));
    p->prepared->weights[number].data = proxy;
    return proxy ? SARD_OK : fail_memory(p->error);
}

static sard_status load_constant(preparer *p, value *constant) {
    if (constant->narrow)
        return value_load(p->unit, constant, p->error);
    const value *twin = table_find(&p->loaded_constants, &constant->stored, sizeof(file_range));
    if (twin && twin->facts.type == constant->facts.type) {
        tensor shared = tensor_share(&twin->facts);
        constant->facts.data = shared.data;
        constant->facts.buffer = shared.buffer;
        return SARD_OK;
    }
    TRY(value_map(p->unit, constant, p->error));
    TRY(constant->facts.data ? count_mapped(p, constant) : value_load(p->unit, constant, p->error));
    if (!table_put(&p->loaded_constants, &constant->stored, sizeof(file_range), constant))
        return fail_memory(p->error);
    return SARD_OK;
}

static sard_status prepare_graph(preparer *p, graph *g, subgraph_plan **result) {
    program *prepared = p->prepared;
    size_t node_count = (size_t)graph_number_nodes(g);
    subgraph_plan *sub = arena_allocate(&p->unit->memory, sizeof *sub);
    step **steps = arena_array(&p->unit->memory, node_count, sizeof(step *));
    p->step_of = arena_array(&p->temporary, node_count, sizeof(step *));
    p->spent_uses = arena_array(&p->temporary, (size_t)g->value_count, sizeof(int));
    if (!sub || !steps || !p->step_of || !p->spent_uses)
        return fail_memory(p->error);
    *sub = (subgraph_plan){.source = g,
                           .index = prepared->subgraph_count++,
                           .steps = steps,
                           .next = prepared->subgraphs};
    *result = prepared->subgraphs = sub;
    if (!table_put(&prepared->subgraph_by_graph, &sub->source, sizeof(graph *), sub))
        return fail_memory(p->error);
    if (prepared->device &&
        !(sub->device_constants =
              arena_array(&p->unit->memory, (size_t)g->value_count, sizeof(device_constant *))))
        return fail_memory(p->error);

    TRY(claim_nodes(p, g));
    for (size_t position = 0; position < node_count; position++)
        if (p->step_of[position]->is_length)
            steps[sub->step_count++] = p->step_of[position];
    for (size_t position = 0; position < node_count; position++)
        if (p->step_of[position]->position == (int)position && !p->step_of[position]->is_length)
            steps[sub->step_count++] = p->step_of[position];
    if (prepared->device) {
        TRY(place_constants(p, sub));
        TRY(report_host_steps(p, sub));
    }
    for (value *v = g->values; v; v = v->next_in_graph)
        if (v->is_constant && !v->facts.data && v->use_count > p->spent_uses[v->id])
            TRY(load_constant(p, v));
    TRY(cut_into_stages(sub, &p->unit->memory, &p->temporary, p->error));

    subgraph_plan *child;
    for (node *n = g->first; n; n = n->next)
        for (int i = 0; node_subgraph(n, i); i++)
            TRY(prepare_graph(p, node_subgraph(n, i), &child));
    return SARD_OK;
}

sard_status program_create(module *unit, const program_options *options, program **result,
                           sard_error *error) {
    program *prepared = arena_allocate(&unit->memory, sizeof *prepared);
    if (!prepared) {
        sard_status status = fail_memory(error);
        module_destroy(unit);
        return status;
    }
    *prepared = (program){.unit = unit, .subgraph_by_graph.memory = &unit->memory};
    for (int i = 0; options->providers[i]; i++)
        prepared->host = options->providers[i];
    if (options->providers[0] && options->providers[0]->device) {
        prepared->accelerator = options->providers[0];
        prepared->device = prepared->accelerator->device;
    }
    preparer p = {.fuses = options->fuses,
                  .unit = unit,
                  .error = error,
                  .pool = &(thread_pool){.threads = (int)max_i64(options->threads, 1)},
                  .prepared = prepared,
                  .options = options,
                  .temporary.account = unit->memory.account,
                  .shared_weights.memory = &p.temporary,
                  .placed_constants.memory = &p.temporary,
                  .loaded_constants.memory = &p.temporary};
    unit->pins_loads = options->records_packing;
    sard_status status = prepare_graph(&p, unit->main, &prepared->main);
    if (p.queue)
        p.queue->owner->close_stream(p.queue);
    arena_destroy(&p.temporary);
    if (status == SARD_OK)
        status = plugins_start(unit, error);
    if (status != SARD_OK) {
        program_destroy(prepared);
        return status;
    }
    module_close_files(unit);
    *result = prepared;
    return SARD_OK;
}

void program_destroy(program *prepared) {
    if (!prepared)
        return;
    plugins_stop(prepared->unit);
    for (size_t i = 0; i < prepared->weight_count; i++)
        if (!prepared->weights[i].is_borrowed)
            memory_free(prepared->weights[i].data);
    memory_free(prepared->packings);
    memory_free(prepared->weights);
    release_device_constants(prepared);
    module_destroy(prepared->unit);
}

const subgraph_plan *program_subgraph_plan(const program *prepared, const graph *source) {
    return table_find(&prepared->subgraph_by_graph, &source, sizeof(graph *));
}

const char *step_kernel_name(const step *s) {
    const op_definition *op = s->nodes[0]->op;
    if (s->kind)
        return s->kind->name;
    return s->is_early || op->flags & OP_READS_SHAPE ? "shape" : op->view ? "view" : "plain";
}
