/* The rules of operators that move elements. They may move, merge, split or make the rows' axis. */
#include "session/rows/step.h"

#include "ops/core/resolve.h"

/* Finds the one element of a list that is a multiple of the batch size: its place, or -1. Returns
 * false if there are several. */
static bool find_batch_size(const row_facts *list, int *place) {
    *place = -1;
    for (int i = 0; list->per_row && i < tensor_count(&list->single); i++) {
        if (list->per_row[i] != 0 && *place >= 0)
            return false;
        if (list->per_row[i] != 0)
            *place = i;
    }
    return true;
}

/* For an output with the elements of input 0 in the same order, whose `axis` grows with the batch.
 * As many elements must come before the rows as did in the input. */
static bool regroup(row_step *step, int axis) {
    dim_table *dims = step->call.dims;
    const row_facts *x = step->inputs[0];
    const tensor *y = &step->outputs[0]->single;
    dim before = dim_multiply(dims, dim_product(dims, x->single.shape, x->axis), x->outer);
    dim outer, inner;
    return axis < y->rank &&
           divide_exactly(dims, before, dim_product(dims, y->shape, axis), &outer) &&
           divide_exactly(dims, y->shape[axis], outer, &inner) && give_rows(step, axis, outer);
}

bool rows_reshape(row_step *step) {
    dim_table *dims = step->call.dims;
    const row_facts *x = step->inputs[0], *sizes = step->inputs[1];
    tensor *y = &step->outputs[0]->single;
    dim_list target;
    int axis;
    if (!holds_rows(x) || !rows_only_in(step, INPUT(0)) || !step_list(step, 1, &target) ||
        target.count != y->rank || !find_batch_size(sizes, &axis))
        return false;
    dim count = dim_product(dims, x->single.shape, x->single.rank);
    bool zero_copies = !node_int(step->call.node, "allowzero");
    if (axis >= 0) {
        y->shape[axis] = sizes->per_row[axis];
        if (zero_copies && axis != x->axis && !dim_zero_implies(dims, y->shape[axis], count))
            return false;
    }
    /* A size of 0 in the place of the rows' axis copies it, and a computed size may be 0. */
    if (zero_copies && x->axis < target.count && x->axis != axis) {
        dim size = target.items[x->axis];
        if (size == 0)
            return axis < 0 && regroup(step, x->axis);
        if (!dim_is_constant(size) && !dim_zero_implies(dims, size, count))
            return false;
    }
    if (axis >= 0)
        return regroup(step, axis);
    /* Otherwise the -1 takes the rows, and each must fill a whole number of its slices. */
    for (int i = 0; i < target.count; i++)
        if (target.items[i] == -1)
            return dim_product(dims, y->shape, y->rank) == count && regroup(step, i);
    return false;
}

bool rows_flatten(row_step *step) {
    const row_facts *x = step->inputs[0];
    return regroup(step, x->axis < step_axis(step, "axis", x->single.rank) ? 0 : 1);
}

/* Without a list of axes, Squeeze would drop the rows' axis from a batch of one. */
bool rows_squeeze(row_step *step) {
    const row_facts *x = step->inputs[0];
    dim_list axes;
    if (!rows_only_in(step, INPUT(0)) || !step_list(step, 1, &axes) || !axes.is_constant)
        return false;
    uint32_t dropped = 0;
    for (int i = 0; i < axes.count; i++)
        dropped |= 1U << (axes.items[i] < 0 ? axes.items[i] + x->single.rank : axes.items[i]);
    return dropped != 0 && !(dropped >> x->axis & 1) &&
           give_rows(step, x->axis - __builtin_popcount(dropped & ((1U << x->axis) - 1)), x->outer);
}

bool rows_unsqueeze(row_step *step) {
    const row_facts *x = step->inputs[0];
    dim_list axes;
    uint32_t added;
    if (!rows_only_in(step, INPUT(0)) ||
        !step_axes(step, 1, step->outputs[0]->single.rank, &axes, &added))
        return false;
    int axis = x->axis;
    for (int i = 0; i <= axis; i++)
        axis += (int)(added >> i & 1);
    return give_rows(step, axis, x->outer);
}

bool rows_transpose(row_step *step) {
    const row_facts *x = step->inputs[0];
    int_list perm = node_ints(step->call.node, "perm");
    int64_t axis = x->single.rank - 1 - x->axis;
    for (int64_t i = 0; i < perm.count; i++)
        if (perm.items[i] == x->axis)
            axis = i;
    return give_rows(step, axis, x->outer);
}

