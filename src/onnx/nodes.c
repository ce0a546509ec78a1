/* NodeProto. A list of nodes is read twice, so that its order does not matter: first to define
 * every name, then to connect the inputs and read the attributes. */
#include "onnx/scope.h"

#include <string.h>

static node_header read_header(importer *in, span message) {
    node_header header = {.message = message};
    EACH_FIELD(field, message) {
        header.input_count += field.number == NODE_INPUT;
        header.output_count += field.number == NODE_OUTPUT;
        header.attribute_count += field.number == NODE_ATTRIBUTE;
        if (field.number == NODE_OUTPUT && field.bytes.size > 0) {
            header.named_output_count = header.output_count;
            if (header.first_output.size == 0)
                header.first_output = field.bytes;
        } else if (field.number == NODE_NAME) {
            header.name = field.bytes;
        } else if (field.number == NODE_OP_TYPE) {
            header.op_type = field.bytes;
        } else if (field.number == NODE_DOMAIN) {
            header.domain = plain_domain(field.bytes);
        } else if (field.number == NODE_OVERLOAD) {
            header.overload = field.bytes;
        }
    }
    return header;
}

static bool is_standard(const node_header *header, const char *op_type) {
    return header->domain.size == 0 && span_equals(header->op_type, op_type);
}

static sard_status blame(importer *in, const node *n, sard_status status) {
    if (status != SARD_OK)
        error_prefix(in->error, "%.200s '%.200s'", n->op_type, n->name);
    return status;
}

static sard_status check_limits(importer *in, const scope *names, const node_header *header) {
    if (++in->node_count > MAX_NODES)
        return fail(in->error, SARD_UNSUPPORTED, "the model is past Sard's limit of %d nodes",
                    MAX_NODES);
    if (header->attribute_count > MAX_ATTRIBUTES || header->input_count > MAX_VALUES)
        return fail(in->error, SARD_UNSUPPORTED,
                    "a %.*s node is past Sard's limit of %d attributes or %d inputs",
                    SPAN_TEXT(header->op_type), MAX_ATTRIBUTES, MAX_VALUES);
    if (names->call)
        TRY(count_inlined(in, 1 + header->input_count + header->output_count, 0));
    return count_values(in, header->output_count);
}

static sard_status declare_constant(importer *in, scope *names, const node_header *header) {
    const char *name;
    TRY(keep_text(in, header->first_output, &name));
    span message = {0};
    int count = 0;
    EACH_NUMBERED(field, header->message, NODE_ATTRIBUTE) {
        setting given;
        TRY(follow_reference(in, names, field.bytes, &given));
        span key = find_bytes(in, field.bytes, SETTING_NAME);
        bool is_value = span_equals(key, "sparse_value") ||
                        (key.size >= 5 && memcmp(key.data, "value", 5) == 0);
        if (is_value && given.message.data) {
            message = given.message;
            count++;
        }
    }
    if (count != 1 || header->input_count != 0 || header->output_count != 1)
        return fail(in->error, SARD_INVALID_MODEL,
                    "Constant '%.200s': it must have one value attribute, no inputs and one output",
                    name);
    value *constant;
    TRY(read_constant_attribute(in, message, names->frame->body, name, &constant));
    if (!names->call)
        TRY(replace_constant(in, constant));
    return scope_define(in, names, header->first_output, constant);
}

static sard_status find_opset(importer *in, const scope *names, span domain, node *n) {
    const opset_import *entry =
        names->call ? table_find(&names->call->callee->opsets, domain.data, domain.size) : NULL;
    if (!entry)
        entry = table_find(&in->opsets, domain.data, domain.size);
    if (entry) {
        n->opset = (int)entry->version;
        n->domain = entry->domain;
        return SARD_OK;
    }
    if (domain.size == 0 && in->unit->ir_version >= 3)
        return fail(in->error, SARD_INVALID_MODEL, "the model imports no opset of ai.onnx");
    n->opset = 1;
    return keep_text(in, domain, &n->domain);
}

static sard_status name_node(importer *in, const scope *names, const node_header *header,
                             const char **name) {
    span own = header->name.size           ? header->name
               : header->first_output.size ? header->first_output
                                           : header->op_type;
    if (names->call)
        *name = arena_format(&in->unit->memory, "%.100s/%.*s", names->call->name, SPAN_TEXT(own));
    else
        *name = arena_text(&in->unit->memory, (const char *)own.data, own.size);
    if (*name && !**name)
        *name = "unnamed";
    return *name ? SARD_OK : fail_memory(in->error);
}

