/* Joins the matmuls that multiply one input by constant weights, such as those of the query, the
 * key and the value. A device then launches one kernel, and the old results are views of the new.
 */
#include "optimize/rewrite.h"

#include <string.h>

/* Looking through a value's readers must take bounded time. */
#define MOST_SIBLINGS 64

typedef struct sibling {
    node *last;            /* the matmul, or the Add of its bias */
    value *weights, *bias; /* the bias may be NULL */
    int64_t columns;
} sibling;

static bool is_bias(const value *v, int64_t columns) {
    return v->is_constant && v->facts.rank == 1 && v->facts.shape[0] == columns;
}

/* The constant that holds the elements of the weights. */
static value *source_of(value *weights) {
    return weights->narrow ? weights->narrow : weights;
}

/* An output of the graph would need a copy, and an elementwise reader would lose its epilogue. */
static bool can_be_a_view(const value *v) {
    for (const use *entry = v->uses; entry; entry = entry->next)
        if (entry->reader == entry->reader->owner->results)
            return false;
    const node *reader = value_only_reader(v);
    return !reader ||
           (reader->op->infer != op_infer_broadcast && reader->op->infer != op_infer_same);
}

static bool describe_sibling(node *n, sibling *found) {
    if ((n->op != &op_mat_mul && n->op != &op_gemm) || !n->inputs[1]->is_constant)
        return false;
    const tensor *weights = &n->inputs[1]->facts;
    if (weights->rank != 2 || tensor_count(weights) == 0 || n->inputs[1]->use_count != 1 ||
        !type_in(weights->type, TYPES_HALF | TYPE(FLOAT32)))
        return false;
    *found = (sibling){.last = n,
                       .weights = n->inputs[1],
                       .bias = node_input(n, 2),
                       .columns = weights->shape[!node_int(n, "transB")]};
    if (n->op == &op_gemm &&
        (node_int(n, "transA") || node_float(n, "alpha") != 1 || node_float(n, "beta") != 1 ||
         n->inputs[0]->facts.rank != 2 || (found->bias && !is_bias(found->bias, found->columns))))
        return false;
    node *add = found->bias ? NULL : only_read_by(n->outputs[0], &op_add);
    if (add && is_bias(other_input(add, n->outputs[0]), found->columns)) {
        found->last = add;
        found->bias = other_input(add, n->outputs[0]);
    }
    return can_be_a_view(found->last->outputs[0]);
}

static bool are_alike(const node *a, const node *b) {
    int depth_axis = node_int(a, "transB") != 0;
    return a->op == b->op && node_int(a, "transB") == node_int(b, "transB") &&
           source_of(a->inputs[1])->facts.type == source_of(b->inputs[1])->facts.type &&
           a->inputs[1]->facts.shape[depth_axis] == b->inputs[1]->facts.shape[depth_axis];
}

/* Copies a constant of `size` elements along the axis into `whole`, from position `start` on. */
static sard_status copy_part(rewriter *r, const value *whole, value *part, int axis, int64_t start,
                             int64_t size) {
    TRY(value_load(r->unit, part, r->error));
    tensor to = whole->facts;
    to.shape[axis] = size;
    to.data = (char *)to.data + type_bytes(to.type, start * to.strides[axis]);
    tensor from = to;
    from.data = part->facts.data;
    tensor_set_dense_strides(&from);
    tensor_copy(&to, &from);
    value_unload(part);
    return SARD_OK;
}

/* Builds the joined matmul, and gives each sibling's part of its result. */
static sard_status build_joined(rewriter *r, node *n, const sibling *siblings, int count,
                                value **parts) {
    int axis = !node_int(n, "transB");
    int64_t shape[2], sizes[MOST_SIBLINGS];
    memcpy(shape, siblings[0].weights->facts.shape, sizeof shape);
    shape[axis] = 0;
    bool has_bias = false;
    for (int i = 0; i < count; i++) {
        shape[axis] += sizes[i] = siblings[i].columns;
        has_bias |= siblings[i].bias != NULL;
    }
    builder b = builder_before(n, r->error);
    value *weights = build_constant(&b, source_of(n->inputs[1])->facts.type, 2, shape, NULL);
    value *bias =
        has_bias ? build_constant(&b, n->inputs[1]->facts.type, 1, &shape[axis], NULL) : NULL;
    TRY(b.status);
    for (int64_t i = 0, start = 0; i < count; start += sizes[i++]) {
        TRY(copy_part(r, weights, source_of(siblings[i].weights), axis, start, sizes[i]));
        if (siblings[i].bias)
            TRY(copy_part(r, bias, siblings[i].bias, 0, start, sizes[i]));
    }
    if (n->inputs[1]->narrow) {
        value *narrow = weights;
        weights = build_widened(&b, narrow);
        tensor_release(&narrow->facts);
    }
    value *y = n->op == &op_gemm
                   ? build(&b, &op_gemm, VALUES(n->inputs[0], weights, bias),
                           WITH(SET_INT("transB", !axis)))
                   : compose_add(&b, BUILD(&b, op_mat_mul, n->inputs[0], weights), bias);
    return build_node(&b, &op_split, VALUES(y, build_ints(&b, sizes, count)),
                      WITH(SET_INT("axis", -1)), parts, count);
}

/* The sweep meets the earliest sibling first, so the new nodes come before every reader. */
sard_status merge_sibling_matmuls(rewriter *r, node *n) {
    sibling siblings[MOST_SIBLINGS];
    if (!describe_sibling(n, &siblings[0]) || n->inputs[0]->use_count > MOST_SIBLINGS)
        return SARD_OK;
    int count = 1;
    for (const use *entry = n->inputs[0]->uses; entry; entry = entry->next)
        if (entry->reader != n && use_index(entry) == 0 &&
            describe_sibling(entry->reader, &siblings[count]) && are_alike(n, entry->reader))
            count++;
    if (count == 1)
        return SARD_OK;
    value *parts[MOST_SIBLINGS];
    TRY(build_joined(r, n, siblings, count, parts));
    r->resume = parts[0]->producer;
    for (int i = 0; i < count; i++)
        TRY(replace_node(r, siblings[i].last, parts[i]));
    return SARD_OK;
}
