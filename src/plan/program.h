/* A program is a prepared model, and never changes once made. It has a subgraph_plan for the main
 * graph and for each body of an If, Loop or Scan. That lists the graph's steps, divided into stages
 * so that the shapes within a stage can be computed before the stage runs. */
#ifndef PLAN_PROGRAM_H
#define PLAN_PROGRAM_H

#include "plan/provider.h"

/* An input or output of a stage. Between stages it lies in a slot of the frame, which is the array
 * of tensors that an executor holds for each graph. */
typedef struct stage_value {
    const value *value;
    int slot;
    bool is_key;  /* a shape depends on this input's contents, so they select the plan */
    bool is_last; /* no later stage reads it, and it is no output of the graph */
    int reads;    /* how many inputs of the stage's nodes it is */
    int result;   /* which output of the graph it is, or -1 */
} stage_value;

/* A stage is normally a series of steps whose shapes all follow from its inputs, and is bound as
 * one plan. A dynamic stage is a single OP_DYNAMIC or `is_length` step, which runs directly on the
 * frame. */
typedef struct stage {
    step **steps;
    int step_count;
    bool is_dynamic;
    stage_value *inputs, *outputs;
    int input_count, output_count;
} stage;

typedef struct subgraph_plan {
    const graph *source;
    int index; /* in its program */
    step **steps;
    int step_count;
    stage *stages;
    int stage_count;
    int *slots; /* by value id; -1 if it stays within a stage. The graph's inputs come first. */
    int slot_count;
    struct device_constant **device_constants; /* by value id, where there is a device */
    const bool *wanted; /* by result of the graph; NULL when it computes them all */
    struct subgraph_plan *next;
} subgraph_plan;

static inline bool subgraph_computes(const subgraph_plan *sub, int result) {
    return !sub->wanted || sub->wanted[result];
}

typedef struct weight_block {
    void *data;
    size_t size;
    bool is_borrowed;
} weight_block;

/* The result of one call of preparer_pack. */
typedef struct packed_block {
    uint64_t form_hash;
    size_t size;
    void *data;
} packed_block;

typedef struct program {
    module *unit;                /* owned; its arena also holds the subgraph plans */
    const provider *host;        /* makes the copies between layouts; NULL for plain ones */
    const provider *accelerator; /* the provider that has a device, if any */
    const device *device;        /* that device */
    struct device_constant *device_constants;
    subgraph_plan *main, *subgraphs;
    int subgraph_count;
    table subgraph_by_graph;
    weight_block *weights;
    size_t weight_count, weight_capacity;
    packed_block *packings; /* see `records_packing` */
    size_t packing_count, packing_capacity;
} program;

typedef struct program_options {
    const provider *const *providers; /* in order of preference, the host's last; ends with NULL */
    bool fuses; /* steps may cover several nodes, and use algorithms that round differently */
    /* Set when building an engine. The program then keeps its packed blocks in order, and each
     * constant that a claim loads, so that the graph can be prepared again without packing. */
    bool records_packing;
    /* Packed blocks from an engine, or NULL. They must outlive the program. */
    const packed_block *ready;
    size_t ready_count;
    int threads; /* that may pack weights; 0 is the same as 1 */
} program_options;

/* Prepares a resolved module and closes its files. Takes ownership of it, even on failure. */
sard_status program_create(module *unit, const program_options *options, program **result,
                           sard_error *error);
void program_destroy(program *prepared);

const subgraph_plan *program_subgraph_plan(const program *prepared, const graph *source);

/* The number of the main graph's input that this output may overwrite, as a present does its past,
 * or -1. */
int program_overwritable_input(const program *prepared, int result);

/* Makes the call of a node's operator. `tensors` holds its inputs, and then its outputs. */
op_call call_on_tensors(const node *n, const tensor **tensors, op_runtime *runtime,
                        sard_error *error);

/* The name of the step's kind. For a step that has none, it is "shape", "view" or "plain". */
const char *step_kernel_name(const step *s);

#endif
