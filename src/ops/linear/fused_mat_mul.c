/* ONNX Runtime's FusedMatMul expands into standard operators, since each provider does its own
 * fusing. */
#include "ops/core/compose.h"

typedef struct fused_mat_mul_parameters {
    int64_t transA, transB, transBatchA, transBatchB;
    float alpha;
} fused_mat_mul_parameters;

static const attribute_rule fused_mat_mul_attributes[] = {
    RULE(fused_mat_mul_parameters, transA, INT),
    RULE(fused_mat_mul_parameters, transB, INT),
    RULE(fused_mat_mul_parameters, transBatchA, INT),
    RULE(fused_mat_mul_parameters, transBatchB, INT),
    RULE(fused_mat_mul_parameters, alpha, FLOAT, .real = 1),
    {0},
};

/* With `rotates`, the first axis holds the rows and the batch axes follow it. */
static value *arrange_operand(builder *b, value *x, bool transposes, bool rotates) {
    if (x->facts.rank < 0 && transposes && !rotates)
        return build(b, &op_einsum, VALUES(x), WITH(SET_TEXT("equation", "...ij->...ji")));
    int rank = transposes || rotates ? compose_rank(b, x, "a transposed operand") : 0;
    if (rank < 2)
        return x;
    int64_t perm[MAX_RANK];
    for (int axis = 0; axis < rank - 2; axis++)
        perm[axis] = axis + rotates;
    perm[rank - 2 + transposes] = rotates ? 0 : rank - 2;
    perm[rank - 1 - transposes] = rank - 1;
    return compose_transpose(b, x, perm, rank);
}

static sard_status fused_mat_mul_expand(builder *b, node *n) {
    const fused_mat_mul_parameters *given = n->parameters;
    value *left = arrange_operand(b, n->inputs[0], given->transA, given->transBatchA);
    value *right = arrange_operand(b, n->inputs[1], given->transB, given->transBatchB);
    value *y = BUILD(b, op_mat_mul, left, right);
    if (given->alpha != 1)
        y = BUILD(b, op_mul, y, compose_number(b, y, given->alpha));
    return build_replace(b, n, y);
}

const op_definition op_fused_mat_mul = {
    .name = "FusedMatMul",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .attributes = fused_mat_mul_attributes,
    .expand = fused_mat_mul_expand,
};

/* FusedMatMul's first name. */
const op_definition op_transpose_mat_mul = {
    MICROSOFT_ALIAS("TransposeMatMul", op_fused_mat_mul, 2, 2)};
