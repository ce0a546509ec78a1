/* Which of a custom operator's kernels a node runs, and the types of its outputs. */
#include "onnxruntime/operators/operator.h"

static const struct formal *formal_at(const formal_list *list, int index) {
    return &list->items[index < list->count ? index : list->count - 1];
}

static bool is_in_variadic(const formal_list *list, int index) {
    return list->is_variadic && index >= list->count - 1;
}

static sard_status check_count(const op_call *call, const formal_list *list, int count,
                               const char *noun) {
    int64_t least = list->count;
    if (list->is_variadic)
        least += (int64_t)list->min_arity - 1;
    while (least > 0 && least < list->count + !list->is_variadic &&
           list->items[least - 1].is_optional)
        least--;
    if (count < least)
        return op_fail(call, "it has %d %s, but needs at least %" PRId64, count, noun, least);
    if (count > list->count && !list->is_variadic)
        return op_fail(call, "it has %d %s, but may have at most %d", count, noun, list->count);
    return SARD_OK;
}

/* The type that the file gives an output of the node, if that is also an output of its graph. */
static sard_type declared_type(const node *n, int index) {
    const graph *g = n->owner;
    for (const use *read = n->outputs[index]->uses; read; read = read->next) {
        if (read->reader != g->results)
            continue;
        size_t place = (size_t)use_index(read);
        if (g == g->module->main && place < g->module->output_count)
            return g->module->outputs[place].type;
        if (g->declared_outputs)
            return g->declared_outputs[place].type;
    }
    return SARD_TYPE_UNKNOWN;
}

static bool types_differ(sard_type a, sard_type b) {
    return a != b && a != SARD_TYPE_UNKNOWN && b != SARD_TYPE_UNKNOWN;
}

sard_status kernel_check(const custom_kernel *kernel, const op_call *call) {
    const formal_list *inputs = &kernel->inputs;
    TRY(check_count(call, inputs, call->input_count, "inputs"));
    TRY(check_count(call, &kernel->outputs, call->output_count, "outputs"));
    sard_type shared = SARD_TYPE_UNKNOWN;
    for (int i = 0; i < call->input_count; i++) {
        const struct formal *expected = formal_at(inputs, i);
        const tensor *input = call->inputs[i];
        if (!input && !expected->is_optional && !is_in_variadic(inputs, i))
            return op_fail(call, "input %d is left out, but is required", i);
        if (!input)
            continue;
        sard_type type = expected->type != SARD_TYPE_UNKNOWN ? expected->type : shared;
        if (types_differ(input->type, type))
            return op_fail(call, "input %d is %s, but must be %s", i, sard_type_name(input->type),
                           sard_type_name(type));
        if (is_in_variadic(inputs, i) && inputs->is_homogeneous)
            shared = input->type;
    }
    return SARD_OK;
}

static bool gives_declared_types(const custom_kernel *kernel, const node *n) {
    for (int i = 0; i < n->output_count; i++)
        if (types_differ(formal_at(&kernel->outputs, i)->type, declared_type(n, i)))
            return false;
    return true;
}

/* As in ONNX Runtime, a kernel also runs past its last opset, but one for the node's opset comes
 * first. After that, the outputs' declared types decide. */
static int preference(const custom_kernel *kernel, const node *n) {
    return 2 * (n->opset <= kernel->last_opset) + gives_declared_types(kernel, n);
}

sard_status kernel_choose(const op_call *call, const custom_kernel **result) {
    const node *n = call->node;
    const char *other_provider = NULL;
    int candidates = 0;
    *result = NULL;
    for (const custom_kernel *kernel = ((const custom_operator *)n->op->detail)->kernels; kernel;
         kernel = kernel->next) {
        if (n->opset < kernel->first_opset)
            continue;
        candidates++;
        if (kernel_check(kernel, call) != SARD_OK)
            continue;
        if (kernel->provider)
            other_provider = kernel->provider;
        else if (!*result || preference(kernel, n) > preference(*result, n))
            *result = kernel;
    }
    if (*result)
        return SARD_OK;
    if (other_provider)
        return fail(call->error, SARD_UNSUPPORTED,
                    "its kernel is for %s, but Sard runs only the CPU kernels of custom operators",
                    other_provider);
    if (candidates == 0)
        return fail(call->error, SARD_UNSUPPORTED, "its library has no kernel for opset %d",
                    n->opset);
    if (candidates > 1)
        error_prefix(call->error, "none of its %d kernels fits; for the last", candidates);
    return SARD_INVALID_MODEL;
}

sard_type kernel_output_type(const custom_kernel *kernel, const op_call *call, int index,
                             sard_type inferred) {
    sard_type type = formal_at(&kernel->outputs, index)->type;
    if (type == SARD_TYPE_UNKNOWN)
        type = inferred != SARD_TYPE_UNKNOWN ? inferred : declared_type(call->node, index);
    if (type != SARD_TYPE_UNKNOWN ||
        (is_in_variadic(&kernel->outputs, index) && !kernel->outputs.is_homogeneous))
        return type;
    /* A wrong guess would give the kernel too little memory, so those inputs must agree. */
    for (int i = 0; i < call->input_count; i++) {
        if (!call->inputs[i] || formal_at(&kernel->inputs, i)->type != SARD_TYPE_UNKNOWN)
            continue;
        if (types_differ(type, call->inputs[i]->type))
            return SARD_TYPE_UNKNOWN;
        type = call->inputs[i]->type;
    }
    return type;
}
