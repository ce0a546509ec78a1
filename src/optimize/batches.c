/* Exporters flatten leading axes around an operator that does not need it, then restore them. The
 * Reshapes would hide from a provider what it can fuse. */
#include "optimize/rewrite.h"

static bool same_sizes(const dim *a, const dim *b, int count) {
    for (int i = 0; i < count; i++)
        if (a[i] != b[i])
            return false;
    return true;
}

static bool swaps_inner_axes(const node *transpose) {
    int_list perm = node_ints(transpose, "perm");
    return perm.count == 3 && same_sizes(perm.items, (const dim[]){0, 2, 1}, 3);
}

/* Returns the facts of a Reshape's result. In a model with attention, a computed size in the target
 * is assumed not to be 0 (which would copy the input's size), so it is used as listed. */
static tensor listed_shape(const node *reshape) {
    tensor listed = reshape->outputs[0]->facts;
    const dim *target = reshape->owner->module->has_attention ? reshape_target(reshape) : NULL;
    for (int axis = 0; target && axis < listed.rank; axis++)
        if (!dim_is_constant(target[axis]))
            listed.shape[axis] = target[axis];
    return listed;
}

/* [..., m, n] to [b, m, n] to [b, n, m] to [..., n, m] is one Transpose. */
sard_status unflatten_transpose(rewriter *r, node *n) {
    const node *transpose = n->op == &op_reshape ? made_by(n->inputs[0], &op_transpose) : NULL;
    const node *flatten = transpose ? made_by(transpose->inputs[0], &op_reshape) : NULL;
    if (!flatten || !swaps_inner_axes(transpose))
        return SARD_OK;
    const tensor *x = &flatten->inputs[0]->facts, flat = listed_shape(flatten), y = listed_shape(n);
    int outer = x->rank - 2;
    if (outer < 0 || flat.rank != 3 || y.rank != x->rank || !same_sizes(x->shape, y.shape, outer) ||
        !same_sizes(x->shape + outer, flat.shape + 1, 2) || y.shape[outer] != flat.shape[2] ||
        y.shape[outer + 1] != flat.shape[1])
        return decline(r, "the Reshapes are not proven to touch only the leading axes");
    int64_t axes[MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        axes[axis] = axis < outer ? axis : 2 * outer + 1 - axis;
    builder b = builder_before(n, r->error);
    value *swapped = compose_transpose(&b, flatten->inputs[0], axes, x->rank);
    return replace_with_built(r, &b, n, swapped);
}

static bool is_plain_matmul(const node *gemm) {
    const value *bias = node_input(gemm, 2);
    return !node_int(gemm, "transA") && !node_int(gemm, "transB") &&
           node_float(gemm, "alpha") == 1 &&
           (!bias || (node_float(gemm, "beta") == 1 && bias->facts.rank == 1));
}

/* Reshape(Gemm(Reshape(x, [-1, k]), w, bias), [..., n]) is MatMul(x, w) + bias. */
sard_status unflatten_gemm(rewriter *r, node *n) {
    const node *gemm = n->op == &op_reshape ? made_by(n->inputs[0], &op_gemm) : NULL;
    if (!gemm || !only_reshapes(gemm->inputs[0]->producer))
        return SARD_OK;
    if (!is_plain_matmul(gemm))
        return decline(r, "the Gemm transposes, scales, or adds more than a row");
    if (value_only_reader(gemm->outputs[0]) != n)
        return decline(r, "the Gemm has another reader");
    value *x = gemm->inputs[0]->producer->inputs[0], *weights = gemm->inputs[1];
    const tensor *y = &n->outputs[0]->facts, *w = &weights->facts;
    /* In half precision, MatMul would round once more before the bias. */
    if (!type_in(w->type, TYPE(FLOAT32) | TYPE(FLOAT64)) || facts_count(w) <= 0 || w->rank != 2)
        return decline(r, "the weights are not a float32 or float64 matrix of known size");
    int outer = y->rank - 1, inner = x->facts.rank - outer;
    if (outer < 1 || inner < 1 || !same_sizes(x->facts.shape, y->shape, outer) ||
        y->shape[outer] != w->shape[1] ||
        dim_product(&r->unit->dims, x->facts.shape + outer, inner) != w->shape[0])
        return decline(r, "the Reshapes are not proven to touch only the leading axes");
    builder b = builder_before(n, r->error);
    if (inner > 1) {
        int64_t sizes[MAX_RANK] = {0};
        sizes[outer] = w->shape[0];
        x = BUILD(&b, op_reshape, x, build_ints(&b, sizes, y->rank));
    }
    value *matmul = BUILD(&b, op_mat_mul, x, weights);
    value *sum = node_input(gemm, 2) ? BUILD(&b, op_add, matmul, gemm->inputs[2]) : matmul;
    return replace_with_built(r, &b, n, sum);
}
