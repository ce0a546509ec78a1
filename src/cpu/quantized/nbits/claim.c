/* Forms the step that step.h describes. */
#include "cpu/quantized/nbits/step.h"

enum {
    MOST_READERS = 32 /* of one input, that are searched for more matmuls */
};

static bool rounds_input(const node *n) {
    const nbits_parameters *given = n->parameters;
    return n->op == &op_mat_mul_nbits && given->accuracy_level == NBITS_ACCURACY_INT8 &&
           is_float32(n->outputs[0]) && is_float32(n->inputs[NBITS_SCALES]) && nbits_can_pack(n);
}

/* Whether the node could run as soon as its input is there, on the same rounded input as `model`.
 */
static bool can_share_input(const node *n, const node *model) {
    if (!rounds_input(n) || n->inputs[NBITS_INPUT] != model->inputs[NBITS_INPUT])
        return false;
    const nbits_parameters *own = n->parameters, *other = model->parameters;
    const value *bias = node_input(n, NBITS_BIAS);
    return own->K == other->K && own->bits == other->bits && own->block_size == other->block_size &&
           (!bias || bias->is_constant);
}

/* The first free node after `last` that can share its input. An engine keeps the order of the
 * nodes, but not that of a value's readers. */
static node *next_sibling(const preparer *p, const node *last) {
    const value *input = last->inputs[NBITS_INPUT];
    node *first = NULL;
    for (const use *entry = input->uses; entry && input->use_count <= MOST_READERS;
         entry = entry->next) {
        node *reader = entry->reader;
        if (preparer_is_free(p, reader) && reader->position > last->position &&
            can_share_input(reader, last) && (!first || reader->position < first->position))
            first = reader;
    }
    return first;
}

/* epilogue_extend for a step that runs early, and so can take only constants as operands. */
static sard_status extend_with_constants(preparer *p, step *s, epilogue *chain) {
    node *next;
    while (chain->count < MAX_EPILOGUE &&
           (next = preparer_follower(p, step_last_node(s)->outputs[0]))) {
        epilogue_op *op = &chain->ops[chain->count];
        if (!epilogue_describe(next, use_index(step_last_node(s)->outputs[0]->uses), op))
            break;
        for (int i = 0; i < next->input_count; i++)
            if (next->inputs[i] && !next->inputs[i]->is_constant &&
                next->inputs[i]->producer != step_last_node(s))
                return SARD_OK;
        op->node = ++chain->count;
        TRY(preparer_take(p, s, next));
    }
    return SARD_OK;
}

/* Takes a Mul of the results of the step's two matmuls. */
static sard_status take_gate(preparer *p, step *s) {
    nbits_step *parameters = s->parameters;
    const nbits_matmul *first = &parameters->matmuls[0], *second = first + 1;
    node *mul = preparer_follower(p, s->nodes[second->first_node - 1]->outputs[0]);
    if (!mul || mul->op != &op_mul || mul != preparer_follower(p, step_last_node(s)->outputs[0]))
        return SARD_OK;
    if (first->layout.columns != second->layout.columns)
        return decline_fusion(cpu_nbits.name, mul, "its inputs differ in their columns");
    if (first->chain.count > 0 && second->chain.count > 0)
        return decline_fusion(cpu_nbits.name, mul, "both of its inputs have an epilogue");
    parameters->is_gated = true;
    parameters->gate = second->chain.count > 0;
    return preparer_take(p, s, mul);
}

/* Packs the weights of the step's last node, which is its next matmul. */
static sard_status add_matmul(preparer *p, step *s) {
    nbits_step *parameters = s->parameters;
    nbits_matmul *matmul = &parameters->matmuls[parameters->count++];
    const node *n = step_last_node(s);
    matmul->first_node = s->node_count - 1;
    quantized_matrix matrix = matrix_of_nbits(n);
    TRY(nbits_pack(p, &matrix, &matmul->layout, &matmul->weights));
    for (int i = NBITS_WEIGHTS; i <= NBITS_ZERO_POINTS; i++)
        if (node_input(n, i))
            preparer_spend(p, n->inputs[i]);
    return SARD_OK;
}

sard_status nbits_claim(preparer *p, node *n) {
    if (!p->fuses || !rounds_input(n))
        return SARD_OK;
    step *s = preparer_add_step(p, &cpu_nbits, n, sizeof(nbits_step));
    if (!s)
        return fail_memory(p->error);
    nbits_step *parameters = s->parameters;
    TRY(add_matmul(p, s));
    node *next = next_sibling(p, n);
    if (!next)
        return epilogue_extend(p, s, &parameters->matmuls[0].chain);
    TRY(extend_with_constants(p, s, &parameters->matmuls[0].chain));
    for (; next && parameters->count < NBITS_MOST_MATMULS; next = next_sibling(p, next)) {
        TRY(preparer_take(p, s, next));
        TRY(add_matmul(p, s));
        TRY(extend_with_constants(p, s, &parameters->matmuls[parameters->count - 1].chain));
    }
    if (parameters->count == 2)
        TRY(take_gate(p, s));
    /* The readers of the first result may come before the other matmuls. */
    s->position = n->position;
    return SARD_OK;
}
