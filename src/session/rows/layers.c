/* The rules of operators that compute. */
#include "session/rows/step.h"

#include "ops/core/invoke.h"
#include "ops/core/resolve.h"
#include "ops/image/resize.h"
#include "ops/transformer/attention.h"
#include "ops/transformer/rotary_embedding.h"

bool rows_each_element(row_step *step) {
    const row_facts *x = step->inputs[0];
    return rows_only_in(step, INPUT(0)) && give_rows(step, x->axis, x->outer);
}

bool rows_broadcast(row_step *step) {
    int first = 0;
    while (!holds_rows(step->inputs[first]))
        first++;
    const row_facts *rows = step->inputs[first];
    for (int i = 0; i < step->call.input_count; i++)
        if (!rows_broadcast_with(rows, step->inputs[i]))
            return false;
    int added_axes = step->outputs[0]->single.rank - rows->single.rank;
    return give_rows(step, rows->axis + added_axes, rows->outer);
}

static bool holds_samples(const row_facts *x) {
    return x->axis == 0 && x->single.rank >= 2;
}

bool rows_samples(row_step *step) {
    return holds_samples(step->inputs[0]) && rows_each_element(step);
}

bool rows_samples_of_each(row_step *step) {
    const row_facts *x = step->inputs[0];
    for (int i = 0; i < step->call.input_count; i++)
        if (!holds_samples(step->inputs[i]) || !rows_match(x, step->inputs[i], 0))
            return false;
    return give_rows(step, 0, x->outer);
}

static bool work_along(row_step *step, uint32_t axes) {
    const row_facts *x = step->inputs[0];
    if (!rows_only_in(step, INPUT(0)) || axes >> x->axis & 1)
        return false;
    bool drops_axes = step->outputs[0]->single.rank < x->single.rank;
    int dropped_before = drops_axes ? __builtin_popcount(axes & ((1U << x->axis) - 1)) : 0;
    return give_rows(step, x->axis - dropped_before, x->outer);
}

bool rows_along_axis(row_step *step) {
    int rank = step->inputs[0]->single.rank;
    int64_t axis = step_axis(step, "axis", rank);
    return axis >= 0 && axis < rank && work_along(step, 1U << axis);
}

bool rows_along_listed_axes(row_step *step) {
    dim_list axes;
    uint32_t mask;
    return step_axes(step, 1, step->inputs[0]->single.rank, &axes, &mask) &&
           (axes.count > 0 || node_int(step->call.node, "noop_with_empty_axes")) &&
           work_along(step, mask);
}

bool rows_from_axis(row_step *step) {
    const row_facts *x = step->inputs[0];
    return holds_rows(x) && x->axis < step_axis(step, "axis", x->single.rank) &&
           rows_broadcast(step);
}

bool rows_matrices(row_step *step) {
    return step->inputs[0]->axis < step->inputs[0]->single.rank - 2 && rows_each_element(step);
}

bool rows_batch_normalization(row_step *step) {
    return !node_int(step->call.node, "training_mode") && rows_samples(step);
}

/* The indices count the elements of the whole batch. */
bool rows_max_pool(row_step *step) {
    if (step->call.output_count > 1)
        step->outputs[1]->mixer = step->call.node;
    return rows_samples(step);
}

static bool is_single_element(const row_facts *facts) {
    return !facts || facts_count(&facts->single) == 1;
}

bool rows_quantize(row_step *step) {
    const row_facts *x = step->inputs[0];
    bool is_per_tensor =
        is_single_element(step->inputs[1]) && is_single_element(step_input(step, 2));
    bool is_along_another_axis = !node_int(step->call.node, "block_size") &&
                                 step_axis(step, "axis", x->single.rank) != x->axis;
    return (is_per_tensor || is_along_another_axis) && rows_each_element(step);
}

/* Checks a matmul. Inputs besides the two factors are scales and zero points. Those in `of_columns`
 * may have an element for each column of the second factor, if that factor is shared. */
static bool multiply(row_step *step, int second, uint32_t of_columns) {
    const row_facts *a = step->inputs[0], *b = step->inputs[second];
    if (!rows_only_in(step, INPUT(0) | INPUT(second)))
        return false;
    for (int i = 1; i < step->call.input_count; i++) {
        const row_facts *scale = step->inputs[i];
        if (i != second && !is_single_element(scale) &&
            !(input_in(i, of_columns) && !holds_rows(b) && scale->single.rank == 1))
            return false;
    }
    const row_facts *rows = holds_rows(a) ? a : b, *other = holds_rows(a) ? b : a;
    int from_end = rows->single.rank - rows->axis;
    if (rows->single.rank < 2 || from_end == (rows == a ? 1 : 2))
        return false; /* the matmul sums over that axis */
    if (other->single.rank < 2)
        return rows == a && !holds_rows(b) && give_rows(step, a->axis, a->outer);
    if (from_end > 2 ? !rows_broadcast_with(rows, other) : holds_rows(other))
        return false;
    return give_rows(step, step->outputs[0]->single.rank - from_end, rows->outer);
}