bool rows_concat(row_step *step) {
    const row_facts *x = step->inputs[0];
    if (!holds_rows(x) || x->axis == step_axis(step, "axis", x->single.rank))
        return false;
    for (int i = 1; i < step->call.input_count; i++)
        if (!rows_match(x, step->inputs[i], x->axis))
            return false;
    return give_rows(step, x->axis, x->outer);
}

/* The place of the rows' axis in input `index`, a list of axes, or -1. A list that is left out
 * names the first `count` axes. */
static bool find_rows_axis(const row_step *step, int index, int count, int *place) {
    const row_facts *x = step->inputs[0];
    dim_list axes;
    uint32_t mask;
    if (!step_axes(step, index, x->single.rank, &axes, &mask) ||
        __builtin_popcount(mask) != axes.count)
        return false;
    *place = axes.count == 0 && x->axis < count ? x->axis : -1;
    for (int i = 0; i < axes.count; i++)
        if (axes.items[i] == x->axis)
            *place = i;
    return true;
}

bool rows_slice(row_step *step) {
    const row_facts *x = step->inputs[0];
    dim_list starts, ends, steps;
    int place, batch_end;
    if (!holds_rows(x) || !step_list(step, 1, &starts) || !step_list(step, 2, &ends) ||
        !step_list(step, 4, &steps) || !find_rows_axis(step, 3, starts.count, &place) ||
        !find_batch_size(step->inputs[2], &batch_end) || (batch_end >= 0 && batch_end != place))
        return false;
    if (place >= 0) {
        dim end = ends.items[place];
        bool reaches_end = batch_end >= 0 ? step->inputs[2]->per_row[place] == row_size(x)
                                          : end >= MAX_ELEMENTS || end == INT32_MAX;
        if (starts.items[place] != 0 || !reaches_end || (steps.count && steps.items[place] != 1))
            return false;
    }
    step->outputs[0]->single.shape[x->axis] = row_size(x);
    return rows_each_element(step);
}

bool rows_pad(row_step *step) {
    dim_list pads;
    int place;
    return holds_rows(step->inputs[0]) && step_list(step, 1, &pads) &&
           find_rows_axis(step, 3, pads.count / 2, &place) &&
           (place < 0 || (pads.items[place] == 0 && pads.items[pads.count / 2 + place] == 0)) &&
           rows_each_element(step);
}

/* Describes an output whose rows are all alike. */
static bool make_rows(row_step *step, int axis, dim size) {
    tensor *y = &step->outputs[0]->single;
    if (axis < 0 || axis >= y->rank)
        return false;
    y->shape[axis] = size;
    return give_rows(step, axis, 1);
}

bool rows_constant_of_shape(row_step *step) {
    const row_facts *sizes = step->inputs[0];
    int axis;
    return sizes->per_row && find_batch_size(sizes, &axis) && axis >= 0 &&
           make_rows(step, axis, sizes->per_row[axis]);
}

bool rows_expand(row_step *step) {
    const row_facts *x = step->inputs[0], *sizes = step->inputs[1];
    int rank = step->outputs[0]->single.rank, place;
    dim_list target;
    if (rank < 0 || holds_rows(sizes) || !step_list(step, 1, &target) ||
        !find_batch_size(sizes, &place))
        return false;
    if (!holds_rows(x))
        return place >= 0 && make_rows(step, place + rank - target.count, sizes->per_row[place]) &&
               rows_broadcast_with(step->outputs[0], x);
    int beside = x->axis - x->single.rank + target.count;
    bool keeps_rows = place >= 0
                          ? place == beside && !dim_differs(sizes->per_row[place], row_size(x))
                          : beside < 0 || target.items[beside] == 1;
    return keeps_rows && give_rows(step, x->axis - x->single.rank + rank, x->outer);
}

bool rows_tile(row_step *step) {
    const row_facts *x = step->inputs[0], *counts = step->inputs[1];
    dim_table *dims = step->call.dims;
    dim_list repeats;
    int axis;
    if (holds_rows(counts) || !step_list(step, 1, &repeats) || repeats.count != x->single.rank ||
        !find_batch_size(counts, &axis))
        return false;
    if (holds_rows(x))
        return axis < 0 &&
               give_rows(step, x->axis, dim_multiply(dims, x->outer, repeats.items[x->axis]));
    return axis >= 0 &&
           make_rows(step, axis, dim_multiply(dims, x->single.shape[axis], counts->per_row[axis]));
}
