/* Turns tensors of indices into checked positions, and copies what lies at positions. The gathers
 * read there and the scatters write there. Positions live in scratch memory. */
#ifndef OPS_INDEX_POSITIONS_H
#define OPS_INDEX_POSITIONS_H

#include "ops/core/op.h"

/* For these, input 0 is the data and input 1 holds the indices. A negative index counts from the
 * end, and one out of range is an error. */

/* These turn one index, or all of input 1, into positions along `axis`. */
sard_status check_index(const op_call *call, int axis, int64_t *index);
sard_status positions_on_axis(const op_call *call, int axis, int64_t **positions);

/* For GatherElements and ScatterElements: the shape rule, and each index's element of the data. */
sard_status expect_element_indices(const op_call *call, int64_t axis);
sard_status positions_of_elements(const op_call *call, int64_t axis, int64_t **positions);

/* For GatherND and ScatterND: the shape of the slices that are named, with rank -1 if that is not
 * known, and each tuple's slice of the data, of which there are `*count` with `*length`
 * elements. */
sard_status shape_of_slices(const op_call *call, int64_t batch_axes, tensor *result);
sard_status positions_of_slices(const op_call *call, int batch_axes, int64_t **positions,
                                int64_t *count, int64_t *length);

/* Copies the items of `bytes` bytes at these positions of `from`, one after another. */
void copy_positions(char *to, const char *from, const int64_t *positions, int64_t count,
                    int64_t bytes);

/* With input 0 as [outer, size, inner], fills output 0 as [outer, count, inner]. */
typedef struct selection {
    int64_t outer, size, inner, count;
    const int64_t *positions;
} selection;

void take_positions(const op_call *call, selection chosen);

/* The selection along one axis of `x`; along all its elements in order for an axis of -1. */
selection select_on_axis(const tensor *x, int axis, const int64_t *positions, int64_t count);

/* For Compress and Unique, which select along the attribute `axis`, or else from the flattened
 * input: output 0's shape rule, the axis for select_on_axis, and the output with its memory. */
sard_status shape_of_selection(const op_call *call, int64_t axis);
int selection_axis(const op_call *call, int64_t axis);
sard_status take_selection(const op_call *call, int axis, selection chosen);

/* An axis that a shape rule has checked. */
static inline int axis_from_start(int64_t axis, int rank) {
    return (int)(axis < 0 ? axis + rank : axis);
}

#endif
