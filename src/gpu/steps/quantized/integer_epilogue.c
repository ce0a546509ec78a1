/* Binds what follows an integer product. See fuse/integer_epilogue.h. */
#include "gpu/steps/quantized/quantized.h"

#include <math.h>
#include <string.h>

int gpu_add_operand(gpu_task *work, const tensor *operand) {
    for (int i = FIRST_OPERAND; i < MAX_POINTERS; i++) {
        if (!work->tensors[i]) {
            work->tensors[i] = operand;
            return i - FIRST_OPERAND;
        }
    }
    return -1;
}

/* Moves the step's last node to just before the node of operation `first`. */
static void move_before(step *s, integer_epilogue_nodes *places, int first) {
    int place = places->chain.ops[first].node;
    node *moved = s->nodes[s->node_count - 1];
    memmove(s->nodes + place + 1, s->nodes + place,
            (size_t)(s->node_count - 1 - place) * sizeof(node *));
    s->nodes[place] = moved;
    for (int i = first; i < places->chain.count; i++)
        places->chain.ops[i].node++;
    places->quantize += places->quantize > 0;
    places->residual += places->residual > 0;
}

sard_status gpu_claim_integer_epilogue(preparer *p, step *s, integer_epilogue_nodes *places) {
    TRY(integer_epilogue_claim(p, s, places));
    for (int i = 0; i < places->chain.count; i++) {
        const epilogue_op *op = &places->chain.ops[i];
        node *other =
            op->code == EPILOGUE_ADD ? gpu_dequantizer_of(p, epilogue_operand(s, op)) : NULL;
        if (other) {
            TRY(preparer_take(p, s, other));
            move_before(s, places, i);
        }
    }
    return SARD_OK;
}

typedef struct epilogue_binder {
    binder *b;
    const step *s;
    tensor layout; /* of the result */
    int column_axis;
    integer_arguments *arguments;
    gpu_task *work;
} epilogue_binder;

static bool bind_row(const epilogue_binder *e, int place, gpu_column_operand *row) {
    const tensor *numbers = integer_epilogue_read_row(e->b, e->s, place, e->column_axis);
    if (numbers)
        *row = (gpu_column_operand){.operand = gpu_add_operand(e->work, numbers),
                                    .step = tensor_count(numbers) > 1,
                                    .size = (int)type_size(numbers->type)};
    return numbers != NULL;
}

/* Says why the operation cannot be added, or gives NULL. `v` is its operand, if it has one. */
static const char *check_op(const epilogue_binder *e, const node *n, const value *v) {
    int row_stride, column_stride;
    if (!tensor_same_shape(binder_peek(e->b, n->outputs[0]), &e->layout))
        return "it broadcasts the result to a larger shape";
    if (v && e->work->tensors[MAX_POINTERS - 1])
        return "the kernel takes no more operands";
    if (v && !tensor_same_shape(binder_peek(e->b, v), &e->layout) &&
        !gpu_strides_in_matrix(binder_peek(e->b, v), &e->layout, e->column_axis, &row_stride,
                               &column_stride))
        return "the rows of its operand are not evenly spaced";
    return NULL;
}

/* With a `dequantize`, the operand is the bytes that this node reads. */
static void add_op(const epilogue_binder *e, epilogue_op op, const value *v,
                   const node *dequantize) {
    gpu_quantization codes;
    if (dequantize && gpu_know_quantization(dequantize, &codes)) {
        op.alpha = codes.scale;
        op.beta = codes.zero;
    }
    const tensor *operand = v && tensor_same_shape(binder_peek(e->b, v), &e->layout)
                                ? binder_read_as(e->b, v, e->layout.strides)
                                : binder_read(e->b, v);
    gpu_epilogue_op *added =
        gpu_add_epilogue_op(&e->arguments->product.epilogue, &op, operand, e->work);
    if (operand)
        gpu_strides_in_matrix(operand, &e->layout, e->column_axis, &added->row_stride,
                              &added->column_stride);
}

/* Returns the place of the first node that is not fused, or 0 if the whole chain is. */
static int bind_chain(const epilogue_binder *e, const epilogue *chain) {
    const step *s = e->s;
    for (const epilogue_op *op = chain->ops; op < chain->ops + chain->count; op++) {
        if (op == chain->ops && op->code == EPILOGUE_MULTIPLY &&
            bind_row(e, op->node, &e->arguments->scale))
            continue;
        const node *before = s->nodes[op->node - 1];
        const node *dequantize = before->op == &op_dequantize_linear ? before : NULL;
        const value *v = dequantize ? dequantize->inputs[0] : epilogue_operand(s, op);
        const char *reason = check_op(e, s->nodes[op->node], v);
        if (reason) {
            decline_fusion(s->kind->name, s->nodes[op->node], reason);
            return op->node - (dequantize != NULL);
        }
        add_op(e, *op, v, dequantize);
    }
    return 0;
}

