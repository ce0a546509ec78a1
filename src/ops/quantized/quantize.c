/* QuantizeLinear and DequantizeLinear. */
#include "ops/quantized/quantize.h"

#include "base/minifloat.h"
#include "ops/core/compose.h"
#include "ops/core/resolve.h"
#include "ops/quantized/scale_layout.h"

#include <math.h>

enum {
    CHUNK = 256,
    GRAIN = 64 * CHUNK /* whole bytes of every packed type */
};

static const attribute_rule quantize_attributes[] = {
    RULE(quantize_parameters, axis, INT, .integer = 1),
    RULE(quantize_parameters, block_size, INT),
    RULE(quantize_parameters, output_dtype, INT),
    RULE(quantize_parameters, precision, INT),
    RULE(quantize_parameters, saturate, INT, .integer = 1),
    {0},
};

static sard_status check_type(const char *name, int64_t type, type_set allowed, sard_error *error) {
    if (type != 0 && !(type_is_valid(type) && type_in((sard_type)type, allowed)))
        return fail(error, SARD_INVALID_MODEL,
                    "%s is %" PRId64 ", which is not a type that it takes", name, type);
    return SARD_OK;
}

static sard_status quantize_setup(const node *n, void *parameters, arena *memory,
                                  sard_error *error) {
    (void)memory;
    const quantize_parameters *given = parameters;
    if (given->block_size < 0 || given->block_size > MAX_ELEMENTS)
        return fail(error, SARD_INVALID_MODEL, "block_size is %" PRId64, given->block_size);
    TRY(check_type("precision", given->precision, TYPES_FLOAT, error));
    return check_type("output_dtype", given->output_dtype, n->op->output_types[0], error);
}

static bool may_be_single(const tensor *t) {
    bool is_single = true;
    for (int axis = 0; axis < t->rank; axis++)
        is_single &= !dim_differs(t->shape[axis], 1);
    return is_single;
}

static sard_status infer_scaled(const op_call *call) {
    const quantize_parameters *given = call->parameters;
    const tensor *x = call->inputs[0], *scale = call->inputs[1];
    if (x->rank < 0)
        return SARD_OK;
    TRY(op_infer_same(call));
    if (may_be_single(scale))
        return facts_count(scale) == 1 ? op_expect_scalar(call, 2) : SARD_OK;
    int axis;
    TRY(op_axis(call, given->axis, x->rank, &axis));
    tensor wanted = *x;
    if (given->block_size)
        wanted.shape[axis] =
            dim_divide(call->dims, dim_add(call->dims, x->shape[axis], given->block_size - 1),
                       given->block_size);
    else
        tensor_set_shape(&wanted, 1, &x->shape[axis]);
    TRY(op_expect_shape(call, 1, wanted.rank, wanted.shape));
    return op_expect_shape(call, 2, wanted.rank, wanted.shape);
}

bool converts_bytes(const node *n) {
    if (!n || (n->op != &op_quantize_linear && n->op != &op_dequantize_linear))
        return false;
    const quantize_parameters *given = n->parameters;
    sard_type from = n->inputs[0]->facts.type, to = n->outputs[0]->facts.type;
    return type_in(n->op == &op_quantize_linear ? to : from, TYPES_BYTE) &&
           (from == SARD_FLOAT32 || to == SARD_FLOAT32) &&
           n->inputs[1]->facts.type == SARD_FLOAT32 && !given->precision && !given->block_size;
}

bool converts_bytes_per_tensor(const node *n) {
    return converts_bytes(n) && facts_count(&n->inputs[1]->facts) == 1 &&
           (!node_input(n, 2) || facts_count(&n->inputs[2]->facts) == 1);
}

