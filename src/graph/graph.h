/* The intermediate representation. A module is a whole model, and holds graphs. A graph holds
 * nodes, in an order in which they can run. A node reads values and produces values. Each value
 * lists its uses, and carries its facts: what is known of it before a run.
 *
 * Every graph is closed. The values that a subgraph takes from the graphs around it are its
 * captures. They are extra inputs of both the subgraph and its node, so they count as uses like any
 * other. A graph's outputs are the inputs of its `results` node, so they count as uses too.
 *
 * The module's arena owns everything. A function that returns a pointer or a bool gives NULL or
 * false when memory runs out, and its caller then returns fail_memory(). */
#ifndef GRAPH_GRAPH_H
#define GRAPH_GRAPH_H

#include "base/os/file.h"
#include "graph/attribute.h"
#include "graph/dim.h"

typedef struct node node;
typedef struct graph graph;
typedef struct module module;

/* Constants with at most this many elements are always in memory, and shape inference computes the
 * contents of values this small. */
#define SMALL_TENSOR 64

/* One input of one node, in its value's list of readers. */
typedef struct use {
    node *reader;
    struct use *next, *previous;
} use;

typedef struct value {
    const char *name;
    int id; /* below its graph's value_count */
    bool is_constant;
    node *producer; /* NULL for an input or a constant */
    use *uses;
    int use_count;
    /* What is true of the value on every run. The type and rank may be unknown, and the sizes are
     * dims. `data` is set if the contents are known and in memory. */
    tensor facts;
    bool is_pinned;    /* value_unload leaves it in memory: see `pins_loads` */
    file_range stored; /* where value_load finds a constant that is not in memory */
    /* These are for a float32 value on a device: see optimize/mixed_precision.c. */
    struct value *narrow;  /* the 16-bit constant, without uses, that this constant widens */
    sard_type narrow_type; /* to which a matmul may round it; unknown if there is none */
    bool stays_wide;       /* other readers need all its bits, so it is not stored in that type */
    struct value *next_in_graph;
} value;

struct node {
    const char *name;   /* never empty, but not unique */
    const char *domain; /* "" for ai.onnx */
    const char *op_type;
    /* For a node that Sard made, the operator of the file's node that it is named after. */
    const char *origin_type;
    int opset;
    const struct op_definition *op; /* NULL until resolved */
    const void *parameters;         /* the operator's own struct, filled from the attributes */
    attribute *attributes;
    int attribute_count;
    value **inputs; /* NULL for an omitted input; change them with node_set_input */
    use *uses;      /* one for each input */
    int input_count;
    int capture_count; /* how many of the last inputs are captures of its subgraphs */
    value **outputs;   /* never NULL: an omitted output is a value without uses */
    int output_count;
    graph *owner; /* NULL once removed */
    node *previous, *next;
    int position; /* set by graph_number_nodes */
};

struct graph {
    module *module;
    const char *name;
    node *first, *last;
    value **inputs;
    int input_count;
    node *results; /* its inputs are the graph's outputs; it is not in the list of nodes */
    /* The kind, type and sizes (-1 if not a number) that the file declares for each output of a
     * subgraph. They are only hints, for when nothing better is known, as in a Loop of 0 trips. */
    const tensor *declared_outputs;
    /* Whether a Loop body declares its counter and its condition with rank 1, not as scalars. */
    bool declares_list[2];
    value *values; /* all that were ever made, newest first */
    int value_count;
    graph *next_in_module;
};

typedef struct text_pair {
    const char *key, *text;
} text_pair;

typedef struct metadata_entry {
    sard_string key, text;
} metadata_entry;

typedef struct opset_import {
    const char *domain;
    int64_t version;
} opset_import;

/* A model in memory: its graphs, and what the file says about it. No text is NULL. */
struct module {
    arena memory;
    dim_table dims;
    graph *main;
    graph *graphs; /* the main graph and every subgraph */
    file *files;   /* the files that hold constants which are not in memory */
    const struct added_operator *added_operators; /* from the caller's plugins */
    /* While set, a constant that value_load is asked for stays in memory for good. */
    bool pins_loads;
    bool has_attention; /* set by graph_resolve, for Reshape's shape rule */
    size_t source_size; /* the size of the model file in bytes */

