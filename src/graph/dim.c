#include "graph/dim.h"

#include "base/checked.h"

#include <string.h>

#define MAX_FACTORS 6

/* A handle below this indexes the table. One from here up is a symbol that has no entry. */
#define FIRST_BARE_SYMBOL (DIM_FIRST_HANDLE + DIM_HANDLE_COUNT / 2)

typedef enum operation {
    SYMBOL,
    SUM,
    QUOTIENT,
    BROADCAST,
    PRODUCT
} operation;

/* An expression. Its bytes are the key by which it is interned, so it has no padding. A PRODUCT is
 * `scale` times its sorted operands, none of which is a product or a constant. A SYMBOL keeps its
 * nominal size in `scale`. The other operations have two operands. */
typedef struct form {
    int64_t operation, scale, count;
    dim operands[MAX_FACTORS];
} form;

typedef struct dim_expression {
    form key;
    dim handle;
    int64_t nominal;
    bool is_nonnegative;
} dim_expression;

static const dim_expression *expression_of(const dim_table *dims, dim d) {
    bool has_entry = !dim_is_constant(d) && d < FIRST_BARE_SYMBOL;
    return has_entry ? dims->expressions[d - DIM_FIRST_HANDLE] : NULL;
}

dim dim_fresh(dim_table *dims) {
    return FIRST_BARE_SYMBOL + (dims ? dims->symbol_count++ : 0);
}

bool dim_is_nonnegative(const dim_table *dims, dim d) {
    const dim_expression *expression = expression_of(dims, d);
    return expression ? expression->is_nonnegative : !dim_is_constant(d) || d >= 0;
}

int64_t dim_nominal(const dim_table *dims, dim d) {
    const dim_expression *expression = expression_of(dims, d);
    return expression ? expression->nominal : dim_is_constant(d) ? d : -1;
}

static dim add_constants(dim a, dim b) {
    dim sum;
    return checked_add(a, b, &sum) ? dim_from_integer(sum) : b > 0 ? INT64_MAX : INT64_MIN;
}

static dim multiply_constants(dim a, dim b) {
    dim product;
    if (checked_multiply(a, b, &product))
        return dim_from_integer(product);
    return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
}

static dim divide_constants(dim a, dim b) {
    return b == 0 ? 0 : b == -1 ? multiply_constants(a, b) : dim_from_integer(a / b);
}

static int64_t evaluate_nominal(const dim_table *dims, const form *key) {
    int64_t values[MAX_FACTORS] = {0}, product = key->scale;
    for (int i = 0; i < key->count; i++) {
        values[i] = dim_nominal(dims, key->operands[i]);
        if (values[i] < 0 && !dim_is_constant(key->operands[i]))
            return -1;
        product = multiply_constants(product, values[i]);
    }
    switch (key->operation) {
    case SUM:
        return max_i64(add_constants(values[0], values[1]), -1);
    case QUOTIENT:
        return max_i64(divide_constants(values[0], values[1]), -1);
    case BROADCAST:
        return max_i64(values[0], values[1]);
    default:
        return max_i64(product, -1);
    }
}

static dim intern(dim_table *dims, const form *key) {
    const dim_expression *known = table_find(&dims->interned, key, sizeof *key);
    if (known)
        return known->handle;
    arena *memory = dims->interned.memory;
    if (dims->count == dims->capacity) {
        size_t capacity = dims->capacity * 2 + 16;
        dim_expression **larger = arena_array(memory, capacity, sizeof(dim_expression *));
        if (!larger)
            return dim_fresh(dims);
        for (size_t i = 0; i < dims->count; i++)
            larger[i] = dims->expressions[i];
        dims->expressions = larger;
        dims->capacity = capacity;
    }
    dim_expression *fresh = arena_allocate(memory, sizeof *fresh);
    if (!fresh)
        return dim_fresh(dims);
    *fresh = (dim_expression){.key = *key,
                              .handle = DIM_FIRST_HANDLE + (dim)dims->count,
                              .nominal = evaluate_nominal(dims, key),
                              .is_nonnegative = key->scale >= 0};
    for (int i = 0; i < key->count; i++)
        fresh->is_nonnegative &= dim_is_nonnegative(dims, key->operands[i]);
    if (!table_put(&dims->interned, &fresh->key, sizeof *key, fresh))
        return dim_fresh(dims);
    dims->expressions[dims->count++] = fresh;
    return fresh->handle;
}