scale_layout scale_layout_of(const op_call *call) {
    const quantize_parameters *given = call->parameters;
    const tensor *x = call->inputs[0];
    if (tensor_count(call->inputs[1]) == 1)
        return (scale_layout){0};
    int axis = (int)(given->axis < 0 ? given->axis + x->rank : given->axis);
    return (scale_layout){.length = x->shape[axis],
                          .inner = tensor_span(x, axis + 1, x->rank),
                          .block_size = given->block_size};
}

int64_t find_scales(scale_layout layout, int64_t index, int64_t *run, bool *stays) {
    *run = INT64_MAX;
    *stays = true;
    if (layout.length == 0)
        return 0;
    int64_t within = index % layout.inner, position = index / layout.inner % layout.length;
    int64_t left = layout.length - position, block = layout.block_size;
    *stays = (layout.inner == 1) == (block != 0);
    *run = layout.inner > 1 ? layout.inner - within
           : block          ? min_i64(left, block - position % block)
                            : left;
    if (!block)
        return position;
    int64_t outer = index / layout.inner / layout.length;
    return (outer * divide_up(layout.length, block) + position / block) * layout.inner + within;
}

/* The scale or the zero point of each of `count` elements; zeros for an input that is left out. */
static void read_scales(const op_call *call, int input, int64_t first, int64_t count, double *out) {
    const tensor *scales = op_input(call, input);
    scale_layout layout = scales ? scale_layout_of(call) : (scale_layout){0};
    for (int64_t done = 0, run; done < count; done += run) {
        bool stays;
        int64_t place = find_scales(layout, first + done, &run, &stays);
        run = min_i64(run, count - done);
        out[done] = 0;
        if (scales)
            elements_read_float64(scales->type, scales->data, place, stays ? 1 : run, out + done);
        for (int64_t i = 1; stays && i < run; i++)
            out[done + i] = out[done];
    }
}

static double round_to(sard_type type, double number) {
    if (type_in(type, TYPES_HALF))
        return minifloat_decode(type, minifloat_encode(type, number, false));
    return type == SARD_FLOAT64 || type == SARD_INT32 ? number : (float)number;
}

/* Stores numbers that are already divided by their scale, and changes `numbers`. For an integer
 * type it rounds to even, adds the zero point and saturates; NaN gives the lowest integer. */
static void quantize_store(const tensor *y, int64_t first, int64_t count, double *numbers,
                           const double *zero_points, bool saturate) {
    if (type_is_float(y->type)) {
        for (int64_t i = 0; i < count; i++) {
            double shifted = zero_points[i] != 0 ? numbers[i] + zero_points[i] : numbers[i];
            element_set_code(y->type, y->data, first + i,
                             minifloat_encode(y->type, shifted, saturate));
        }
        return;
    }
    double levels = 1 << sard_type_bits(y->type);
    bool is_signed = type_in(y->type, TYPES_SIGNED | TYPE(INT4) | TYPE(INT2));
    double lowest = is_signed ? -levels / 2 : 0, highest = lowest + levels - 1;
    for (int64_t i = 0; i < count; i++) {
        double level = rint(numbers[i]) + zero_points[i];
        numbers[i] = level > highest ? highest : level > lowest ? level : lowest;
    }
    elements_write_float64(y->type, y->data, first, count, numbers);
}

void requantize_store(const tensor *y, int64_t index, double sum, float multiplier,
                      double zero_point) {
    quantize_store(y, index, 1, &(double){(float)sum * multiplier}, &zero_point, true);
}

static sard_status quantize_infer(const op_call *call) {
    sard_type type = (sard_type)((const quantize_parameters *)call->parameters)->output_dtype;
    const tensor *zero_point = op_input(call, 2);
    if (type && zero_point && zero_point->type && zero_point->type != type)
        return op_fail(call, "output_dtype is %s, but the zero point is %s", sard_type_name(type),
                       sard_type_name(zero_point->type));
    call->outputs[0]->type = type ? type : zero_point ? zero_point->type : SARD_UINT8;
    return infer_scaled(call);
}

