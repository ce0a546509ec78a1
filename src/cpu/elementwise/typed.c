/* Comparisons, logic, Where, Cast, arithmetic on integers and float64, and the functions that no
 * epilogue has, with any broadcasting. The result lies as an input of its size does. */
#include "cpu/elementwise/typed_kernels.h"

#include "base/walk.h"
#include "cpu/elementwise/elementwise.h"
#include "cpu/movement/layout.h"
#include "cpu/steps.h"
#include "ops/core/invoke.h"
#include "ops/elementwise/binary.h"

#include <string.h>

enum {
    TILE = TYPED_MOST_BLOCKS * TYPED_BLOCK, /* consecutive elements of the result */
    MOST_INPUTS = 3
};

typedef struct typed_rule {
    const op_definition *op;
    typed_code code;
    type_set types; /* of the last input */
    bool swaps;
} typed_rule;

static const typed_rule rules[] = {
    {&op_cast, TYPED_CAST},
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
    {&op_is_inf, TYPED_IS_INF, TYPE(FLOAT32)},
    {&op_where, TYPED_WHERE, TYPES_REAL & ~TYPES_PACKED},
    {&op_add, TYPED_ADD, TYPES_INTEGER | TYPE(FLOAT64)},
    {&op_sub, TYPED_SUBTRACT, TYPES_INTEGER | TYPE(FLOAT64)},
    {&op_mul, TYPED_MULTIPLY, TYPES_INTEGER | TYPE(FLOAT64)},
    {&op_div, TYPED_DIVIDE, TYPES_INDEX | TYPE(FLOAT64)},
    {&op_mod, TYPED_MODULO, TYPES_INDEX},
    {&op_min, TYPED_MINIMUM, TYPES_ORDERED},
    {&op_max, TYPED_MAXIMUM, TYPES_ORDERED},
    {&op_clip, TYPED_CLIP, TYPES_ORDERED},
    {&op_relu, TYPED_RELU, TYPES_ORDERED},
    {&op_neg, TYPED_NEGATE, TYPES_SIGNED | TYPE(FLOAT64)},
    {&op_abs, TYPED_ABS, TYPES_SIGNED | TYPE(FLOAT64)},
    {&op_sign, TYPED_SIGN, TYPES_SIGNED},
    {&op_bitwise_and, TYPED_BITWISE_AND, TYPES_INTEGER},
    {&op_bitwise_or, TYPED_BITWISE_OR, TYPES_INTEGER},
    {&op_bitwise_xor, TYPED_BITWISE_XOR, TYPES_INTEGER},
    {&op_bitwise_not, TYPED_BITWISE_NOT, TYPES_INTEGER},
    {&op_bit_shift, TYPED_SHIFT_LEFT, TYPE(UINT32) | TYPE(UINT64)},
    {&op_sqrt, TYPED_SQRT, TYPE(FLOAT64)},
    {&op_tanh, TYPED_TANH, TYPE(FLOAT64)},
    {&op_atan, TYPED_ATAN, TYPE(FLOAT32)},
    {&op_asin, TYPED_ASIN, TYPE(FLOAT32)},
    {&op_acos, TYPED_ACOS, TYPE(FLOAT32)},
    {&op_thresholded_relu, TYPED_THRESHOLD, TYPE(FLOAT32)},
    {&op_shrink, TYPED_SHRINK, TYPE(FLOAT32)},
};

typedef struct operation {
    typed_operation what;
    const value *inputs[MOST_INPUTS];
    int input_count;
} operation;

static void read_attributes(const node *n, typed_operation *what) {
    if (n->op == &op_mod && node_int(n, "fmod"))
        what->code = TYPED_REMAINDER;
    if (n->op == &op_bit_shift && node_int(n, "direction"))
        what->code = TYPED_SHIFT_RIGHT;
    if (n->op == &op_is_inf) {
        what->alpha = (float)node_int(n, "detect_negative");
        what->beta = (float)node_int(n, "detect_positive");
    } else {
        what->alpha = node_float(n, n->op == &op_shrink ? "lambd" : "alpha");
        what->beta = node_float(n, "bias");
    }
}

static bool describe(const node *n, operation *result) {
    const typed_rule *rule = rules;
    while (rule < rules + COUNT_OF(rules) && rule->op != n->op)
        rule++;
    if (rule == rules + COUNT_OF(rules) || n->input_count > MOST_INPUTS)
        return false;
    *result = (operation){.what = {.code = rule->code, .result_type = n->outputs[0]->facts.type}};
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i])
            result->inputs[result->input_count++] = n->inputs[rule->swaps ? 1 - i : i];
    typed_operation *what = &result->what;
    what->type = result->inputs[result->input_count - 1]->facts.type;
    if (n->op == &op_cast)
        return what->type != what->result_type && cast_has_kernel(what->type, what->result_type);
    if (n->op == &op_clip && result->input_count == 2)
        what->code = node_input(n, 1) ? TYPED_MAXIMUM : TYPED_MINIMUM;
    read_attributes(n, what);
    return type_in(what->type, rule->types) && (n->op != &op_clip || result->input_count > 1);
}

