/* The rules of operators that take indices, and the indices that count the rows. */
#include "session/rows/step.h"

#include "ops/core/registry.h"
#include "ops/core/resolve.h"

static bool is_integer(const row_step *step, int index, dim number) {
    dim_list list;
    return type_in(step->call.inputs[index]->type, TYPES_INDEX) && !step->inputs[index]->per_row &&
           step_list(step, index, &list) && list.count == 1 && list.items[0] == number;
}

static bool counts_from_zero(const row_step *step) {
    return is_integer(step, 0, 0) && is_integer(step, 2, 1);
}

/* Range(batch size) numbers the rows. As data, it would make a row's result depend on its place. */
bool rows_range(row_step *step) {
    const dim *limit = step->inputs[1]->per_row;
    if (!limit || limit[0] != 1 || !counts_from_zero(step))
        return false;
    row_facts *y = step->outputs[0];
    y->single.shape[0] = 1;
    y->mixer = step->call.node;
    y->stride = 1;
    return give_rows(step, 0, 1);
}

sard_status measure_indices(module *unit, value *constant, row_facts *facts, sard_error *error) {
    if (facts->is_measured || constant->facts.type != SARD_INT64)
        return SARD_OK;
    facts->is_measured = true;
    bool was_loaded = constant->facts.data != NULL;
    TRY(value_load(unit, constant, error));
    int64_t least = 0, most = 0;
    for (int64_t i = 0, count = tensor_count(&constant->facts); i < count; i++) {
        least = min_i64(least, ((const int64_t *)constant->facts.data)[i]);
        most = max_i64(most, ((const int64_t *)constant->facts.data)[i]);
    }
    if (!was_loaded)
        value_unload(constant);
    facts->span = least == 0 && most < MAX_ELEMENTS ? most + 1 : 0;
    return SARD_OK;
}

static bool is_row_number(const row_facts *facts) {
    return facts->stride == 1 && facts->span == 1;
}

static void follow_arithmetic(row_step *step) {
    int first = step->inputs[0]->stride != 0 ? 0 : 1;
    const row_facts *rows = step->inputs[first], *other = step->inputs[1 - first];
    row_facts *y = step->outputs[0];
    dim_list factor;
    if (rows->span == 0 || y->single.type != SARD_INT64)
        return;
    if (step->call.node->op == &op_add && other->stride == 0 && other->span != 0) {
        y->stride = rows->stride;
        y->span = dim_add(step->call.dims, dim_add(step->call.dims, rows->span, -1), other->span);
    } else if (step->call.node->op == &op_mul && rows->span == 1 && other->single.data &&
               step_list(step, 1 - first, &factor) && factor.count == 1) {
        y->stride = dim_multiply(step->call.dims, rows->stride, factor.items[0]);
        y->span = 1;
    }
}

static bool others_are_unmixed(const row_step *step) {
    for (int i = 1; i < step->call.input_count; i++)
        if (step->inputs[i] && step->inputs[i]->mixer)
            return false;
    return true;
}

void follow_indices(row_step *step) {
    const op_definition *op = step->call.node->op;
    const row_facts *x = step_input(step, 0);
    row_facts *y = step->call.output_count == 1 ? step->outputs[0] : NULL;
    if (!x || !y || y->per_row || y->single.rank < 1)
        return;
    if (op == &op_range && counts_from_zero(step)) {
        y->span = y->single.shape[0];
    } else if (op == &op_add || op == &op_mul) {
        follow_arithmetic(step);
    } else if (op->moved_inputs == INPUT(0) && others_are_unmixed(step)) {
        y->stride = x->stride;
        y->span = x->span;
    } else if (op == &op_concat && is_row_number(x) && others_are_unmixed(step)) {
        int last = x->single.rank - 1;
        y->starts_with_row_number =
            step_axis(step, "axis", x->single.rank) == last && x->single.shape[last] == 1;
    }
}

/* Each row of the indices picks from the same row of the data, which undoes their numbering. */
static bool pick_from_own_row(row_step *step, int64_t axis) {
    step->outputs[0]->mixer = step->inputs[0]->mixer;
    return step->inputs[0]->outer == 1 && give_rows(step, axis, step->inputs[1]->outer);
}

static bool gather(row_step *step, int64_t axis) {
    const row_facts *x = step->inputs[0], *indices = step->inputs[1];
    if (!holds_rows(x))
        return give_rows(step, axis + indices->axis, indices->outer);
    if (!holds_rows(indices))
        return x->axis != axis &&
               give_rows(step, x->axis + (x->axis > axis ? indices->single.rank - 1 : 0), x->outer);
    dim size = row_size(x), span = indices->span;
    bool stays_in_row =
        span == size || (dim_is_constant(span) && dim_is_constant(size) && span < size);
    return x->axis == axis && span != 0 && indices->stride == size && stays_in_row &&
           pick_from_own_row(step, axis + indices->axis);
}

bool rows_gather(row_step *step) {
    return gather(step, step_axis(step, "axis", step->inputs[0]->single.rank));
}

bool rows_gather_blocks(row_step *step) {
    return rows_only_in(step, INPUT(1)) &&
           gather(step, step_axis(step, "gather_axis", step->inputs[0]->single.rank));
}

/* The indices may be smaller than the data, so here the sizes must be proved equal. */
bool rows_gather_elements(row_step *step) {
    const row_facts *x = step->inputs[0];
    if (!holds_rows(x) || x->axis == step_axis(step, "axis", x->single.rank))
        return false;
    for (int i = 1; i < step->call.input_count; i++)
        if (!rows_match(x, step->inputs[i], x->axis) || row_size(step->inputs[i]) != row_size(x))
            return false;
    return give_rows(step, x->axis, x->outer);
}

bool rows_gather_nd(row_step *step) {
    const row_facts *x = step->inputs[0], *indices = step->inputs[1];
    int64_t batch_axes = node_int(step->call.node, "batch_dims");
    if (!holds_rows(indices) || indices->axis == indices->single.rank - 1)
        return false;
    if (!holds_rows(x))
        return indices->axis >= batch_axes && give_rows(step, indices->axis, indices->outer);
    if (x->axis < batch_axes)
        return rows_match(x, indices, x->axis) && give_rows(step, x->axis, x->outer);
    return batch_axes == 0 && x->axis == 0 && row_size(x) == 1 && indices->starts_with_row_number &&
           pick_from_own_row(step, indices->axis);
}

bool rows_one_hot(row_step *step) {
    const row_facts *indices = step->inputs[0];
    int64_t added = step_axis(step, "axis", indices->single.rank + 1);
    return rows_only_in(step, INPUT(0)) &&
           give_rows(step, indices->axis + (added <= indices->axis), indices->outer);
}

/* ArrayFeatureExtractor picks along the last axis, and flattens the indices into that axis. */
bool rows_feature_extractor(row_step *step) {
    const row_facts *x = step->inputs[0], *indices = step->inputs[1];
    if (holds_rows(x))
        return x->axis < x->single.rank - 1 && rows_each_element(step);
    dim before = dim_product(step->call.dims, indices->single.shape, indices->axis);
    return give_rows(step, step->outputs[0]->single.rank - 1,
                     dim_multiply(step->call.dims, before, indices->outer));
}