/* An expression comes after its operands in the table, so one pass updates them all. */
void dim_set_nominal(dim_table *dims, dim symbol, int64_t nominal) {
    const dim_expression *found = expression_of(dims, symbol);
    if (!found || found->key.operation != SYMBOL)
        return;
    size_t index = (size_t)(symbol - DIM_FIRST_HANDLE);
    dims->expressions[index]->nominal = nominal;
    while (++index < dims->count)
        if (dims->expressions[index]->key.operation != SYMBOL)
            dims->expressions[index]->nominal =
                evaluate_nominal(dims, &dims->expressions[index]->key);
}

dim dim_symbol(dim_table *dims, int64_t nominal) {
    return intern(dims,
                  &(form){.operation = SYMBOL, .scale = nominal, .operands = {dim_fresh(dims)}});
}

static dim binary(dim_table *dims, operation kind, dim a, dim b) {
    return intern(dims, &(form){.operation = kind, .scale = 1, .count = 2, .operands = {a, b}});
}

static form as_product(const dim_table *dims, dim d) {
    const dim_expression *expression = expression_of(dims, d);
    if (expression && expression->key.operation == PRODUCT)
        return expression->key;
    return dim_is_constant(d)
               ? (form){.operation = PRODUCT, .scale = d}
               : (form){.operation = PRODUCT, .scale = 1, .count = 1, .operands = {d}};
}

static dim from_product(dim_table *dims, const form *product) {
    if (product->scale == 0 || product->count == 0)
        return product->scale;
    return product->scale == 1 && product->count == 1 ? product->operands[0]
                                                      : intern(dims, product);
}

/* Splits `d` into a symbolic part, which may be 0, and a constant that is added to it. */
static dim split_constant(const dim_table *dims, dim d, dim *constant) {
    const dim_expression *expression = expression_of(dims, d);
    if (expression && expression->key.operation == SUM &&
        dim_is_constant(expression->key.operands[1])) {
        *constant = expression->key.operands[1];
        return expression->key.operands[0];
    }
    *constant = dim_is_constant(d) ? d : 0;
    return dim_is_constant(d) ? 0 : d;
}

static dim add_symbolic(dim_table *dims, dim a, dim b) {
    if (a == 0 || b == 0)
        return a == 0 ? b : a;
    form left = as_product(dims, a), right = as_product(dims, b);
    if (memcmp(left.operands, right.operands, sizeof left.operands) != 0)
        return binary(dims, SUM, min_i64(a, b), max_i64(a, b));
    left.scale = add_constants(left.scale, right.scale);
    return from_product(dims, &left);
}

dim dim_add(dim_table *dims, dim a, dim b) {
    if (dim_is_constant(a) && dim_is_constant(b))
        return add_constants(a, b);
    dim left, right;
    a = split_constant(dims, a, &left);
    b = split_constant(dims, b, &right);
    dim symbolic = add_symbolic(dims, a, b), constant = add_constants(left, right);
    if (symbolic == 0 || constant == 0)
        return symbolic == 0 ? constant : symbolic;
    return binary(dims, SUM, symbolic, constant);
}

dim dim_subtract(dim_table *dims, dim a, dim b) {
    /* A decoder's new positions are its total length less its past length. */
    const dim_expression *sum = expression_of(dims, a);
    for (int i = 0; sum && sum->key.operation == SUM && i < 2; i++)
        if (sum->key.operands[i] == b)
            return sum->key.operands[1 - i];
    return a == b ? 0 : dim_add(dims, a, dim_multiply(dims, b, -1));
}

