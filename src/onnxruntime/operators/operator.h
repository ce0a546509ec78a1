/* ONNX Runtime's custom operators inside a module. An operator has one or more kernels, each from
 * an OrtCustomOp, and a node runs one that fits its opset and types. The module's arena owns
 * everything here but a kernel's state. */
#ifndef ONNXRUNTIME_OPERATOR_H
#define ONNXRUNTIME_OPERATOR_H

#include "onnxruntime/logger.h"
#include "onnxruntime/values/values.h"
#include "ops/plugin/plugin.h"

/* A kernel's inputs or its outputs. */
typedef struct formal_list {
    struct formal {
        sard_type type; /* unknown for any */
        bool is_optional;
    } * items;
    int count;
    bool is_variadic;    /* the last item stands for at least `min_arity` values */
    bool is_homogeneous; /* which then have one type */
    int min_arity;
} formal_list;

typedef struct custom_kernel {
    struct custom_kernel *next;
    const OrtCustomOp *source;
    OrtCustomOp functions; /* a copy, with NULL for those that its version lacks */
    const char *provider;  /* NULL for the CPU */
    int first_opset, last_opset;
    formal_list inputs, outputs;
} custom_kernel;

/* This is the `detail` of the operator's definition. */
typedef struct custom_operator {
    custom_kernel *kernels;
    const text_pair *session_entries; /* oldest last; ends with a NULL key */
    OrtKernelInfo *started;
} custom_operator;

/* One node with its kernel's state. This is the node's `parameters`. */
struct OrtKernelInfo {
    OrtKernelInfo *next; /* among the operator's */
    const node *source;
    const custom_kernel *kernel;
    logger log;
    OrtValue **constants; /* for each input; NULL for one that is not constant */
    void *state;
    bool has_state;
};

/* load.c: adds the latest text of each key. */
OrtStatus *session_entries_put(const text_pair *entries, OrtKeyValuePairs *pairs);

/* matching.c: the best kernel for the call's opset, its inputs and its number of outputs. */
sard_status kernel_choose(const op_call *call, const custom_kernel **result);

/* matching.c: fails unless the kernel takes the call's inputs and its number of outputs. */
sard_status kernel_check(const custom_kernel *kernel, const op_call *call);

/* matching.c: the type of an output whose shape callback has given `inferred`, or unknown. */
sard_type kernel_output_type(const custom_kernel *kernel, const op_call *call, int index,
                             sard_type inferred);

/* shapes.c: the operator's shape rule. */
sard_status custom_infer(const op_call *call);

/* shapes.c: describes what is known of one of a node's values, which may be NULL. */
OrtStatus *type_info_of_value(const node *n, const value *v, OrtTypeInfo **result);

/* kernel_info.c: see plugin_operator. */
sard_status custom_start(node *n, sard_error *error);
void custom_stop(const op_definition *op);

/* kernel_context.c: the operator's plain kernel, and a value that shares a tensor's memory. */
sard_status custom_compute(const op_call *call);
OrtStatus *value_sharing(const tensor *t, OrtValue **result);

/* attributes.c: the protocol of the functions that fill a caller's array. `*count` goes in as its
 * room, and comes out as the number needed. A NULL array asks only for that. */
OrtStatus *give_items(const void *items, size_t needed, size_t item_size, void *array,
                      size_t *count);

#endif
