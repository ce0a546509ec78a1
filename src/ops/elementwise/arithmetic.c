/* The definitions of the arithmetic, logical and comparison operators. binary.c has their
 * kernel. */
#include "ops/core/builder.h"
#include "ops/core/registry.h"
#include "ops/elementwise/binary.h"

#define COMBINES(onnx_name, first_opset, operation)                                                \
    .name = (onnx_name), .since = (first_opset), .outputs = {1, 1}, .flags = OP_ANY_RANK,          \
    .rows = ROWS_BROADCAST, .detail = &(const binary_operation){BINARY_##operation},               \
    .compute = binary_compute
#define BINARY(onnx_name, first_opset, types, operation)                                           \
    COMBINES(onnx_name, first_opset, operation),                                                   \
        .inputs = {2, 2}, .input_types = {types, LIKE(0)}, .upgrade = broadcast_upgrade,           \
        .infer = op_infer_broadcast
#define COMPARISON(...) BINARY(__VA_ARGS__), .output_types = {TYPE(BOOL)}

static bool has_two_inputs(const node *n) {
    return n->input_count == 2 && n->inputs[0] && n->inputs[1];
}

/* Lines input 1 up with the axes of input 0 from `axis` on, by giving it trailing axes of 1. */
static sard_status align_second_input(builder *b, node *n, int64_t axis) {
    int rank = n->inputs[0]->facts.rank, own_rank = n->inputs[1]->facts.rank;
    if (rank < 0 || own_rank < 0)
        return fail(b->error, SARD_UNSUPPORTED,
                    "broadcasting along an axis needs inputs whose ranks are known");
    if (axis < -rank || axis > rank)
        return fail(b->error, SARD_INVALID_MODEL, "axis %" PRId64 " is out of range for rank %d",
                    axis, rank);
    int64_t count = rank - own_rank - (axis < 0 ? axis + rank : axis), axes[MAX_RANK];
    for (int i = 0; i < count; i++)
        axes[i] = own_rank + i;
    if (count > 0)
        node_set_input(n, 1, BUILD(b, op_unsqueeze, n->inputs[1], build_ints(b, axes, count)));
    return b->status;
}

/* Before opset 7, broadcasting was asked for with attributes. */
static sard_status broadcast_upgrade(builder *b, node *n) {
    if (n->opset >= 7 || !has_two_inputs(n))
        return SARD_OK;
    const attribute *axis = node_attribute(n, "axis"), *broadcast = node_attribute(n, "broadcast");
    if (axis && axis->kind == ATTRIBUTE_INT && broadcast && broadcast->kind == ATTRIBUTE_INT &&
        broadcast->integer)
        TRY(align_second_input(b, n, axis->integer));
    node_remove_attribute(n, "axis");
    node_remove_attribute(n, "broadcast");
    return SARD_OK;
}

/* Arithmetic --------------------------------------------------------------------------------- */

static dim divide_dims(dim_table *dims, dim a, dim b) {
    return b == 0 ? dim_fresh(dims) : dim_divide(dims, a, b);
}

const op_definition op_add = {BINARY("Add", 1, TYPES_NUMERIC, ADD), .on_dims = dim_add};
const op_definition op_sub = {BINARY("Sub", 1, TYPES_NUMERIC, SUBTRACT), .on_dims = dim_subtract};
const op_definition op_mul = {BINARY("Mul", 1, TYPES_NUMERIC, MULTIPLY), .on_dims = dim_multiply};
const op_definition op_div = {BINARY("Div", 1, TYPES_NUMERIC, DIVIDE), .on_dims = divide_dims};

const op_definition op_mod = {
    BINARY("Mod", 10, TYPES_NUMERIC, MODULO),
    .attributes = (const attribute_rule[]){RULE(binary_parameters, fmod, INT), {0}},
};

const op_definition op_pow = {
    COMBINES("Pow", 1, POWER),
    .inputs = {2, 2},
    .input_types = {TYPES_FLOAT | TYPES_INDEX, TYPES_NUMERIC},
    .upgrade = broadcast_upgrade,
    .infer = op_infer_broadcast,
};

/* Before opset 7, a list of slopes had one for each channel. */
static sard_status prelu_upgrade(builder *b, node *n) {
    if (n->opset >= 7 || !has_two_inputs(n))
        return SARD_OK;
    const tensor *x = &n->inputs[0]->facts, *slope = &n->inputs[1]->facts;
    bool per_channel =
        x->rank > 2 && slope->rank == 1 && !dim_differs(slope->shape[0], x->shape[1]);
    return per_channel ? align_second_input(b, n, 1) : SARD_OK;
}

static sard_status prelu_infer(const op_call *call) {
    TRY(op_expect_broadcast(call, call->inputs[1], call->inputs[0]));
    return op_infer_same(call);
}

const op_definition op_prelu = {
    COMBINES("PRelu", 1, PRELU), .inputs = {2, 2},     .input_types = {TYPES_NUMERIC, LIKE(0)},
    .upgrade = prelu_upgrade,    .infer = prelu_infer,
};

/* Any number of inputs ----------------------------------------------------------------------- */

static value *build_chain(builder *b, const op_definition *op, const node *n) {
    value *result = n->inputs[0];
    for (int i = 1; i < n->input_count; i++)
        result = BUILD(b, *op, result, n->inputs[i]);
    return result;
}

static sard_status extreme_expand(builder *b, node *n) {
    return n->input_count == 2 ? SARD_OK : build_replace(b, n, build_chain(b, n->op, n));
}

#define EXTREME(onnx_name, operation)                                                              \
    COMBINES(onnx_name, 1, operation), .inputs = {1, VARIADIC},                                    \
                                       .input_types = {TYPES_NUMERIC, LIKE(0)},                    \
                                       .expand = extreme_expand, .infer = op_infer_broadcast

const op_definition op_min = {EXTREME("Min", MINIMUM)};
const op_definition op_max = {EXTREME("Max", MAXIMUM)};

static sard_status sum_expand(builder *b, node *n) {
    return build_replace(b, n, build_chain(b, &op_add, n));
}

const op_definition op_sum = {
    .name = "Sum",
    .inputs = {1, VARIADIC},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, LIKE(0)},
    .expand = sum_expand,
};

