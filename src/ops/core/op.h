/* An operator is one record: its inputs, attributes, shape rule and plain kernel. To add one,
 * define the record in its family's folder and name it in list.h.
 *
 * A record describes the operator as of the newest opset; `upgrade` brings older nodes to that
 * form. The plain kernel folds constants, covers rare types and judges every fast path, so it aims
 * to be right and short. Messages need not name the node: the caller puts "Conv 'name': " before
 * them. */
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

/* With the `seed` attributes, this decides all the random numbers of a run. */
typedef struct random_origin {
    uint64_t run;  /* how many runs of the model came before */
    bool has_seed; /* else operators without a `seed` attribute are not repeatable */
    uint64_t seed;
} random_origin;

/* The draws of a run so far: see generate/random.h. */
typedef struct random_state {
    random_origin origin;
    uint64_t unseeded_draws;
    table draws_by_node;
} random_state;

/* What a kernel may use while it runs. */
typedef struct op_runtime {
    allocator *account;
    thread_pool *pool;
    arena scratch; /* emptied after each kernel */
    arena strings; /* lasts for the run: strings in tensors are views, and new bytes go here */
    /* Runs one of the node's subgraphs. `inputs` are dense and end with the node's captures. On
     * success each of `outputs` is a dense value that the caller owns and must not change, since it
     * may share memory with an input. Scratch memory does not survive the call. For If alone,
     * captures and outputs may be strided. */
    sard_status (*run_subgraph)(const op_call *call, const graph *body, const tensor *const *inputs,
                                tensor *outputs);
    struct stream *queue; /* for tasks on a device; NULL where there is none */
    random_state random;
} op_runtime;

struct op_call {
    const node *node;
    const void *parameters;
    const tensor *const *inputs; /* NULL for one that is left out: see op_input */
    tensor *const *outputs;      /* never NULL, but trailing optional ones may be missing */
    int input_count, output_count;
    dim_table *dims;     /* NULL when every size is a constant */
    op_runtime *runtime; /* for kernels */
    sard_error *error;
};

/* In a type rule, beside the element types. Only OP_DYNAMIC operators can take these. */
#define KIND_SEQUENCE ((type_set)1 << 28)
#define KIND_MAP ((type_set)1 << 29)
#define KIND_NONE ((type_set)1 << 30)
#define ANY_VALUE (TYPES_ALL | KIND_SEQUENCE | KIND_MAP | KIND_NONE)

/* A type rule: a tensor with the element type of another input. */
#define LIKE(input) ((type_set)1 << 31 | (input))

#define MAX_TYPE_RULES 16
#define VARIADIC INT32_MAX
#define INPUT(index) (1U << (index))
#define EVERY_INPUT UINT32_MAX

typedef enum op_flag {
    /* The kernel sees wider types than the node has; the caller converts both ways. */
    OP_IN_FLOAT64 = 1 << 0, /* every floating-point tensor is float64 */
    OP_IN_FLOAT32 = 1 << 1, /* those narrower than float32 are float32 */
    OP_IN_INT64 = 1 << 2,   /* every integer tensor but uint64 is int64 */
    /* The kernel takes 4-bit and 2-bit tensors packed. Others see int8, uint8 or float32. */
    OP_TAKES_PACKED = 1 << 3,
    /* The shape rule copes with inputs of unknown rank or type, and host inputs of unknown length.
     * Without this it is not called then, and the outputs' ranks stay unknown. */
    OP_ANY_RANK = 1 << 4,
    /* The outputs' sizes depend on data, or the operator takes or gives values that are not
     * tensors. The shape rule gives what it can (dim_fresh, or rank -1), and is called again before
     * the kernel. The kernel sets each output's shape and calls op_allocate, or assigns it a value
     * that it owns, such as tensor_share of an input. It is called even if the outputs are empty.
     */
    OP_DYNAMIC = 1 << 5,
    OP_RANDOM = 1 << 6,     /* never evaluated ahead of the run */
    OP_READS_SHAPE = 1 << 7 /* the kernel reads only the input's sizes, and treats them as dims */
} op_flag;

