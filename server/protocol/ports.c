/* Describes a model's inputs and outputs in the protocol's terms. */
#include "server/protocol/protocol.h"

#include "frontend/json_document.h"

#include <string.h>

const char *protocol_type_name(sard_type type) {
    static const char *const names[] = {
        [SARD_BOOL] = "BOOL",     [SARD_UINT8] = "UINT8",   [SARD_UINT16] = "UINT16",
        [SARD_UINT32] = "UINT32", [SARD_UINT64] = "UINT64", [SARD_INT8] = "INT8",
        [SARD_INT16] = "INT16",   [SARD_INT32] = "INT32",   [SARD_INT64] = "INT64",
        [SARD_FLOAT16] = "FP16",  [SARD_FLOAT32] = "FP32",  [SARD_FLOAT64] = "FP64",
        [SARD_BFLOAT16] = "BF16", [SARD_STRING] = "BYTES",
    };
    return (size_t)type < COUNT_OF(names) ? names[type] : NULL;
}

static const sard_port *port_at(const sard_model *model, bool are_inputs, size_t index) {
    return are_inputs ? sard_model_input(model, index) : sard_model_output(model, index);
}

/* A sequence or map travels as a list of JSON texts. */
static const char *port_type(const sard_port *port) {
    const char *name = port->kind == SARD_KIND_TENSOR ? protocol_type_name(port->type) : "BYTES";
    return name ? name : sard_type_name(port->type);
}

static json_t *port_sizes(const sard_port *port, int first) {
    if (port->kind != SARD_KIND_TENSOR || port->rank < 0)
        return json_pack("[i]", -1);
    json_t *sizes = json_array();
    for (int axis = first; axis < port->rank; axis++)
        json_array_append_new(sizes, json_integer(port->shape[axis]));
    return sizes;
}

json_t *protocol_ports(const sard_model *model, bool are_inputs) {
    json_t *list = json_array();
    const sard_port *port;
    for (size_t i = 0; (port = port_at(model, are_inputs, i)) && !port->has_default; i++)
        json_array_append_new(list,
                              json_pack("{so ss so}", "name", document_text(port->name), "datatype",
                                        port_type(port), "shape", port_sizes(port, 0)));
    return list;
}

json_t *protocol_config_ports(const sard_model *model, bool are_inputs, bool is_batched) {
    json_t *list = json_array();
    const sard_port *port;
    for (size_t i = 0; (port = port_at(model, are_inputs, i)) && !port->has_default; i++) {
        const char *type = strcmp(port_type(port), "BYTES") == 0 ? "STRING" : port_type(port);
        json_t *entry = json_pack("{so ss+ so}", "name", document_text(port->name), "data_type",
                                  "TYPE_", type, "dims", port_sizes(port, is_batched));
        if (are_inputs)
            json_object_set_new(entry, "format", json_string("FORMAT_NONE"));
        json_array_append_new(list, entry);
    }
    return list;
}
