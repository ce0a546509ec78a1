/* Expands Einsum into a chain of matmuls, from left to right, so that it takes their fast paths. */
#include "ops/core/compose.h"
#include "ops/linear/einsum.h"

#include <string.h>

typedef struct operand {
    value *contents;
    term axes;
} operand;

static int axis_of(const term *t, int label) {
    int axis = 0;
    while (t->labels[axis] != label)
        axis++;
    return axis;
}

/* Appends the labels of `from` that are in the set, and returns how many there were. */
static int append_labels(term *to, const term *from, label_set set) {
    int before = to->rank;
    for (int axis = 0; axis < from->rank; axis++)
        if (label_in(from->labels[axis], set))
            to->labels[to->rank++] = from->labels[axis];
    return to->rank - before;
}

static void sum_all_but(builder *b, operand *x, label_set needed) {
    int64_t axes[MAX_RANK], count = 0;
    for (int axis = 0; axis < x->axes.rank; axis++)
        if (!label_in(x->axes.labels[axis], needed))
            axes[count++] = axis;
    if (count == 0)
        return;
    term kept = {0};
    append_labels(&kept, &x->axes, needed);
    x->axes = kept;
    x->contents = build(b, &op_reduce_sum, VALUES(x->contents, build_ints(b, axes, count)),
                        WITH(SET_INT("keepdims", 0)));
}

static void arrange(builder *b, operand *x, const term *order) {
    int64_t perm[MAX_RANK];
    for (int axis = 0; axis < order->rank; axis++)
        perm[axis] = axis_of(&x->axes, order->labels[axis]);
    if (memcmp(x->axes.labels, order->labels, (size_t)order->rank) != 0)
        x->contents = compose_transpose(b, x->contents, perm, order->rank);
    x->axes = *order;
}

static value *sizes_of(builder *b, value *x, int first, int count) {
    return build(b, &op_shape, VALUES(x),
                 WITH(SET_INT("start", first), SET_INT("end", first + count)));
}

static value *merged_size(builder *b, value *x, int first, int count) {
    value *size = count ? sizes_of(b, x, first, 1) : INTS(b, 1);
    for (int i = 1; i < count; i++)
        size = BUILD(b, op_mul, size, sizes_of(b, x, first + i, 1));
    return size;
}

/* After the batch axes, merges `rows` axes into one, and the last `columns` into another. */
static value *as_matrices(builder *b, value *x, int batch, int rows, int columns) {
    if (rows == 1 && columns == 1)
        return x;
    value *row_count = merged_size(b, x, batch, rows);
    value *column_count = merged_size(b, x, batch + rows, columns);
    return compose_reshape(b, x, SHAPE(b, sizes_of(b, x, 0, batch), row_count, column_count));
}

/* MatMul does not broadcast the axis that it sums, so a size that may be 1 is stretched first. */
static void stretch_to_match(builder *b, operand *x, const operand *other, int label) {
    if (b->status != SARD_OK)
        return;
    int axis = axis_of(&x->axes, label), other_axis = axis_of(&other->axes, label);
    const tensor *own = &x->contents->facts, *wanted = &other->contents->facts;
    if (own->rank >= 0 && wanted->rank >= 0 && own->shape[axis] == wanted->shape[other_axis])
        return;
    int64_t ones[MAX_RANK];
    for (int i = 0; i < MAX_RANK; i++)
        ones[i] = 1;
    value *before = build_ints(b, ones, axis),
          *after = build_ints(b, ones, x->axes.rank - 1 - axis);
    value *shape = SHAPE(b, before, sizes_of(b, other->contents, other_axis, 1), after);
    x->contents = BUILD(b, op_expand, x->contents, shape);
}

static operand contract(builder *b, operand left, operand right, label_set needed) {
    label_set shared = term_labels(&left.axes) & term_labels(&right.axes);
    sum_all_but(b, &left, needed | shared);
    sum_all_but(b, &right, needed | shared);
    for (int label = 0; label < LABEL_COUNT; label++) {
        if (label_in(label, shared & ~needed)) {
            stretch_to_match(b, &left, &right, label);
            stretch_to_match(b, &right, &left, label);
        }
    }
    operand result = {0};
    int batch = append_labels(&result.axes, &left.axes, shared & needed);
    term right_order = result.axes;
    int rows = append_labels(&result.axes, &left.axes, ~shared);
    term left_order = result.axes;
    int columns = append_labels(&result.axes, &right.axes, ~shared);
    int depth = append_labels(&left_order, &left.axes, shared & ~needed);
    append_labels(&right_order, &left.axes, shared & ~needed);
    append_labels(&right_order, &right.axes, ~shared);
    arrange(b, &left, &left_order);
    arrange(b, &right, &right_order);

    value *first = as_matrices(b, left.contents, batch, rows, depth);
    value *second = as_matrices(b, right.contents, batch, depth, columns);
    result.contents = BUILD(b, op_mat_mul, first, second);
    if (rows != 1 || columns != 1) {
        value *batch_sizes = sizes_of(b, result.contents, 0, batch);
        value *row_sizes = sizes_of(b, left.contents, batch, rows);
        value *column_sizes = sizes_of(b, right.contents, batch + depth, columns);
        result.contents =
            compose_reshape(b, result.contents, SHAPE(b, batch_sizes, row_sizes, column_sizes));
    }
    return result;
}

/* Diagonals and integers stay with the plain kernel, as does an equation that it will refuse. */
static bool can_expand(const node *n, equation *terms) {
    int ranks[MAX_EINSUM_INPUTS];
    for (int i = 0; i < n->input_count; i++) {
        const tensor *facts = &n->inputs[i]->facts;
        ranks[i] = facts->rank;
        if (facts->kind != SARD_KIND_TENSOR || facts->rank < 0 ||
            !type_in(facts->type, TYPES_FLOAT))
            return false;
    }
    if (einsum_parse(n, ranks, terms, NULL) != SARD_OK)
        return false;
    label_set all = 0;
    for (int i = 0; i < n->input_count; i++) {
        if (__builtin_popcountll(term_labels(&terms->inputs[i])) != ranks[i])
            return false;
        all |= term_labels(&terms->inputs[i]);
    }
    return __builtin_popcountll(all) + 2 <= MAX_RANK;
}

sard_status einsum_expand(builder *b, node *n) {
    equation terms;
    if (!can_expand(n, &terms))
        return SARD_OK;
    operand result = {n->inputs[0], terms.inputs[0]};
    for (int i = 1; i < n->input_count; i++) {
        label_set needed = term_labels(&terms.output);
        for (int later = i + 1; later < n->input_count; later++)
            needed |= term_labels(&terms.inputs[later]);
        result = contract(b, result, (operand){n->inputs[i], terms.inputs[i]}, needed);
    }
    sum_all_but(b, &result, term_labels(&terms.output));
    arrange(b, &result, &terms.output);
    return build_replace(b, n, result.contents);
}
