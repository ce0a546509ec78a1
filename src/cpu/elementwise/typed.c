/* Comparisons, logic, integer arithmetic, Where and Cast, with any broadcasting. The result lies as
 * an input of its size does. */
#include "cpu/elementwise/typed_kernels.h"

#include "base/walk.h"
#include "cpu/elementwise/elementwise.h"
#include "cpu/movement/layout.h"
#include "cpu/steps.h"

#include <string.h>

enum {
    TILE = 16 * TYPED_BLOCK, /* consecutive elements of the result */
    MOST_INPUTS = 3
};

typedef struct typed_rule {
    const op_definition *op;
    typed_code code;
    type_set types; /* of the last input */
    bool swaps;
} typed_rule;

static const typed_rule rules[] = {
    {&op_equal, TYPED_EQUAL, TYPES_COMPARED},
    {&op_less, TYPED_LESS, TYPES_COMPARED},
    {&op_less_or_equal, TYPED_LESS_OR_EQUAL, TYPES_COMPARED},
    {&op_greater, TYPED_LESS, TYPES_COMPARED, true},
    {&op_greater_or_equal, TYPED_LESS_OR_EQUAL, TYPES_COMPARED, true},
    {&op_and, TYPED_AND, TYPE(BOOL)},
    {&op_or, TYPED_OR, TYPE(BOOL)},
    {&op_xor, TYPED_XOR, TYPE(BOOL)},
    {&op_not, TYPED_NOT, TYPE(BOOL)},
    {&op_is_nan, TYPED_IS_NAN, TYPE(FLOAT32)},
    {&op_add, TYPED_ADD, TYPES_INDEX},
    {&op_sub, TYPED_SUBTRACT, TYPES_INDEX},
    {&op_mul, TYPED_MULTIPLY, TYPES_INDEX},
    {&op_where, TYPED_WHERE, TYPES_REAL & ~TYPES_PACKED},
};

typedef struct operation {
    typed_code code;
    sard_type type;
    bool swaps;
} operation;

static bool describe_cast(sard_type from, sard_type to, operation *result) {
    type_set below_int64 = TYPE(BOOL) | TYPE(UINT8) | TYPE(INT32);
    if (to == SARD_FLOAT32 || from == SARD_FLOAT32) {
        *result = to == SARD_FLOAT32 ? (operation){.code = TYPED_TO_FLOAT32, .type = from}
                                     : (operation){.code = TYPED_FROM_FLOAT32, .type = to};
        return from != to && type_in(result->type, TYPES_CONVERTED);
    }
    *result = to == SARD_INT64 ? (operation){.code = TYPED_TO_INT64, .type = from}
                               : (operation){.code = TYPED_FROM_INT64, .type = to};
    return (to == SARD_INT64 || from == SARD_INT64) && type_in(result->type, below_int64);
}

static bool describe(const node *n, operation *result) {
    if (n->op == &op_cast)
        return describe_cast(n->inputs[0]->facts.type, n->outputs[0]->facts.type, result);
    for (const typed_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (rule->op == n->op) {
            *result = (operation){.code = rule->code,
                                  .type = n->inputs[n->input_count - 1]->facts.type,
                                  .swaps = rule->swaps};
            return type_in(result->type, rule->types);
        }
    }
    return false;
}

typedef struct typed_task {
    const struct typed_kernels *kernels;
    operation what;
    const tensor *y, *inputs[MOST_INPUTS];
    walk rows[MOST_INPUTS]; /* of the result and one input each, so that their rows are long */
    int input_count;
} typed_task;

/* Fills `to` with `count` copies of an element, by doubling what has been written. */
static void repeat(char *to, const char *element, int64_t count, size_t size) {
    size_t total = (size_t)count * size, done = (size_t)min_i64(count, 8);
    copy_strided(to, 1, element, 0, (int64_t)done, size);
    for (done *= size; done < total; done *= 2)
        memcpy(to + done, to, done < total - done ? done : total - done);
}

/* An input's part of a tile, up to a whole number of blocks. */
static const void *tile_of(const tensor *x, walk *rows, int64_t first, int64_t count, char *spare) {
    int64_t size = (int64_t)type_size(x->type), column = first % rows->row_length;
    int64_t step = rows->steps[1], padded = round_up(count, TYPED_BLOCK);
    walk_seek(rows, first / rows->row_length);
    if (step == 1 && column + padded <= rows->row_length)
        return (char *)x->data + (rows->offsets[1] + column) * size;
    for (int64_t done = 0, run; done < count; done += run, column = 0, walk_next(rows)) {
        const char *from = (char *)x->data + (rows->offsets[1] + column * step) * size;
        run = min_i64(count - done, rows->row_length - column);
        if (step == 0)
            repeat(spare + done * size, from, run, (size_t)size);
        else
            copy_strided(spare + done * size, 1, from, step, run, (size_t)size);
    }
    memset(spare + count * size, 0, (size_t)((padded - count) * size));
    return spare;
}

static void run_tiles(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const typed_task *task = arguments;
    _Alignas(64) char spares[MOST_INPUTS + 1][TILE * sizeof(int64_t)];
    walk rows[MOST_INPUTS];
    memcpy(rows, task->rows, (size_t)task->input_count * sizeof *rows);
    int64_t total = tensor_count(task->y), size = (int64_t)type_size(task->y->type);
    const void *tiles[MOST_INPUTS] = {0};
    for (int64_t first = begin * TILE; first < end * TILE; first += TILE) {
        int64_t count = min_i64(TILE, total - first);
        for (int i = 0; i < task->input_count; i++) {
            bool is_scalar = rows[i].rank == 0 && rows[i].steps[1] == 0;
            if (!is_scalar || !tiles[i])
                tiles[i] = tile_of(task->inputs[i], &rows[i], first, count, spares[i]);
        }
        char *y = (char *)task->y->data + first * size;
        char *target = count % TYPED_BLOCK ? spares[MOST_INPUTS] : y;
        task->kernels->apply(task->what.code, task->what.type, target, tiles[0], tiles[1], tiles[2],
                             divide_up(count, TYPED_BLOCK));
        if (target != y)
            memcpy(y, target, (size_t)(count * size));
    }
}

static sard_status typed_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    typed_task task = {.kernels = KERNELS(typed, s->provider), .input_count = n->input_count};
    describe(n, &task.what);
    const tensor *model = binder_peek(b, n->outputs[0]);
    for (int i = 0; i < n->input_count; i++)
        if (tensor_same_shape(binder_peek(b, n->inputs[i]), model))
            model = binder_peek(b, n->inputs[i]);
    task.y = write_in_order(b, n->outputs[0], order_of(model));
    for (int i = 0; i < n->input_count; i++) {
        task.inputs[i] = read_along(b, n->inputs[task.what.swaps ? 1 - i : i], task.y);
        walk_start_in_memory_order(&task.rows[i], 2, (const tensor *[]){task.y, task.inputs[i]});
    }
    emit_ranges(b, n->op == &op_cast ? "cast" : "typed", run_tiles, &task, sizeof task,
                divide_up(tensor_count(task.y), TILE), TILE / 2, 0);
    return SARD_OK;
}

static bool typed_accepts(const node *n) {
    operation what;
    return describe(n, &what);
}

const step_kind cpu_typed = {.name = "typed", .accepts = typed_accepts, .bind = typed_bind};
