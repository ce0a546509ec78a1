/* Cast, CastLike and BitCast. */
#include "ops/elementwise/cast.h"

#include "base/minifloat.h"
#include "base/text.h"
#include "ops/core/builder.h"
#include "ops/core/registry.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define TYPES_CAST (TYPES_ALL & ~TYPES_COMPLEX)

enum {
    ROUND_UP,
    ROUND_DOWN,
    ROUND_NEAREST
};

/* A multiple of 4, so that no two threads write within one byte of a packed type. */
#define CAST_GRAIN 16384

typedef struct cast_parameters {
    int64_t to, saturate;
    int round_mode;
} cast_parameters;

/* CastLike uses these rules without the first. */
static const attribute_rule cast_attributes[] = {
    RULE(cast_parameters, to, INT, .is_required = true),
    RULE(cast_parameters, saturate, INT, .integer = 1),
    RULE(cast_parameters, round_mode, STRING, .choices = "up|down|nearest"),
    {0},
};

/* For float8e8m0, whose encoder rounds up and deals with numbers that are out of range. */
static double round_to_power_of_two(double number, int round_mode) {
    double magnitude = fabs(number);
    if (round_mode == ROUND_UP || !(magnitude >= 0x1p-127 && magnitude <= 0x1p127))
        return number;
    int exponent;
    double fraction = frexp(magnitude, &exponent);
    return ldexp(round_mode == ROUND_NEAREST && fraction >= 0.75 ? 1 : 0.5, exponent);
}

static void write_real(const op_call *call, int64_t index, double number) {
    const cast_parameters *parameters = call->parameters;
    const tensor *y = call->outputs[0];
    if (!parameters || !type_in(y->type, TYPES_FLOAT8)) {
        elements_write_float64(y->type, y->data, index, 1, &number);
        return;
    }
    if (y->type == SARD_FLOAT8_E8M0)
        number = round_to_power_of_two(number, parameters->round_mode);
    element_set_code(y->type, y->data, index,
                     minifloat_encode(y->type, number, parameters->saturate != 0));
}

static void convert_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    if (x->type != y->type && type_in(y->type, TYPES_FLOAT8))
        for (int64_t i = begin; i < end; i++)
            write_real(call, i, element_float64(x->type, x->data, i));
    else
        elements_convert(y->type, (char *)y->data + type_bytes(y->type, begin), x->type,
                         (const char *)x->data + type_bytes(x->type, begin), end - begin);
}

static sard_status print_element(const op_call *call, int64_t index) {
    const tensor *x = call->inputs[0];
    double real = element_float64(x->type, x->data, index);
    int64_t integer = element_int64(x->type, x->data, index);
    char digits[32];
    int length;
    if (!isfinite(real))
        length = number_format(digits, sizeof digits, "%s",
                               isnan(real) ? "NaN" : (real < 0 ? "-INF" : "INF"));
    else if (type_is_float(x->type))
        length = number_format(digits, sizeof digits, "%.8g", real);
    else if (x->type == SARD_UINT64)
        length = number_format(digits, sizeof digits, "%" PRIu64, (uint64_t)integer);
    else
        length = number_format(digits, sizeof digits, "%" PRId64, integer);
    const char *kept = arena_text(&call->runtime->strings, digits, (size_t)length);
    ((sard_string *)call->outputs[0]->data)[index] = (sard_string){kept, (size_t)length};
    return kept ? SARD_OK : fail_memory(call->error);
}

/* Whether something was read from `start`, and only spaces are left. */
static bool was_all_read(const char *start, size_t length, const char *stop) {
    if (stop == start)
        return false;
    while (isspace((unsigned char)*stop))
        stop++;
    return stop == start + length;
}

static sard_status parse_element(const op_call *call, int64_t index) {
    const tensor *y = call->outputs[0];
    sard_string given = ((const sard_string *)call->inputs[0]->data)[index];
    char *stop, *terminated = arena_text(&call->runtime->scratch, given.data, given.length);
    if (!terminated)
        return fail_memory(call->error);
    if (!type_is_float(y->type)) { /* a float64 would lose the low digits */
        errno = 0;
        int64_t integer = y->type == SARD_UINT64 ? (int64_t)strtoull(terminated, &stop, 10)
                                                 : (int64_t)strtoll(terminated, &stop, 10);
        if (errno == 0 && was_all_read(terminated, given.length, stop)) {
            elements_write_int64(y->type, y->data, index, 1, &integer);
            return SARD_OK;
        }
    }
    double real = number_parse(terminated, &stop);
    if (!was_all_read(terminated, given.length, stop))
        return op_fail(call, "element %" PRId64 " is '%.40s', which is not a number", index,
                       terminated);
    write_real(call, index, real);
    return SARD_OK;
}

sard_status cast_compute(const op_call *call) {
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    int64_t count = tensor_count(y);
    if ((x->type == SARD_STRING) == (y->type == SARD_STRING)) {
        parallel_ranges(call->runtime->pool, count, CAST_GRAIN, convert_range, call);
        return SARD_OK;
    }
    if (type_in(y->type, TYPES_PACKED))
        memset(y->data, 0, tensor_bytes(y));
    for (int64_t i = 0; i < count; i++) {
        if (i % CAST_GRAIN == CAST_GRAIN - 1)
            TRY(op_poll(call));
        TRY(y->type == SARD_STRING ? print_element(call, i) : parse_element(call, i));
    }
    return SARD_OK;
}

