/* A rewrite looks at one resolved node, and changes the graph around it or declines. To add one,
 * declare it here and name it in a list in optimize.c.
 *
 * A rewrite leaves standard ONNX, and changes no answer beyond rounding. It does a bounded amount
 * of work on the graph, so that a sweep takes linear time. */
#ifndef OPTIMIZE_REWRITE_H
#define OPTIMIZE_REWRITE_H

#include "ops/core/compose.h"
#include "ops/core/resolve.h"

/* What computing new constants may still cost, so that a small file cannot ask for a long time or
 * much memory. Past it, the work is left to the run, which has its own limits. */
typedef struct budget {
    double bytes, operations;
} budget;

/* One sweep over one graph. */
typedef struct rewriter {
    module *unit;
    budget *left;
    sard_error *error;
    bool is_for_cpu;   /* ONNX Runtime's operators may be used too */
    bool keeps_narrow; /* steps will fuse nodes, so see stays_narrow */
    arena scratch;     /* lasts for the sweep */
    table seen;        /* for duplicates.c */

    const char *rewrite_name;
    node *current;
    node *resume; /* where the sweep goes on; NULL for after `current` */
    bool changed;
} rewriter;

typedef sard_status rewrite_function(rewriter *r, node *n);

rewrite_function fold_known_outputs, fold_constants;                        /* fold.c */
rewrite_function inline_if, drop_unused_captures;                           /* branches.c */
rewrite_function remove_no_op, undo_cast;                                   /* no_ops.c */
rewrite_function merge_transposes, merge_reshapes, constant_reshape_target; /* shapes.c */
rewrite_function delay_transpose;                                           /* shapes.c */
rewrite_function unflatten_transpose, unflatten_gemm;                       /* batches.c */
rewrite_function reuse_sizes, reuse_node;                                   /* duplicates.c */
rewrite_function fold_into_weights, expand_batch_normalization;             /* channels.c */
rewrite_function fold_pad_into_conv;                                        /* padding.c */
rewrite_function fuse_activation;                                           /* activations.c */
rewrite_function fuse_normalization;                                        /* normalization.c */
rewrite_function fuse_group_normalization;                                  /* groups.c */
rewrite_function transpose_narrow, gather_narrow;                           /* narrow.c */
rewrite_function lower_qlinear, lower_dequantized_layer;                    /* integers.c */
rewrite_function skip_requantization, delay_dequantization;                 /* integers.c */
rewrite_function widen_for_device, round_in_floats;                         /* device.c */

/* Whether two per-tensor nodes have the same known type, scale and zero point. In integers.c. */
bool undoes_quantization(const node *quantize, const node *dequantize);

/* Whether the node widens a large constant that its readers can take as it is. In narrow.c. */
bool stays_narrow(const node *n);

/* A pass over the whole module, and whether any node gives what it widens. In widen.c. */
bool computes_in_halves(const module *unit);
sard_status widen_halves(module *unit, sard_error *error);

/* Logs the reason at debug level, and returns SARD_OK. */
sard_status decline(const rewriter *r, const char *reason);

/* Notes a change that the rewrite made by itself. */
void note_change(rewriter *r);

/* Gives the readers of the first output of `n` the replacement. Then removes `n` and the nearby
 * nodes that only it needed, so that they do not count as readers. */
sard_status replace_node(rewriter *r, node *n, value *replacement);

/* replace_node for a replacement from a builder, which may have failed. */
sard_status replace_with_built(rewriter *r, const builder *b, node *n, value *replacement);

/* Removes the node if nothing reads it, and likewise the nearby nodes that it read. */
void remove_if_dead(node *n);

/* node_set_input, which also clears away the old input if this was its last reader. */
void change_input(node *n, int index, value *v);

/* Takes the cost from the budget, unless it is too much. `bytes` may be negative. */
bool afford(rewriter *r, double bytes, double operations);

/* The value's producer, if it is this operator. Accepts NULL. */
static inline node *made_by(const value *v, const op_definition *op) {
    return v && v->producer && v->producer->op == op ? v->producer : NULL;
}

/* The value's only reader, if it is this operator. */
static inline node *only_read_by(const value *v, const op_definition *op) {
    node *reader = value_only_reader(v);
    return reader && reader->op == op ? reader : NULL;
}

/* Of a node with two inputs, one of which is `v`. */
static inline value *other_input(const node *n, const value *v) {
    return n->inputs[n->inputs[0] == v];
}

/* Whether the contents are in memory and hold no symbols. Accepts NULL. */
static inline bool is_known(const value *v) {
    return v && v->facts.data && !v->facts.is_symbolic;
}

/* Whether the value is a constant, or is made from constants by a few nodes. */
bool is_fixed(const value *v);

/* Reads a constant of one element that leaves the shape of `beside` as it is when they broadcast.
 */
bool read_scalar(const value *v, const value *beside, double *number);

/* Whether the contents are known, and every element is `number`. */
bool is_filled_with(const value *v, double number);

/* The target of a valid Reshape as dims, or NULL when it is not known. */
const dim *reshape_target(const node *reshape);

/* Whether the node gives its first input's elements, in order, another shape. */
bool only_reshapes(const node *n);

#endif
