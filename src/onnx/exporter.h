/* What the parts of the ONNX writer share. */
#ifndef ONNX_EXPORTER_H
#define ONNX_EXPORTER_H

#include "graph/graph.h"
#include "onnx/fields.h"
#include "onnx/wire_writer.h"

/* The constants of every graph become initializers of the main one, so that those which several
 * branches share are written once. */
typedef struct initializer {
    const char *name;
    value *constant;
    struct initializer *next;
} initializer;

typedef struct exporter {
    module *unit;
    arena scratch;
    sard_error *error;
    text header;                   /* the ModelProto's fields before its graph */
    text out;                      /* the main graph, without its initializers */
    table value_names, node_names; /* from each name in use to the last number appended to it */
    table constants;               /* from the address of the contents to the initializer's name */
    initializer *initializers, **last_initializer;
} exporter;

/* export_graphs.c: fills `out` and `initializers`. */
sard_status write_main_graph(exporter *ex, value *const *defaults);

/* export_opsets.c: writes the ModelProto's IR version and opset imports. */
sard_status write_versions(exporter *ex, text *out);

/* export_values.c: these write a TensorProto's type and shape, and its loaded contents. */
void write_tensor_header(text *out, const tensor *contents);
void write_tensor_contents(text *out, const tensor *contents);

/* The value of any attribute but a graph. */
void write_attribute_value(text *out, const attribute *given);

/* ValueInfoProto, as field `number`. `facts` fill in what the port does not declare. */
void write_port(text *out, uint32_t number, const sard_port *port, const tensor *facts);
void write_value_info(text *out, uint32_t number, const char *name, const tensor *facts);

#endif
