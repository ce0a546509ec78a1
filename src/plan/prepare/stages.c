#include "plan/prepare/stages.h"

#include "ops/core/invoke.h"
#include "ops/core/registry.h"
#include "ops/core/resolve.h"
#include "ops/transformer/attention.h"

static bool can_be_early(const node *n) {
    bool can = !(n->op->flags & (OP_DYNAMIC | OP_RANDOM));
    for (int i = 0; i < n->output_count; i++)
        can &= n->outputs[i]->facts.type != SARD_STRING;
    return can;
}

/* Whether bind must know the contents of this input of the node. */
static bool bind_reads(const node *n, int index, bool is_early) {
    if (!n->inputs[index] || n->op->flags & (OP_DYNAMIC | OP_READS_SHAPE))
        return false;
    return is_early || input_in(index, n->op->host_inputs);
}

static bool reads_only(const node *n, const bool *follows_shapes, bool or_small_values) {
    for (int i = 0; i < n->input_count && !(n->op->flags & OP_READS_SHAPE); i++) {
        const value *input = n->inputs[i];
        if (!input || input->is_constant || follows_shapes[input->id])
            continue;
        int64_t count = facts_count(&input->facts);
        if (!or_small_values || count < 0 || count > SMALL_TENSOR ||
            !type_in(input->facts.type, TYPES_REAL))
            return false;
    }
    return true;
}

enum {
    MODEST_TENSOR = 4096
};

static bool reads_large_constant(const node *n) {
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i] && n->inputs[i]->is_constant &&
            tensor_count(&n->inputs[i]->facts) > MODEST_TENSOR)
            return true;
    return false;
}

/* Marks the values that depend only on constants and shapes. */
static void mark_known_values(const graph *g, bool allows_large_constants, bool *is_known) {
    for (const node *n = g->first; n; n = n->next) {
        bool known = can_be_early(n) && reads_only(n, is_known, false) &&
                     (allows_large_constants || !reads_large_constant(n));
        for (int i = 0; i < n->output_count; i++)
            is_known[n->outputs[i]->id] = known;
    }
}

sard_status find_early_nodes(const graph *g, bool takes_tables, arena *temporary, bool **is_early,
                             sard_error *error) {
    bool *follows_shapes = arena_allocate(temporary, (size_t)g->value_count);
    bool *is_needed = arena_allocate(temporary, (size_t)g->value_count);
    *is_early = arena_allocate(temporary, (size_t)g->results->position);
    if (!follows_shapes || !is_needed || !*is_early)
        return fail_memory(error);
    mark_known_values(g, true, follows_shapes);
    if (takes_tables)
        mark_known_values(g, false, is_needed);
    for (const node *n = g->last; n; n = n->previous) {
        bool early = false;
        for (int i = 0; i < n->output_count; i++)
            early |= is_needed[n->outputs[i]->id];
        early = early && can_be_early(n) && reads_only(n, follows_shapes, true);
        (*is_early)[n->position] = early;
        for (int i = 0; i < n->input_count; i++)
            if (bind_reads(n, i, early))
                is_needed[n->inputs[i]->id] = true;
    }
    return SARD_OK;
}

static bool is_whole_number(const value *v) {
    return v->facts.kind == SARD_KIND_TENSOR && type_in(v->facts.type, TYPES_INTEGER | TYPE(BOOL));
}

/* Whether the node computes integers from nothing but integers and sizes in `is_at_hand`. */
static bool counts(const node *n, const bool *is_at_hand) {
    bool can = can_be_early(n) && !reads_large_constant(n);
    for (int i = 0; i < n->input_count; i++) {
        const value *input = n->inputs[i];
        can &= !input || ((!input->producer || is_at_hand[input->id]) &&
                          (is_whole_number(input) || n->op->flags & OP_READS_SHAPE));
    }
    for (int i = 0; i < n->output_count; i++)
        can &= is_whole_number(n->outputs[i]);
    return can;
}

static bool takes_length(const node *n, int input) {
    if (!is_attention(n))
        return n->op == &op_tensor_scatter && input == 2;
    return input == attention_place(n, ATTENTION_KEY_COUNTS) ||
           input == attention_place(n, ATTENTION_LAST_KEYS) ||
           input == attention_place(n, ATTENTION_TOTAL) ||
           input == attention_place(n, ATTENTION_QUERY_COUNTS);
}

