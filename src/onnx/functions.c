/* Model-local functions, which are inlined where they are called. */
#include "onnx/scope.h"
#include "ops/core/registry.h"

#include <string.h>

/* The op_type of a call once its body is in place; told apart by its address. */
static const char inlined_call[] = "a function call";

static sard_status function_key(importer *in, span domain, span name, span overload, span *key) {
    const span parts[] = {plain_domain(domain), name, overload};
    unsigned char *bytes =
        arena_allocate(&in->scratch, domain.size + name.size + overload.size + COUNT_OF(parts));
    if (!bytes)
        return fail_memory(in->error);
    *key = (span){bytes, 0};
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i].size > 0)
            memcpy(bytes + key->size, parts[i].data, parts[i].size);
        key->size += parts[i].size + 1;
    }
    return SARD_OK;
}

static sard_status put_setting(importer *in, table *settings, span name, setting given) {
    setting *kept = arena_copy(&in->scratch, &given, sizeof given);
    return kept && table_put(settings, name.data, name.size, kept) ? SARD_OK
                                                                   : fail_memory(in->error);
}

static sard_status read_function(importer *in, span message) {
    span name = find_bytes(in, message, FUNCTION_NAME),
         domain = find_bytes(in, message, FUNCTION_DOMAIN), key;
    TRY(function_key(in, domain, name, find_bytes(in, message, FUNCTION_OVERLOAD), &key));
    /* A standard operator means what the specification says, whatever body the file brings. */
    if (plain_domain(domain).size == 0 && op_find("", (const char *)key.data + 1))
        return SARD_OK;
    if (table_find(&in->functions, key.data, key.size))
        return fail(in->error, SARD_INVALID_MODEL, "the function '%.*s' is defined twice",
                    SPAN_TEXT(name));
    function *callee = arena_allocate(&in->scratch, sizeof *callee);
    if (!callee || !table_put(&in->functions, key.data, key.size, callee))
        return fail_memory(in->error);
    *callee = (function){.message = message, .name = name, .defaults.memory = &in->scratch};
    EACH_NUMBERED(field, message, FUNCTION_DEFAULT)
        TRY(put_setting(in, &callee->defaults, find_bytes(in, field.bytes, SETTING_NAME),
                        (setting){field.bytes}));
    opset_import *opsets;
    size_t opset_count;
    return read_opsets(in, message, FUNCTION_OPSET, &callee->opsets, &opsets, &opset_count);
}

sard_status read_functions(importer *in, span model) {
    EACH_NUMBERED(field, model, MODEL_FUNCTION)
        TRY(read_function(in, field.bytes));
    return SARD_OK;
}

sard_status find_function(importer *in, const node_header *header, const function **result) {
    *result = NULL;
    if (in->functions.count == 0)
        return SARD_OK;
    span key;
    TRY(function_key(in, header->domain, header->op_type, header->overload, &key));
    *result = table_find(&in->functions, key.data, key.size);
    return SARD_OK;
}

sard_status count_inlined(importer *in, size_t items, size_t bytes) {
    in->inlined_items = size_add(in->inlined_items, items);
    in->inlined_bytes = size_add(in->inlined_bytes, bytes);
    if (in->inlined_items > MAX_INLINED_ITEMS ||
        in->inlined_bytes > size_add(MAX_INLINED_BYTES, size_multiply(in->model_file->size, 4)))
        return fail(in->error, SARD_UNSUPPORTED,
                    "the model's functions expand past Sard's limit of %d nodes and connections, "
                    "or %zu MiB",
                    MAX_INLINED_ITEMS, MAX_INLINED_BYTES >> 20);
    return SARD_OK;
}

sard_status follow_reference(importer *in, const scope *names, span message, setting *result) {
    *result = (setting){message, names};
    span name = find_bytes(in, message, SETTING_REFERENCE);
    if (name.size == 0)
        return SARD_OK;
    if (!names->call)
        return fail(in->error, SARD_INVALID_MODEL,
                    "an attribute refers to '%.*s', but is not in a function", SPAN_TEXT(name));
    const setting *given = table_find(&names->call->arguments, name.data, name.size);
    if (!given)
        given = table_find(&names->call->callee->defaults, name.data, name.size);
    result->message = given ? given->message : (span){0};
    if (given && given->written_in)
        result->written_in = given->written_in;
    return count_inlined(in, 0, result->message.size);
}

static sard_status pass_attributes(importer *in, const scope *names, span message,
                                   invocation *call) {
    EACH_NUMBERED(field, message, NODE_ATTRIBUTE) {
        setting given;
        TRY(follow_reference(in, names, field.bytes, &given));
        if (given.message.data)
            TRY(put_setting(in, &call->arguments, find_bytes(in, field.bytes, SETTING_NAME),
                            given));
    }
    return SARD_OK;
}

static sard_status pass_inputs(importer *in, scope *inside, const node *call) {
    int count = 0;
    EACH_NUMBERED(field, inside->call->callee->message, FUNCTION_INPUT) {
        TRY(count_inlined(in, 1, 0));
        TRY(scope_define(in, inside, field.bytes, node_input(call, count++)));
    }
    if (call->input_count > count)
        return fail(in->error, SARD_INVALID_MODEL,
                    "%.200s '%.200s': it has %d inputs, but the function takes %d", call->op_type,
                    call->name, call->input_count, count);
    return SARD_OK;
}

static sard_status take_results(importer *in, const scope *inside, node *call) {
    if (!node_resize_inputs(call, call->output_count))
        return fail_memory(in->error);
    int count = 0;
    EACH_NUMBERED(field, inside->call->callee->message, FUNCTION_OUTPUT) {
        if (count == call->output_count)
            continue;
        value *result;
        TRY(scope_find(in, inside, field.bytes, &result));
        if (!result)
            break;
        node_set_input(call, count++, result);
    }
    if (count < call->output_count)
        return fail(in->error, SARD_INVALID_MODEL,
                    "%.200s '%.200s': it has %d outputs, but the function gives %d", call->op_type,
                    call->name, call->output_count, count);
    return SARD_OK;
}

sard_status inline_call(importer *in, const scope *names, const node_header *header,
                        const function *callee, node *call) {
    invocation current = {.callee = callee, .name = call->name, .arguments.memory = &in->scratch};
    scope inside = {.frame = names->frame, .call = &current, .names.memory = &in->scratch};
    TRY(nest_deeper(in));
    TRY(count_inlined(in, 1, callee->message.size));
    TRY(pass_attributes(in, names, header->message, &current));
    TRY(pass_inputs(in, &inside, call));
    TRY(read_nodes(in, &inside, callee->message, FUNCTION_NODE, call));
    TRY(take_results(in, &inside, call));
    call->op_type = inlined_call;
    in->depth--;
    return SARD_OK;
}

void remove_inlined_calls(graph *g) {
    for (node *n = g->first; n; n = n->next) {
        if (n->op_type != inlined_call)
            continue;
        for (int i = 0; i < n->output_count; i++) {
            if (n->inputs[i]->producer)
                n->inputs[i]->name = n->outputs[i]->name;
            value_replace(n->outputs[i], n->inputs[i]);
        }
        graph_remove_node(n);
    }
}
