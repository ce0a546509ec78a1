/* QuantizeLinear, DequantizeLinear, DynamicQuantizeLinear, and Casts from float8. A conversion to
 * floats takes the elementwise nodes that follow it, the DequantizeLinear of their operands and a
 * last QuantizeLinear, so an Add of two quantised tensors is one pass over bytes. */
#include "gpu/steps/quantized/quantized.h"

/* A first conversion may need two operations, and two operands. */
enum {
    MOST_FUSED_OPS = MAX_EPILOGUE_OPS - 2,
    MOST_FUSED_OPERANDS = MAX_POINTERS - FIRST_OPERAND - 2
};

static bool convert_accepts(const node *n) {
    const value *x = node_input(n, 0), *y = n->output_count > 0 ? n->outputs[0] : NULL;
    if (n->op == &op_cast)
        return holds_type(x, TYPES_COMMON_FLOAT8) && holds_type(y, GPU_FLOATS);
    if ((n->op != &op_quantize_linear && n->op != &op_dequantize_linear) ||
        node_int(n, "block_size") || !holds_type(n->inputs[1], GPU_FLOATS))
        return false;
    if (n->op == &op_dequantize_linear)
        return holds_type(x, GPU_BYTES | TYPES_COMMON_FLOAT8) && holds_type(y, GPU_FLOATS);
    return holds_type(y, GPU_BYTES) && x->facts.type == n->inputs[1]->facts.type &&
           !node_int(n, "precision");
}

static bool read_number(const value *v, float *number) {
    if (v && (!v->facts.data || v->facts.is_symbolic || facts_count(&v->facts) != 1))
        return false;
    *number = v ? (float)element_float64(v->facts.type, v->facts.data, 0) : 0;
    return true;
}

bool gpu_know_quantization(const node *n, gpu_quantization *result) {
    bool quantizes = n->op == &op_quantize_linear;
    if (n->op == &op_cast || !convert_accepts(n) ||
        (quantizes && n->inputs[0]->facts.type != SARD_FLOAT32))
        return false;
    result->type = gpu_type_of(quantizes ? &n->outputs[0]->facts : &n->inputs[0]->facts);
    return read_number(n->inputs[1], &result->scale) &&
           read_number(node_input(n, 2), &result->zero);
}

node *gpu_dequantizer_of(const preparer *p, const value *v) {
    gpu_quantization unused;
    return v->use_count == 1 && preparer_is_free(p, v->producer) &&
                   v->producer->op == &op_dequantize_linear &&
                   gpu_know_quantization(v->producer, &unused)
               ? v->producer
               : NULL;
}

/* Adds an operation whose operand is the node's scale or zero point, along the node's axis. */
static void add_parameter_op(binder *b, const node *n, int input, epilogue_code code,
                             elementwise_arguments *arguments, gpu_task *work) {
    const tensor *numbers = binder_read_dense(b, node_input(n, input));
    if (!numbers)
        return;
    int rank = binder_peek(b, n->inputs[0])->rank;
    tensor layout = {0};
    if (tensor_count(numbers) > 1)
        layout.rank = rank - axis_from_start(node_int(n, "axis"), rank);
    for (int axis = 0; axis < layout.rank; axis++) {
        layout.shape[axis] = axis == 0 ? tensor_count(numbers) : 1;
        layout.strides[axis] = 1;
    }
    gpu_add_epilogue_op(&arguments->epilogue, &(epilogue_op){.code = (int)code, .alpha = 1},
                        binder_view(b, numbers, &layout, 0), work);
}

static void bind_dequantize(binder *b, const node *n, elementwise_arguments *arguments,
                            gpu_task *work) {
    if (gpu_know_quantization(n, &arguments->x))
        return;
    arguments->x = (gpu_quantization){.type = gpu_type_of(work->tensors[1]), .scale = 1};
    add_parameter_op(b, n, 2, EPILOGUE_SUBTRACT, arguments, work);
    add_parameter_op(b, n, 1, EPILOGUE_MULTIPLY, arguments, work);
}

static void bind_quantize(binder *b, const node *n, elementwise_arguments *arguments,
                          gpu_task *work) {
    if (gpu_know_quantization(n, &arguments->y))
        return;
    arguments->y = (gpu_quantization){.type = gpu_type_of(&n->outputs[0]->facts), .scale = 1};
    gpu_epilogue *chain = &arguments->epilogue;
    add_parameter_op(b, n, 1, EPILOGUE_DIVIDE, arguments, work);
    if (n->inputs[1]->facts.type != SARD_FLOAT32)
        gpu_add_epilogue_op(chain, &(epilogue_op){.code = EPILOGUE_ROUND_QUOTIENT}, NULL, work)
            ->type = gpu_type_of(&n->inputs[1]->facts);
    gpu_add_epilogue_op(chain, &(epilogue_op){.code = EPILOGUE_ROUND}, NULL, work);
    add_parameter_op(b, n, 2, EPILOGUE_ADD, arguments, work);
}

static bool describe_follower(const node *n, const value *running, epilogue_op *op) {
    return epilogue_knows(n->op) &&
           epilogue_describe_in(running->facts.type, n, (int)(running->uses - n->uses), op);
}

