/* Lists of sizes: how the batch size travels from Shape to the nodes that take a shape. */
#include "session/rows/step.h"

#include "ops/core/invoke.h"
#include "ops/core/registry.h"
#include "ops/core/resolve.h"

static void *allocate(row_step *step, int64_t count, size_t item_size) {
    void *items = arena_array(step->memory, (size_t)count, item_size);
    if (!items)
        step->status = fail_memory(step->call.error);
    return items;
}

/* Zeros, one for each element. NULL unless the tensor is a small one of integers. */
static dim *new_list(row_step *step, const tensor *facts) {
    int64_t count = facts_count(facts);
    bool is_list = count >= 0 && count <= SMALL_TENSOR && type_in(facts->type, TYPES_INDEX);
    return is_list ? allocate(step, count, sizeof(dim)) : NULL;
}

/* A list that no longer holds the batch size is shared. */
static bool give_sizes(row_facts *list, const dim *per_row) {
    for (int64_t i = 0; i < tensor_count(&list->single); i++)
        if (per_row[i] != 0)
            list->per_row = per_row;
    list->mixer = NULL;
    return true;
}

bool rows_shape(row_step *step) {
    const row_facts *x = step->inputs[0];
    row_facts *y = step->outputs[0];
    dim *per_row = new_list(step, &y->single);
    if (!per_row)
        return false;
    int64_t place = x->axis - max_i64(step_axis(step, "start", x->single.rank), 0);
    if (place >= 0 && place < y->single.shape[0])
        per_row[place] = row_size(x);
    return give_sizes(y, per_row);
}

bool rows_size(row_step *step) {
    const tensor *x = &step->inputs[0]->single;
    dim *per_row = new_list(step, &step->outputs[0]->single);
    if (!per_row)
        return false;
    per_row[0] = dim_product(step->call.dims, x->shape, x->rank);
    return give_sizes(step->outputs[0], per_row);
}

/* A tensor shaped like the list, whose elements are `per_row`, or else zeros. */
static tensor *stand_in(row_step *step, const row_facts *list) {
    const dim *per_row = list->per_row ? list->per_row : new_list(step, &list->single);
    tensor *result = per_row ? allocate(step, 1, sizeof *result) : NULL;
    if (result) {
        *result = (tensor){.type = SARD_INT64, .data = (void *)per_row};
        tensor_set_shape(result, list->single.rank, list->single.shape);
        tensor_set_dense_strides(result);
    }
    return result;
}

/* The operator's own kernel moves the multiples as it would move the sizes. */
static bool move_sizes(row_step *step) {
    op_call call = step->call;
    const tensor **inputs = allocate(step, call.input_count, sizeof(tensor *));
    tensor **outputs = allocate(step, call.output_count, sizeof(tensor *));
    if (!inputs || !outputs)
        return false;
    for (int i = 0; i < call.input_count; i++) {
        const row_facts *input = step->inputs[i];
        if (!input)
            continue;
        if (input_in(i, call.node->op->moved_inputs))
            inputs[i] = stand_in(step, input);
        else if (op_known(&call, i) && !input->per_row)
            inputs[i] = &input->single;
        if (!inputs[i])
            return false;
    }
    for (int i = 0; i < call.output_count; i++)
        if (!(outputs[i] = stand_in(step, step->outputs[i])))
            return false;
    call.inputs = inputs;
    call.outputs = outputs;
    early_runtime early;
    call.runtime = early_runtime_start(&early, step->memory->account);
    sard_status status = op_compute(&call);
    op_runtime_destroy(call.runtime);
    if (status == SARD_OUT_OF_MEMORY || status == SARD_MEMORY_LIMIT)
        step->status = status;
    for (int i = 0; status == SARD_OK && i < call.output_count; i++)
        give_sizes(step->outputs[i], outputs[i]->data);
    return status == SARD_OK;
}

/* One element of an operand: its value for one row, and whether it grows with the batch. */
typedef struct size {
    dim value;
    bool grows;
} size;

