/* What the operators with subgraphs share: the facts that cross a subgraph's edge, and the arrays
 * with which it is run. */
#ifndef OPS_CONTROL_BODY_H
#define OPS_CONTROL_BODY_H

#include "ops/core/op.h"

/* The node's inputs without its captures. */
static inline int own_input_count(const node *n) {
    return n->input_count - n->capture_count;
}

static inline const tensor *body_result(const graph *body, int index) {
    return &body->results->inputs[index]->facts;
}

/* For `setup`. `inputs` leaves out the captures. */
sard_status body_expect_counts(const node *n, const graph *body, int inputs, int outputs,
                               sard_error *error);

/* For `enter`: gives an input the kind and type of `outer`, where that is known, and no shape.
 * Returns the input's facts. */
tensor *body_enter(graph *body, int index, const tensor *outer);

/* Gives an output what holds of both `a` and `b`, which must not differ in kind or type. */
sard_status infer_either(const op_call *call, int output, const tensor *a, const tensor *b);

/* Gives an output the facts of the body's result `result`, stacked `count` times along a new axis.
 */
sard_status infer_stacked(const op_call *call, int output, const graph *body, int result,
                          int64_t axis, dim count);

/* Fails unless the body's result `index` has the kind and type of `promised`, on which the steps
 * that read it were prepared. An empty optional may stand for anything. */
sard_status body_check_result(const op_call *call, int index, const tensor *result,
                              const tensor *promised);

/* The values on both sides of a body that runs many times. It owns all of them. */
typedef struct frame {
    const op_call *call;
    const graph *body;
    tensor *arguments; /* the body's inputs, without the captures */
    tensor *results;
    const tensor **inputs;
    struct stack *stacks; /* one for each output of the node */
} frame;

typedef sard_status frame_function(frame *f);

/* Calls `iterate` with a zeroed frame, and releases whatever it leaves there. */
sard_status with_frame(const op_call *call, const graph *body, frame_function *iterate);

/* Drops the last results and runs the body on `arguments`. */
sard_status frame_run(frame *f);

/* Releases `to`, and gives it the reference of `from`. */
void tensor_move(tensor *to, tensor *from);

/* Makes `t`, whose type and shape never change, safe to overwrite: it keeps its buffer only if
 * nothing else holds that. */
sard_status tensor_renew(const op_call *call, tensor *t);

#endif
