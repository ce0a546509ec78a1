#include "ops/core/invoke.h"

#include "base/text.h"

#include <string.h>

sard_status op_blame(const node *n, sard_status status, sard_error *error) {
    if (!error || status == SARD_OK || status == SARD_TIMEOUT || status == SARD_CANCELLED)
        return status;
    /* A node of an expansion has already named the node that it came from. */
    sard_error blame;
    error_write(&blame, "%s '%s': ", node_origin_type(n), n->name);
    if (strncmp(error->message, blame.message, strlen(blame.message)) != 0)
        error_prefix(error, "%s '%s'", node_origin_type(n), n->name);
    return status;
}

static type_set rule_at(const type_set *rules, int index) {
    int last = index < MAX_TYPE_RULES ? index : MAX_TYPE_RULES - 1;
    while (last > 0 && !rules[last])
        last--;
    return rules[last];
}

static bool is_like(type_set rule) {
    return (rule & LIKE(0)) != 0;
}

static sard_type type_of_like_rule(const op_call *call, type_set rule) {
    const tensor *other = op_input(call, (int)(rule & ~LIKE(0)));
    return other ? other->type : SARD_TYPE_UNKNOWN;
}

static sard_status fail_type(const op_call *call, int index, type_set allowed) {
    const tensor *input = call->inputs[index];
    text list = {0};
    for (int type = 1; type < TYPE_COUNT; type++)
        if (type_in((sard_type)type, allowed))
            text_format(&list, "%s%s", list.length ? ", " : "", sard_type_name((sard_type)type));
    for (int kind = SARD_KIND_SEQUENCE; kind <= SARD_KIND_MAP; kind++)
        if (allowed & KIND_SEQUENCE << (kind - SARD_KIND_SEQUENCE))
            text_format(&list, "%s%s", list.length ? ", " : "", kind_name((sard_kind)kind));
    char *names;
    TRY(text_finish(&list, &names, call->error));
    sard_status status = op_fail(call, "input %d is %s, but must be %s%s", index,
                                 input->kind == SARD_KIND_TENSOR ? sard_type_name(input->type)
                                                                 : kind_name(input->kind),
                                 allowed & (allowed - 1) ? "one of " : "", names);
    memory_free(names);
    return status;
}

static sard_status check_input_types(const op_call *call) {
    for (int i = 0; i < call->input_count - call->node->capture_count; i++) {
        const tensor *input = call->inputs[i];
        type_set allowed = rule_at(call->node->op->input_types, i);
        if (!input || (input->kind == SARD_KIND_TENSOR && input->type == SARD_TYPE_UNKNOWN))
            continue;
        if (is_like(allowed)) {
            sard_type type = type_of_like_rule(call, allowed);
            allowed = type == SARD_TYPE_UNKNOWN ? TYPES_ALL : (type_set)1 << type;
        }
        type_set given = input->kind == SARD_KIND_TENSOR
                             ? (type_set)1 << input->type
                             : KIND_SEQUENCE << (input->kind - SARD_KIND_SEQUENCE);
        if (!(allowed & given))
            return fail_type(call, i, allowed);
    }
    return SARD_OK;
}

static void start_outputs(const op_call *call) {
    for (int i = 0; i < call->output_count; i++) {
        tensor *output = call->outputs[i];
        type_set rule = rule_at(call->node->op->output_types, i);
        output->kind = SARD_KIND_TENSOR;
        output->rank = -1;
        output->is_symbolic = false;
        output->data = NULL;
        output->buffer = NULL;
        if (!rule || is_like(rule))
            output->type = type_of_like_rule(call, rule);
        else if (rule & TYPES_ALL && !(rule & (rule - 1)))
            output->type = (sard_type)__builtin_ctz(rule);
        else
            output->type = SARD_TYPE_UNKNOWN;
    }
}

