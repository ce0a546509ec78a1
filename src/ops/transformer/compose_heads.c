#include "ops/transformer/compose_heads.h"

sard_status check_head_count(const char *name, int64_t heads, sard_error *error) {
    if (heads < 1 || heads > INT32_MAX)
        return fail(error, SARD_INVALID_MODEL, "%s is %" PRId64 ", but must be from 1 to %d", name,
                    heads, INT32_MAX);
    return SARD_OK;
}

value *split_heads(builder *b, value *x, int64_t heads) {
    int64_t width = fixed_size(x, 2);
    if (width >= 0 && width % heads != 0)
        return compose_fail(b, SARD_INVALID_MODEL,
                            "the shape %s does not split into %" PRId64 " heads",
                            SHAPE_OF(&x->facts), heads);
    value *shape = width >= 0 ? INTS(b, 0, 0, heads, width / heads) : INTS(b, 0, 0, heads, -1);
    return compose_transpose(b, BUILD(b, op_reshape, x, shape), LIST(0, 2, 1, 3));
}

value *merge_heads(builder *b, value *x) {
    int64_t heads = fixed_size(x, 1), size = fixed_size(x, 3);
    value *shape = INTS(b, 0, 0, heads >= 0 && size >= 0 ? heads * size : -1);
    return BUILD(b, op_reshape, compose_transpose(b, x, LIST(0, 2, 1, 3)), shape);
}

void split_projections(builder *b, value *x, value *widths, value *parts[3]) {
    build_node(b, &op_split, VALUES(x, widths), WITH(SET_INT("axis", -1)), parts, 3);
}
