/* LinearAttention. A thread takes one key-value head through all the tokens. The state is float32
 * between tokens, so a prompt gives the same bits whole as token by token. */
#include "ops/transformer/linear_attention.h"
#include "cpu/recurrent/linear_attention_kernels.h"
#include "cpu/steps.h"

#include <math.h>
#include <string.h>

typedef struct linear_task {
    const provider *cpu;
    const tensor *inputs[LINEAR_BETA + 1], *y, *states;
    const tensor *decays; /* a row's worth for each worker */
    float scale;
    thread_pool *pool;
} linear_task;

/* A head's part of a token's row of [batch, tokens, heads * size], or all of a row of one. */
static float *part_of(const tensor *t, int64_t token, int64_t head, int64_t heads) {
    return (float *)t->data + token * t->shape[2] + head * (t->shape[2] / heads);
}

static void advance_head(const void *arguments, int64_t index, int worker) {
    const linear_task *task = arguments;
    const tensor *const *inputs = task->inputs;
    const tensor *past = inputs[LINEAR_PAST_STATE], *decay = inputs[LINEAR_DECAY];
    int64_t heads = task->states->shape[1], head = index % heads, length = task->y->shape[1];
    int64_t rows = task->states->shape[2], size = rows * task->states->shape[3];
    float *state = (float *)task->states->data + index * size;
    float *factors = worker_memory(task->decays, worker);
    linear_token token = {.before = past ? (float *)past->data + index * size
                                         : memset(state, 0, (size_t)size * sizeof *state),
                          .after = state,
                          .rows = rows,
                          .columns = task->states->shape[3],
                          .decays = factors,
                          .decay_step = decay && decay->shape[2] != heads,
                          .readers = inputs[LINEAR_QUERY]->shape[2] / heads / rows,
                          .scale = task->scale};
    factors[0] = 1;
    for (int64_t i = 0; i < length; i++, token.before = state) {
        if (i % 64 == 63 && task_should_stop(task->pool, worker))
            return;
        int64_t at = index / heads * length + i;
        for (int64_t row = 0; decay && row < (token.decay_step ? rows : 1); row++)
            factors[row] = expf(part_of(decay, at, head, heads)[row]);
        token.queries = part_of(inputs[LINEAR_QUERY], at, head, heads);
        token.key = part_of(inputs[LINEAR_KEY], at, head, heads);
        token.value = part_of(inputs[LINEAR_VALUE], at, head, heads);
        token.rate = inputs[LINEAR_BETA] ? part_of(inputs[LINEAR_BETA], at, head, heads) : NULL;
        token.y = part_of(task->y, at, head, heads);
        KERNELS(linear_attention, task->cpu)->advance(&token);
    }
}

static sard_status run_linear(const void *arguments, op_runtime *runtime, sard_error *error) {
    (void)error;
    linear_task task = *(const linear_task *)arguments;
    task.pool = runtime->pool;
    parallel_for(runtime->pool, tensor_span(task.states, 0, 2), advance_head, &task);
    return SARD_OK;
}

static sard_status linear_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    if (tensor_count(binder_peek(b, n->outputs[0])) == 0 ||
        tensor_count(binder_peek(b, n->outputs[1])) == 0)
        return binder_bind_plain(b, n);
    linear_task task = {.cpu = s->provider, .scale = node_float(n, "scale")};
    for (int i = 0; i <= LINEAR_BETA; i++)
        task.inputs[i] = binder_read_dense(b, node_input(n, i));
    task.y = binder_write(b, n->outputs[0], NULL);
    task.states = binder_write(b, n->outputs[1], NULL);
    int64_t rows = task.states->shape[2];
    task.decays = binder_worker_space(b, (size_t)rows * sizeof(float));
    if (task.scale == 0)
        task.scale = (float)(1 / sqrt((double)rows));
    binder_emit(b, "linear_attention", run_linear, &task, sizeof task,
                7 * (double)tensor_count(task.y) * (double)rows);
    return SARD_OK;
}

static bool linear_accepts(const node *n) {
    return n->op == &op_linear_attention && is_float32(n->outputs[0]) && is_float32(n->outputs[1]);
}

const step_kind cpu_linear_attention = {
    .name = "linear_attention", .accepts = linear_accepts, .bind = linear_bind};
