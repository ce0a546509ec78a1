/* A rewrite is a function that is offered one resolved node at a time. It returns SARD_OK at once
 * for a node of another operator, calls decline() if a precondition fails, and otherwise changes
 * the graph. To add a rewrite, declare it here and name it in one of the lists in optimize.c.
 * undo_cast in no_ops.c is a short example.
 *
 * A rewrite leaves standard ONNX, and changes no result beyond rounding. It looks at a bounded
 * number of nodes, so that a sweep, which is one pass over a graph, takes linear time. */
#ifndef OPTIMIZE_REWRITE_H
#define OPTIMIZE_REWRITE_H

#include "ops/core/compose.h"
#include "ops/core/resolve.h"

/* What constant folding may still spend, so that a small file cannot make loading take a long time
 * or much memory. Work beyond the budget is left to the run, which has its own limits. */
typedef struct budget {
    double bytes, operations;
} budget;

/* The state of one sweep over one graph. */
typedef struct rewriter {
    module *unit;
    budget *left;
    sard_error *error;
    bool is_for_provider;  /* com.microsoft operators may be built too */
    bool keeps_compressed; /* see stays_compressed */
    arena scratch;         /* lasts for the sweep */
    table seen;            /* the subexpressions that duplicates.c has seen */

    const char *rewrite_name;
    node *current;
    node *resume; /* where the sweep continues, or NULL for the node after `current` */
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
rewrite_function lower_qlinear, lower_dequantized_layer;                    /* integers.c */
rewrite_function skip_requantization, delay_dequantization;                 /* integers.c */
rewrite_function keep_weights_narrow;                                       /* mixed_precision.c */
rewrite_function merge_sibling_matmuls;                                     /* siblings.c */
rewrite_function transpose_compressed, gather_compressed; /* compressed_weights.c */
rewrite_function fold_state_weights;                      /* compressed_weights.c */

/* Whether the node converts large half or quantized weights to a wider type, and its readers can
 * take the weights unconverted. Such a node is not folded. In compressed_weights.c. */
bool stays_compressed(const node *n);

/* Adds a float32 constant that widens a 16-bit one whenever it is loaded. In mixed_precision.c. */
value *build_widened(builder *b, const value *narrow);

/* Says which float32 values a device may round to 16 bits. In mixed_precision.c. */
sard_status choose_narrow_values(module *unit, sard_error *error);

/* Whether any node gives float16 or bfloat16. In widen.c. */
bool computes_in_halves(const module *unit);

/* Whether a QuantizeLinear turns activations of those types into bytes. In integers.c. */
bool quantizes_halves(const module *unit);

/* Makes the whole module compute in float32 in place of those types. In widen.c. */
sard_status widen_halves(module *unit, sard_error *error);

/* Makes a MoE or QMoE compute in float32, although the rest of a GPU's graph keeps its half types.
 * The node runs on the CPU, whose fast path needs that. In widen.c. */
rewrite_function widen_experts;

/* Logs the reason at debug level, and returns SARD_OK. */
sard_status decline(const rewriter *r, const char *reason);

/* Reports a change that the rewrite made without replace_node. */
void note_change(rewriter *r);

/* Makes the readers of the first output of `n` read `replacement`. Then removes `n` and the nearby
 * nodes that only `n` needed, so that they no longer count as readers. */
sard_status replace_node(rewriter *r, node *n, value *replacement);

/* Calls replace_node if the builder has not failed, and otherwise returns the builder's status. */
sard_status replace_with_built(rewriter *r, const builder *b, node *n, value *replacement);

/* Removes the node if nothing reads it, and likewise the nearby nodes that it read. */
void remove_if_dead(node *n);

/* Sets an input, and removes the old input and its producer if nothing else reads them. */
void change_input(node *n, int index, value *v);

/* Takes the cost from the budget, or returns false if too little is left. `bytes` may be < 0. */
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

/* Returns the input that is not `v`, of a node with two inputs. */
static inline value *other_input(const node *n, const value *v) {
    return n->inputs[n->inputs[0] == v];
}

/* Whether the contents are in memory and hold no symbols. Accepts NULL. */
static inline bool is_known(const value *v) {
    return v && v->facts.data && !v->facts.is_symbolic;
}

/* Whether the value is a constant, or is made from constants by a few nodes. */
bool is_fixed(const value *v);

/* Reads a constant of one element. Returns false if `v` is not one, or if broadcasting with it
 * would raise the rank of `beside`. */
bool read_scalar(const value *v, const value *beside, double *number);

/* Whether read_scalar succeeds and gives `expected`. */
bool is_scalar(const value *v, const value *beside, double expected);

/* Whether the contents are known, and every element is `number`. */
bool is_filled_with(const value *v, double number);

/* The target of a valid Reshape as dims, or NULL when it is not known. */
const dim *reshape_target(const node *reshape);

/* Whether the node is a Reshape, Flatten, Squeeze or Unsqueeze. Accepts NULL. */
bool only_reshapes(const node *n);

#endif
