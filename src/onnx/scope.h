/* Names while a graph is read: where they are defined, and how a subgraph captures them. */
#ifndef ONNX_SCOPE_H
#define ONNX_SCOPE_H

#include "onnx/importer.h"

/* The values that a node's subgraphs take from around them, in the order of first use. */
typedef struct capture_list {
    struct capture *first, *last;
    table known;
    int count;
} capture_list;

/* A graph that is being read. */
typedef struct frame {
    graph *body;
    struct frame *outer;
    capture_list *captures; /* shared with the node's other subgraphs */
    table stand_ins;        /* a value of `outer`: the input that stands for it here */
} frame;

typedef struct function {
    span message, name;
    table opsets, defaults;
} function;

/* One call of a function that is being inlined. */
typedef struct invocation {
    const function *callee;
    const char *name;
    table arguments; /* attribute name: setting */
} invocation;

/* The names of a graph, or of a function's body, whose nodes go to the frame of the call. */
typedef struct scope {
    frame *frame;
    const struct scope *outer;
    const invocation *call; /* NULL outside functions */
    table names;
} scope;

/* An AttributeProto with references followed, and the scope that a graph in it sees. */
typedef struct setting {
    span message; /* absent when it refers to an attribute that the call does not give */
    const scope *written_in;
} setting;

/* The fields of a NodeProto that occur once, and how often the others do. */
typedef struct node_header {
    span message, name, op_type, domain, overload, first_output;
    size_t input_count, output_count, named_output_count, attribute_count;
} node_header;

/* scope.c. `v` is NULL for a function's input that the call leaves out. */
sard_status scope_define(importer *in, scope *names, span name, value *v);

/* The value in the scope's own graph, captured if need be. NULL for the empty name. */
sard_status scope_find(importer *in, const scope *names, span name, value **result);

/* Appends the captures to the inputs of the node, and of the subgraph of a frame. */
sard_status capture_in_node(importer *in, const capture_list *captures, node *n);
sard_status capture_in_subgraph(importer *in, frame *inner);

/* These count values and levels of nesting, and fail past the limits. */
sard_status count_values(importer *in, size_t count);
sard_status nest_deeper(importer *in);

/* nodes.c: adds the nodes in field `number` of a graph or function before the node `before`. */
sard_status read_nodes(importer *in, scope *names, span message, uint32_t number, node *before);

/* graphs.c */
sard_status read_subgraph(importer *in, setting source, frame *inner);

/* functions.c: `*result` is NULL unless the node calls a function. */
sard_status find_function(importer *in, const node_header *header, const function **result);
sard_status follow_reference(importer *in, const scope *names, span message, setting *result);
sard_status count_inlined(importer *in, size_t items, size_t bytes);

/* Puts the body before `call`, which then only passes on its inputs: the function's results. */
sard_status inline_call(importer *in, const scope *names, const node_header *header,
                        const function *callee, node *call);

/* Removes the nodes that inline_call left, from a sorted graph. */
void remove_inlined_calls(graph *g);

#endif
