/* The proof compares a run on a batch of any size with runs on each of its rows alone. It visits
 * each node once, infers its outputs for a single row, and finds how they relate to the batch's:
 *
 *   - A shared value is the same in every one of those runs, as a weight is.
 *   - A value that holds rows is the single rows' values, joined along one axis.
 *   - A list of sizes is shared, except for elements that are multiples of the batch size.
 *   - Of a lost value, nothing is known. That matters only if an output depends on it.
 *
 * A rule may accept a node only if its success on the batch implies its success on each row. */
#ifndef SESSION_ROWS_STEP_H
#define SESSION_ROWS_STEP_H

#include "ops/core/op.h"

#define NO_AXIS (-1)

typedef struct row_facts {
    tensor single; /* the facts in a run on one row */
    /* The axis that holds the rows, or NO_AXIS. In a batch it merges [outer, rows, the rest]. */
    int axis;
    dim outer;
    /* For a list of sizes, what each element is for one row, or 0 for an element that is shared. */
    const dim *per_row;
    /* Its one element is above that multiple of the batch size, so it can only be compared. */
    bool is_above;
    /* The first node after which the contents may depend on other rows, or on a row's place. */
    const node *mixer;
    bool is_lost; /* even the shape may depend on other rows */

    /* Exporters index a mask with Range(batch size), so such indices are followed. Unless `span` is
     * 0, each element is its row's number times `stride`, plus a number from 0 to below `span`. */
    dim stride, span;
    bool is_measured; /* of a constant: `span` has been looked for */
    /* The last axis is a row's number, and then indices that depend on no other row. */
    bool starts_with_row_number;
} row_facts;

typedef struct row_step {
    op_call call;             /* on the facts of a single row */
    const row_facts **inputs; /* NULL for one that is left out */
    row_facts **outputs;
    arena *memory;      /* lasts for the proof */
    sard_status status; /* fails only when memory runs out */
} row_step;

/* Returns whether it has described the outputs. They start as shared, with the inputs' mixer. */
typedef bool row_function(row_step *step);

static inline bool holds_rows(const row_facts *facts) {
    return facts && facts->axis != NO_AXIS;
}

/* The size of the rows' axis for one row. */
static inline dim row_size(const row_facts *facts) {
    return facts->single.shape[facts->axis];
}

static inline const row_facts *step_input(const row_step *step, int index) {
    return index < step->call.input_count ? step->inputs[index] : NULL;
}

/* An attribute that names an axis, counted from the start. */
static inline int64_t step_axis(const row_step *step, const char *name, int rank) {
    int64_t axis = node_int(step->call.node, name);
    return axis < 0 ? axis + rank : axis;
}

/* step.c ------------------------------------------------------------------------------------- */

/* Whether no input outside the set holds rows. */
bool rows_only_in(const row_step *step, uint32_t inputs);

/* Whether `other` holds rows on `axis`, laid out as those of `rows` are. */
bool rows_match(const row_facts *rows, const row_facts *other, int axis);

/* Whether broadcasting with `other` keeps each of `rows` apart. Accepts NULL. */
bool rows_broadcast_with(const row_facts *rows, const row_facts *other);

/* Makes every output hold rows on `axis`, and returns true. */
bool give_rows(row_step *step, int64_t axis, dim outer);

/* The elements of a small input, as op_dims gives them. */
bool step_list(const row_step *step, int index, dim_list *list);

/* Reads a constant list of axes, counted from the start. Bit i of `mask` is axis i. */
bool step_axes(const row_step *step, int index, int rank, dim_list *axes, uint32_t *mask);

/* Whether `a` is proved to be a whole multiple of `b`. */
bool divide_exactly(dim_table *dims, dim a, dim b, dim *quotient);

/* layers.c ----------------------------------------------------------------------------------- */

row_function rows_each_element, rows_broadcast, rows_samples, rows_samples_of_each, rows_along_axis,
    rows_along_listed_axes, rows_from_axis, rows_matrices, rows_attention, rows_batch_normalization,
    rows_gemm, rows_mat_mul, rows_max_pool, rows_qlinear_mat_mul, rows_quantize, rows_recurrent,
    rows_resize, rows_rotary_embedding;

/* movement.c --------------------------------------------------------------------------------- */

row_function rows_concat, rows_constant_of_shape, rows_expand, rows_flatten, rows_pad, rows_reshape,
    rows_slice, rows_squeeze, rows_tile, rows_transpose, rows_unsqueeze;

/* indices.c ---------------------------------------------------------------------------------- */

row_function rows_feature_extractor, rows_gather, rows_gather_blocks, rows_gather_elements,
    rows_gather_nd, rows_one_hot, rows_range;

/* Finds the `span` of a constant. */
sard_status measure_indices(module *unit, value *constant, row_facts *facts, sard_error *error);

/* Carries `stride`, `span` and `starts_with_row_number` to the output of an accepted node. */
void follow_indices(row_step *step);

/* sizes.c ------------------------------------------------------------------------------------ */

row_function rows_shape, rows_size;

/* For a node that computes on lists of sizes, and has no input that holds rows. */
row_function follow_sizes;

/* An exporter writes a fixed batch size as a constant. This takes the element of input `index` that
 * seems to be one as a multiple of the batch size. The graph that results is the model's own at
 * that batch size, so a wrong guess can only make the proof fail. */
void guess_batch_size(row_step *step, int index, int64_t batch_size);

#endif
