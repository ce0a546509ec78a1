#include "session/rows/step.h"

#include "ops/core/invoke.h"

bool rows_only_in(const row_step *step, uint32_t inputs) {
    for (int i = 0; i < step->call.input_count; i++)
        if (holds_rows(step->inputs[i]) && !input_in(i, inputs))
            return false;
    return true;
}

/* Sizes that are not constants need no proof: if they differ, a run on several rows fails. */
bool rows_match(const row_facts *rows, const row_facts *other, int axis) {
    return holds_rows(other) && other->axis == axis && other->outer == rows->outer &&
           !dim_differs(row_size(rows), row_size(other));
}

bool rows_broadcast_with(const row_facts *rows, const row_facts *other) {
    if (!other)
        return true;
    int axis = rows->axis - rows->single.rank + other->single.rank;
    if (holds_rows(other))
        return rows_match(rows, other, axis);
    return other->single.rank >= 0 && (axis < 0 || other->single.shape[axis] == 1);
}

bool give_rows(row_step *step, int64_t axis, dim outer) {
    for (int i = 0; i < step->call.output_count; i++) {
        step->outputs[i]->axis = (int)axis;
        step->outputs[i]->outer = outer;
    }
    return axis >= 0;
}

bool step_list(const row_step *step, int index, dim_list *list) {
    const tensor *input = op_input(&step->call, index);
    bool has_count =
        !input || input->rank == 0 || (input->rank == 1 && dim_is_constant(input->shape[0]));
    return has_count && op_dims(&step->call, index, list) == SARD_OK;
}

bool step_axes(const row_step *step, int index, int rank, dim_list *axes, uint32_t *mask) {
    return step_list(step, index, axes) && axes->is_constant &&
           op_axes(&step->call, axes, rank, mask) == SARD_OK;
}

bool divide_exactly(dim_table *dims, dim a, dim b, dim *quotient) {
    *quotient = dim_divide(dims, a, b);
    return b != 0 && dim_multiply(dims, *quotient, b) == a;
}