/* At least one of the two grows. A result that does not grow is left as 0. */
static bool combine(row_step *step, size a, size b, dim *per_row) {
    const op_definition *op = step->call.node->op;
    dim_table *dims = step->call.dims;
    dim other = a.grows ? b.value : a.value;
    bool both_grow = a.grows && b.grows;
    if (op == &op_mul && !both_grow) {
        *per_row = dim_multiply(dims, a.value, b.value);
        return dim_is_nonnegative(dims, other);
    }
    if (op == &op_add && (both_grow || other == 0)) {
        *per_row = dim_add(dims, a.value, b.value);
        return true;
    }
    if (op == &op_add) {
        *per_row = a.grows ? a.value : b.value;
        step->outputs[0]->is_above = true;
        return other > 0 && tensor_count(&step->outputs[0]->single) == 1;
    }
    if (op == &op_equal && both_grow) {
        /* A fused attention tells the form of its mask by comparing it with 3 * batch + 2. */
        bool is_ordered =
            dim_is_constant(a.value) && dim_is_constant(b.value) && a.value <= b.value;
        return !step->inputs[0]->is_above && (!step->inputs[1]->is_above || is_ordered);
    }
    if (op == &op_div && a.grows)
        return both_grow ||
               (dim_is_nonnegative(dims, other) && divide_exactly(dims, a.value, b.value, per_row));
    /* Exporters compare a shape with -1 before they expand to it. */
    return op == &op_equal && dim_is_constant(other) && other < 0;
}

static bool compute_sizes(row_step *step) {
    int64_t count = facts_count(&step->outputs[0]->single);
    dim_list operands[2];
    for (int k = 0; k < 2; k++)
        if (!step->inputs[k]->single.data || !step_list(step, k, &operands[k]))
            return false;
    dim *per_row = count >= 0 ? allocate(step, count, sizeof(dim)) : NULL;
    if (!per_row)
        return false;
    for (int64_t i = 0; i < count; i++) {
        size pair[2];
        for (int k = 0; k < 2; k++) {
            const dim *multiples = step->inputs[k]->per_row;
            int64_t place = operands[k].count == 1 ? 0 : i;
            pair[k].grows = multiples && multiples[place] != 0;
            pair[k].value = pair[k].grows ? multiples[place] : operands[k].items[place];
        }
        if ((pair[0].grows || pair[1].grows) && !combine(step, pair[0], pair[1], &per_row[i]))
            return false;
    }
    return give_sizes(step->outputs[0], per_row);
}

bool follow_sizes(row_step *step) {
    const op_definition *op = step->call.node->op;
    if (op->flags & OP_READS_SHAPE)
        return true;
    if (op == &op_cast)
        return type_in(step->outputs[0]->single.type, TYPES_INDEX) &&
               give_sizes(step->outputs[0], step->inputs[0]->per_row);
    if (op->on_dims)
        return step->call.input_count == 2 && compute_sizes(step);
    return op->moved_inputs && move_sizes(step);
}

/* In Reshape's target, the first size that passes the elements before the rows. */
static int guess_regrouped_axis(const row_step *step, const dim_list *target) {
    const row_facts *x = step->inputs[0];
    dim_table *dims = step->call.dims;
    dim before = dim_multiply(dims, dim_product(dims, x->single.shape, x->axis), x->outer);
    dim product = 1;
    for (int i = 0; dim_is_constant(before) && i < target->count && target->items[i] > 0; i++)
        if ((product = dim_multiply(dims, product, target->items[i])) > before)
            return i;
    return -1;
}

/* A shape of rank 1 is more likely to belong to a list of sizes. */
static int guess_new_axis(const dim_list *target, int64_t batch_size) {
    for (int i = 0; target->count > 1 && i < target->count; i++)
        if (target->items[i] == batch_size)
            return i;
    return -1;
}

static int guess_place(const row_step *step, const dim_list *target, int64_t batch_size) {
    const row_facts *x = step->inputs[0];
    switch (step->call.node->op->rows) {
    case ROWS_RESHAPE:
        return holds_rows(x) ? guess_regrouped_axis(step, target) : -1;
    case ROWS_RESIZE:
        return x->axis;
    case ROWS_EXPAND:
    case ROWS_CONSTANT_OF_SHAPE:
        return holds_rows(x) ? x->axis - x->single.rank + target->count
                             : guess_new_axis(target, batch_size);
    default:
        return -1;
    }
}

void guess_batch_size(row_step *step, int index, int64_t batch_size) {
    const row_facts *given = step_input(step, index);
    dim_list target;
    if (!given || given->per_row || !given->single.data || given->single.type != SARD_INT64 ||
        !step_list(step, index, &target))
        return;
    int place = guess_place(step, &target, batch_size);
    if (place < 0 || place >= target.count || target.items[place] <= 0 ||
        target.items[place] % batch_size != 0)
        return;
    row_facts *guessed = allocate(step, 1, sizeof *guessed);
    dim *items = new_list(step, &given->single), *per_row = new_list(step, &given->single);
    if (!guessed || !items || !per_row)
        return;
    for (int i = 0; i < target.count; i++)
        items[i] = target.items[i];
    per_row[place] = items[place] /= batch_size;
    *guessed = (row_facts){.single = given->single, .axis = NO_AXIS, .per_row = per_row};
    guessed->single.data = items;
    step->inputs[index] = guessed;
}
