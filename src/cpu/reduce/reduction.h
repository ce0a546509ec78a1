/* What the steps that work along some axes share. A lane is all the elements that differ only along
 * those axes, in row-major order. In a set of axes, bit i is axis i. */
#ifndef CPU_REDUCE_REDUCTION_H
#define CPU_REDUCE_REDUCTION_H

#include "cpu/reduce/reduction_kernels.h"
#include "plan/bind/bind.h"

/* Rows up to this length fill so little of a vector that transposing them first is faster. */
#define SHORT_LANE 6

/* A tensor whose memory is a dense [outer, length, inner], with the lanes along the middle. */
typedef struct lane_layout {
    const tensor *x;
    int64_t outer, length, inner;
} lane_layout;

/* Reads a value that is not empty. It is copied if it lies otherwise, or in very short rows. */
lane_layout read_lanes(binder *b, const value *v, uint32_t axes);

/* read_lanes with an `inner` of 1, so that each lane is a dense row. */
lane_layout read_lanes_as_rows(binder *b, const value *v, uint32_t axes);

/* Binds the value that has one element for each lane, as a dense [outer, inner]. Its shape has 1 on
 * those axes, or lacks them. */
const tensor *write_lane_results(binder *b, const value *v, const tensor *x, uint32_t axes);

typedef struct reduction_rule {
    reduction_code code;
    bool averages, takes_root;
} reduction_rule;

/* Emits the tasks that reduce each lane into `y`. It and `centers`, which may be NULL, lie as a
 * dense [outer, inner]. */
void reduction_emit(binder *b, const provider *cpu, const char *kernel, reduction_rule rule,
                    lane_layout lanes, const tensor *centers, const tensor *y);

#endif
