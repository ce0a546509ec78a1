/* An operator is described once, by an op_definition: its inputs, attributes, shape rule and plain
 * kernel. To add an operator, define one in its family's folder and name it in ops/list.h.
 * ops/shape/transpose.c is a short example.
 *
 * A definition describes the operator as of the newest opset, and `upgrade` brings older nodes to
 * that form. The plain kernel is the reference implementation. It folds constants, covers rare
 * types and is what every fast path is tested against, so it aims to be right and short.
 *
 * An error message need not name the node, because the caller puts "Conv 'name': " before it. */
#ifndef OPS_CORE_OP_H
#define OPS_CORE_OP_H

#include "base/checked.h"
#include "base/thread_pool.h"
#include "graph/graph.h"
#include "ops/core/parameters.h"
#include "ops/core/row_rule.h"

#define OPSET_NEWEST 27
#define DOMAIN_ML "ai.onnx.ml"
#define DOMAIN_MICROSOFT "com.microsoft"

typedef struct op_call op_call;
typedef struct builder builder;

/* Together with the nodes' `seed` attributes, this decides all the random numbers of a run. */
typedef struct random_origin {
    uint64_t run;  /* how many runs of the model came before */
    bool has_seed; /* without a seed, only nodes with a `seed` attribute are repeatable */
    uint64_t seed;
} random_origin;

/* Counts the random draws of a run so far: see ops/generate/random.h. */
typedef struct random_state {
    random_origin origin;
    uint64_t unseeded_draws;
    table draws_by_node;
} random_state;

/* What a kernel may use while it runs. */
typedef struct op_runtime {
    allocator *account; /* counts memory against the limit of the model */
    thread_pool *pool;
    arena scratch; /* emptied after each kernel */
    arena strings; /* holds the bytes of new strings, to which tensors point, for the whole run */
    /* Runs one of the node's subgraphs. `inputs` are dense and end with the node's captures. On
     * success each of `outputs` is a dense value that the caller owns and must not change, since it
     * may share memory with an input. Scratch memory does not survive the call. For If alone,
     * captures and outputs may be strided. */
    sard_status (*run_subgraph)(const op_call *call, const graph *body, const tensor *const *inputs,
                                tensor *outputs);
    struct stream *queue; /* for tasks on a device; NULL where there is none */
    random_state random;
} op_runtime;

/* The argument of a shape rule or a kernel: one node, with its inputs and outputs. */
struct op_call {
    const node *node;
    const void *parameters;      /* the struct that the attribute rules filled */
    const tensor *const *inputs; /* NULL for an omitted input: see op_input */
    tensor *const *outputs;      /* never NULL, but trailing optional ones may be missing */
    int input_count, output_count;
    dim_table *dims;     /* NULL when every size is a constant */
    op_runtime *runtime; /* only kernels may use it */
    sard_error *error;
};

/* These bits let a type rule allow values that are not tensors. Only OP_DYNAMIC operators can take
 * such values. */
#define KIND_SEQUENCE ((type_set)1 << 28)
#define KIND_MAP ((type_set)1 << 29)
#define KIND_NONE ((type_set)1 << 30)
#define ANY_VALUE (TYPES_ALL | KIND_SEQUENCE | KIND_MAP | KIND_NONE)

/* This type rule means a tensor with the same element type as input number `input`. */
#define LIKE(input) ((type_set)1 << 31 | (input))

#define MAX_TYPE_RULES 16
#define VARIADIC INT32_MAX           /* as the most inputs or outputs: any number */
#define INPUT(index) (1U << (index)) /* a member of `host_inputs` or `moved_inputs` */
#define EVERY_INPUT UINT32_MAX

