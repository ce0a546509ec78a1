/* A chain of elementwise nodes in one pass, with any broadcasting. The result lies as its input
 * does, so channels-last stays channels-last. */
#include "cpu/elementwise/elementwise.h"

#include "base/walk.h"
#include "cpu/elementwise/elementwise_kernels.h"
#include "cpu/steps.h"

enum {
    TILE = 2048 /* floats that go through the whole chain while in the nearest cache */
};

typedef struct chain_task {
    const struct elementwise_kernels *kernels;
    epilogue chain;
    /* The result, the running value, then each operation's operand. */
    const tensor *tensors[WALK_MAX_OPERANDS];
    /* A tile is part of one row of the walk, or several short rows that follow one another. */
    walk rows;
    int64_t tile_rows, column_pieces, run_length, run_pieces;
} chain_task;

/* An operand's part of a tile, gathered into `spare` if its elements are not side by side. */
static tile_operand tile_of(const chain_task *task, const walk *rows, int index, int64_t column,
                            int64_t height, int64_t width, float *spare) {
    int64_t step = rows->steps[index];
    int64_t stride = rows->rank > 0 ? rows->strides[rows->rank - 1][index] : 0;
    const float *data = (float *)task->tensors[index]->data + rows->offsets[index] + column * step;
    if (step == 0 || step == 1)
        return (tile_operand){.data = data, .stride = stride, .step = step};
    for (int64_t row = 0; row < height; row++)
        copy_strided(spare + row * width, 1, data + row * stride, step, width, sizeof(float));
    return (tile_operand){.data = spare, .stride = width, .step = 1};
}

static void run_tiles(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const chain_task *task = arguments;
    float spare_x[TILE], spare_operand[TILE];
    walk rows = task->rows;
    for (int64_t index = begin; index < end; index++) {
        int64_t column = index % task->column_pieces * TILE, piece = index / task->column_pieces;
        int64_t row = piece % task->run_pieces * task->tile_rows;
        int64_t height = min_i64(task->tile_rows, task->run_length - row);
        int64_t width = min_i64(TILE, rows.row_length - column);
        walk_seek(&rows, piece / task->run_pieces * task->run_length + row);
        float *y = (float *)task->tensors[0]->data + rows.offsets[0] + column;
        tile_operand x = tile_of(task, &rows, 1, column, height, width, spare_x);
        for (int i = 0, next = 2; i < task->chain.count; i++) {
            const epilogue_op *op = &task->chain.ops[i];
            tile_operand operand = {0};
            if (op->operand >= 0)
                operand = tile_of(task, &rows, next++, column, height, width, spare_operand);
            task->kernels->apply(op, x, operand, y, rows.row_length, height, width);
            x = (tile_operand){.data = y, .stride = rows.row_length, .step = 1};
        }
    }
}

static bool is_whole(const tensor *t, const tensor *result) {
    return t && tensor_same_shape(t, result);
}

const tensor *read_along(binder *b, const value *v, const tensor *result) {
    const tensor *given = binder_peek(b, v);
    for (int axis = 0; is_whole(given, result) && axis < result->rank; axis++)
        if (result->shape[axis] > 1 && result->strides[axis] == 1 && given->strides[axis] > 1)
            return binder_read_as(b, v, result->strides);
    return binder_read(b, v);
}

void chain_emit(binder *b, const step *s, const char *kernel, const epilogue *chain,
                const tensor *const *own, int own_count) {
    chain_task task = {.kernels = KERNELS(elementwise, s->provider), .chain = *chain};
    const value *output = step_last_node(s)->outputs[0], *x = s->nodes[0]->inputs[0];
    const tensor *y = binder_peek(b, output), *model = binder_peek(b, x);
    for (int i = 0; i < task.chain.count && !is_whole(model, y); i++)
        model = binder_peek(b, epilogue_operand(s, &task.chain.ops[i]));
    int64_t strides[MAX_RANK];
    if (is_whole(model, y))
        strides_like(y, model, strides);
    y = binder_write(b, output, is_whole(model, y) ? strides : NULL);

    int count = 0;
    task.tensors[count++] = y;
    task.tensors[count++] = read_along(b, x, y);
    for (int i = 0; i < task.chain.count; i++)
        if (i < own_count)
            task.tensors[count++] = own[i];
        else if (task.chain.ops[i].operand >= 0)
            task.tensors[count++] = read_along(b, epilogue_operand(s, &task.chain.ops[i]), y);
    walk_start_in_memory_order(&task.rows, count, task.tensors);
    task.run_length = task.rows.rank > 0 ? task.rows.shape[task.rows.rank - 1] : 1;
    task.tile_rows = clamp_i64(TILE / task.rows.row_length, 1, task.run_length);
    task.run_pieces = divide_up(task.run_length, task.tile_rows);
    task.column_pieces = divide_up(task.rows.row_length, TILE);
    int64_t tiles = task.rows.row_count / task.run_length * task.run_pieces * task.column_pieces;
    emit_ranges(b, kernel, run_tiles, &task, sizeof task, tiles,
                tensor_count(y) / tiles * chain->count, (double)tensor_count(y) * chain->count);
}

static sard_status chain_bind(binder *b, const step *s) {
    if (tensor_count(binder_peek(b, step_last_node(s)->outputs[0])) == 0)
        return binder_bind_unfused(b, s, 0);
    epilogue alone = {.count = 1};
    if (!s->parameters)
        epilogue_describe(s->nodes[0], 0, &alone.ops[0]);
    chain_emit(b, s, "elementwise", s->parameters ? s->parameters : &alone, NULL, 0);
    return SARD_OK;
}

static bool chain_accepts(const node *n) {
    epilogue_op op;
    return epilogue_describe(n, 0, &op);
}

/* A Clip whose bounds are not constants takes an operation for each. */
static bool describe_variable_clip(const node *n, epilogue *chain) {
    if (n->op != &op_clip || !is_float32(n->inputs[0]) || !node_input(n, 1) || !node_input(n, 2))
        return false;
    *chain = (epilogue){
        .count = 2,
        .ops = {{.code = EPILOGUE_MAX, .operand = 1}, {.code = EPILOGUE_MIN, .operand = 2}}};
    return true;
}

static sard_status chain_claim(preparer *p, node *n) {
    epilogue chain = {.count = 1};
    if (!epilogue_describe(n, 0, &chain.ops[0]) && !describe_variable_clip(n, &chain))
        return SARD_OK;
    step *s = preparer_add_step(p, &cpu_elementwise, n, sizeof chain);
    if (!s)
        return fail_memory(p->error);
    *(epilogue *)s->parameters = chain;
    return epilogue_extend(p, s, s->parameters);
}

const step_kind cpu_elementwise = {
    .name = "elementwise", .claim = chain_claim, .accepts = chain_accepts, .bind = chain_bind};