dim dim_multiply(dim_table *dims, dim a, dim b) {
    if (dim_is_constant(a) && dim_is_constant(b))
        return multiply_constants(a, b);
    form product = as_product(dims, a), other = as_product(dims, b);
    if (product.count + other.count > MAX_FACTORS)
        return intern(dims, &(form){.operation = PRODUCT,
                                    .scale = 1,
                                    .count = 2,
                                    .operands = {min_i64(a, b), max_i64(a, b)}});
    product.scale = multiply_constants(product.scale, other.scale);
    for (int i = 0; i < other.count; i++) {
        int64_t place = product.count++;
        for (; place > 0 && product.operands[place - 1] > other.operands[i]; place--)
            product.operands[place] = product.operands[place - 1];
        product.operands[place] = other.operands[i];
    }
    return from_product(dims, &product);
}

static bool remove_factor(form *product, dim factor) {
    for (int i = 0; i < product->count; i++) {
        if (product->operands[i] != factor)
            continue;
        for (; i + 1 < product->count; i++)
            product->operands[i] = product->operands[i + 1];
        product->operands[--product->count] = 0;
        return true;
    }
    return false;
}

dim dim_divide(dim_table *dims, dim a, dim b) {
    if (b == 0 || (dim_is_constant(a) && dim_is_constant(b)))
        return divide_constants(a, b);
    form quotient = as_product(dims, a), divisor = as_product(dims, b);
    bool exact = divisor.scale > 0 && quotient.scale % divisor.scale == 0;
    for (int i = 0; exact && i < divisor.count; i++)
        exact = remove_factor(&quotient, divisor.operands[i]);
    if (!exact)
        return binary(dims, QUOTIENT, a, b);
    quotient.scale /= divisor.scale;
    return from_product(dims, &quotient);
}

bool dim_split_broadcast(const dim_table *dims, dim d, dim *a, dim *b) {
    const dim_expression *expression = expression_of(dims, d);
    if (!expression || expression->key.operation != BROADCAST)
        return false;
    *a = expression->key.operands[0];
    *b = expression->key.operands[1];
    return true;
}

static bool broadcast_includes(const dim_table *dims, dim whole, dim part) {
    dim a, b;
    return dim_split_broadcast(dims, whole, &a, &b) && (a == part || b == part);
}

dim dim_broadcast(dim_table *dims, dim a, dim b) {
    if (a == b || b == 1)
        return a;
    if (a == 1 || dim_is_constant(b) || broadcast_includes(dims, b, a))
        return b;
    if (dim_is_constant(a) || broadcast_includes(dims, a, b))
        return a;
    return binary(dims, BROADCAST, min_i64(a, b), max_i64(a, b));
}

dim dim_product(dim_table *dims, const dim *sizes, int count) {
    dim product = 1;
    for (int i = 0; i < count; i++)
        product = dim_multiply(dims, product, sizes[i]);
    return product;
}

static bool is_positive(const dim_table *dims, dim d) {
    dim constant;
    return dim_is_nonnegative(dims, split_constant(dims, d, &constant)) && constant > 0;
}

bool dim_zero_implies(const dim_table *dims, dim a, dim b) {
    if (a == b || b == 0 || is_positive(dims, a))
        return true;
    form cause = as_product(dims, a), effect = as_product(dims, b);
    bool implies = cause.scale != 0;
    for (int i = 0; implies && i < cause.count; i++) {
        dim factor = cause.operands[i];
        implies = is_positive(dims, factor);
        for (int k = 0; k < effect.count; k++)
            implies |= effect.operands[k] == factor ||
                       broadcast_includes(dims, effect.operands[k], factor);
    }
    return implies;
}