static bool inputs_have_shapes(const op_call *call) {
    for (int i = 0; i < call->input_count; i++) {
        const tensor *input = call->inputs[i];
        if (!input || input->kind != SARD_KIND_TENSOR)
            continue;
        if (input->rank < 0 || input->type == SARD_TYPE_UNKNOWN)
            return false;
        for (int axis = 0; input_in(i, call->node->op->host_inputs) && axis < input->rank; axis++)
            if (!dim_is_constant(input->shape[axis]))
                return false;
    }
    return true;
}

static sard_status finish_output(const op_call *call, tensor *output) {
    bool is_partial = call->dims || call->node->op->flags & OP_DYNAMIC;
    if (is_partial && output->rank < 0)
        return SARD_OK;
    bool is_constant = true;
    int64_t sizes[MAX_RANK];
    for (int axis = 0; axis < output->rank && axis < MAX_RANK; axis++) {
        bool is_symbol = is_partial && !dim_is_constant(output->shape[axis]);
        sizes[axis] = is_symbol ? 1 : output->shape[axis];
        is_constant &= !is_symbol;
    }
    TRY(shape_check(output->rank, sizes, call->dims ? SARD_INVALID_MODEL : SARD_INVALID_ARGUMENT,
                    call->error));
    if (is_constant)
        tensor_set_dense_strides(output);
    return SARD_OK;
}

static sard_status infer(const op_call *call) {
    const op_definition *op = call->node->op;
    start_outputs(call);
    TRY(check_input_types(call));
    if (!op->infer || (call->dims && !(op->flags & OP_ANY_RANK) && !inputs_have_shapes(call)))
        return SARD_OK;
    TRY(op->infer(call));
    for (int i = 0; i < call->output_count; i++)
        TRY(finish_output(call, call->outputs[i]));
    return SARD_OK;
}

sard_status op_check_types(const op_call *call) {
    return op_blame(call->node, check_input_types(call), call->error);
}

sard_status op_infer(const op_call *call) {
    return op_blame(call->node, infer(call), call->error);
}

/* The type in which the kernel sees a tensor. */
static sard_type kernel_type(unsigned flags, const tensor *t) {
    sard_type type = t->type;
    if (t->kind != SARD_KIND_TENSOR)
        return type;
    if (flags & OP_IN_FLOAT64 && type_is_float(type))
        return SARD_FLOAT64;
    if (flags & OP_IN_FLOAT32 && type_in(type, TYPES_MINIFLOAT))
        return SARD_FLOAT32;
    if (flags & OP_IN_INT64 && !type_is_float(type) && type != SARD_UINT64 &&
        type_in(type, TYPES_INTEGER | TYPES_PACKED))
        return SARD_INT64;
    if (flags & (OP_TAKES_PACKED | OP_READS_SHAPE) || !type_in(type, TYPES_PACKED))
        return type;
    if (type == SARD_FLOAT4_E2M1)
        return SARD_FLOAT32;
    return type == SARD_INT4 || type == SARD_INT2 ? SARD_INT8 : SARD_UINT8;
}

static bool needs_widening(const op_call *call) {
    unsigned flags = call->node->op->flags;
    bool differs = false;
    for (int i = 0; i < call->input_count; i++)
        differs |= call->inputs[i] && kernel_type(flags, call->inputs[i]) != call->inputs[i]->type;
    for (int i = 0; i < call->output_count; i++)
        differs |= kernel_type(flags, call->outputs[i]) != call->outputs[i]->type;
    return differs;
}

typedef struct conversion {
    const tensor *to, *from;
} conversion;

static void convert_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const tensor *to = ((const conversion *)arguments)->to;
    const tensor *from = ((const conversion *)arguments)->from;
    elements_convert(to->type, (char *)to->data + type_bytes(to->type, begin), from->type,
                     (const char *)from->data + type_bytes(from->type, begin), end - begin);
}

static void convert(const op_call *call, const tensor *to, const tensor *from) {
    parallel_ranges(call->runtime->pool, tensor_count(from), 1 << 15, convert_range,
                    &(conversion){to, from});
}

