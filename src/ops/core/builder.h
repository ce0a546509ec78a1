/* Adds resolved nodes to a graph, for upgrades, expansions and rewrites. The first failure sticks:
 * every later call does nothing and gives NULL, so only the last step needs checking.
 *
 *     value *gate = BUILD(b, op_sigmoid, x);
 *     return build_replace(b, n, BUILD(b, op_mul, x, gate));
 */
#ifndef OPS_CORE_BUILDER_H
#define OPS_CORE_BUILDER_H

#include "ops/core/op.h"

struct builder {
    graph *owner;
    node *before;     /* new nodes go before this one, or last when it is NULL */
    const char *name; /* of new nodes and values */
    sard_status status;
    sard_error *error;
};

builder builder_before(node *n, sard_error *error);

/* `attributes` is NULL or ends with {0}; lists of numbers are copied. An operator that expands
 * leaves no node, so the results come back in `outputs`. Inputs may be NULL where they are
 * optional. */
sard_status build_node(builder *b, const op_definition *op, value *const *inputs, int input_count,
                       const attribute *attributes, value **outputs, int output_count);

/* build_node with one output. */
value *build(builder *b, const op_definition *op, value *const *inputs, int input_count,
             const attribute *attributes);

#define VALUES(...) (value *[]){__VA_ARGS__}, (int)COUNT_OF(((value *[]){__VA_ARGS__}))
#define BUILD(b, op, ...) build(b, &(op), VALUES(__VA_ARGS__), NULL)

/* build(b, &op_concat, VALUES(x, y), WITH(SET_INT("axis", 1))) */
#define WITH(...) ((const attribute[]){__VA_ARGS__, {0}})
#define SET_INT(key, number)                                                                       \
    { .name = (key), .kind = ATTRIBUTE_INT, .integer = (number) }
#define SET_FLOAT(key, number)                                                                     \
    { .name = (key), .kind = ATTRIBUTE_FLOAT, .real = (number) }
#define SET_TEXT(key, literal)                                                                     \
    {                                                                                              \
        .name = (key), .kind = ATTRIBUTE_STRING, .string = { "" literal, sizeof(literal) - 1 }     \
    }
#define SET_INTS(key, items, count)                                                                \
    {                                                                                              \
        .name = (key), .kind = ATTRIBUTE_INTS, .integers = {(items), (count) }                     \
    }

/* A constant with a copy of `data`; zeros for NULL, which the caller may then fill. */
value *build_constant(builder *b, sard_type type, int rank, const int64_t *shape, const void *data);

/* A constant of rank 0 and any real type; an int64 constant of rank 1. */
value *build_scalar(builder *b, sard_type type, double number);
value *build_ints(builder *b, const int64_t *items, int64_t count);

/* Gives the readers of the first output of `n` the replacement, and removes `n`, whose other
 * outputs must have no readers left: see value_replace. */
sard_status build_replace(builder *b, node *n, value *replacement);

/* For `upgrade`: turns an attribute, if the node has it, into a constant input. Integers become
 * int64, and floats float32; a list has rank 1. */
sard_status build_input_from_attribute(builder *b, node *n, const char *name, int input);

#endif
