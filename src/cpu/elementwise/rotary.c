/* RotaryEmbedding. The result lies as the input does, so transposed heads need no copy. */
#include "cpu/elementwise/rotary_kernels.h"
#include "cpu/steps.h"
#include "ops/core/invoke.h"
#include "ops/transformer/rotary_embedding.h"

typedef struct rotary_task {
    const struct rotary_kernels *kernels;
    const node *source;
    const tensor *inputs[ROTARY_POSITIONS + 1], *y;
    tensor x_heads, y_heads; /* only their shapes and strides count */
} rotary_task;

static void rotate_tokens(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const rotary_task *task = arguments;
    const rotary_parameters *given = task->source->parameters;
    const tensor *x = &task->x_heads, *y = &task->y_heads;
    const tensor *table = task->inputs[ROTARY_COSINES], *positions = task->inputs[ROTARY_POSITIONS];
    rotary_heads heads = {.heads = x->shape[1],
                          .size = x->shape[3],
                          .pairs = table->shape[table->rank - 1],
                          .x_stride = x->strides[1],
                          .y_stride = y->strides[1],
                          .interleaved = given->interleaved != 0};
    int64_t placed = tensor_span(positions ? positions : table, 0, 2);
    for (int64_t index = begin; index < end; index++) {
        int64_t sample = index / x->shape[2], token = index % x->shape[2];
        int64_t row =
            positions ? ((const int64_t *)positions->data)[index % placed] : index % placed;
        heads.cosines = (const float *)table->data + row * heads.pairs;
        heads.sines = (const float *)task->inputs[ROTARY_SINES]->data + row * heads.pairs;
        heads.x =
            (const float *)task->inputs[ROTARY_INPUT]->data + heads_offset(x, sample, 0, token);
        heads.y = (float *)task->y->data + heads_offset(y, sample, 0, token);
        task->kernels->rotate(&heads);
    }
}

static sard_status run_rotary(const void *arguments, op_runtime *runtime, sard_error *error) {
    const rotary_task *task = arguments;
    op_call call = {.node = task->source,
                    .inputs = task->inputs,
                    .input_count = COUNT_OF(task->inputs),
                    .error = error};
    TRY(op_blame(task->source, rotary_check_positions(&call), error));
    const int64_t *shape = task->x_heads.shape;
    int64_t tokens = shape[0] * shape[2];
    parallel_ranges(runtime->pool, tokens,
                    grain_for(tokens, shape[1] * shape[3], runtime->pool->threads), rotate_tokens,
                    task);
    return SARD_OK;
}

static sard_status rotary_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    const tensor *x = binder_peek(b, n->inputs[ROTARY_INPUT]);
    int last = x->rank - 1;
    int64_t strides[MAX_RANK];
    strides_like(x, x, strides);
    bool reads_in_place = x->strides[last] == 1 && strides[last] == 1;
    rotary_task task = {.kernels = KERNELS(rotary, s->provider), .source = n};
    for (int i = 0; i <= ROTARY_POSITIONS; i++)
        task.inputs[i] = i == ROTARY_INPUT && reads_in_place
                             ? binder_read(b, n->inputs[i])
                             : binder_read_dense(b, node_input(n, i));
    task.y = binder_write(b, n->outputs[0], reads_in_place ? strides : NULL);
    int64_t heads = ((const rotary_parameters *)n->parameters)->num_heads;
    task.x_heads = heads_view(task.inputs[ROTARY_INPUT], heads);
    task.y_heads = heads_view(task.y, heads);
    binder_emit(b, "rotary_embedding", run_rotary, &task, sizeof task, 3 * (double)tensor_count(x));
    return SARD_OK;
}

static bool rotary_accepts(const node *n) {
    return n->op == &op_rotary_embedding && is_float32(n->outputs[0]);
}

const step_kind cpu_rotary = {
    .name = "rotary_embedding", .accepts = rotary_accepts, .bind = rotary_bind};