sard_status find_length_nodes(const graph *g, arena *temporary, bool **is_length,
                              sard_error *error) {
    bool *is_at_hand = arena_allocate(temporary, (size_t)g->value_count);
    *is_length = arena_allocate(temporary, (size_t)g->results->position);
    if (!is_at_hand || !*is_length)
        return fail_memory(error);
    /* A subgraph may run any number of times, and the lengths are kept until the run ends. */
    for (const node *n = g->first; n && g == g->module->main; n = n->next)
        for (int i = 0, can = counts(n, is_at_hand); i < n->output_count; i++)
            is_at_hand[n->outputs[i]->id] = can;
    for (const node *n = g->last; n; n = n->previous)
        for (int i = 0; i < n->input_count; i++)
            if (n->inputs[i] && is_at_hand[n->inputs[i]->id] &&
                ((*is_length)[n->position] || takes_length(n, i)))
                (*is_length)[n->inputs[i]->producer->position] = true;
    return SARD_OK;
}

/* Where a value is made and read. Stages count from 1 here, and 0 means none. */
typedef struct value_life {
    int made_in, last_read_in;
    bool is_made_at_run;
    int result;          /* which output of the graph it is, from 1 */
    stage_value *listed; /* its place among the inputs of stage `listed_in` */
    int listed_in;
} value_life;

static bool must_wait(const step *s, const value_life *lives, int current) {
    for (int k = 0; k < s->node_count; k++) {
        const node *n = s->nodes[k];
        for (int i = 0; i < n->input_count; i++) {
            const value_life *life =
                bind_reads(n, i, s->is_early) ? &lives[n->inputs[i]->id] : NULL;
            if (life && life->made_in == current && life->is_made_at_run)
                return true;
        }
    }
    return false;
}

static void assign_steps(subgraph_plan *sub, value_life *lives) {
    stage *current = NULL;
    for (int index = 0; index < sub->step_count; index++) {
        const step *s = sub->steps[index];
        bool is_dynamic = s->is_length || s->nodes[0]->op->flags & OP_DYNAMIC;
        if (!current || current->is_dynamic || is_dynamic ||
            must_wait(s, lives, sub->stage_count)) {
            current = &sub->stages[sub->stage_count++];
            *current = (stage){.steps = &sub->steps[index], .is_dynamic = is_dynamic};
        }
        current->step_count++;
        for (int k = 0; k < s->node_count; k++) {
            const node *n = s->nodes[k];
            for (int i = 0; i < n->input_count; i++)
                if (n->inputs[i])
                    lives[n->inputs[i]->id].last_read_in = sub->stage_count;
            for (int i = 0; i < n->output_count; i++)
                lives[n->outputs[i]->id] =
                    (value_life){.made_in = sub->stage_count, .is_made_at_run = !s->is_early};
        }
    }
}

static void list_node(subgraph_plan *sub, int number, const step *s, const node *n,
                      value_life *lives) {
    stage *current = &sub->stages[number - 1];
    for (int i = 0; i < n->input_count; i++) {
        const value *v = n->inputs[i];
        value_life *life = v ? &lives[v->id] : NULL;
        if (!v || v->is_constant || life->made_in == number)
            continue;
        if (life->listed_in != number) {
            life->listed_in = number;
            life->listed = &current->inputs[current->input_count++];
            *life->listed = (stage_value){.value = v,
                                          .slot = sub->slots[v->id],
                                          .is_last = life->last_read_in == number && !life->result,
                                          .result = -1};
        }
        life->listed->reads++;
        life->listed->is_key |= bind_reads(n, i, s->is_early);
    }
    for (int i = 0; i < n->output_count; i++) {
        const value *v = n->outputs[i];
        bool is_read = lives[v->id].last_read_in > number || lives[v->id].result;
        if (!is_read && !current->is_dynamic)
            continue;
        sub->slots[v->id] = sub->slot_count++;
        current->outputs[current->output_count++] =
            (stage_value){.value = v,
                          .slot = sub->slots[v->id],
                          .is_last = !is_read,
                          .result = lives[v->id].result - 1};
    }
}

