/* What the parts of the ONNX reader share. */
#ifndef ONNX_IMPORTER_H
#define ONNX_IMPORTER_H

#include "base/checked.h"
#include "onnx/fields.h"
#include "onnx/import.h"
#include "onnx/wire.h"

typedef struct importer {
    module *unit;
    const sard_source *source;
    const import_options *options;
    file *model_file;
    const unsigned char *model_bytes; /* see outline.h */
    arena scratch;                    /* lasts until the import ends */
    sard_error *error;
    bool is_malformed; /* reported in place of any other failure, which it may have caused */

    table opsets;         /* domain: opset_import */
    table functions;      /* domain, name and overload: function */
    table data_locations; /* location: data_location */
    table data_paths;     /* real path: data_file */
    table replaced;       /* name: a constant that the caller has replaced */
    int open_data_files;

    value **defaults;
    int depth;
    size_t node_count, value_count, inlined_items, inlined_bytes, densified_bytes;
    size_t external_bytes, data_file_bytes;
} importer;

#define EACH_FIELD(field, message) FOR_EACH_FIELD(field, message, &in->is_malformed)

/* Visits only the fields that have the number `wanted`. */
#define EACH_NUMBERED(field, message, wanted)                                                      \
    EACH_FIELD(field, message)                                                                     \
        if (field.number == (wanted))

/* The two arguments with which "%.*s" prints at most 200 bytes of a span. */
#define SPAN_TEXT(bytes)                                                                           \
    (int)min_i64((int64_t)(bytes).size, 200), (bytes).data ? (const char *)(bytes).data : ""

static inline span find_bytes(importer *in, span message, uint32_t number) {
    return wire_find(message, number, &in->is_malformed).bytes;
}

static inline int64_t find_integer(importer *in, span message, uint32_t number) {
    return (int64_t)wire_find(message, number, &in->is_malformed).integer;
}

static inline size_t count_fields(importer *in, span message, uint32_t number) {
    return wire_count(message, number, &in->is_malformed);
}

/* A terminated copy that lasts as long as the module. */
static inline sard_status keep_text(importer *in, span bytes, const char **result) {
    *result = arena_text(&in->unit->memory, (const char *)bytes.data, bytes.size);
    return *result ? SARD_OK : fail_memory(in->error);
}

static inline span plain_domain(span domain) {
    return span_equals(domain, "ai.onnx") ? (span){domain.data, 0} : domain;
}

/* identify.c: says what a file is, given that it is not a whole ModelProto. */
sard_status refuse_file(const importer *in, span contents);

/* import.c: reads the opset imports in field `number` into a table and an array. */
sard_status read_opsets(importer *in, span message, uint32_t number, table *by_domain,
                        opset_import **list, size_t *count);

/* tensors.c. The caller releases `contents`, also after a failure. Where `stored` is not NULL, a
 * large tensor may be left there in place of being loaded. */
sard_status read_tensor(importer *in, span message, tensor *contents, file_range *stored);
sard_status read_sparse_tensor(importer *in, span message, tensor *contents);

/* Reads only the type and the shape. */
sard_status read_tensor_header(importer *in, span message, tensor *contents);

/* Copies every field `number` into `strings`, with their bytes in the module's arena. */
sard_status read_strings(importer *in, span message, uint32_t number, sard_string *strings);

/* Adds a TensorProto or SparseTensorProto to a graph. */
sard_status read_constant(importer *in, span message, bool is_sparse, graph *g, const char *name,
                          value **result);

/* external.c: finds the `size` bytes of a tensor with external data. If `*borrowed` is then not
 * NULL, it is the range's file, which the caller must read at once and close. */
sard_status locate_external(importer *in, span message, size_t size, file_range *range,
                            file **borrowed);

/* overrides.c: read_constant for an initializer. The contents of one that the caller replaces are
 * not read. */
sard_status read_initializer(importer *in, span message, bool is_sparse, graph *g, const char *name,
                             value **result);

/* Puts the caller's initializer of that name, if there is one, in place of the contents. */
sard_status replace_constant(importer *in, value *constant);

/* Fails if the model lacks an external initializer that the caller has given. */
sard_status check_replaced(const importer *in);

/* Gives an input, fresh from read_port, the sizes that the caller has fixed. */
sard_status fix_axes(importer *in, span value_info, sard_port *port);

/* types.c: reads a TypeProto into all of a port but its name. */
sard_status read_type(importer *in, span message, sard_port *port);
sard_status read_port(importer *in, span value_info, sard_port *port);

/* The kind, type and sizes as they are declared, with -1 for what is not. */
tensor declared_facts(const sard_port *port);

/* attributes.c: returns the number of the field that holds an AttributeProto's value, or 0 for a
 * kind that no operator has. */
uint32_t attribute_field(importer *in, span message);

/* Reads the value of any attribute but a graph. */
sard_status read_attribute(importer *in, span message, uint32_t field, attribute *result);

/* The constant that a Constant node with this attribute stands for. */
sard_status read_constant_attribute(importer *in, span message, graph *g, const char *name,
                                    value **result);

/* functions.c */
sard_status read_functions(importer *in, span model);

/* graphs.c: fills the module's main graph and ports. */
sard_status read_main_graph(importer *in, span message);

#endif
