/* A prepared model: for each graph, its steps, cut into stages. It never changes once made. */
#ifndef PLAN_PROGRAM_H
#define PLAN_PROGRAM_H

#include "plan/provider.h"

/* A value that enters or leaves a stage. Between stages it lives in a slot of the graph's frame. */
typedef struct stage_value {
    const value *value;
    int slot;
    bool is_key;  /* for an input: a shape depends on its contents */
    bool is_last; /* no later stage reads it, and it is no output of the graph */
    int result;   /* for an output: which output of the graph it is, or -1 */
} stage_value;

/* Either steps whose shapes all follow from the stage's inputs, which bind as one plan, or a single
 * OP_DYNAMIC step, which runs directly on the frame. */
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
    int *slots; /* by value id; -1 for a value that stays within a stage. Inputs come first. */
    int slot_count;
    struct device_constant **device_constants; /* by value id, where there is a device */
    const bool *wanted; /* by result of the graph; NULL when it computes them all */
    struct subgraph_plan *next;
} subgraph_plan;

static inline bool routine_computes(const subgraph_plan *r, int result) {
    return !r->wanted || r->wanted[result];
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
    module *unit;                /* owned; its arena holds the routines too */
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
    unsigned excluded_tactics; /* for a GPU, as the options "tactics" and "tf32" say */
    bool allows_tf32;
    /* Keeps all that preparing the same graph again needs, if it is to skip the packing: the
     * packings in order, and each constant that a claim loads by itself. */
    bool records_packing;
    /* NULL, or such packings, which must outlive the program. */
    const packed_block *ready;
    size_t ready_count;
} program_options;

/* Takes over a resolved module, also on failure, and closes its files. */
sard_status program_create(module *unit, const program_options *options, program **result,
                           sard_error *error);
void program_destroy(program *prepared);

const subgraph_plan *program_subgraph_plan(const program *prepared, const graph *source);

/* The name of the step's kind, or how the planner itself runs it. */
const char *step_kernel_name(const step *s);

#endif