static void quantize_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const quantize_parameters *given = call->parameters;
    const tensor *x = call->inputs[0];
    sard_type precision = given->precision ? (sard_type)given->precision : call->inputs[1]->type;
    double numbers[CHUNK], scales[CHUNK], zero_points[CHUNK];
    for (int64_t first = begin; first < end; first += CHUNK) {
        int64_t count = min_i64(CHUNK, end - first);
        elements_read_float64(x->type, x->data, first, count, numbers);
        read_scales(call, 1, first, count, scales);
        read_scales(call, 2, first, count, zero_points);
        for (int64_t i = 0; i < count; i++)
            numbers[i] = round_to(precision,
                                  round_to(precision, numbers[i]) / round_to(precision, scales[i]));
        quantize_store(call->outputs[0], first, count, numbers, zero_points, given->saturate != 0);
    }
}

static sard_status quantize_compute(const op_call *call) {
    const tensor *y = call->outputs[0];
    ((uint8_t *)y->data)[tensor_bytes(y) - 1] = 0; /* the padding bits of a packed type */
    parallel_ranges(call->runtime->pool, tensor_count(y), GRAIN, quantize_range, call);
    return SARD_OK;
}

#define QUANTIZE_FIELDS                                                                            \
    .since = 10, .inputs = {2, 3}, .outputs = {1, 1}, .flags = OP_ANY_RANK | OP_TAKES_PACKED,      \
    .rows = ROWS_QUANTIZE, .attributes = quantize_attributes, .setup = quantize_setup

const op_definition op_quantize_linear = {
    .name = "QuantizeLinear",
    QUANTIZE_FIELDS,
    .input_types = {TYPES_FLOAT | TYPE(INT32), TYPES_FLOAT | TYPE(INT32) | TYPE(FLOAT8_E8M0),
                    TYPES_QUANTIZED},
    .output_types = {TYPES_QUANTIZED},
    .infer = quantize_infer,
    .compute = quantize_compute,
};

static sard_status dequantize_infer(const op_call *call) {
    sard_type type = (sard_type)((const quantize_parameters *)call->parameters)->output_dtype;
    call->outputs[0]->type = type ? type : call->inputs[1]->type;
    if (call->outputs[0]->type == SARD_FLOAT8_E8M0)
        return op_fail(call, "a float8_e8m0fnu scale needs output_dtype");
    return infer_scaled(call);
}

static void dequantize_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    double numbers[CHUNK], scales[CHUNK], zero_points[CHUNK];
    for (int64_t first = begin; first < end; first += CHUNK) {
        int64_t count = min_i64(CHUNK, end - first);
        elements_read_float64(x->type, x->data, first, count, numbers);
        read_scales(call, 1, first, count, scales);
        read_scales(call, 2, first, count, zero_points);
        for (int64_t i = 0; i < count; i++)
            numbers[i] = (float)(numbers[i] - zero_points[i]) * scales[i];
        elements_write_float64(y->type, y->data, first, count, numbers);
    }
}

static sard_status dequantize_compute(const op_call *call) {
    parallel_ranges(call->runtime->pool, tensor_count(call->outputs[0]), GRAIN, dequantize_range,
                    call);
    return SARD_OK;
}

const op_definition op_dequantize_linear = {
    .name = "DequantizeLinear",
    QUANTIZE_FIELDS,
    .input_types = {TYPES_QUANTIZED | TYPE(INT32), TYPES_FLOAT | TYPE(FLOAT8_E8M0), LIKE(0)},
    .output_types = {TYPES_FLOAT},
    .infer = dequantize_infer,
    .compute = dequantize_compute,
};

const op_definition op_microsoft_quantize_linear = {
    MICROSOFT_ALIAS("QuantizeLinear", op_quantize_linear, 2, 3)};

const op_definition op_microsoft_dequantize_linear = {
    MICROSOFT_ALIAS("DequantizeLinear", op_dequantize_linear, 2, 3)};
