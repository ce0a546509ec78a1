#include "ops/core/compose.h"
#include "ops/elementwise/blocks.h"

#include <math.h>

typedef struct range_parameters {
    int64_t stash_type; /* every float is worked out in float64, and rounded once */
} range_parameters;

static const attribute_rule range_attributes[] = {
    RULE(range_parameters, stash_type, INT, .integer = SARD_FLOAT32),
    {0},
};

enum {
    START,
    LIMIT,
    DELTA
};

static double real_input(const op_call *call, int index) {
    return element_float64(call->inputs[index]->type, call->inputs[index]->data, 0);
}

static int64_t integer_input(const op_call *call, int index) {
    return element_int64(call->inputs[index]->type, call->inputs[index]->data, 0);
}

static double count_reals(const op_call *call) {
    double distance = real_input(call, LIMIT) - real_input(call, START);
    /* The specification's own shape inference rounds the difference, but not the quotient. */
    if (call->inputs[0]->type == SARD_FLOAT32 && isfinite((float)distance))
        distance = (float)distance;
    return ceil(distance / real_input(call, DELTA));
}

static double count_integers(const op_call *call) {
    int64_t start = integer_input(call, START), limit = integer_input(call, LIMIT);
    int64_t delta = integer_input(call, DELTA);
    if (delta > 0 ? limit <= start : limit >= start)
        return 0;
    uint64_t distance = (uint64_t)max_i64(start, limit) - (uint64_t)min_i64(start, limit);
    uint64_t count = (distance - 1) / (delta > 0 ? (uint64_t)delta : 0 - (uint64_t)delta) + 1;
    return (double)count;
}

static dim symbolic_count(const op_call *call) {
    dim bounds[2];
    for (int i = START; i <= LIMIT; i++) {
        if (call->inputs[i]->type != SARD_INT64 || !call->inputs[i]->data)
            return dim_fresh(call->dims);
        bounds[i] = integer_input(call, i);
        if (op_known(call, i))
            bounds[i] = dim_from_integer(bounds[i]);
    }
    int64_t delta = op_known(call, DELTA) ? integer_input(call, DELTA) : 0;
    dim distance = dim_subtract(call->dims, bounds[LIMIT], bounds[START]);
    if (delta <= 0 || delta > MAX_ELEMENTS || !dim_is_nonnegative(call->dims, distance))
        return dim_fresh(call->dims);
    return delta == 1 ? distance
                      : dim_divide(call->dims, dim_add(call->dims, distance, delta - 1), delta);
}

static sard_status range_infer(const op_call *call) {
    tensor *y = call->outputs[0];
    bool is_known = true;
    for (int i = START; i <= DELTA; i++) {
        TRY(op_expect_scalar(call, i));
        is_known &= op_known(call, i);
    }
    y->rank = 1;
    if (!is_known) {
        y->shape[0] = symbolic_count(call);
        return SARD_OK;
    }
    if (real_input(call, DELTA) == 0)
        return op_fail(call, "delta is 0");
    double count = type_is_float(y->type) ? count_reals(call) : count_integers(call);
    if (!(count <= (double)MAX_ELEMENTS))
        return op_fail(call, "the range from %g to %g in steps of %g is too large or not a number",
                       real_input(call, START), real_input(call, LIMIT), real_input(call, DELTA));
    y->shape[0] = (int64_t)fmax(count, 0);
    return SARD_OK;
}

static void count_block(const op_call *call, int64_t begin, int64_t end) {
    const tensor *y = call->outputs[0];
    lanes numbers;
    if (type_is_float(y->type)) {
        double start = real_input(call, START), delta = real_input(call, DELTA);
        for (int64_t i = begin; i < end; i++)
            numbers.real[i - begin] = start + (double)i * delta;
        elements_write_float64(y->type, y->data, begin, end - begin, numbers.real);
    } else {
        uint64_t start = (uint64_t)integer_input(call, START);
        uint64_t delta = (uint64_t)integer_input(call, DELTA);
        uint64_t *to = y->type == SARD_INT64 ? (uint64_t *)y->data + begin : numbers.bits;
        uint64_t next = start + (uint64_t)begin * delta;
        for (int64_t i = 0; i < end - begin; i++, next += delta)
            to[i] = next;
        if (to == numbers.bits)
            elements_write_int64(y->type, y->data, begin, end - begin, numbers.integer);
    }
}

static void count_blocks(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    for (; begin < end; begin += BLOCK_LENGTH)
        count_block(arguments, begin, min_i64(begin + BLOCK_LENGTH, end));
}

static sard_status range_compute(const op_call *call) {
    parallel_ranges(call->runtime->pool, call->outputs[0]->shape[0], 32768, count_blocks, call);
    return SARD_OK;
}

const op_definition op_range = {
    .name = "Range",
    .since = 11,
    .inputs = {3, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT | TYPE(INT16) | TYPES_INDEX, LIKE(0)},
    .flags = OP_ANY_RANK,
    .host_inputs = INPUT(START) | INPUT(LIMIT) | INPUT(DELTA),
    .rows = ROWS_RANGE,
    .attributes = range_attributes,
    .infer = range_infer,
    .compute = range_compute,
};

/* In ONNX Runtime's Range, the delta may be left out. */
static sard_status microsoft_range_expand(builder *b, node *n) {
    value *start = n->inputs[START], *delta = node_input(n, DELTA);
    if (!delta)
        delta = compose_number(b, start, 1);
    return build_replace(b, n, BUILD(b, op_range, start, n->inputs[LIMIT], delta));
}

const op_definition op_microsoft_range = {
    .name = "Range",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {2, 3},
    .outputs = {1, 1},
    .expand = microsoft_range_expand,
};
