/* A builder adds nodes to a graph, for upgrades, expansions and rewrites. Each new node is resolved
 * at once, so the types and shapes of its outputs are known. The builder remembers its first
 * failure, after which every call does nothing and gives NULL. Only the last step needs checking:
 *
 *     value *gate = BUILD(b, op_sigmoid, x);
 *     return build_replace(b, n, BUILD(b, op_mul, x, gate));
 */
#ifndef OPS_CORE_BUILDER_H
#define OPS_CORE_BUILDER_H

#include "ops/core/op.h"

struct builder {
    graph *owner;
    node *before;            /* new nodes go before this one, or last when it is NULL */
    const char *name;        /* the name that new nodes and values get */
    const char *origin_type; /* and the operator of the node that has this name in the file */
    sard_status status;
    sard_error *error;
};

/* A builder that inserts before `n`, and names its nodes after `n`. */
builder builder_before(node *n, sard_error *error);

/* Adds one node, and stores its results in `outputs`. It does not return the node, because an
 * operator that expands leaves none. An optional input may be NULL. `attributes` is NULL or ends
 * with {0}, and its lists of numbers are copied. */
sard_status build_node(builder *b, const op_definition *op, value *const *inputs, int input_count,
                       const attribute *attributes, value **outputs, int output_count);

/* Adds a node with one output, and returns that output. */
value *build(builder *b, const op_definition *op, value *const *inputs, int input_count,
             const attribute *attributes);

/* VALUES(x, y) stands for two arguments: an array of values, and its length. */
#define VALUES(...) (value *[]){__VA_ARGS__}, (int)COUNT_OF(((value *[]){__VA_ARGS__}))
#define BUILD(b, op, ...) build(b, &(op), VALUES(__VA_ARGS__), NULL)

/* WITH lists attributes: build(b, &op_concat, VALUES(x, y), WITH(SET_INT("axis", 1))). */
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

/* Adds a constant with a copy of `data`. For NULL it holds zeros, which the caller may fill. */
value *build_constant(builder *b, sard_type type, int rank, const int64_t *shape, const void *data);

/* Adds a constant of rank 0 and any real type. */
value *build_scalar(builder *b, sard_type type, double number);

/* Adds an int64 constant of rank 1. */
value *build_ints(builder *b, const int64_t *items, int64_t count);

/* Makes the readers of the first output of `n` read `replacement`, removes `n`, and returns the
 * builder's status. No other output of `n` may have readers left: see compose_replace. */
sard_status build_replace(builder *b, node *n, value *replacement);

/* Turns an attribute, if the node has it, into a constant input, for `upgrade`. Integers become
 * int64 and floats become float32. A list has rank 1. */
sard_status build_input_from_attribute(builder *b, node *n, const char *name, int input);

#endif