/* Returns a stand-in of the type that the kernel sees, or the tensor itself if it has that type.
 * Returns NULL when memory runs out. */
static tensor *widen(const op_call *call, const tensor *original) {
    sard_type type = kernel_type(call->node->op->flags, original);
    if (type == original->type)
        return (tensor *)original;
    tensor *wide = arena_copy(&call->runtime->scratch, original, sizeof *original);
    if (!wide)
        return NULL;
    wide->type = type;
    wide->buffer = NULL;
    if (original->data)
        wide->data = op_scratch(call, tensor_count(wide), type_size(type));
    return original->data && !wide->data ? NULL : wide;
}

static sard_status convert_output_back(const op_call *call, int index, const tensor *wide) {
    tensor *output = call->outputs[index];
    if (call->node->op->flags & OP_DYNAMIC) {
        tensor_set_shape(output, wide->rank, wide->shape);
        TRY(op_allocate(call, index));
    }
    convert(call, output, wide);
    return SARD_OK;
}

static sard_status compute_widened(const op_call *call) {
    const tensor **inputs = op_scratch(call, call->input_count, sizeof(tensor *));
    tensor **outputs = op_scratch(call, call->output_count, sizeof(tensor *));
    if (!inputs || !outputs)
        return fail_memory(call->error);
    for (int i = 0; i < call->input_count; i++) {
        if (call->inputs[i] && !(inputs[i] = widen(call, call->inputs[i])))
            return fail_memory(call->error);
        if (inputs[i] != call->inputs[i])
            convert(call, inputs[i], call->inputs[i]);
    }
    for (int i = 0; i < call->output_count; i++)
        if (!(outputs[i] = widen(call, call->outputs[i])))
            return fail_memory(call->error);
    TRY(op_poll(call));
    op_call wide = *call;
    wide.inputs = inputs;
    wide.outputs = outputs;
    sard_status status = call->node->op->compute(&wide);
    for (int i = 0; i < call->output_count; i++) {
        if (outputs[i] == call->outputs[i])
            continue;
        if (status == SARD_OK)
            status = convert_output_back(call, i, outputs[i]);
        tensor_release(outputs[i]);
    }
    return status;
}

static void release_outputs(const op_call *call) {
    for (int i = 0; i < call->output_count; i++)
        tensor_release(call->outputs[i]);
}

sard_status op_compute(const op_call *call) {
    const op_definition *op = call->node->op;
    bool has_work = op->flags & OP_DYNAMIC;
    for (int i = 0; !has_work && i < call->output_count; i++)
        has_work = tensor_count(call->outputs[i]) > 0;
    if (!has_work)
        return SARD_OK;
    sard_status status = needs_widening(call) ? compute_widened(call) : op->compute(call);
    arena_reset(&call->runtime->scratch);
    if (status == SARD_OK && call->runtime->pool->stop != SARD_OK)
        status = op_poll(call);
    if (status != SARD_OK && op->flags & OP_DYNAMIC)
        release_outputs(call);
    return op_blame(call->node, status, call->error);
}

sard_status op_evaluate(const op_call *call) {
    TRY(op_infer(call));
    sard_status status = SARD_OK;
    if (!(call->node->op->flags & OP_DYNAMIC))
        for (int i = 0; status == SARD_OK && i < call->output_count; i++)
            status = op_blame(call->node, op_allocate(call, i), call->error);
    if (status == SARD_OK)
        status = op_compute(call);
    if (status != SARD_OK)
        release_outputs(call);
    return status;
}

op_runtime *early_runtime_start(early_runtime *early, allocator *account) {
    early->pool = (thread_pool){.threads = 1};
    early->runtime = (op_runtime){.account = account,
                                  .pool = &early->pool,
                                  .scratch.account = account,
                                  .strings.account = account};
    return &early->runtime;
}

void op_runtime_destroy(op_runtime *runtime) {
    arena_destroy(&runtime->scratch);
    arena_destroy(&runtime->strings);
}
