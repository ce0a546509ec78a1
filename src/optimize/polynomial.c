#include "optimize/polynomial.h"

#include <math.h>

#define MAX_VISITS 16

typedef struct reading {
    const value *x, *gate;
    int visits;
} reading;

bool is_arithmetic(const node *n) {
    return n && (n->op == &op_add || n->op == &op_sub || n->op == &op_mul || n->op == &op_div ||
                 n->op == &op_pow || n->op == &op_neg);
}

static polynomial constant(double number) {
    return (polynomial){{{number}}};
}

static bool multiply(polynomial a, polynomial b, polynomial *product) {
    enum {
        TERMS = MAX_DEGREE + 1
    };
    *product = constant(0);
    for (int i = 0; i < 2 * TERMS; i++) {
        for (int j = 0; j < 2 * TERMS; j++) {
            double term = a.terms[i / TERMS][i % TERMS] * b.terms[j / TERMS][j % TERMS];
            int gates = i / TERMS + j / TERMS, degree = i % TERMS + j % TERMS;
            if (term == 0)
                continue;
            if (gates > 1 || degree > MAX_DEGREE)
                return false;
            product->terms[gates][degree] += term;
        }
    }
    return true;
}

/* Like terms are refused: where they cancel, the nodes' rounding and overflow decide the answer. */
static bool add(polynomial *sum, const polynomial *other, double sign) {
    for (int j = 0; j < 2; j++) {
        for (int i = 0; i <= MAX_DEGREE; i++) {
            if (sum->terms[j][i] != 0 && other->terms[j][i] != 0)
                return false;
            sum->terms[j][i] += sign * other->terms[j][i];
        }
    }
    return true;
}

/* Zero would hide a NaN, and an extreme factor an overflow on the way. */
static bool read_factor(const reading *state, const value *v, double *number) {
    return read_scalar(v, state->x, number) && fabs(*number) >= 1e-3 && fabs(*number) <= 1e3;
}

static bool read(reading *state, const value *v, polynomial *result) {
    double number;
    *result = constant(0);
    if (v == state->x || v == state->gate) {
        result->terms[v == state->gate][v == state->x] = 1;
        return true;
    }
    if (read_factor(state, v, &number)) {
        *result = constant(number);
        return true;
    }
    const node *n = v->producer;
    if (!is_arithmetic(n) || ++state->visits > MAX_VISITS || !read(state, n->inputs[0], result))
        return false;
    polynomial other = *result;
    if (n->op == &op_neg)
        return multiply(*result, constant(-1), result);
    if (n->op == &op_div)
        return read_factor(state, n->inputs[1], &number) &&
               multiply(*result, constant(1 / number), result);
    if (n->op == &op_pow)
        return read_factor(state, n->inputs[1], &number) && (number == 2 || number == 3) &&
               multiply(other, other, result) && (number == 2 || multiply(*result, other, result));
    if (!read(state, n->inputs[1], &other))
        return false;
    return n->op == &op_mul ? multiply(*result, other, result)
                            : add(result, &other, n->op == &op_sub ? -1 : 1);
}

bool polynomial_read(const value *v, const value *x, const value *gate, polynomial *result) {
    return read(&(reading){.x = x, .gate = gate}, v, result);
}

bool polynomial_matches(const polynomial *found, const polynomial *expected, double tolerance) {
    for (int j = 0; j < 2; j++)
        for (int i = 0; i <= MAX_DEGREE; i++)
            if (!(fabs(found->terms[j][i] - expected->terms[j][i]) <=
                  tolerance * fabs(expected->terms[j][i])))
                return false;
    return true;
}