/* Outputs that are left out at the end are dropped, except where their number has a meaning. */
static int count_outputs(const node_header *header) {
    bool all_count = is_standard(header, "Split") || is_standard(header, "If") ||
                     is_standard(header, "Loop") || is_standard(header, "Scan") ||
                     is_standard(header, "SequenceMap");
    return (int)(all_count ? header->output_count : header->named_output_count);
}

static sard_status declare_node(importer *in, scope *names, const node_header *header, node *before,
                                node **result) {
    const char *name;
    TRY(name_node(in, names, header, &name));
    if (header->op_type.size == 0)
        return fail(in->error, SARD_INVALID_MODEL, "the node '%.200s' names no operator", name);
    node *n = graph_add_node(names->frame->body, before, name, (int)header->input_count,
                             count_outputs(header));
    if (!(*result = n))
        return fail_memory(in->error);
    TRY(keep_text(in, header->op_type, &n->op_type));
    TRY(blame(in, n, find_opset(in, names, header->domain, n)));
    int index = 0;
    EACH_NUMBERED(field, header->message, NODE_OUTPUT) {
        if (index == n->output_count)
            continue;
        value *output = n->outputs[index++];
        TRY(keep_text(in, field.bytes, &output->name));
        TRY(blame(in, n, scope_define(in, names, field.bytes, output)));
    }
    return SARD_OK;
}

/* A node's subgraphs, while they are read. */
typedef struct subgraph {
    frame inner;
    struct subgraph *next;
} subgraph;

static sard_status read_attributes(importer *in, const scope *names, const node_header *header,
                                   node *n) {
    capture_list captures = {.known.memory = &in->scratch};
    subgraph *subgraphs = NULL;
    n->attributes = arena_array(&in->unit->memory, header->attribute_count, sizeof *n->attributes);
    if (!n->attributes)
        return fail_memory(in->error);
    EACH_NUMBERED(field, header->message, NODE_ATTRIBUTE) {
        setting given;
        TRY(follow_reference(in, names, field.bytes, &given));
        uint32_t holder = given.message.data ? attribute_field(in, given.message) : 0;
        if (holder == 0)
            continue;
        attribute *next = &n->attributes[n->attribute_count];
        TRY(keep_text(in, find_bytes(in, field.bytes, SETTING_NAME), &next->name));
        if (node_attribute(n, next->name))
            return blame(in, n,
                         fail(in->error, SARD_INVALID_MODEL, "it has the attribute '%.200s' twice",
                              next->name));
        if (holder == SETTING_GRAPH) {
            subgraph fresh = {{.outer = names->frame,
                               .captures = &captures,
                               .stand_ins = {.memory = &in->scratch}},
                              subgraphs};
            if (!(subgraphs = arena_copy(&in->scratch, &fresh, sizeof fresh)))
                return fail_memory(in->error);
            TRY(read_subgraph(in, given, &subgraphs->inner));
            next->kind = ATTRIBUTE_GRAPH;
            next->graph = subgraphs->inner.body;
        } else {
            TRY(blame(in, n, read_attribute(in, given.message, holder, next)));
        }
        n->attribute_count++;
    }
    for (; subgraphs; subgraphs = subgraphs->next)
        TRY(capture_in_subgraph(in, &subgraphs->inner));
    return capture_in_node(in, &captures, n);
}

static sard_status connect_node(importer *in, const scope *names, const node_header *header,
                                node *n) {
    int index = 0;
    EACH_NUMBERED(field, header->message, NODE_INPUT) {
        value *input;
        TRY(blame(in, n, scope_find(in, names, field.bytes, &input)));
        node_set_input(n, index++, input);
    }
    const function *callee;
    TRY(find_function(in, header, &callee));
    return callee ? inline_call(in, names, header, callee, n)
                  : read_attributes(in, names, header, n);
}

sard_status read_nodes(importer *in, scope *names, span message, uint32_t number, node *before) {
    node *first = NULL;
    EACH_NUMBERED(field, message, number) {
        node_header header = read_header(in, field.bytes);
        node *n = NULL;
        TRY(check_limits(in, names, &header));
        if (is_standard(&header, "Constant"))
            TRY(declare_constant(in, names, &header));
        else
            TRY(declare_node(in, names, &header, before, &n));
        first = first ? first : n;
    }
    /* A call's body goes before the call, so the next node stays the file's next. */
    node *n = first;
    EACH_NUMBERED(field, message, number) {
        node_header header = read_header(in, field.bytes);
        if (is_standard(&header, "Constant"))
            continue;
        TRY(connect_node(in, names, &header, n));
        n = n->next;
    }
    return SARD_OK;
}