typedef enum op_flag {
    /* These three let one loop serve many types. The caller converts the inputs to the wider type
     * before the kernel runs, and converts the outputs back afterwards. */
    OP_IN_FLOAT64 = 1 << 0, /* every floating-point tensor is float64 */
    OP_IN_FLOAT32 = 1 << 1, /* every float of fewer than 32 bits is float32 */
    OP_IN_INT64 = 1 << 2,   /* every integer tensor but uint64 is int64 */
    /* The kernel takes 4-bit and 2-bit tensors packed. Without this flag it sees them as int8,
     * uint8 or float32. */
    OP_TAKES_PACKED = 1 << 3,
    /* The shape rule copes with inputs of unknown rank or type, and host inputs of unknown length.
     * Without this flag the rule is skipped for such inputs, and the outputs' ranks stay
     * unknown. */
    OP_ANY_RANK = 1 << 4,
    /* The outputs' sizes depend on data, or the operator takes or gives values that are not
     * tensors. The shape rule gives what it can (dim_fresh, or rank -1), and is called again before
     * the kernel. For each output, the kernel either sets the shape and calls op_allocate, or
     * assigns a value that it owns, such as tensor_share of an input. The kernel runs even if the
     * outputs are empty. */
    OP_DYNAMIC = 1 << 5,
    OP_RANDOM = 1 << 6,     /* the node is never constant-folded */
    OP_READS_SHAPE = 1 << 7 /* the kernel reads only the input's sizes, and treats them as dims */
} op_flag;

typedef struct op_definition {
    const char *name;
    const char *domain; /* NULL for ai.onnx */
    int since;          /* the first opset that has it; 0 means 1 */
    struct {
        int least, most;
    } inputs, outputs; /* the first `least` inputs are required */

    /* The types that each input may have: a set of types, or LIKE. The last rule also applies to
     * all later inputs. */
    type_set input_types[MAX_TYPE_RULES];
    /* The type of each output: one TYPE, or LIKE. If the rule is a larger set, the shape rule must
     * set the type, and also the kind of an output that is not a tensor. The last rule also applies
     * to all later outputs. The default is LIKE(0). */
    type_set output_types[MAX_TYPE_RULES];

    unsigned flags; /* a set of op_flag */
    /* The inputs whose contents the shape rule needs, such as Reshape's target. They are kept in
     * host memory, and the rule reads them with op_dims or op_known. */
    uint32_t host_inputs;
    /* The inputs whose elements the kernel only copies, such as Gather's data. The kernel can then
     * run on tensors of symbolic dims, which keeps sizes known through shape arithmetic. */
    uint32_t moved_inputs;
    /* What the operator does to the rows of a batch: see row_rule.h. Without a rule, Sard assumes
     * that the operator mixes rows, and does not batch them. */
    row_rule rows;

    const attribute_rule *attributes; /* ends with {0}: see parameters.h */
    /* Constant data for definitions that share their functions: call->node->op->detail. */
    const void *detail;

    /* Brings a node of an older opset to the newest form, by changing or replacing it. It is called
     * on every node from a file, before the node's inputs and attributes are checked. */
    sard_status (*upgrade)(builder *b, node *n);
    /* Checks the parameters once. It may also fill in derived fields, allocating from `memory`. */
    sard_status (*setup)(const node *n, void *parameters, arena *memory, sard_error *error);
    /* May replace a valid node with other nodes: see builder.h. An operator that always expands
     * needs no shape rule or kernel. */
    sard_status (*expand)(builder *b, node *n);
    /* Sets the facts of a subgraph's inputs before the subgraph is inferred. They start with the
     * kind and type that the file declares, and an unknown rank. The caller sets the captures. */
    sard_status (*enter)(const op_call *call, graph *body);

    /* The shape rule sets each output's rank and sizes. It must reject every shape that the kernel
     * cannot take, because the kernel runs only after the rule has accepted the actual shapes.
     * While a model loads, sizes may be symbolic: compute with dim.h, and compare with
     * dim_differs. */
    sard_status (*infer)(const op_call *call);
    /* The plain kernel. Its inputs and outputs are dense and do not overlap, and the outputs are
     * not zeroed. It is not called when every output is empty. It may trust shapes, but must check
     * contents such as indices. A slow kernel uses parallel_for or op_poll, so that it can be
     * cancelled. */
    sard_status (*compute)(const op_call *call);
    /* Estimates the most operations that the kernel takes for constant shapes, or gives INFINITY if
     * the data decides. Constant folding cannot be cancelled, so an operator needs this if it can
     * cost far more than a matmul of its inputs: see op_work. */
    double (*work)(const op_call *call);
    /* Describes an output as a strided view of input 0, which may have any strides itself. It sets
     * the output's strides and its offset in elements, or returns false if no view exists. It is
     * called for each non-empty output in order, and `*offset` starts as the previous output's. See
     * op_compute_view. */
    bool (*view)(const op_call *call, int output, int64_t *strides, int64_t *offset);
    /* Applies a binary operator to two dims, and gives dim_fresh if the result is not known. */
    dim (*on_dims)(dim_table *dims, dim a, dim b);
} op_definition;