static bool bind_residual(const epilogue_binder *e, const integer_epilogue_nodes *places) {
    node *const *nodes = e->s->nodes + places->residual;
    const node *other = nodes[1], *add = nodes[2];
    gpu_epilogue *chain = &e->arguments->product.epilogue;
    gpu_quantization first = e->arguments->y, own, others, last;
    const char *reason = check_op(e, add, other->inputs[0]);
    if (chain->count + 4 > MAX_EPILOGUE_OPS)
        reason = "the epilogue is full";
    if (!gpu_know_quantization(nodes[0], &own) || !gpu_know_quantization(other, &others) ||
        !gpu_know_quantization(step_last_node(e->s), &last))
        reason = "a zero point is not known";
    if (reason) {
        decline_fusion(e->s->kind->name, add, reason);
        return false;
    }
    add_op(e, (epilogue_op){.code = EPILOGUE_QUANTIZE, .alpha = first.scale, .beta = first.zero},
           NULL, NULL);
    chain->ops[chain->count - 1].type = first.type;
    add_op(e, (epilogue_op){.code = EPILOGUE_SCALE, .alpha = own.scale}, NULL, NULL);
    add_op(e, (epilogue_op){.code = EPILOGUE_ADD}, other->inputs[0], other);
    if (places->low > -INFINITY || places->high < INFINITY)
        add_op(e, (epilogue_op){.code = EPILOGUE_CLAMP, .alpha = places->low, .beta = places->high},
               NULL, NULL);
    e->arguments->y = last;
    return true;
}

static int bind_parts(const epilogue_binder *e, const integer_epilogue_nodes *places) {
    const step *s = e->s;
    if (e->layout.rank > SPACE_RANK)
        return 1;
    if (places->bias && !bind_row(e, places->bias, &e->arguments->bias)) {
        decline_fusion(s->kind->name, s->nodes[places->bias], "the bias is not a scalar or a row");
        return places->widen ? places->widen : places->bias;
    }
    int unfused = bind_chain(e, &places->chain);
    if (unfused || !places->quantize)
        return unfused ? unfused : s->node_count;
    gpu_quantization codes;
    if (!gpu_know_quantization(s->nodes[places->quantize], &codes)) {
        decline_fusion(s->kind->name, s->nodes[places->quantize], "its scale is not known");
        return places->quantize;
    }
    e->arguments->y = codes;
    return places->residual && !bind_residual(e, places) ? places->residual : s->node_count;
}

/* A last clamp that the saturation repeats, as a Relu before a zero point of 0 does, is needless.
 */
static void drop_needless_clamp(integer_arguments *arguments) {
    gpu_epilogue *chain = &arguments->product.epilogue;
    gpu_quantization y = arguments->y;
    if (chain->count == 0 || (y.type != GPU_INT8 && y.type != GPU_UINT8) || !(y.scale > 0))
        return;
    const gpu_epilogue_op *last = &chain->ops[chain->count - 1];
    float lowest = (y.type == GPU_INT8 ? -128.0F : 0) - y.zero;
    chain->count -= last->code == EPILOGUE_CLAMP && last->alpha / y.scale <= lowest &&
                    last->beta / y.scale >= lowest + 255;
}

int gpu_bind_integer_epilogue(binder *b, const step *s, const integer_epilogue_nodes *places,
                              const int64_t *strides, int column_axis, integer_arguments *result,
                              gpu_task *work) {
    epilogue_binder e = {.b = b,
                         .s = s,
                         .layout = *binder_peek(b, s->nodes[0]->outputs[0]),
                         .column_axis = column_axis,
                         .arguments = result,
                         .work = work};
    memcpy(e.layout.strides, strides, (size_t)e.layout.rank * sizeof *strides);
    result->bias.operand = result->scale.operand = -1;
    int fused_nodes = bind_parts(&e, places);
    drop_needless_clamp(result);
    work->tensors[0] = binder_write(b, s->nodes[fused_nodes - 1]->outputs[0], strides);
    result->gives_sums = work->tensors[0]->type == SARD_INT32;
    result->product.y_type = result->y.type;
    return fused_nodes;
}