bool rows_mat_mul(row_step *step) {
    return multiply(step, 1, INPUT(3));
}

bool rows_qlinear_mat_mul(row_step *step) {
    return multiply(step, 3, INPUT(4) | INPUT(5));
}

bool rows_gemm(row_step *step) {
    const row_facts *a = step->inputs[0];
    return rows_only_in(step, INPUT(0) | INPUT(2)) && a->single.rank == 2 &&
           a->axis == (node_int(step->call.node, "transA") ? 1 : 0) &&
           give_rows(step, 0, a->outer) &&
           rows_broadcast_with(step->outputs[0], step_input(step, 2));
}

/* Whether the input is left out, or holds the same rows as input 0 does, on `axis`. */
static bool follows_first(const row_step *step, int index, int axis) {
    const row_facts *input = step_input(step, index);
    return !input || rows_match(step->inputs[0], input, axis);
}

bool rows_recurrent(row_step *step) {
    enum {
        LENGTHS = 4,
        FIRST_HIDDEN,
        FIRST_CELL
    };
    const row_facts *x = step->inputs[0];
    int axis = node_int(step->call.node, "layout") ? 0 : 1;
    if (x->axis != axis ||
        !rows_only_in(step, INPUT(0) | INPUT(LENGTHS) | INPUT(FIRST_HIDDEN) | INPUT(FIRST_CELL)) ||
        !follows_first(step, LENGTHS, 0) || !follows_first(step, FIRST_HIDDEN, axis) ||
        !follows_first(step, FIRST_CELL, axis))
        return false;
    give_rows(step, axis, x->outer);
    /* Without `layout`, the history is [steps, directions, batch, hidden]. */
    if (step->call.output_count > 0 && axis == 1)
        step->outputs[0]->axis = 2;
    return true;
}

bool rows_attention(row_step *step) {
    const row_facts *query = step->inputs[ATTENTION_QUERY];
    if (query->axis != 0)
        return false;
    int mask = attention_place(step->call.node, ATTENTION_MASK);
    for (int i = 0; i < step->call.input_count; i++)
        if (i != mask && !follows_first(step, i, 0))
            return false;
    row_facts scores = *query;
    scores.single.rank = 4;
    return rows_broadcast_with(&scores, step_input(step, mask)) && give_rows(step, 0, query->outer);
}

/* The positions, or without them the tables, have a first axis of samples that may broadcast. */
bool rows_rotary_embedding(row_step *step) {
    const row_facts *x = step->inputs[ROTARY_INPUT];
    uint32_t of_samples = step_input(step, ROTARY_POSITIONS)
                              ? INPUT(ROTARY_POSITIONS)
                              : INPUT(ROTARY_COSINES) | INPUT(ROTARY_SINES);
    if (x->axis != 0 || !rows_only_in(step, INPUT(ROTARY_INPUT) | of_samples))
        return false;
    for (int i = 0; i < step->call.input_count; i++) {
        const row_facts *input = step->inputs[i];
        if (input_in(i, of_samples) &&
            !(holds_rows(input) ? rows_match(x, input, 0) : input->single.shape[0] == 1))
            return false;
    }
    return give_rows(step, 0, x->outer);
}

/* Resize copies an axis whose scale is 1. */
bool rows_resize(row_step *step) {
    const row_facts *x = step->inputs[0];
    const row_facts *scales = step_input(step, RESIZE_SCALES);
    const row_facts *sizes = step_input(step, RESIZE_SIZES);
    const resize_parameters *given = step->call.parameters;
    if (!holds_rows(x) || !scales == !sizes)
        return false;
    int64_t place = given->axes.count ? -1 : x->axis;
    for (int64_t i = 0; i < given->axes.count; i++)
        if (given->axes.items[i] == x->axis || given->axes.items[i] == x->axis - x->single.rank)
            place = i;
    if (place >= 0 && (given->coordinate_transformation_mode == COORDINATES_CROP ||
                       (sizes && given->keep_aspect_ratio_policy != POLICY_STRETCH)))
        return false;
    int64_t count = facts_count(&(sizes ? sizes : scales)->single);
    if (count <= place)
        return false;
    if (scales && place >= 0 &&
        !(scales->single.data && ((const float *)scales->single.data)[place] == 1))
        return false;
    for (int64_t i = 0; sizes && i < count; i++)
        if ((sizes->per_row ? sizes->per_row[i] : 0) != (i == place ? row_size(x) : 0))
            return false;
    step->outputs[0]->single.shape[x->axis] = row_size(x);
    return rows_each_element(step);
}
