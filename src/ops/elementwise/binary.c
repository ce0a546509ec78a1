/* The arithmetic of the binary operators. Integers wrap, and NaN propagates. */
#include "ops/elementwise/binary.h"

#include "ops/elementwise/blocks.h"

#include <math.h>
#include <string.h>

static double real_modulo(double a, double b) {
    double rest = fmod(a, b);
    if (rest == 0)
        return copysign(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static void combine_reals(binary_operation operation, double *restrict a, const double *restrict b,
                          int64_t count) {
    switch (operation) {
    case BINARY_ADD:
        EACH_LANE(a[i] += b[i]);
    case BINARY_SUBTRACT:
        EACH_LANE(a[i] -= b[i]);
    case BINARY_MULTIPLY:
        EACH_LANE(a[i] *= b[i]);
    case BINARY_DIVIDE:
        EACH_LANE(a[i] /= b[i]);
    case BINARY_MODULO:
        EACH_LANE(a[i] = real_modulo(a[i], b[i]));
    case BINARY_REMAINDER:
        EACH_LANE(a[i] = fmod(a[i], b[i]));
    case BINARY_POWER:
        EACH_LANE(a[i] = b[i] == 2 ? a[i] * a[i] : pow(a[i], b[i]));
    case BINARY_MINIMUM:
        EACH_LANE(a[i] = a[i] < b[i] || isnan(a[i]) ? a[i] : b[i]);
    case BINARY_MAXIMUM:
        EACH_LANE(a[i] = a[i] > b[i] || isnan(a[i]) ? a[i] : b[i]);
    case BINARY_PRELU:
        EACH_LANE(a[i] = a[i] < 0 ? a[i] * b[i] : a[i]);
    case BINARY_EQUAL:
        EACH_LANE(a[i] = a[i] == b[i]);
    case BINARY_LESS:
        EACH_LANE(a[i] = a[i] < b[i]);
    case BINARY_LESS_OR_EQUAL:
        EACH_LANE(a[i] = a[i] <= b[i]);
    case BINARY_GREATER:
        EACH_LANE(a[i] = a[i] > b[i]);
    case BINARY_GREATER_OR_EQUAL:
        EACH_LANE(a[i] = a[i] >= b[i]);
    default:
        break;
    }
}

/* For a divisor that is not 0. */
static int64_t divide(binary_operation operation, int64_t a, int64_t b, bool is_uint64) {
    bool wants_quotient = operation == BINARY_DIVIDE;
    if (is_uint64)
        return (int64_t)(wants_quotient ? (uint64_t)a / (uint64_t)b : (uint64_t)a % (uint64_t)b);
    if (b == -1) /* the smallest integer would trap */
        return wants_quotient ? (int64_t)(0 - (uint64_t)a) : 0;
    if (wants_quotient)
        return a / b;
    int64_t rest = a % b;
    return operation == BINARY_MODULO && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* A negative exponent gives a fraction, which truncates to 0, unless the base is 1 or -1. */
static uint64_t integer_power(uint64_t base, uint64_t exponent, bool is_negative) {
    if (is_negative && base != 1 && base != UINT64_MAX)
        return 0;
    uint64_t power = 1;
    for (; exponent != 0; exponent >>= 1, base *= base)
        if (exponent & 1)
            power *= base;
    return power;
}

static const char *find_fault(binary_operation operation, const int64_t *a, const int64_t *b,
                              int64_t count, bool is_uint64) {
    bool divides =
        operation == BINARY_DIVIDE || operation == BINARY_MODULO || operation == BINARY_REMAINDER;
    for (int64_t i = 0; divides && i < count; i++)
        if (b[i] == 0)
            return "an integer is divided by zero";
    for (int64_t i = 0; operation == BINARY_POWER && !is_uint64 && i < count; i++)
        if (a[i] == 0 && b[i] < 0)
            return "the integer 0 is raised to a negative power";
    return NULL;
}

/* `type` is that of the second operand, which only for Pow can differ from the first's. */
static const char *combine_integers(binary_operation operation, sard_type type,
                                    lanes *restrict first, const lanes *restrict second,
                                    int64_t count) {
    int64_t *a = first->integer, flip = order_flip(type);
    const int64_t *b = second->integer;
    uint64_t *x = first->bits;
    const uint64_t *y = second->bits;
    bool is_uint64 = type == SARD_UINT64;
    const char *fault = find_fault(operation, a, b, count, is_uint64);
    if (fault)
        return fault;
    switch (operation) {
    case BINARY_ADD:
        EACH_LANE(x[i] += y[i]);
    case BINARY_SUBTRACT:
        EACH_LANE(x[i] -= y[i]);
    case BINARY_MULTIPLY:
        EACH_LANE(x[i] *= y[i]);
    case BINARY_DIVIDE:
    case BINARY_MODULO:
    case BINARY_REMAINDER:
        EACH_LANE(a[i] = divide(operation, a[i], b[i], is_uint64));
    case BINARY_POWER:
        EACH_LANE(x[i] = integer_power(x[i], y[i], !is_uint64 && b[i] < 0));
    case BINARY_MINIMUM:
        EACH_LANE(a[i] = min_i64(a[i] ^ flip, b[i] ^ flip) ^ flip);
    case BINARY_MAXIMUM:
        EACH_LANE(a[i] = max_i64(a[i] ^ flip, b[i] ^ flip) ^ flip);
    case BINARY_PRELU:
        EACH_LANE(x[i] *= !is_uint64 && a[i] < 0 ? y[i] : 1);
    case BINARY_AND:
        EACH_LANE(x[i] &= y[i]);
    case BINARY_OR:
        EACH_LANE(x[i] |= y[i]);
    case BINARY_XOR:
        EACH_LANE(x[i] ^= y[i]);
    case BINARY_SHIFT_LEFT:
        EACH_LANE(x[i] = y[i] < 64 ? x[i] << y[i] : 0);
    case BINARY_SHIFT_RIGHT:
        EACH_LANE(x[i] = y[i] < 64 ? x[i] >> y[i] : 0);
    case BINARY_EQUAL:
        EACH_LANE(a[i] = a[i] == b[i]);
    case BINARY_LESS:
        EACH_LANE(a[i] = (a[i] ^ flip) < (b[i] ^ flip));
    case BINARY_LESS_OR_EQUAL:
        EACH_LANE(a[i] = (a[i] ^ flip) <= (b[i] ^ flip));
    case BINARY_GREATER:
        EACH_LANE(a[i] = (a[i] ^ flip) > (b[i] ^ flip));
    case BINARY_GREATER_OR_EQUAL:
        EACH_LANE(a[i] = (a[i] ^ flip) >= (b[i] ^ flip));
    }
    return NULL;
}

const char *binary_combine(binary_operation operation, sard_type type, void *y, const void *a,
                           const void *b, int64_t count) {
    lanes first, second;
    for (int64_t done = 0; done < count; done += BLOCK_LENGTH) {
        int64_t part = min_i64(BLOCK_LENGTH, count - done);
        if (type_is_float(type)) {
            elements_read_float64(type, a, done, part, first.real);
            elements_read_float64(type, b, done, part, second.real);
            combine_reals(operation, first.real, second.real, part);
            elements_write_float64(type, y, done, part, first.real);
        } else {
            elements_read_int64(type, a, done, part, first.integer);
            elements_read_int64(type, b, done, part, second.integer);
            const char *fault = combine_integers(operation, type, &first, &second, part);
            if (fault)
                return fault;
            elements_write_int64(type, y, done, part, first.integer);
        }
    }
    return NULL;
}

static binary_operation operation_of(const op_call *call) {
    binary_operation operation = *(const binary_operation *)call->node->op->detail;
    const binary_parameters *parameters = call->parameters;
    if (operation == BINARY_MODULO && parameters->fmod)
        return BINARY_REMAINDER;
    if (operation == BINARY_SHIFT_LEFT && parameters->direction)
        return BINARY_SHIFT_RIGHT;
    return operation;
}

static const char *numbers_block(const block *part) {
    const op_call *call = part->call;
    bool as_reals = type_is_float(call->inputs[0]->type) || type_is_float(call->inputs[1]->type);
    const char *fault = NULL;
    lanes a, b;
    block_read(part, 0, as_reals, &a);
    block_read(part, 1, as_reals, &b);
    if (as_reals)
        combine_reals(operation_of(call), a.real, b.real, part->count);
    else
        fault = combine_integers(operation_of(call), call->inputs[1]->type, &a, &b, part->count);
    block_write(part, as_reals, &a);
    return fault;
}

/* Masks are large, so they are not widened. Any byte but 0 is true. */
static const char *bools_block(const block *part) {
    const uint8_t *a = part->inputs[0], *b = part->inputs[1];
    uint8_t *y = part->output;
    int64_t count = part->count;
    switch (operation_of(part->call)) {
    case BINARY_AND:
        EACH_LANE(y[i] = (a[i] != 0) & (b[i] != 0));
    case BINARY_OR:
        EACH_LANE(y[i] = (a[i] | b[i]) != 0);
    case BINARY_XOR:
        EACH_LANE(y[i] = (a[i] != 0) != (b[i] != 0));
    default:
        EACH_LANE(y[i] = (a[i] != 0) == (b[i] != 0));
    }
    return NULL;
}

static const char *equal_strings_block(const block *part) {
    const sard_string *a = part->inputs[0], *b = part->inputs[1];
    for (int64_t i = 0; i < part->count; i++)
        ((uint8_t *)part->output)[i] =
            a[i].length == b[i].length &&
            (a[i].length == 0 || memcmp(a[i].data, b[i].data, a[i].length) == 0);
    return NULL;
}

sard_status binary_compute(const op_call *call) {
    sard_type type = call->inputs[0]->type;
    if (type == SARD_STRING)
        return map_blocks(call, equal_strings_block);
    return map_blocks(call, type == SARD_BOOL ? bools_block : numbers_block);
}