sard_status expect_type_attribute(const char *name, int64_t type, type_set allowed,
                                  sard_error *error) {
    if (!type_is_valid(type))
        return fail(error, SARD_INVALID_MODEL, "%s is %" PRId64 ", which is not an element type",
                    name, type);
    if (!type_in((sard_type)type, allowed))
        return fail(error, SARD_INVALID_MODEL, "%s is %s, which the operator cannot give", name,
                    sard_type_name((sard_type)type));
    return SARD_OK;
}

/* The first version names the type, as in "FLOAT". */
static sard_status cast_upgrade(builder *b, node *n) {
    attribute *to = node_attribute(n, "to");
    if (n->opset >= 6 || !to || to->kind != ATTRIBUTE_STRING)
        return SARD_OK;
    for (int type = 1; type < TYPE_COUNT; type++) {
        if (word_matches(type_onnx_name((sard_type)type), to->string.data, to->string.length)) {
            *to = (attribute)SET_INT("to", type);
            return SARD_OK;
        }
    }
    return fail(b->error, SARD_INVALID_MODEL, "to is '%s', which is not an element type",
                to->string.data);
}

static sard_status cast_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)memory;
    return expect_type_attribute("to", ((const cast_parameters *)parameters)->to,
                                 n->op->output_types[0], error);
}

static sard_status cast_expand(builder *b, node *n) {
    const tensor *x = &n->inputs[0]->facts;
    bool changes_nothing =
        x->kind == SARD_KIND_TENSOR && x->type == ((const cast_parameters *)n->parameters)->to;
    return changes_nothing ? build_replace(b, n, n->inputs[0]) : SARD_OK;
}

static sard_status cast_infer(const op_call *call) {
    call->outputs[0]->type = (sard_type)((const cast_parameters *)call->parameters)->to;
    return op_infer_same(call);
}

const op_definition op_cast = {
    .name = "Cast",
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_CAST},
    .output_types = {TYPES_CAST},
    .flags = OP_ANY_RANK | OP_TAKES_PACKED,
    .rows = ROWS_EACH_ELEMENT,
    .attributes = cast_attributes,
    .upgrade = cast_upgrade,
    .setup = cast_setup,
    .expand = cast_expand,
    .infer = cast_infer,
    .compute = cast_compute,
};

/* CastLike becomes Cast, unless the type of its second input is not known until the run. */
static sard_status cast_like_expand(builder *b, node *n) {
    const tensor *model = &n->inputs[1]->facts;
    if (model->kind != SARD_KIND_TENSOR || model->type == SARD_TYPE_UNKNOWN)
        return SARD_OK;
    attribute settings[COUNT_OF(cast_attributes)] = {SET_INT("to", model->type)};
    int count = 1;
    for (const attribute_rule *rule = n->op->attributes; rule->name; rule++)
        if (node_attribute(n, rule->name))
            settings[count++] = *node_attribute(n, rule->name);
    return build_replace(b, n, build(b, &op_cast, n->inputs, 1, settings));
}

const op_definition op_cast_like = {
    .name = "CastLike",
    .since = 15,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_CAST},
    .output_types = {LIKE(1)},
    .flags = OP_ANY_RANK | OP_TAKES_PACKED,
    .attributes = cast_attributes + 1,
    .expand = cast_like_expand,
    .infer = op_infer_same,
    .compute = cast_compute,
};

sard_status build_input_like_first(builder *b, node *n, const char *name, int input) {
    if (!node_attribute(n, name) || !node_input(n, 0))
        return SARD_OK;
    TRY(build_input_from_attribute(b, n, name, input));
    node_set_input(n, input, BUILD(b, op_cast_like, n->inputs[input], n->inputs[0]));
    return b->status;
}

static sard_status bit_cast_infer(const op_call *call) {
    TRY(cast_infer(call));
    sard_type from = call->inputs[0]->type, to = call->outputs[0]->type;
    if (from != SARD_TYPE_UNKNOWN && sard_type_bits(from) != sard_type_bits(to))
        return op_fail(call, "%s has %d bits, but %s has %d", sard_type_name(from),
                       sard_type_bits(from), sard_type_name(to), sard_type_bits(to));
    return SARD_OK;
}

static sard_status bit_cast_compute(const op_call *call) {
    const tensor *y = call->outputs[0];
    if (y->type == SARD_BOOL) /* other kernels count on 0 or 1 */
        elements_convert(SARD_BOOL, y->data, SARD_UINT8, call->inputs[0]->data, tensor_count(y));
    else
        memcpy(y->data, call->inputs[0]->data, tensor_bytes(y));
    return SARD_OK;
}

const op_definition op_bit_cast = {
    .name = "BitCast",
    .since = 26,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPES_ALL & ~TYPE(STRING)},
    .output_types = {TYPES_ALL & ~TYPE(STRING)},
    .flags = OP_ANY_RANK | OP_TAKES_PACKED,
    .rows = ROWS_EACH_ELEMENT,
    .attributes =
        (const attribute_rule[]){RULE(cast_parameters, to, INT, .is_required = true), {0}},
    .setup = cast_setup,
    .expand = cast_expand,
    .infer = bit_cast_infer,
    .compute = bit_cast_compute,
};