static bool list_stage_values(subgraph_plan *sub, int number, value_life *lives, arena *memory,
                              arena *temporary) {
    stage *current = &sub->stages[number - 1];
    size_t most_inputs = 0, most_outputs = 0;
    for (int index = 0; index < current->step_count; index++) {
        for (int k = 0; k < current->steps[index]->node_count; k++) {
            most_inputs += (size_t)current->steps[index]->nodes[k]->input_count;
            most_outputs += (size_t)current->steps[index]->nodes[k]->output_count;
        }
    }
    current->inputs = arena_array(temporary, most_inputs, sizeof(stage_value));
    current->outputs = arena_array(temporary, most_outputs, sizeof(stage_value));
    if (!current->inputs || !current->outputs)
        return false;
    for (int index = 0; index < current->step_count; index++)
        for (int k = 0; k < current->steps[index]->node_count; k++)
            list_node(sub, number, current->steps[index], current->steps[index]->nodes[k], lives);
    current->inputs =
        arena_copy(memory, current->inputs, (size_t)current->input_count * sizeof(stage_value));
    current->outputs =
        arena_copy(memory, current->outputs, (size_t)current->output_count * sizeof(stage_value));
    return current->inputs && current->outputs;
}

sard_status cut_into_stages(subgraph_plan *sub, arena *memory, arena *temporary,
                            sard_error *error) {
    const graph *g = sub->source;
    value_life *lives = arena_array(temporary, (size_t)g->value_count, sizeof *lives);
    sub->stages = arena_array(temporary, (size_t)sub->step_count, sizeof *sub->stages);
    sub->slots = arena_array(memory, (size_t)g->value_count, sizeof *sub->slots);
    if (!lives || !sub->stages || !sub->slots)
        return fail_memory(error);
    for (int id = 0; id < g->value_count; id++)
        sub->slots[id] = -1;
    for (int i = 0; i < g->input_count; i++)
        sub->slots[g->inputs[i]->id] = sub->slot_count++;

    assign_steps(sub, lives);
    for (int i = g->results->input_count - 1; i >= 0; i--)
        if (subgraph_computes(sub, i))
            lives[g->results->inputs[i]->id].result = i + 1;
    for (int number = 1; number <= sub->stage_count; number++)
        if (!list_stage_values(sub, number, lives, memory, temporary))
            return fail_memory(error);
    sub->stages = arena_copy(memory, sub->stages, (size_t)sub->stage_count * sizeof *sub->stages);
    return sub->stages ? SARD_OK : fail_memory(error);
}

static bool writes_any(const step *s, const bool *is_needed) {
    for (int k = 0; k < s->node_count; k++)
        for (int i = 0; i < s->nodes[k]->output_count; i++)
            if (is_needed[s->nodes[k]->outputs[i]->id])
                return true;
    return false;
}

sard_status subgraph_prune(const subgraph_plan *whole, const bool *wanted, arena *memory,
                           arena *temporary, subgraph_plan *result, sard_error *error) {
    const graph *g = whole->source;
    bool *is_needed = arena_allocate(temporary, (size_t)g->value_count);
    step **steps = arena_array(memory, (size_t)whole->step_count, sizeof(step *));
    if (!is_needed || !steps)
        return fail_memory(error);
    for (int i = 0; i < g->results->input_count; i++)
        is_needed[g->results->inputs[i]->id] |= wanted[i];
    int first = whole->step_count;
    for (int index = whole->step_count - 1; index >= 0; index--) {
        step *s = whole->steps[index];
        if (!writes_any(s, is_needed))
            continue;
        steps[--first] = s;
        for (int k = 0; k < s->node_count; k++)
            for (int i = 0; i < s->nodes[k]->input_count; i++)
                if (s->nodes[k]->inputs[i])
                    is_needed[s->nodes[k]->inputs[i]->id] = true;
    }
    *result = (subgraph_plan){.source = g,
                              .steps = steps + first,
                              .step_count = whole->step_count - first,
                              .device_constants = whole->device_constants,
                              .wanted = wanted};
    return cut_into_stages(result, memory, temporary, error);
}
