/* Translates calls to a plugin's operator, and checks its answers. */
#include "ops/plugin/plugin.h"

#include "ops/core/invoke.h"

#include <string.h>

_Static_assert(SARD_PLUGIN_MAX_RANK == MAX_RANK, "every tensor must fit a plugin's");

#define PLUGIN_TYPES (TYPES_ALL & ~TYPE(STRING))

typedef struct attribute_view {
    sard_plugin_attribute shown;
    tensor contents; /* holds the shape that `shown` points to */
} attribute_view;

typedef struct plugin_call {
    sard_plugin_call shown; /* first, so that the plugin's pointer leads back here */
    const op_call *own;
    attribute_view *attributes; /* one for each of the node's */
} plugin_call;

static const sard_plugin_attribute *find_attribute(const sard_plugin_call *shown,
                                                   const char *name) {
    const plugin_call *call = (const plugin_call *)shown;
    const node *n = call->own->node;
    const attribute *given = node_attribute(n, name);
    if (!given)
        return NULL;
    attribute_view *view = &call->attributes[given - n->attributes];
    view->contents = attribute_as_tensor(given);
    const tensor *contents = &view->contents;
    view->shown = (sard_plugin_attribute){
        .type = contents->type,
        .count = contents->type == SARD_TYPE_UNKNOWN ? 0 : (size_t)tensor_count(contents),
        .items = contents->data,
        .rank = contents->rank,
        .shape = contents->shape};
    return &view->shown;
}

static int should_stop(const sard_plugin_call *shown) {
    const op_call *own = ((const plugin_call *)shown)->own;
    return own->runtime && thread_pool_check(own->runtime->pool, NULL) != SARD_OK;
}

static sard_plugin_tensor show_tensor(const tensor *t, bool has_data) {
    sard_plugin_tensor shown = {
        .type = t->type, .rank = t->rank, .data = has_data && !t->is_symbolic ? t->data : NULL};
    for (int axis = 0; axis < t->rank; axis++)
        shown.shape[axis] = dim_is_constant(t->shape[axis]) ? t->shape[axis] : -1;
    return shown;
}

/* Calls the kernel, or else the shape rule. `*outputs` lasts as long as `memory`. */
static sard_status call_plugin(const op_call *own, bool computes, arena *memory,
                               const sard_plugin_tensor **outputs) {
    const sard_plugin_operator *source = own->node->op->detail;
    int count = own->input_count + own->output_count;
    sard_plugin_tensor *tensors = arena_array(memory, (size_t)count, sizeof *tensors);
    sard_plugin_tensor **places = arena_array(memory, (size_t)count, sizeof(sard_plugin_tensor *));
    attribute_view *views = arena_array(memory, (size_t)own->node->attribute_count, sizeof *views);
    if (!tensors || !places || !views)
        return fail_memory(own->error);
    for (int i = 0; i < count; i++) {
        bool is_input = i < own->input_count;
        const tensor *t = is_input ? own->inputs[i] : own->outputs[i - own->input_count];
        places[i] = t ? &tensors[i] : NULL;
        if (t && (is_input || computes))
            tensors[i] = show_tensor(t, computes || input_in(i, source->shape_inputs));
    }
    *outputs = tensors + own->input_count;
    plugin_call call = {.shown = {.inputs = (const sard_plugin_tensor *const *)places,
                                  .outputs = places + own->input_count,
                                  .input_count = own->input_count,
                                  .output_count = own->output_count,
                                  .opset = own->node->opset,
                                  .user = source->user,
                                  .attribute = find_attribute,
                                  .should_stop = should_stop},
                        .own = own,
                        .attributes = views};
    sard_error reason = {"the plugin failed without a message"};
    sard_status status = (computes ? source->compute : source->infer)(&call.shown, &reason);
    if (computes)
        TRY(op_poll(own));
    if (status == SARD_OK)
        return SARD_OK;
    reason.message[sizeof reason.message - 1] = '\0';
    if (status == SARD_UNSUPPORTED || status == SARD_OUT_OF_MEMORY)
        return fail(own->error, status, "%s", reason.message);
    return op_fail(own, "%s", reason.message);
}

bool plugin_contradicts(const tensor *facts, const tensor *found) {
    bool differs = facts->type != SARD_TYPE_UNKNOWN && facts->type != found->type;
    differs |= facts->rank >= 0 && facts->rank != found->rank;
    for (int axis = 0; !differs && axis < facts->rank; axis++)
        differs = dim_differs(facts->shape[axis], found->shape[axis]);
    return differs;
}

static sard_status adopt_shape(const op_call *call, int index, const sard_plugin_tensor *given) {
    if (!type_is_valid(given->type) || !type_in(given->type, PLUGIN_TYPES) || given->rank < 0 ||
        given->rank > MAX_RANK)
        return op_fail(call, "the plugin's shape rule gave output %d no valid type or rank", index);
    tensor *y = call->outputs[index];
    y->type = given->type;
    y->rank = given->rank;
    for (int axis = 0; axis < y->rank; axis++) {
        if (given->shape[axis] < 0 && !call->dims)
            return op_fail(call, "the plugin's shape rule gave output %d a negative size", index);
        y->shape[axis] = given->shape[axis] < 0 ? dim_fresh(call->dims) : given->shape[axis];
    }
    const tensor *facts = &call->node->outputs[index]->facts;
    if (!call->dims && plugin_contradicts(facts, y))
        return op_fail(call,
                       "the plugin's shape rule makes output %d %s %s, but made it %s %s while "
                       "loading; a size that follows from a -1 must be -1",
                       index, sard_type_name(y->type), SHAPE_OF(y), sard_type_name(facts->type),
                       SHAPE_OF(facts));
    return SARD_OK;
}

static sard_status plugin_infer(const op_call *call) {
    arena memory = {.account = call->node->owner->module->memory.account};
    const sard_plugin_tensor *outputs;
    sard_status status = call_plugin(call, false, &memory, &outputs);
    for (int i = 0; status == SARD_OK && i < call->output_count; i++)
        status = adopt_shape(call, i, &outputs[i]);
    arena_destroy(&memory);
    return status;
}

static sard_status plugin_compute(const op_call *call) {
    const sard_plugin_tensor *outputs;
    return call_plugin(call, true, &call->runtime->scratch, &outputs);
}

op_definition plugin_definition(const sard_plugin_operator *source) {
    bool is_default = !source->domain || strcmp(source->domain, "ai.onnx") == 0;
    return (op_definition){
        .name = source->name,
        .domain = is_default ? "" : source->domain,
        /* VARIADIC would forbid leaving an input out. */
        .inputs = {source->min_inputs, (int)min_i64(source->max_inputs, VARIADIC - 1)},
        .outputs = {source->min_outputs, source->max_outputs},
        .input_types = {PLUGIN_TYPES},
        .output_types = {PLUGIN_TYPES},
        .flags = OP_TAKES_PACKED,
        .host_inputs = source->shape_inputs,
        .detail = source,
        .infer = plugin_infer,
        .compute = plugin_compute,
    };
}