/* The DequantizeLinear of an operand comes just before the node that reads it. */
static void bind_followers(binder *b, const step *s, elementwise_arguments *arguments,
                           gpu_task *work) {
    const value *running = s->nodes[0]->outputs[0];
    for (int i = 1; i < s->node_count; i++) {
        const node *n = s->nodes[i], *before = s->nodes[i - 1];
        epilogue_op op;
        if (!describe_follower(n, running, &op))
            continue;
        const value *operand = op.operand < 0 ? NULL : n->inputs[op.operand];
        gpu_quantization codes;
        if (operand == before->outputs[0] && gpu_know_quantization(before, &codes)) {
            operand = before->inputs[0];
            op.alpha = codes.scale;
            op.beta = codes.zero;
        }
        gpu_add_epilogue_op(&arguments->epilogue, &op, binder_read(b, operand), work);
        running = n->outputs[0];
    }
}

static sard_status convert_bind(binder *b, const step *s) {
    const node *first = s->nodes[0], *last = step_last_node(s);
    gpu_task work = {.kernel = KERNEL_convert, .tensors = {NULL, binder_read(b, first->inputs[0])}};
    elementwise_arguments arguments = {.x = {.type = gpu_type_of(work.tensors[1]), .scale = 1}};
    if (first->op == &op_dequantize_linear)
        bind_dequantize(b, first, &arguments, &work);
    bind_followers(b, s, &arguments, &work);
    if (last->op == &op_quantize_linear)
        bind_quantize(b, last, &arguments, &work);
    int64_t strides[MAX_RANK];
    gpu_strides_like_inputs(binder_peek(b, last->outputs[0]), &work, strides);
    work.tensors[0] = binder_write(b, last->outputs[0], strides);
    gpu_emit_chain(b, &work, &arguments);
    return SARD_OK;
}

static sard_status convert_claim(preparer *p, node *n) {
    if (n->op == &op_quantize_linear || !convert_accepts(n) || !preparer_follower(p, n->outputs[0]))
        return SARD_OK;
    step *s = preparer_add_step(p, &gpu_convert.base, n, 0);
    if (!s)
        return fail_memory(p->error);
    const value *running = n->outputs[0];
    node *next = preparer_follower(p, running);
    epilogue_op op;
    for (int ops = 0, operands = 0;
         next && ops < MOST_FUSED_OPS && describe_follower(next, running, &op) &&
         (operands += op.operand >= 0) <= MOST_FUSED_OPERANDS;
         ops++) {
        node *other = op.operand < 0 ? NULL : gpu_dequantizer_of(p, next->inputs[op.operand]);
        if (other)
            TRY(preparer_take(p, s, other));
        TRY(preparer_take(p, s, next));
        running = next->outputs[0];
        next = preparer_follower(p, running);
    }
    gpu_quantization unused;
    return next && next->op == &op_quantize_linear && gpu_know_quantization(next, &unused)
               ? preparer_take(p, s, next)
               : SARD_OK;
}

const gpu_step_kind gpu_convert = {.base = {.name = "convert",
                                            .claim = convert_claim,
                                            .accepts = convert_accepts,
                                            .bind = gpu_bind},
                                   .bind = convert_bind,
                                   .ops = {&op_quantize_linear, &op_dequantize_linear}};

/* DynamicQuantizeLinear ---------------------------------------------------------------------- */

static sard_status dynamic_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *x = binder_peek(b, n->inputs[0]);
    int64_t strides[MAX_RANK], groups = groups_for(divide_up(tensor_count(x), 4));
    strides_like(x, x, strides);
    int ranges = (int)min_i64(groups, GROUP_SIZE);
    dynamic_quantize_arguments arguments = {
        .count = (int)tensor_count(x), .groups = ranges, .ranges = ranges, .measures = true};
    gpu_task work = {.kernel = KERNEL_dynamic_quantize, .groups = ranges};
    work.tensors[1] = binder_read_as(b, n->inputs[0], strides);
    work.tensors[2] = binder_scratch(b, SARD_FLOAT32, 2 * (int64_t)ranges);
    work.tensors[0] = work.tensors[2];
    gpu_emit(b, &work, &arguments, sizeof arguments);

    work.tensors[0] = binder_write(b, n->outputs[0], strides);
    work.tensors[3] = binder_write(b, n->outputs[1], NULL);
    work.tensors[4] = binder_write(b, n->outputs[2], NULL);
    work.groups = arguments.groups =
        (int)min_i64(groups, 8 * (int64_t)gpu_of(s->provider)->processors);
    arguments.measures = false;
    gpu_emit(b, &work, &arguments, sizeof arguments);
    return SARD_OK;
}

static bool dynamic_accepts(const node *n) {
    return n->op == &op_dynamic_quantize_linear;
}

const gpu_step_kind gpu_dynamic_quantize = {
    .base = {.name = "dynamic_quantize", .accepts = dynamic_accepts, .bind = gpu_bind},
    .bind = dynamic_bind,
    .ops = {&op_dynamic_quantize_linear}};