static sard_status mean_expand(builder *b, node *n) {
    value *sum = build_chain(b, &op_add, n);
    value *count = BUILD(b, op_cast_like, build_scalar(b, SARD_FLOAT32, n->input_count), sum);
    return build_replace(b, n, BUILD(b, op_div, sum, count));
}

const op_definition op_mean = {
    .name = "Mean",
    .inputs = {1, VARIADIC},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, LIKE(0)},
    .expand = mean_expand,
};

/* Logic and bits ----------------------------------------------------------------------------- */

const op_definition op_and = {BINARY("And", 1, TYPE(BOOL), AND)};
const op_definition op_or = {BINARY("Or", 1, TYPE(BOOL), OR)};
const op_definition op_xor = {BINARY("Xor", 1, TYPE(BOOL), XOR)};
const op_definition op_bitwise_and = {BINARY("BitwiseAnd", 18, TYPES_INTEGER, AND)};
const op_definition op_bitwise_or = {BINARY("BitwiseOr", 18, TYPES_INTEGER, OR)};
const op_definition op_bitwise_xor = {BINARY("BitwiseXor", 18, TYPES_INTEGER, XOR)};

static const attribute_rule bit_shift_attributes[] = {
    RULE(binary_parameters, direction, STRING, .choices = "LEFT|RIGHT", .is_required = true),
    {0},
};

const op_definition op_bit_shift = {
    BINARY("BitShift", 11, TYPES_UNSIGNED, SHIFT_LEFT),
    .attributes = bit_shift_attributes,
};

/* Comparisons -------------------------------------------------------------------------------- */

static bool is_below(const dim_table *dims, dim a, dim b) {
    return dim_is_constant(a) && a < 0 && dim_is_nonnegative(dims, b);
}

/* Exporters compare a shape with -1 before they expand to it. */
static dim equal_dims(dim_table *dims, dim a, dim b) {
    if (a == b)
        return 1;
    return dim_differs(a, b) || is_below(dims, a, b) || is_below(dims, b, a) ? 0 : dim_fresh(dims);
}

const op_definition op_equal = {
    COMPARISON("Equal", 1, TYPES_NUMERIC | TYPE(BOOL) | TYPE(STRING), EQUAL),
    .on_dims = equal_dims,
};
const op_definition op_less = {COMPARISON("Less", 1, TYPES_NUMERIC, LESS)};
const op_definition op_greater = {COMPARISON("Greater", 1, TYPES_NUMERIC, GREATER)};
const op_definition op_less_or_equal = {
    COMPARISON("LessOrEqual", 12, TYPES_NUMERIC, LESS_OR_EQUAL)};
const op_definition op_greater_or_equal = {
    COMPARISON("GreaterOrEqual", 12, TYPES_NUMERIC, GREATER_OR_EQUAL)};