typedef struct op_definition {
    const char *name;
    const char *domain; /* NULL for ai.onnx */
    int since;          /* the first opset that has it; 0 means 1 */
    struct {
        int least, most;
    } inputs, outputs; /* the first `least` inputs may not be left out */

    /* What each input may be: a set of types, or LIKE. The last rule repeats. */
    type_set input_types[MAX_TYPE_RULES];
    /* Each output's type: one TYPE, or LIKE. Where the rule is a larger set, the shape rule sets
     * the type, and the kind if it is not a tensor. The last rule repeats; with none, it is
     * LIKE(0). */
    type_set output_types[MAX_TYPE_RULES];

    unsigned flags;
    /* The inputs whose contents the shape rule needs. It reads them with op_dims or op_known. */
    uint32_t host_inputs;
    /* The inputs whose elements the kernel only moves, so that it can move dims as well. */
    uint32_t moved_inputs;
    /* What it does to the rows of a batch. Without a rule, they are taken to mix. */
    row_rule rows;

    const attribute_rule *attributes; /* ends with {0} */
    const void *detail;               /* for records that share functions: call->node->op->detail */

    /* Called first on every node from a file. It may change the node, or replace it. */
    sard_status (*upgrade)(builder *b, node *n);
    /* Checks the parameters once, and may derive more of them into `memory`. */
    sard_status (*setup)(const node *n, void *parameters, arena *memory, sard_error *error);
    /* May replace a valid node with others. A record that always does needs no rule or kernel. */
    sard_status (*expand)(builder *b, node *n);
    /* Before a subgraph is inferred, sets the facts of its inputs. They start as the file's kind
     * and type, with unknown rank. The captures are seen to. */
    sard_status (*enter)(const op_call *call, graph *body);

    /* The shape rule. It sets each output's rank and sizes, and rejects all shapes that the kernel
     * cannot take, since the kernel runs only after it has passed on the actual ones. While
     * optimising, sizes may be symbolic: use the dim_ functions, and test with dim_differs. */
    sard_status (*infer)(const op_call *call);
    /* The plain kernel. Inputs and outputs are dense and do not overlap, and outputs are not
     * zeroed. It is not called when every output is empty. It trusts shapes, never contents. A
     * kernel that can take long uses parallel_for or op_poll, so that it can be cancelled. */
    sard_status (*compute)(const op_call *call);
    /* About how many operations the kernel takes at most, given constant shapes; INFINITY if the
     * data decides. Nothing stops a kernel while a model loads, so this is needed where the cost
     * can be far above that of a matrix product of the inputs: see op_work. */
    double (*work)(const op_call *call);
    /* For an output that is a strided view of input 0, whose strides may be anything: sets that
     * output's strides and the offset in elements, or returns false. See op_compute_view.
     * The outputs that are not empty are asked for in order, and `*offset` starts as the last. */
    bool (*view)(const op_call *call, int output, int64_t *strides, int64_t *offset);
    /* For a binary operator, its effect on one pair of dims; dim_fresh when it cannot tell. */
    dim (*on_dims)(dim_table *dims, dim a, dim b);
} op_definition;

/* For rules and kernels ---------------------------------------------------------------------- */

/* While loading, a failure is the model's fault; later it is the input's. */
#define op_fail(call, ...)                                                                         \
    fail((call)->error, (call)->dims ? SARD_INVALID_MODEL : SARD_INVALID_ARGUMENT, __VA_ARGS__)

/* NULL when it is left out or past the end. */
static inline const tensor *op_input(const op_call *call, int index) {
    return index < call->input_count ? call->inputs[index] : NULL;
}

/* Whether an input is there with constant contents. In a kernel, every input that is there is. */
static inline bool op_known(const op_call *call, int index) {
    const tensor *input = op_input(call, index);
    return input && input->data && !input->is_symbolic;
}

typedef struct dim_list {
    int count;
    bool is_constant; /* all of the items are */
    dim items[2 * MAX_RANK];
} dim_list;

/* The elements of a host input of rank 0 or 1, as dims; unknown ones are new symbols. One that is
 * left out gives an empty list. */
sard_status op_dims(const op_call *call, int index, dim_list *list);

/* Brings an axis in [-rank, rank) to [0, rank). */
sard_status op_axis(const op_call *call, int64_t axis, int rank, int *result);

/* The same for a constant list, which may not repeat an axis. Bit i of `mask` is axis i. */
sard_status op_axes(const op_call *call, dim_list *axes, int rank, uint32_t *mask);

/* Fails unless the input, if it is there, has a rank from `least` to `most`. */
sard_status op_expect_rank(const op_call *call, int index, int least, int most);

/* Fails if the input, if it is there, cannot have this shape. */
sard_status op_expect_shape(const op_call *call, int index, int rank, const dim *shape);

/* Fails unless the input, if it is there, can have exactly one element. */
sard_status op_expect_scalar(const op_call *call, int index);

/* Broadcasts the shape of `result` with another. Start from rank 0. */
sard_status op_broadcast(const op_call *call, tensor *result, int rank, const dim *shape);

/* Fails unless `from` can broadcast to the shape of `to` and leave it as it is. */
sard_status op_expect_broadcast(const op_call *call, const tensor *from, const tensor *to);

/* Gives an output `rank` sizes that are not known. */
void op_unknown_shape(const op_call *call, tensor *output, int rank);

/* Shape rules: every output is shaped like input 0; like all inputs broadcast together. */
sard_status op_infer_same(const op_call *call);
sard_status op_infer_broadcast(const op_call *call);

/* The `work` of an operator whose cost the shapes do not bound. It is left to the run. */
double op_work_unbounded(const op_call *call);

/* The kernel of an operator whose `view` always succeeds on a dense input. */
sard_status op_compute_view(const op_call *call);

/* Zeroed memory that lasts until the kernel returns. After NULL, return fail_memory(). */
void *op_scratch(const op_call *call, int64_t count, size_t item_size);

/* For OP_DYNAMIC: gives memory to an output whose type and shape are set. */
sard_status op_allocate(const op_call *call, int output);

/* Fails once the run is cancelled or out of time. */
static inline sard_status op_poll(const op_call *call) {
    return thread_pool_check(call->runtime->pool, call->error);
}

#endif
