/* The one loop behind reductions, normalisations and scans. A lane is all the elements that differ
 * only along some axes. Each is widened into a contiguous array and handed to a function. */
#ifndef OPS_REDUCE_LANES_H
#define OPS_REDUCE_LANES_H

#include "base/walk.h"
#include "ops/core/op.h"

#define MAX_LANE_OPERANDS 4

typedef struct lane_job lane_job;

typedef struct lane {
    const op_call *call;
    const lane_job *job;
    int64_t index; /* row-major over the other axes, so also the place of a reduced output */
    int64_t length;
    bool holds_integers;
    union { /* with room for one element even if the lane is empty */
        double *reals;
        int64_t *integers;
    };
    /* For lane_operand. */
    double *spare;
    walk along;
    int64_t starts[MAX_LANE_OPERANDS + 1];
} lane;

struct lane_job {
    const tensor *x;              /* dense */
    uint32_t axes;                /* bit i is axis i */
    void (*visit)(lane *current); /* runs on any thread, and may change the lane */
    const tensor *y; /* if set, each lane is then written to its own places in this dense tensor */
    bool is_exact;   /* integers and bools stay integers, a uint64 as its bits */
    const tensor *operands[MAX_LANE_OPERANDS]; /* each NULL, or broadcasts to x */
};

sard_status lanes_run(const op_call *call, const lane_job *job);

/* The elements of one of the job's operands that go with the lane's. They last until the next call.
 */
const double *lane_operand(lane *current, int index);

/* Each writes element `current->index` of an output, if the node has that output. */
void lane_store(const lane *current, int output, double number);
void lane_store_integer(const lane *current, int output, int64_t number);

double lane_sum(const lane *current);

/* The first place of the largest or smallest element, or the last; a NaN beats every number. The
 * lane may not be empty. */
int64_t lane_extreme(const lane *current, bool largest, bool last);

/* The logarithm of the sum of the exponentials, without overflow. */
double lane_log_sum_exp(const lane *current);

/* The p-norm. */
double lane_norm(const lane *current, double p);

/* The axes from `first` to the last. */
static inline uint32_t axes_from(int first, int rank) {
    return (1U << rank) - (1U << first);
}

/* The elements of a dense tensor under another shape. */
tensor tensor_reshaped(const tensor *t, int rank, const int64_t *shape);

#endif