typedef struct typed_task {
    const node *source;
    typed_function *apply;
    typed_operation what;
    const tensor *y, *inputs[MOST_INPUTS];
    walk rows[MOST_INPUTS]; /* of the result and one input each, so that their rows are long */
    int input_count;
} typed_task;

typedef struct typed_run {
    const typed_task *task;
    _Atomic(const char *) *fault;
} typed_run;

/* Fills `to` with `count` copies of an element, by doubling what has been written. */
static void repeat(char *to, const char *element, int64_t count, size_t size) {
    size_t total = (size_t)count * size, done = (size_t)min_i64(count, 8);
    copy_strided(to, 1, element, 0, (int64_t)done, size);
    for (done *= size; done < total; done *= 2)
        memcpy(to + done, to, done < total - done ? done : total - done);
}

/* An input's part of a tile, up to a whole number of blocks. The padding repeats an element, so
 * that it is never a divisor of 0. */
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
    repeat(spare + count * size, spare, padded - count, (size_t)size);
    return spare;
}

/* Computes a tile that the kernel has left. Returns NULL, or what is wrong with the data. */
static const char *apply_plainly(const typed_operation *what, void *y, const void *const *tiles,
                                 int64_t count) {
    if (what->code == TYPED_CAST) {
        elements_convert(what->result_type, y, what->type, tiles[0], count);
        return NULL;
    }
    return binary_combine(what->code == TYPED_DIVIDE   ? BINARY_DIVIDE
                          : what->code == TYPED_MODULO ? BINARY_MODULO
                                                       : BINARY_REMAINDER,
                          what->type, y, tiles[0], tiles[1], count);
}

static void run_tiles(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const typed_run *run = arguments;
    const typed_task *task = run->task;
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
        const char *fault = NULL;
        if (!task->apply(&task->what, target, tiles[0], tiles[task->input_count > 1],
                         tiles[task->input_count > 2 ? 2 : 0], divide_up(count, TYPED_BLOCK)))
            fault = apply_plainly(&task->what, y, tiles, count);
        else if (target != y)
            memcpy(y, target, (size_t)(count * size));
        if (fault)
            *run->fault = fault;
    }
}

static sard_status run_typed(const void *arguments, op_runtime *runtime, sard_error *error) {
    const typed_task *task = arguments;
    _Atomic(const char *) fault = NULL;
    int64_t tiles = divide_up(tensor_count(task->y), TILE);
    parallel_ranges(runtime->pool, tiles, grain_for(tiles, TILE / 2, runtime->pool->threads),
                    run_tiles, &(typed_run){.task = task, .fault = &fault});
    const char *message = fault;
    return message
               ? op_blame(task->source, fail(error, SARD_INVALID_ARGUMENT, "%s", message), error)
               : SARD_OK;
}

static typed_function *function_for(typed_code code, const provider *cpu) {
    if (code == TYPED_CAST)
        return KERNELS(cast, cpu)->apply;
    return code < TYPED_ADD ? KERNELS(typed, cpu)->apply : KERNELS(arithmetic, cpu)->apply;
}

static sard_status typed_bind(binder *b, const step *s) {
    const node *n = s->nodes[0];
    operation given = {0};
    describe(n, &given);
    typed_task task = {.source = n,
                       .apply = function_for(given.what.code, s->provider),
                       .what = given.what,
                       .input_count = given.input_count};
    const tensor *model = binder_peek(b, n->outputs[0]);
    for (int i = 0; i < n->input_count; i++)
        if (n->inputs[i] && tensor_same_shape(binder_peek(b, n->inputs[i]), model))
            model = binder_peek(b, n->inputs[i]);
    task.y = write_in_order(b, n->outputs[0], order_of(model));
    for (int i = 0; i < task.input_count; i++) {
        task.inputs[i] = read_along(b, given.inputs[i], task.y);
        walk_start_in_memory_order(&task.rows[i], 2, (const tensor *[]){task.y, task.inputs[i]});
    }
    binder_emit(b, n->op == &op_cast ? "cast" : "typed", run_typed, &task, sizeof task, 0);
    return SARD_OK;
}

static bool typed_accepts(const node *n) {
    operation what;
    return describe(n, &what);
}

const step_kind cpu_typed = {.name = "typed", .accepts = typed_accepts, .bind = typed_bind};
