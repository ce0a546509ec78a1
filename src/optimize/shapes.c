/* Fewer Transposes and Reshapes, and fewer nodes that compute their shapes. */
#include "optimize/rewrite.h"

/* Returns the rank, or -1 when the permutation is not known. */
static int read_permutation(const node *transpose, int64_t *axes) {
    int_list given = node_ints(transpose, "perm");
    int rank = transpose->inputs[0]->facts.rank;
    if (given.count > 0 && rank >= 0 && rank != given.count)
        return -1;
    rank = given.count > 0 ? (int)given.count : rank;
    for (int axis = 0; axis < rank; axis++)
        axes[axis] = given.count > 0 ? given.items[axis] : rank - 1 - axis;
    return rank;
}

sard_status merge_transposes(rewriter *r, node *n) {
    if (n->op != &op_transpose)
        return SARD_OK;
    int64_t axes[MAX_RANK], earlier_axes[MAX_RANK];
    int rank = read_permutation(n, axes);
    if (rank < 0)
        return decline(r, "the rank is not known");
    const node *earlier = made_by(n->inputs[0], &op_transpose);
    if (earlier && read_permutation(earlier, earlier_axes) != rank)
        return decline(r, "the earlier Transpose's rank is not known");
    bool is_identity = true;
    for (int axis = 0; axis < rank; axis++) {
        axes[axis] = earlier ? earlier_axes[axes[axis]] : axes[axis];
        is_identity &= axes[axis] == axis;
    }
    value *x = earlier ? earlier->inputs[0] : n->inputs[0];
    if (is_identity)
        return replace_node(r, n, x);
    if (!earlier)
        return SARD_OK;
    builder b = builder_before(n, r->error);
    value *merged = compose_transpose(&b, x, axes, rank);
    return replace_with_built(r, &b, n, merged);
}

/* Whether the value comes from a MatMul or Conv with constant weights, perhaps through a few Add
 * and Mul nodes that can be its epilogue. */
static bool follows_matmul(const value *v) {
    for (int distance = 0; distance < 6 && v->producer && v->use_count == 1; distance++) {
        const node *n = v->producer;
        if (n->op == &op_mat_mul || n->op == &op_conv)
            return n->inputs[1]->is_constant;
        if (n->op != &op_add && n->op != &op_mul)
            return false;
        v = n->inputs[n->inputs[0]->is_constant];
    }
    return false;
}

/* Moves an Add or Mul that reads a transposed matmul before the Transpose, where it can be an
 * epilogue. Its other input is transposed back instead, which only changes strides. */
sard_status delay_transpose(rewriter *r, node *n) {
    const node *transpose = NULL;
    for (int i = 0; (n->op == &op_add || n->op == &op_mul) && i < 2 && !transpose; i++) {
        const node *maker = made_by(n->inputs[i], &op_transpose);
        if (maker && n->inputs[i]->use_count == 1 && follows_matmul(maker->inputs[0]))
            transpose = maker;
    }
    if (!transpose)
        return SARD_OK;
    int64_t axes[MAX_RANK], back[MAX_RANK], leading[MAX_RANK];
    int rank = read_permutation(transpose, axes);
    value *other = other_input(n, transpose->outputs[0]);
    if (other->facts.type != SARD_FLOAT32 || other->facts.rank < 0 || other->facts.rank > rank)
        return decline(r, "the other input is not float32 with a known rank that is no higher");
    for (int axis = 0; axis < rank; axis++)
        back[axes[axis]] = leading[axis] = axis;
    builder b = builder_before(n, r->error);
    int64_t missing = rank - other->facts.rank;
    if (missing > 0)
        other =
            BUILD(&b, op_unsqueeze, other, build_constant(&b, SARD_INT64, 1, &missing, leading));
    other = compose_transpose(&b, other, back, rank);
    value *y = BUILD(&b, *n->op, transpose->inputs[0], other);
    return replace_with_built(r, &b, n, compose_transpose(&b, y, axes, rank));
}

const dim *reshape_target(const node *reshape) {
    const tensor *target = &reshape->inputs[1]->facts;
    bool is_usable = target->type == SARD_INT64 && target->rank == 1 &&
                     target->shape[0] == reshape->outputs[0]->facts.rank;
    return is_usable ? target->data : NULL;
}

static bool same_size(const tensor *a, const tensor *b, int axis) {
    return axis < a->rank && axis < b->rank && a->shape[axis] == b->shape[axis];
}

/* Whether a size of 0 in the target would copy the same from `other` as from the input. */
static bool target_suits(const node *reshape, const tensor *other) {
    if (node_int(reshape, "allowzero"))
        return true;
    const dim *target = reshape_target(reshape);
    for (int axis = 0; target && axis < reshape->outputs[0]->facts.rank; axis++)
        if ((target[axis] == 0 || !dim_is_constant(target[axis])) &&
            !same_size(&reshape->inputs[0]->facts, other, axis))
            return false;
    return target != NULL;
}

sard_status merge_reshapes(rewriter *r, node *n) {
    if (!only_reshapes(n) || !only_reshapes(n->inputs[0]->producer))
        return SARD_OK;
    value *x = n->inputs[0]->producer->inputs[0];
    if (tensor_same_shape(&x->facts, &n->outputs[0]->facts))
        return replace_node(r, n, x);
    if (n->op != &op_reshape)
        return SARD_OK;
    if (!target_suits(n, &x->facts))
        return decline(r, "the target may copy a size from the shape in between");
    change_input(n, 0, x);
    note_change(r);
    return SARD_OK;
}

/* Writes the target as constants, or returns why it cannot. A symbolic size becomes 0 if it is the
 * input's own, and -1 if all other sizes are positive constants. Next to a size that may be 0, a
 * new -1 could not be worked out. */
static const char *spell_target(dim_table *dims, const node *n, const dim *target, int64_t *sizes) {
    const tensor *x = &n->inputs[0]->facts, *y = &n->outputs[0]->facts;
    int unknown_count = 0, derived = -1;
    for (int axis = 0; axis < y->rank; axis++) {
        sizes[axis] = target[axis];
        if (target[axis] == 0 && node_int(n, "allowzero"))
            return "the target has a size of 0";
        unknown_count += !dim_is_constant(target[axis]) || target[axis] <= 0;
        if (dim_is_constant(target[axis]))
            continue;
        bool is_copied = axis < x->rank && target[axis] == x->shape[axis];
        sizes[axis] = is_copied ? 0 : -1;
        derived = is_copied ? derived : axis;
    }
    if (derived >= 0 && unknown_count > 1)
        return "more than one size varies, and they are not all the input's own";
    if (derived >= 0 &&
        (x->rank < 0 || dim_product(dims, x->shape, x->rank) != dim_product(dims, target, y->rank)))
        return "the target is not proven to have as many elements as the input";
    return NULL;
}

sard_status constant_reshape_target(rewriter *r, node *n) {
    if (n->op != &op_reshape || !n->inputs[1]->facts.is_symbolic || !reshape_target(n))
        return SARD_OK;
    int64_t sizes[MAX_RANK];
    const char *objection = spell_target(&r->unit->dims, n, reshape_target(n), sizes);
    if (objection)
        return decline(r, objection);
    builder b = builder_before(n, r->error);
    value *target = build_ints(&b, sizes, n->outputs[0]->facts.rank);
    TRY(b.status);
    change_input(n, 1, target);
    node_remove_attribute(n, "allowzero");
    note_change(r);
    return node_refresh(n, r->error);
}