/* For rules and kernels ---------------------------------------------------------------------- */

/* Writes a message and yields a status. While a model loads the status blames the model, and during
 * a run it blames the input. */
#define op_fail(call, ...)                                                                         \
    fail((call)->error, (call)->dims ? SARD_INVALID_MODEL : SARD_INVALID_ARGUMENT, __VA_ARGS__)

/* Returns NULL for an input that is omitted or past the end. */
static inline const tensor *op_input(const op_call *call, int index) {
    return index < call->input_count ? call->inputs[index] : NULL;
}

/* Whether an input is given and has constant contents. In a kernel, all given inputs do. */
static inline bool op_known(const op_call *call, int index) {
    const tensor *input = op_input(call, index);
    return input && input->data && !input->is_symbolic;
}

typedef struct dim_list {
    int count;
    bool is_constant; /* all of the items are */
    dim items[2 * MAX_RANK];
} dim_list;

/* Reads a host input of rank 0 or 1 as dims. An unknown element becomes a new symbol, and an
 * omitted input gives an empty list. */
sard_status op_dims(const op_call *call, int index, dim_list *list);

/* Brings an axis in [-rank, rank) to [0, rank). */
sard_status op_axis(const op_call *call, int64_t axis, int rank, int *result);

/* Applies op_axis to each item of a constant list, and fails if an axis repeats. Bit i of `mask` is
 * set for axis i. */
sard_status op_axes(const op_call *call, dim_list *axes, int rank, uint32_t *mask);

/* Fails if an output of this rank would have more than MAX_RANK axes. */
sard_status op_check_rank(const op_call *call, int rank);

/* Fails if the input is given and its rank is not from `least` to `most`. */
sard_status op_expect_rank(const op_call *call, int index, int least, int most);

/* Fails if the input is given and cannot have this shape. */
sard_status op_expect_shape(const op_call *call, int index, int rank, const dim *shape);

/* Fails if the input is given and cannot have exactly one element. */
sard_status op_expect_scalar(const op_call *call, int index);

/* Broadcasts the shape of `result` with another shape. Start with a `result` of rank 0. */
sard_status op_broadcast(const op_call *call, tensor *result, int rank, const dim *shape);

/* Fails unless `from` can broadcast to the shape of `to` and leave it as it is. */
sard_status op_expect_broadcast(const op_call *call, const tensor *from, const tensor *to);

/* Gives an output `rank` sizes that are not known. */
void op_unknown_shape(const op_call *call, tensor *output, int rank);

/* Common shape rules. */
sard_status op_infer_same(const op_call *call);      /* every output is shaped like input 0 */
sard_status op_infer_scalar(const op_call *call);    /* the output has rank 0 */
sard_status op_infer_broadcast(const op_call *call); /* all inputs are broadcast together */

/* The `work` of an operator whose cost the shapes do not bound, which is therefore not folded. */
double op_work_unbounded(const op_call *call);

/* The kernel of an operator whose `view` always succeeds on a dense input. */
sard_status op_compute_view(const op_call *call);

/* Gives zeroed memory that lasts until the kernel returns. After NULL, return fail_memory(). */
void *op_scratch(const op_call *call, int64_t count, size_t item_size);

/* Allocates an output of an OP_DYNAMIC operator, once its type and shape are set. */
sard_status op_allocate(const op_call *call, int output);

/* Fails once the run is cancelled or out of time. */
static inline sard_status op_poll(const op_call *call) {
    return thread_pool_check(call->runtime->pool, call->error);
}

#endif
