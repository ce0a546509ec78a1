/* Shorthands for the nodes that expansions and rewrites often build. Like the functions of
 * builder.h, they accept the NULL of an earlier failure. Here a "size" is an int64 value of shape
 * [1]. */
#ifndef OPS_CORE_COMPOSE_H
#define OPS_CORE_COMPOSE_H

#include "ops/core/builder.h"
#include "ops/core/registry.h"

/* LIST(1, 0) stands for an int64 array and its length. INTS(b, 1, 0) builds that constant. */
#define LIST(...) (const int64_t[]){__VA_ARGS__}, (int64_t)COUNT_OF(((int64_t[]){__VA_ARGS__}))
#define INTS(b, ...) build_ints(b, LIST(__VA_ARGS__))

/* Makes the builder fail, unless it already has, and yields NULL. */
value *compose_fail(builder *b, sard_status status, const char *format, ...) PRINTF_LIKE(3);

/* Returns the rank of `x`, and makes the builder fail if the rank is not known. */
int compose_rank(builder *b, const value *x, const char *name);

/* Fails if the input is there and cannot have a rank from `least` to `most`. */
void compose_expect_rank(builder *b, const value *x, const char *name, int least, int most);

/* Fails if the input is there and has a type outside `types`, which `expected` puts in words. */
void compose_expect_type(builder *b, const value *x, const char *name, type_set types,
                         const char *expected);

/* Returns the length of an axis if it is a known constant, else -1. `axis` may be negative. */
int64_t fixed_size(const value *x, int axis);

/* Builds the size of one axis of `x`. */
value *compose_size(builder *b, value *x, int axis);

/* Joins sizes into a shape: SHAPE(b, batch, INTS(b, 1)). */
#define SHAPE(b, ...) build(b, &op_concat, VALUES(__VA_ARGS__), WITH(SET_INT("axis", 0)))

/* Builds the list 0, 1, ..., size - 1. */
value *compose_range(builder *b, value *size);

value *compose_cast(builder *b, value *x, sard_type type);

/* Builds a scalar with the element type of `like`. */
value *compose_number(builder *b, const value *like, double number);

value *compose_slice(builder *b, value *x, int axis, value *start, value *end);
value *compose_transpose(builder *b, value *x, const int64_t *perm, int64_t rank);
value *compose_concat(builder *b, int axis, value *first, value *second);

/* Reshapes `x` to exactly this shape, in which a 0 is a size like any other. */
value *compose_reshape(builder *b, value *x, value *shape);

/* Reshapes `x` to the shape of `like`. */
value *compose_reshape_like(builder *b, value *x, value *like);

/* These move the channels of an image of this rank from the last axis to the second, and back. */
value *compose_channels_first(builder *b, value *x, int rank);
value *compose_channels_last(builder *b, value *x, int rank);

/* Appends `count` zeros along one axis. */
value *compose_pad(builder *b, value *x, int axis, value *count);

/* Builds x + term, or returns x if `term` is NULL. */
value *compose_add(builder *b, value *x, value *term);

/* Builds a node of `op`, with those attributes of `n` that `op` has rules for. */
sard_status compose_like(builder *b, const node *n, const op_definition *op, value *const *inputs,
                         int input_count, value **outputs, int output_count);

static inline bool output_is_read(const node *n, int index) {
    return index < n->output_count && n->outputs[index]->use_count > 0;
}

/* Replaces each output of `n` that has readers, and removes `n`. */
sard_status compose_replace(builder *b, node *n, value *const *outputs, int count);

/* The `expand` of an alias: it replaces the node with the operator in its definition's `detail`.
 * The alias may have up to two outputs. */
sard_status compose_alias(builder *b, node *n);

/* The fields of a com.microsoft operator with one output that is `standard` under another name. */
#define MICROSOFT_ALIAS(onnx_name, standard, least_inputs, most_inputs)                            \
    .name = (onnx_name), .domain = DOMAIN_MICROSOFT, .inputs = {least_inputs, most_inputs},        \
    .outputs = {1, 1}, .detail = &(standard), .expand = compose_alias

#endif
