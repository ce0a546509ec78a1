/* The copy behind Pad, Tile and CenterCropPad: a box of the input, continued on every side. */
#ifndef OPS_SHAPE_EXTEND_H
#define OPS_SHAPE_EXTEND_H

#include "ops/core/op.h"

/* In the order of the choices of Pad's `mode`. */
typedef enum extend_mode {
    EXTEND_CONSTANT,
    EXTEND_REFLECT,
    EXTEND_EDGE,
    EXTEND_WRAP
} extend_mode;

/* The `length` input positions from `first` land at the output positions from `place`. */
typedef struct extend_axis {
    int64_t first, length, place;
} extend_axis;

/* The axes of a call of Pad whose sizes are constants. */
sard_status pad_measure(const op_call *call, extend_axis *axes);

/* The position within the box that an output position copies, or -1 for the fill. */
int64_t extend_source_position(const extend_axis *axis, extend_mode mode, int64_t position);

/* Fills output 0 from input 0. Only EXTEND_CONSTANT allows a length of 0; its `fill` is one
 * element, or NULL for zero. */
void extend_copy(const op_call *call, const extend_axis *axes, extend_mode mode, const void *fill);

/* Sets `count` elements to zero, or to the empty string. */
void fill_with_zero(sard_type type, void *data, int64_t count);

#endif
