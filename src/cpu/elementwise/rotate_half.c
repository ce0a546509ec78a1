/* Rotary embedding as Hugging Face's models spell it out, in one pass:
 *
 *     x * cosines + Concat(-second, first) * sines
 *
 * `first` and `second` are the halves of x, and the tables repeat their halves. The step relies on
 * neither fact, so it has nothing to prove, and gives the bits that the nodes would. */
#include "cpu/elementwise/rotary_kernels.h"
#include "cpu/steps.h"
#include "ops/transformer/heads.h"

/* The step's nodes. */
enum {
    NEGATION,
    CONCAT,
    CROSSED_PRODUCT,
    STRAIGHT_PRODUCT,
    SUM,
    NODES
};

typedef struct rotate_half_task {
    const struct rotary_kernels *kernels;
    const tensor *operands[ROTATE_HALF_OPERANDS], *y;
    int64_t strides[ROTATE_HALF_OPERANDS][3]; /* 0 where an operand is broadcast */
} rotate_half_task;

static void rotate_tokens(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const rotate_half_task *task = arguments;
    const tensor *y = task->y;
    rotate_half_heads heads = {
        .heads = y->shape[1], .pairs = y->shape[3] / 2, .y_stride = y->strides[1]};
    for (int64_t index = begin; index < end; index++) {
        int64_t sample = index / y->shape[2], token = index % y->shape[2];
        for (int i = 0; i < ROTATE_HALF_OPERANDS; i++) {
            const int64_t *strides = task->strides[i];
            heads.operands[i] =
                (const float *)task->operands[i]->data + sample * strides[0] + token * strides[2];
            heads.strides[i] = strides[1];
        }
        heads.y = (float *)y->data + heads_offset(y, sample, 0, token);
        task->kernels->rotate_half(&heads);
    }
}

static void find_operands(const step *s, const value *operands[ROTATE_HALF_OPERANDS]) {
    const node *crossed = s->nodes[CROSSED_PRODUCT], *straight = s->nodes[STRAIGHT_PRODUCT];
    operands[ROTATE_HALF_X] = straight->inputs[0];
    operands[ROTATE_HALF_COSINES] = straight->inputs[1];
    operands[ROTATE_HALF_SINES] =
        crossed->inputs[crossed->inputs[0] == s->nodes[CONCAT]->outputs[0]];
    operands[ROTATE_HALF_FIRST] = s->nodes[CONCAT]->inputs[1];
    operands[ROTATE_HALF_SECOND] = s->nodes[NEGATION]->inputs[0];
}

/* The guard: only the first three of four axes are broadcast, and the halves are equally long. */
static bool operands_fit(binder *b, const value *const *operands, const tensor *y) {
    bool fit = y->rank == 4 && y->shape[3] % 2 == 0 && tensor_count(y) > 0;
    for (int i = 0; fit && i < ROTATE_HALF_OPERANDS; i++) {
        const tensor *t = binder_peek(b, operands[i]);
        fit = t->rank > 0 && t->shape[t->rank - 1] == y->shape[3] / (i < ROTATE_HALF_FIRST ? 1 : 2);
    }
    return fit;
}

static sard_status rotate_half_bind(binder *b, const step *s) {
    const value *operands[ROTATE_HALF_OPERANDS], *output = s->nodes[SUM]->outputs[0];
    find_operands(s, operands);
    const tensor *y = binder_peek(b, output);
    if (!operands_fit(b, operands, y)) {
        decline_fusion(cpu_rotate_half.name, s->nodes[SUM], "its operands have other shapes");
        return binder_bind_unfused(b, s, 0);
    }
    rotate_half_task task = {.kernels = KERNELS(rotary, s->provider)};
    for (int i = 0; i < ROTATE_HALF_OPERANDS; i++) {
        const tensor *t = binder_peek(b, operands[i]);
        t = task.operands[i] =
            (t->strides[t->rank - 1] == 1 ? binder_read : binder_read_dense)(b, operands[i]);
        for (int axis = 0; axis < t->rank - 1; axis++)
            task.strides[i][axis + 4 - t->rank] = t->shape[axis] > 1 ? t->strides[axis] : 0;
    }
    /* The result lies as x does, so transposed heads need no copy. */
    int64_t strides[MAX_RANK] = {0};
    if (tensor_same_shape(task.operands[ROTATE_HALF_X], y))
        strides_like(y, task.operands[ROTATE_HALF_X], strides);
    y = task.y = binder_write(b, output, strides[3] == 1 ? strides : NULL);
    emit_ranges(b, "rotate_half", rotate_tokens, &task, sizeof task, y->shape[0] * y->shape[2],
                y->shape[1] * y->shape[3], 3 * (double)tensor_count(y));
    return SARD_OK;
}

/* The producer of `v`, if it is a free node of this operator, and `v` has one reader. */
static node *fusible_producer(const preparer *p, const value *v, const op_definition *op) {
    bool is_free = preparer_is_free(p, v->producer) && value_only_reader(v);
    return is_free && v->producer->op == op ? v->producer : NULL;
}

/* Finds the Concat and its Neg behind the crossed product. */
static bool find_rotation(const preparer *p, node *nodes[NODES]) {
    for (int side = 0; side < 2; side++) {
        node *concat = fusible_producer(p, nodes[CROSSED_PRODUCT]->inputs[side], &op_concat);
        if (!concat || concat->input_count != 2)
            continue;
        int64_t axis = node_int(concat, "axis");
        nodes[CONCAT] = concat;
        nodes[NEGATION] = fusible_producer(p, concat->inputs[0], &op_neg);
        if (nodes[NEGATION] && (axis == -1 || axis == 3))
            return true;
    }
    return false;
}

static sard_status rotate_half_claim(preparer *p, node *n) {
    if (!p->fuses || n->op != &op_add || !is_float32(n->outputs[0]))
        return SARD_OK;
    for (int side = 0; side < 2; side++) {
        node *nodes[NODES] = {[CROSSED_PRODUCT] = fusible_producer(p, n->inputs[side], &op_mul),
                              [STRAIGHT_PRODUCT] = fusible_producer(p, n->inputs[!side], &op_mul),
                              [SUM] = n};
        if (!nodes[CROSSED_PRODUCT] || !nodes[STRAIGHT_PRODUCT] || !find_rotation(p, nodes))
            continue;
        step *s = preparer_add_step(p, &cpu_rotate_half, nodes[0], 0);
        if (!s)
            return fail_memory(p->error);
        for (int i = 1; i < NODES; i++)
            TRY(preparer_take(p, s, nodes[i]));
        break;
    }
    return SARD_OK;
}

const step_kind cpu_rotate_half = {
    .name = "rotate_half", .bind = rotate_half_bind, .claim_ahead = rotate_half_claim};
