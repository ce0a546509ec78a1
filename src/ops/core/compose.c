#include "ops/core/compose.h"

#include <stdio.h>

value *compose_fail(builder *b, sard_status status, const char *format, ...) {
    if (b->status != SARD_OK)
        return NULL;
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    b->status = fail(b->error, status, "%s", message);
    return NULL;
}

int compose_rank(builder *b, const value *x, const char *name) {
    if (x && x->facts.rank >= 0)
        return x->facts.rank;
    compose_fail(b, SARD_UNSUPPORTED, "the rank of %s must be known before the run", name);
    return 0;
}

void compose_expect_rank(builder *b, const value *x, const char *name, int least, int most) {
    if (x && x->facts.rank >= 0 && (x->facts.rank < least || x->facts.rank > most))
        compose_fail(b, SARD_INVALID_MODEL, "%s has shape %s, but its rank must be at %s %d", name,
                     SHAPE_OF(&x->facts), x->facts.rank < least ? "least" : "most",
                     x->facts.rank < least ? least : most);
}

void compose_expect_type(builder *b, const value *x, const char *name, type_set types,
                         const char *expected) {
    if (x && x->facts.type != SARD_TYPE_UNKNOWN && !type_in(x->facts.type, types))
        compose_fail(b, SARD_INVALID_MODEL, "%s is %s, but must be %s", name,
                     sard_type_name(x->facts.type), expected);
}

int64_t fixed_size(const value *x, int axis) {
    if (!x || axis >= x->facts.rank || axis < -x->facts.rank || x->facts.rank < 0)
        return -1;
    dim size = x->facts.shape[axis < 0 ? axis + x->facts.rank : axis];
    return dim_is_constant(size) ? size : -1;
}

value *compose_size(builder *b, value *x, int axis) {
    if (fixed_size(x, axis) >= 0)
        return INTS(b, fixed_size(x, axis));
    return build(b, &op_shape, VALUES(x),
                 WITH(SET_INT("start", axis), SET_INT("end", axis == -1 ? MAX_RANK : axis + 1)));
}

value *compose_range(builder *b, value *size) {
    value *limit = BUILD(b, op_squeeze, size, INTS(b, 0));
    value *start = build_scalar(b, SARD_INT64, 0);
    return BUILD(b, op_range, start, limit, build_scalar(b, SARD_INT64, 1));
}

value *compose_cast(builder *b, value *x, sard_type type) {
    return x && x->facts.type == type ? x
                                      : build(b, &op_cast, VALUES(x), WITH(SET_INT("to", type)));
}

value *compose_number(builder *b, const value *like, double number) {
    return like ? build_scalar(b, like->facts.type, number) : NULL;
}

value *compose_slice(builder *b, value *x, int axis, value *start, value *end) {
    return BUILD(b, op_slice, x, start, end, INTS(b, axis));
}

value *compose_transpose(builder *b, value *x, const int64_t *perm, int64_t rank) {
    return build(b, &op_transpose, VALUES(x), WITH(SET_INTS("perm", perm, rank)));
}

value *compose_concat(builder *b, int axis, value *first, value *second) {
    return build(b, &op_concat, VALUES(first, second), WITH(SET_INT("axis", axis)));
}

value *compose_reshape(builder *b, value *x, value *shape) {
    return build(b, &op_reshape, VALUES(x, shape), WITH(SET_INT("allowzero", 1)));
}

value *compose_reshape_like(builder *b, value *x, value *like) {
    return compose_reshape(b, x, BUILD(b, op_shape, like));
}

/* Rotates the axes after the first to the left. */
static value *rotate_axes(builder *b, value *x, int rank, int places) {
    int64_t perm[MAX_RANK] = {0};
    for (int axis = 1; axis < rank; axis++)
        perm[axis] = 1 + (axis - 1 + places) % (rank - 1);
    return compose_transpose(b, x, perm, rank);
}

value *compose_channels_first(builder *b, value *x, int rank) {
    return rotate_axes(b, x, rank, rank - 2);
}

value *compose_channels_last(builder *b, value *x, int rank) {
    return rotate_axes(b, x, rank, 1);
}

value *compose_pad(builder *b, value *x, int axis, value *count) {
    value *pads = SHAPE(b, INTS(b, 0), count);
    return BUILD(b, op_pad, x, pads, NULL, INTS(b, axis));
}

value *compose_add(builder *b, value *x, value *term) {
    return term ? BUILD(b, op_add, x, term) : x;
}

sard_status compose_like(builder *b, const node *n, const op_definition *op, value *const *inputs,
                         int input_count, value **outputs, int output_count) {
    attribute kept[16] = {0};
    size_t count = 0;
    for (const attribute_rule *rule = op->attributes; rule && rule->name; rule++) {
        const attribute *given = node_attribute(n, rule->name);
        if (given && count + 1 < COUNT_OF(kept))
            kept[count++] = *given;
    }
    return build_node(b, op, inputs, input_count, kept, outputs, output_count);
}

sard_status compose_replace(builder *b, node *n, value *const *outputs, int count) {
    for (int i = 0; i < n->output_count; i++)
        if (output_is_read(n, i) && (i >= count || !outputs[i]))
            compose_fail(b, SARD_UNSUPPORTED, "output %d is not given with these inputs", i);
    for (int i = 1; b->status == SARD_OK && i < count; i++)
        if (output_is_read(n, i))
            value_replace(n->outputs[i], outputs[i]);
    return build_replace(b, n, outputs[0]);
}

sard_status compose_alias(builder *b, node *n) {
    value *outputs[2];
    compose_like(b, n, n->op->detail, n->inputs, n->input_count, outputs, n->output_count);
    return compose_replace(b, n, outputs, n->output_count);
}
