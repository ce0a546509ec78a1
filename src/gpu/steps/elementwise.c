/* Runs a chain of epilogue operations in one pass, and other elementwise operators singly. */
#include "gpu/steps/steps.h"

void gpu_strides_like_inputs(const tensor *y, const gpu_task *work, int64_t *strides) {
    tensor dense = *y;
    tensor_set_dense_strides(&dense);
    const tensor *model = &dense;
    for (int i = MAX_POINTERS - 1; i > 0; i--)
        if (work->tensors[i] && tensor_same_shape(work->tensors[i], y))
            model = work->tensors[i];
    strides_like(y, model, strides);
}

/* Chains ------------------------------------------------------------------------------------- */

static bool starts_chain(const node *n, epilogue *chain) {
    *chain = (epilogue){.count = 1};
    return holds_type(node_input(n, 0), GPU_FLOATS) &&
           epilogue_describe_in(n->inputs[0]->facts.type, n, 0, &chain->ops[0]);
}

static sard_status chain_bind(binder *b, const step *s) {
    epilogue chain;
    if (s->parameters)
        chain = *(const epilogue *)s->parameters;
    else
        starts_chain(s->nodes[0], &chain);
    gpu_task work = {.kernel = KERNEL_elementwise,
                     .tensors = {NULL, binder_read(b, s->nodes[0]->inputs[0])}};
    elementwise_arguments arguments = {.type = gpu_type_of(work.tensors[1])};
    int count = 0; /* each operation is one node */
    for (; count < chain.count; count++) {
        const value *operand = epilogue_operand(s, &chain.ops[count]);
        if (operand && work.tensors[MAX_POINTERS - 1]) {
            decline_fusion(s->kind->name, s->nodes[count], "the kernel takes no more operands");
            break;
        }
        gpu_add_epilogue_op(&arguments.epilogue, &chain.ops[count], binder_read(b, operand), &work);
    }
    const value *result = s->nodes[count - 1]->outputs[0];
    int64_t strides[MAX_RANK];
    gpu_strides_like_inputs(binder_peek(b, result), &work, strides);
    gpu_write_result(b, result, strides, &arguments.epilogue, &work);
    arguments.result_type = gpu_type_of(work.tensors[0]);
    gpu_space space;
    gpu_measure(MAX_POINTERS, work.tensors, &space, arguments.strides);
    arguments.space = gpu_in_fours(space);
    work.groups = groups_for(arguments.space.items.count);
    work.flops = (double)space.count * count;
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return binder_bind_unfused(b, s, count);
}

static bool chain_accepts(const node *n) {
    epilogue chain;
    return starts_chain(n, &chain);
}

static sard_status chain_claim(preparer *p, node *n) {
    epilogue chain;
    if (!starts_chain(n, &chain))
        return SARD_OK;
    step *s = preparer_add_step(p, &gpu_elementwise.base, n, sizeof chain);
    if (!s)
        return fail_memory(p->error);
    *(epilogue *)s->parameters = chain;
    return epilogue_extend(p, s, s->parameters);
}

const gpu_step_kind gpu_elementwise = {.base = {.name = "elementwise",
                                                .claim = chain_claim,
                                                .accepts = chain_accepts,
                                                .bind = gpu_bind,
                                                .reads_narrow = true},
                                       .bind = chain_bind,
                                       .knows = epilogue_knows};

/* Maps --------------------------------------------------------------------------------------- */

typedef struct map_rule {
    const op_definition *op;
    map_code code;
    type_set types; /* of every input */
    int input_count;
} map_rule;

static const map_rule rules[] = {
    {&op_cast, MAP_CAST, GPU_NUMBERS | TYPE(BOOL), 1},
    {&op_where, MAP_WHERE, GPU_MOVABLE, 3},
    {&op_equal, MAP_EQUAL, GPU_NUMBERS | TYPE(BOOL), 2},
    {&op_less, MAP_LESS, GPU_NUMBERS, 2},
    {&op_less_or_equal, MAP_LESS_OR_EQUAL, GPU_NUMBERS, 2},
    {&op_greater, MAP_GREATER, GPU_NUMBERS, 2},
    {&op_greater_or_equal, MAP_GREATER_OR_EQUAL, GPU_NUMBERS, 2},
    {&op_max, MAP_MAX, GPU_INTEGERS, 2},
    {&op_min, MAP_MIN, GPU_INTEGERS, 2},
    {&op_clip, MAP_CLIP, GPU_FLOATS, VARIADIC},
    {&op_add, MAP_ADD, GPU_INTEGERS, 2},
    {&op_sub, MAP_SUBTRACT, GPU_INTEGERS, 2},
    {&op_mul, MAP_MULTIPLY, GPU_INTEGERS, 2},
    {&op_neg, MAP_NEGATE, GPU_INTEGERS, 1},
    {&op_and, MAP_AND, TYPE(BOOL), 2},
    {&op_or, MAP_OR, TYPE(BOOL), 2},
    {&op_xor, MAP_XOR, TYPE(BOOL), 2},
    {&op_not, MAP_NOT, TYPE(BOOL), 1},
    {&op_is_nan, MAP_IS_NAN, GPU_FLOATS, 1},
};

static const map_rule *rule_for(const op_definition *op) {
    for (const map_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if (rule->op == op)
            return rule;
    return NULL;
}

map_type map_type_of(const tensor *t) {
    sard_type type = t->type;
    map_class kind = type == SARD_BOOL             ? CLASS_BOOL
                     : type_in(type, GPU_FLOATS)   ? CLASS_FLOAT
                     : type_in(type, TYPES_SIGNED) ? CLASS_SIGNED
                                                   : CLASS_UNSIGNED;
    return (map_type){(int)kind, (int)type_size(type), gpu_type_of(t)};
}

static void emit_map(binder *b, map_code code, gpu_task *work, int input_count) {
    map_arguments arguments = {.code = (int)code};
    for (int i = 0; i <= input_count; i++)
        if (work->tensors[i])
            arguments.types[i] = map_type_of(work->tensors[i]);
    gpu_measure(1 + input_count, work->tensors, &arguments.space, arguments.strides);
    work->kernel = KERNEL_map;
    work->groups = groups_for(arguments.space.count);
    gpu_emit(b, work, &arguments, sizeof arguments);
}

void gpu_emit_cast(binder *b, const tensor *to, const tensor *from) {
    emit_map(b, MAP_CAST, &(gpu_task){.tensors = {to, from}}, 1);
}

static sard_status map_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    gpu_task work = {0};
    for (int i = 0; i < n->input_count; i++)
        work.tensors[1 + i] = binder_read(b, n->inputs[i]);
    int64_t strides[MAX_RANK];
    gpu_strides_like_inputs(binder_peek(b, n->outputs[0]), &work, strides);
    work.tensors[0] = binder_write(b, n->outputs[0], strides);
    emit_map(b, rule_for(n->op)->code, &work, n->input_count);
    return SARD_OK;
}

static bool map_knows(const op_definition *op) {
    return rule_for(op) != NULL;
}

static bool map_accepts(const node *n) {
    const map_rule *rule = rule_for(n->op);
    if (!rule || (rule->input_count != VARIADIC && n->input_count != rule->input_count))
        return false;
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i] && !holds_type(n->inputs[i], rule->types))
            return false;
    return holds_type(n->outputs[0], rule->types | TYPE(BOOL));
}

const gpu_step_kind gpu_map = {.base = {.name = "map", .accepts = map_accepts, .bind = gpu_bind},
                               .bind = map_bind,
                               .knows = map_knows};
