/* The elementwise operators that are not epilogue operations, or that have other types. */
#include "gpu/steps/steps.h"
#include "ops/index/positions.h"
#include "plan/device/checks.h"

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
    {&op_clip, MAP_CLIP, GPU_NUMBERS, VARIADIC},
    {&op_add, MAP_ADD, GPU_INTEGERS, 2},
    {&op_sub, MAP_SUBTRACT, GPU_INTEGERS, 2},
    {&op_mul, MAP_MULTIPLY, GPU_INTEGERS, 2},
    {&op_div, MAP_DIVIDE, GPU_INTEGERS, 2},
    {&op_mod, MAP_MODULO, GPU_NUMBERS, 2},
    {&op_pow, MAP_POWER, GPU_NUMBERS, 2},
    {&op_abs, MAP_ABS, GPU_INTEGERS, 1},
    {&op_sign, MAP_SIGN, GPU_INTEGERS, 1},
    {&op_neg, MAP_NEGATE, GPU_INTEGERS, 1},
    {&op_and, MAP_AND, TYPE(BOOL), 2},
    {&op_or, MAP_OR, TYPE(BOOL), 2},
    {&op_xor, MAP_XOR, TYPE(BOOL), 2},
    {&op_not, MAP_NOT, TYPE(BOOL), 1},
    {&op_bitwise_and, MAP_AND, GPU_INTEGERS, 2},
    {&op_bitwise_or, MAP_OR, GPU_INTEGERS, 2},
    {&op_bitwise_xor, MAP_XOR, GPU_INTEGERS, 2},
    {&op_bitwise_not, MAP_BITWISE_NOT, GPU_INTEGERS, 1},
    {&op_is_nan, MAP_IS_NAN, GPU_FLOATS, 1},
    {&op_is_inf, MAP_IS_INF, GPU_FLOATS, 1},
    {&op_thresholded_relu, MAP_THRESHOLDED_RELU, GPU_FLOATS, 1},
    {&op_tan, MAP_TAN, GPU_FLOATS, 1},
    {&op_asin, MAP_ASIN, GPU_FLOATS, 1},
    {&op_acos, MAP_ACOS, GPU_FLOATS, 1},
    {&op_atan, MAP_ATAN, GPU_FLOATS, 1},
    {&op_sinh, MAP_SINH, GPU_FLOATS, 1},
    {&op_cosh, MAP_COSH, GPU_FLOATS, 1},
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

static void emit_map(binder *b, map_arguments arguments, gpu_task *work, int input_count) {
    for (int i = 0; i <= input_count; i++)
        if (work->tensors[i])
            arguments.types[i] = map_type_of(work->tensors[i]);
    gpu_measure(1 + input_count, work->tensors, &arguments.space, arguments.strides);
    work->kernel = KERNEL_map;
    work->groups = groups_for(arguments.space.count);
    gpu_emit(b, work, &arguments, sizeof arguments);
}

void gpu_emit_cast(binder *b, const tensor *to, const tensor *from) {
    emit_map(b, (map_arguments){.code = MAP_CAST}, &(gpu_task){.tensors = {to, from}}, 1);
}

/* The kernel reads an input that is not there as 0. */
void gpu_emit_zeros(binder *b, const tensor *to) {
    gpu_emit_cast(b, to, NULL);
}

_Static_assert(DIVISION_FAULT == FAULT_OF_DIVISION, "the kernel and the planner agree");

static sard_status map_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    gpu_task work = {0};
    for (int i = 0; i < n->input_count; i++)
        work.tensors[1 + i] = binder_read(b, n->inputs[i]);
    int64_t strides[MAX_RANK];
    gpu_strides_like_inputs(binder_peek(b, n->outputs[0]), &work, strides);
    work.tensors[0] = binder_write(b, n->outputs[0], strides);
    map_arguments arguments = {.code = (int)rule_for(n->op)->code,
                               .threshold = node_float(n, "alpha"),
                               .detects_negative = node_int(n, "detect_negative") != 0,
                               .detects_positive = node_int(n, "detect_positive") != 0};
    if ((n->op == &op_div || n->op == &op_mod) && holds_type(n->inputs[0], GPU_INTEGERS))
        work.tensors[4] = binder_index_check(b, n);
    if (node_int(n, "fmod"))
        arguments.code = MAP_REMAINDER;
    emit_map(b, arguments, &work, n->input_count);
    return SARD_OK;
}

static bool map_knows(const op_definition *op) {
    return rule_for(op) != NULL;
}

static bool map_accepts(const node *n) {
    const map_rule *rule = rule_for(n->op);
    if (!rule || (rule->input_count != VARIADIC && n->input_count != rule->input_count))
        return false;
    if (n->op == &op_pow && !holds_type(n->inputs[0], GPU_FLOATS))
        return false;
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i] && !holds_type(n->inputs[i], rule->types))
            return false;
    return holds_type(n->outputs[0], rule->types | TYPE(BOOL));
}

const gpu_step_kind gpu_map = {.base = {.name = "map", .accepts = map_accepts, .bind = gpu_bind},
                               .bind = map_bind,
                               .knows = map_knows};

/* OneHot ------------------------------------------------------------------------------------- */

static sard_status one_hot_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *indices = binder_read(b, n->inputs[0]);
    const tensor *values = binder_read_dense(b, n->inputs[2]);
    const tensor *y = binder_write(b, n->outputs[0], NULL);
    int added = axis_from_start(node_int(n, "axis"), y->rank);
    tensor spread = *y, positions = *y;
    for (int axis = 0; axis < y->rank; axis++) {
        spread.strides[axis] = axis == added ? 0 : indices->strides[axis - (axis > added)];
        positions.strides[axis] = axis == added;
    }
    map_arguments arguments = {.code = MAP_ONE_HOT,
                               .depth = (int)y->shape[added],
                               .types = {map_type_of(y), map_type_of(indices)}};
    gpu_measure(4, (const tensor *[]){y, &spread, NULL, &positions}, &arguments.space,
                arguments.strides);
    gpu_task work = {.kernel = KERNEL_map,
                     .groups = groups_for(tensor_count(y)),
                     .tensors = {y, indices, values}};
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool one_hot_accepts(const node *n) {
    return n->op == &op_one_hot && holds_type(n->inputs[0], GPU_NUMBERS) &&
           holds_type(n->inputs[2], GPU_MOVABLE);
}

const gpu_step_kind gpu_one_hot = {
    .base = {.name = "one_hot", .accepts = one_hot_accepts, .bind = gpu_bind},
    .bind = one_hot_bind,
    .ops = {&op_one_hot}};
