/* From bytes to bytes in one pass: DequantizeLinear, at most one elementwise node, and
 * QuantizeLinear, which is what the QLinear operators expand into. The bits are those of the
 * separate nodes. A function of one input is looked up in a table of its 256 results. */
#include "cpu/quantized/integer_epilogue_bind.h"
#include "cpu/quantized/scaling/scaling_kernels.h"
#include "cpu/steps.h"
#include "ops/quantized/quantize.h"

#include <math.h>
#include <string.h>

enum {
    LEVELS = 256,
    UNIT = 64 /* bytes that threads do not split */
};

typedef struct requantize_task {
    const provider *cpu;
    const tensor *inputs[2], *y;
    byte_operand scales[3]; /* of both inputs, and of the result */
    byte_operation operation;
    bool has_function;
    epilogue_op function;
} requantize_task;

static void look_up(const requantize_task *task, const byte_scale *scales, const uint8_t *x,
                    uint8_t *y, int64_t count) {
    uint8_t results[LEVELS];
    float numbers[LEVELS];
    for (int i = 0; i < LEVELS; i++)
        results[i] = (uint8_t)i;
    KERNELS(quantize, task->cpu)->dequantize(results, numbers, LEVELS, scales[0]);
    KERNELS(elementwise, task->cpu)
        ->apply(&task->function, (tile_operand){.data = numbers, .step = 1}, (tile_operand){0},
                numbers, 0, 1, LEVELS);
    KERNELS(quantize, task->cpu)->quantize(numbers, results, LEVELS, scales[2]);
#pragma GCC unroll 8
    for (int64_t i = 0; i < count; i++)
        y[i] = results[x[i]];
}

/* Whether every byte comes back as it was. A scale that overflows a product would change some. */
static bool changes_nothing(byte_scale from, byte_scale to) {
    return from.scale == to.scale && from.zero == to.zero && from.flip == to.flip &&
           isnormal(from.scale) && isfinite(from.scale * LEVELS);
}

static void requantize_units(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const requantize_task *task = arguments;
    byte_scale scales[3];
    for (int i = 0; i < 3; i++)
        scales[i] = byte_scale_of(&task->scales[i]);
    int64_t first = begin * UNIT, count = min_i64(end * UNIT, tensor_count(task->y)) - first;
    const uint8_t *a = (uint8_t *)task->inputs[0]->data + first;
    const uint8_t *b = (uint8_t *)task->inputs[1]->data + first;
    uint8_t *y = (uint8_t *)task->y->data + first;
    if (task->has_function)
        look_up(task, scales, a, y, count);
    else if (task->operation == BYTES_KEEP && changes_nothing(scales[0], scales[2]))
        memcpy(y, a, (size_t)count);
    else
        KERNELS(scaling, task->cpu)->requantize(task->operation, a, b, y, count, scales);
}

/* The step's nodes are each DequantizeLinear, then any elementwise node, then QuantizeLinear. */
static sard_status requantize_bind(binder *b, const step *s) {
    const node *last = step_last_node(s), *middle = s->nodes[s->node_count - 2];
    bool is_binary = s->node_count == 4;
    const node *sources[] = {s->nodes[0], s->nodes[is_binary]};
    const tensor *x = binder_peek(b, sources[0]->inputs[0]);
    if (tensor_count(x) == 0 || !tensor_same_shape(x, binder_peek(b, sources[1]->inputs[0])))
        return binder_bind_unfused(b, s, 0);
    requantize_task task = {.cpu = s->provider};
    if (is_binary)
        task.operation = middle->op == &op_add ? BYTES_ADD : BYTES_MULTIPLY;
    else if (s->node_count == 3)
        task.has_function = epilogue_describe(middle, 0, &task.function);
    int64_t strides[MAX_RANK];
    strides_like(x, x, strides);
    for (int i = 0; i < 2; i++) {
        bool repeats = i == 1 && !is_binary;
        task.inputs[i] =
            repeats ? task.inputs[0] : binder_read_as(b, sources[i]->inputs[0], strides);
        task.scales[i] = read_byte_operand(b, sources[i]);
    }
    task.scales[2] = read_byte_operand(b, last);
    task.y = binder_write(b, last->outputs[0], strides);
    emit_ranges(b, "requantize", requantize_units, &task, sizeof task,
                divide_up(tensor_count(task.y), UNIT), UNIT, 0);
    return SARD_OK;
}

/* The DequantizeLinear that makes the value for one reader, if it has a step to itself. */
static node *dequantizer_of(const preparer *p, const value *v) {
    node *source = v->producer;
    if (!source || source->op != &op_dequantize_linear || !converts_bytes_per_tensor(source) ||
        v->use_count != 1)
        return NULL;
    const step *own = preparer_step_of(p, source);
    return own && own->kind == &cpu_convert ? source : NULL;
}

/* The claim is made at the node after the DequantizeLinear, so that an integer matmul before that
 * node has had the chance to take it as a residual. */
static sard_status requantize_claim(preparer *p, node *n) {
    epilogue_op op = {.operand = -1};
    bool is_direct = n->op == &op_quantize_linear, is_binary = n->op == &op_add || n->op == &op_mul;
    if (!p->fuses || (!is_direct && !epilogue_describe(n, 0, &op)) ||
        (op.operand >= 0 && !is_binary))
        return SARD_OK;
    node *last = is_direct ? n : preparer_follower(p, n->outputs[0]);
    node *first = dequantizer_of(p, n->inputs[0]);
    node *second = is_binary ? dequantizer_of(p, n->inputs[1]) : first;
    if (!first || !second || !last || last->op != &op_quantize_linear ||
        !converts_bytes_per_tensor(last) || last->inputs[0]->producer != (is_direct ? first : n))
        return SARD_OK;
    step *s = preparer_add_step(p, &cpu_requantize, first, 0);
    if (!s)
        return fail_memory(p->error);
    if (is_binary)
        TRY(preparer_take(p, s, second));
    if (!is_direct)
        TRY(preparer_take(p, s, n));
    return preparer_take(p, s, last);
}

const step_kind cpu_requantize = {
    .name = "requantize", .claim = requantize_claim, .bind = requantize_bind};
