/* The optimised graph that a context runs, with its steps and their times. */
#include "ops/core/registry.h"
#include "plan/device/constants.h"
#include "session/graph/graphs.h"
#include "session/graph/snapshot.h"
#include "session/inputs/dry_run.h"
#include "session/run/context.h"

#include <string.h>

/* Precision ---------------------------------------------------------------------------------- */

/* Returns the node's largest constant matrix or filter, or `largest` if that is larger. */
static const value *larger_weights(const node *n, const value *largest) {
    for (int i = 0; i < n->input_count - n->capture_count; i++) {
        const value *v = n->inputs[i];
        if (v && v->is_constant && v->facts.kind == SARD_KIND_TENSOR && v->facts.rank > 1 &&
            (!largest || tensor_count(&v->facts) > tensor_count(&largest->facts)))
            largest = v;
    }
    return largest;
}

static sard_type weight_type(const node *reader, const value *weights) {
    bool is_packed = reader->op == &op_mat_mul_nbits || reader->op == &op_gather_block_quantized;
    if (is_packed && weights->facts.type == SARD_UINT8) {
        int64_t bits = node_int(reader, "bits");
        return bits == 4 ? SARD_UINT4 : bits == 2 ? SARD_UINT2 : SARD_UINT8;
    }
    return weights->narrow_type ? weights->narrow_type : weights->facts.type;
}

/* A product works on its first factor, and so does a comparison. Other steps work on the type in
 * which their first node's result is stored. */
static sard_type activation_type(const step *s) {
    for (int k = 0; k < s->node_count; k++) {
        const node *n = s->nodes[k];
        if (n->op == &op_mat_mul_integer || n->op == &op_conv_integer)
            return n->inputs[0]->facts.type;
        bool is_product = n->op == &op_mat_mul || n->op == &op_gemm || n->op == &op_conv ||
                          n->op == &op_conv_transpose;
        if (is_product && n->inputs[0]->narrow_type)
            return n->inputs[0]->narrow_type;
    }
    const node *first = s->nodes[0];
    if (first->output_count == 0)
        return SARD_TYPE_UNKNOWN;
    const value *v = first->outputs[0];
    if (v->facts.type == SARD_BOOL && node_input(first, 0))
        v = first->inputs[0];
    return v->narrow_type && !v->stays_wide ? v->narrow_type : v->facts.type;
}

/* Steps -------------------------------------------------------------------------------------- */

static sard_step *copy_step(snapshot *self, const program *prepared, const step *s) {
    sard_step *shown = arena_allocate(&self->memory, sizeof *shown);
    if (!shown)
        return NULL;
    *shown = (sard_step){.kernel = step_kernel_name(s),
                         .provider = step_provider_name(s),
                         .fallback = step_host_reason(prepared, s),
                         .type = activation_type(s)};
    const value *weights = NULL;
    for (int k = 0; k < s->node_count; k++) {
        ((sard_node *)snapshot_find(self, s->nodes[k]))->step = shown;
        const value *larger = larger_weights(s->nodes[k], weights);
        if (larger != weights)
            shown->weight_type = weight_type(s->nodes[k], larger);
        weights = larger;
    }
    return shown;
}

static bool copy_steps(snapshot *self, const program *prepared, const graph_copy *copy) {
    const subgraph_plan *sub = program_subgraph_plan(prepared, copy->source);
    sard_step **steps = arena_array(&self->memory, (size_t)sub->step_count, sizeof(sard_step *));
    for (int i = 0; steps && i < sub->step_count; i++) {
        if (!(steps[i] = copy_step(self, prepared, sub->steps[i])) ||
            !table_put(&self->shown, &sub->steps[i], sizeof(step *), steps[i]))
            return false;
        steps[i]->index = (size_t)i;
    }
    copy->shown->steps = (const sard_step *const *)steps;
    copy->shown->step_count = (size_t)sub->step_count;
    return steps != NULL;
}

/* Times -------------------------------------------------------------------------------------- */

/* Gives the step's entry for the event's kernel, and adds one if there is none. */
static sard_kernel_time *find_time(snapshot *self, sard_step *shown, const profile_event *event) {
    const char *provider_name = profile_event_provider(event);
    for (size_t i = 0; i < shown->time_count; i++)
        if (strcmp(shown->times[i]->kernel, event->kernel) == 0 &&
            strcmp(shown->times[i]->provider, provider_name) == 0)
            return (sard_kernel_time *)shown->times[i];
    const sard_kernel_time **times =
        arena_array(&self->memory, shown->time_count + 1, sizeof(sard_kernel_time *));
    sard_kernel_time *added = arena_allocate(&self->memory, sizeof *added);
    double *seconds = arena_array(&self->memory, self->main.run_count, sizeof *seconds);
    if (!times || !added || !seconds)
        return NULL;
    *added =
        (sard_kernel_time){.kernel = event->kernel, .provider = provider_name, .seconds = seconds};
    for (size_t i = 0; i < shown->time_count; i++)
        times[i] = shown->times[i];
    times[shown->time_count++] = added;
    shown->times = times;
    return added;
}

static bool ends_run(const profile_event *event) {
    return !event->step && !event->kernel;
}

/* A profile that is full ends within a run, which is left out. */
static bool add_times(snapshot *self, const profile *log) {
    for (size_t i = 0; i < log->count; i++)
        self->main.run_count += ends_run(&log->events[i]);
    const profile_event *event = log->events;
    for (size_t run = 0; run < self->main.run_count; run += ends_run(event++)) {
        sard_step *shown = event->step ? snapshot_find(self, event->step) : NULL;
        if (!shown)
            continue;
        sard_kernel_time *total = find_time(self, shown, event);
        if (!total)
            return false;
        total->call_count++;
        ((double *)total->seconds)[run] += (double)event->duration / 1e9 / event->lanes;
        total->flops += event->flops;
        const provider *own = event->step->provider;
        if (own && own->device && strcmp(event->kernel, "plain") == 0)
            shown->fallback = "the device has no kernel for these shapes";
    }
    return true;
}

/* Shapes ------------------------------------------------------------------------------------- */

/* A value whose rank the dry run has lost keeps the facts that hold for every run. */
static sard_status take_facts(void *user, const value *v, const tensor *facts) {
    bool is_kept = facts->rank < 0 || snapshot_set_facts(user, snapshot_find(user, v), facts);
    return is_kept ? SARD_OK : SARD_OUT_OF_MEMORY;
}

static sard_status fill(snapshot *self, const sard_context *context, const sard_options *sizes,
                        sard_error *error) {
    const program *prepared = self->model->prepared;
    /* No axis has a name yet, so the module's symbols are not mistaken for the dry run's. */
    TRY(snapshot_copy(self, prepared->unit, self->model->files, error));
    for (const graph_copy *copy = self->copies; copy; copy = copy->next)
        if (!copy_steps(self, prepared, copy))
            return fail_memory(error);
    if (!add_times(self, &context->log))
        return fail_memory(error);
    dim_table dims = {.interned.memory = &self->memory};
    tensor *inputs;
    TRY(snapshot_input_facts(self, prepared->unit, sizes, &dims, &inputs, error));
    return dry_run_report(prepared->unit, inputs, &dims, take_facts, self, error);
}

sard_status context_graph(const sard_context *context, const sard_options *sizes,
                          sard_graph **result, sard_error *error) {
    snapshot *self = snapshot_create();
    if (!self)
        return fail_memory(error);
    self->model = context->model;
    self->model->references++;
    return snapshot_finish(self, fill(self, context, sizes, error), result);
}