    /* The model's declared inputs and outputs. Inputs that have a default come last. In `main`
     * those are constants, unless the importer was given `opens_defaults`. */
    sard_port *inputs, *outputs;
    size_t input_count, output_count;

    int64_t ir_version, model_version;
    /* These strings are NUL-terminated, but may also contain NULs. */
    sard_string producer_name, producer_version, domain, description, graph_name, graph_description;
    metadata_entry *metadata;
    opset_import *opsets;
    size_t metadata_count, opset_count;
};

module *module_create(allocator *account);

/* Fails once the module has grown past MAX_GRAPH_BYTES. */
sard_status module_check_size(const module *unit, sard_error *error);

/* Closes the files, but keeps their mappings. Every constant that is still needed must have been
 * loaded or mapped. */
void module_close_files(module *unit);

/* Accepts NULL and a half-built module. */
void module_destroy(module *unit);

/* Creates an empty graph. Set its outputs with node_set_input on its `results`. */
graph *graph_create(module *unit, const char *name, int output_count);

/* Adds a value of which nothing is known yet. Here and below, `name` is borrowed, not copied. */
value *graph_add_value(graph *g, const char *name);

/* Adds a constant, and takes over the reference of the dense tensor `contents`, also on failure.
 * Contents without a buffer must outlive the module. */
value *graph_add_constant(graph *g, const char *name, tensor *contents);

/* Adds a constant that shares the contents of `constant`, which may belong to another graph. */
value *graph_share_constant(graph *g, const value *constant);

/* Inserts a node before `before`, or last when that is NULL. Its inputs start as NULL, and its
 * outputs are new values with its name. */
node *graph_add_node(graph *g, node *before, const char *name, int input_count, int output_count);

/* Removes a node whose outputs are unused, and releases constants that only it read. */
void graph_remove_node(node *n);

/* Removes the nodes that no output depends on. Does not enter subgraphs. */
void graph_remove_dead_nodes(graph *g);

/* Sets each node's position, and returns how many there are. */
int graph_number_nodes(graph *g);

void node_set_input(node *n, int index, value *v);

/* Drops inputs from the end, or adds NULL ones. */
bool node_resize_inputs(node *n, int count);

/* Returns NULL for an input that is omitted or past the end. */
static inline value *node_input(const node *n, int index) {
    return index < n->input_count ? n->inputs[index] : NULL;
}

/* The operator that the user knows the node by. */
static inline const char *node_origin_type(const node *n) {
    return n->origin_type ? n->origin_type : n->op_type;
}

/* Which input of its reader the use is. */
static inline int use_index(const use *entry) {
    return (int)(entry - entry->reader->uses);
}

/* Returns NULL if the node has no such attribute. */
attribute *node_attribute(const node *n, const char *name);

/* Adds or replaces an attribute, and borrows what `setting` points to. */
bool node_set_attribute(node *n, attribute setting);
void node_remove_attribute(node *n, const char *name);

/* The node's subgraph number `index`, in the order of its attributes; NULL past the end. */
graph *node_subgraph(const node *n, int index);

/* Makes every reader of `from` read `to`. */
void value_replace(value *from, value *to);

/* Returns the value's reader if it has exactly one use. Returns NULL if it has any other number of
 * uses, or is an output of the graph. */
node *value_only_reader(const value *v);

/* Brings a constant's contents into `facts.data`. */
sard_status value_load(module *unit, value *constant, sard_error *error);

/* Points a constant that is not in memory at its file, if that may be mapped and the elements are
 * aligned there. The contents are then read-only, and last as long as the module. */
sard_status value_map(module *unit, value *constant, sard_error *error);

/* Frees a constant's contents, unless it is small or value_load could not bring them back. */
void value_unload(value *constant);

#endif
