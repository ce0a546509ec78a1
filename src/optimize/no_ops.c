/* Nodes whose output is one of their inputs. Identity, and Cast and Dropout where they change
 * nothing, are removed by their own definitions. */
#include "optimize/rewrite.h"

static bool keeps_shape_of(const node *n, const value *input) {
    return input->facts.kind == SARD_KIND_TENSOR &&
           tensor_same_shape(&input->facts, &n->outputs[0]->facts);
}

/* With the shape unchanged, only a negative step can move an element. */
static bool slices_forward(const node *n) {
    const value *steps = node_input(n, 4);
    return !steps || is_filled_with(steps, 1);
}

/* Adding 0 to a float is not among these: it turns -0 into 0. */
static value *unchanged_operand(const node *n) {
    value *a = n->inputs[0], *b = n->inputs[1];
    bool is_integer = type_in(a->facts.type, TYPES_INTEGER);
    if (a->facts.type != b->facts.type || (!is_integer && (n->op == &op_add || n->op == &op_sub)))
        return NULL;
    double neutral = n->op == &op_mul || n->op == &op_div;
    if (is_scalar(b, a, neutral))
        return a;
    return (n->op == &op_add || n->op == &op_mul) && is_scalar(a, b, neutral) ? b : NULL;
}

static value *unchanged_input(const node *n) {
    const op_definition *op = n->op;
    if (op == &op_add || op == &op_sub || op == &op_mul || op == &op_div)
        return unchanged_operand(n);
    value *x = node_input(n, 0);
    if (only_reshapes(n) || op == &op_expand || op == &op_tile ||
        (op == &op_concat && n->input_count == 1) || (op == &op_split && n->output_count == 1))
        return keeps_shape_of(n, x) ? x : NULL;
    if (op == &op_slice)
        return keeps_shape_of(n, x) && slices_forward(n) ? x : NULL;
    if (op == &op_pad)
        return keeps_shape_of(n, x) && is_filled_with(n->inputs[1], 0) ? x : NULL;
    return NULL;
}

sard_status remove_no_op(rewriter *r, node *n) {
    value *same = unchanged_input(n);
    return same ? replace_node(r, n, same) : SARD_OK;
}

/* The types that hold every value of a type exactly. */
static type_set wider_types(sard_type type) {
    switch (type) {
    case SARD_BOOL:
        return TYPES_NUMERIC;
    case SARD_INT8:
    case SARD_UINT8:
    case SARD_INT16:
    case SARD_UINT16:
        return TYPES_INDEX | TYPE(FLOAT32) | TYPE(FLOAT64);
    case SARD_INT32:
    case SARD_UINT32:
        return TYPE(INT64) | TYPE(FLOAT64);
    case SARD_FLOAT16:
    case SARD_BFLOAT16:
    case SARD_FLOAT32:
        return TYPE(FLOAT32) | TYPE(FLOAT64);
    default:
        return 0;
    }
}

/* Cast(Cast(x, wider), the type of x) is x. */
sard_status undo_cast(rewriter *r, node *n) {
    const node *first = n->op == &op_cast ? made_by(n->inputs[0], &op_cast) : NULL;
    if (!first)
        return SARD_OK;
    value *x = first->inputs[0];
    if (x->facts.type != n->outputs[0]->facts.type)
        return decline(r, "the second Cast does not return to the first type");
    if (!type_in(first->outputs[0]->facts.type, wider_types(x->facts.type)))
        return decline(r, "the first Cast may lose something");
    return replace_node(r, n, x);
}
