#include "server/core/signature.h"

#include "frontend/failure.h"
#include "frontend/json_document.h"
#include "server/core/tensors.h"

#include <stdlib.h>
#include <string.h>

#define CONTRADICTION(error, ...) fail(error, SARD_INVALID_FILE, __VA_ARGS__)

/* A sequence or map travels as a list of JSON texts. */
static const char *port_datatype(const sard_port *port) {
    const char *name = port->kind == SARD_KIND_TENSOR ? datatype_name(port->type) : "BYTES";
    return name ? name : sard_type_name(port->type);
}

typedef struct config_type {
    char text[32];
} config_type;

static config_type config_type_of(const sard_port *port) {
    const char *name = port_datatype(port);
    config_type type;
    snprintf(type.text, sizeof type.text, "TYPE_%s", strcmp(name, "BYTES") == 0 ? "STRING" : name);
    return type;
}

static dimensions_text text_of(const tensor_shape *shape) {
    return shape_format(shape->rank, shape->sizes);
}

/* Whether one tensor could have both shapes. */
static bool shapes_agree(const tensor_shape *a, const tensor_shape *b) {
    bool agree = a->rank == b->rank;
    for (int axis = 0; agree && axis < a->rank; axis++)
        agree = a->sizes[axis] == b->sizes[axis] || a->sizes[axis] < 0 || b->sizes[axis] < 0;
    return agree;
}

static served_port undeclared(const sard_port *port, size_t index) {
    served_port served = {.port = port, .index = index, .shape = {.rank = 1, .sizes = {-1}}};
    if (port->kind == SARD_KIND_TENSOR && port->rank >= 0) {
        served.shape.rank = port->rank;
        for (int axis = 0; axis < port->rank; axis++)
            served.shape.sizes[axis] = port->shape[axis];
    }
    return served;
}

/* Reading config.pbtxt's declarations */

static sard_status read_sizes(const json_t *sizes, bool has_batch, tensor_shape *shape,
                              sard_error *error) {
    *shape = (tensor_shape){.rank = has_batch, .sizes = {-1}};
    for (size_t i = 0; i < json_array_size(sizes); i++) {
        json_int_t size = json_integer_value(json_array_get(sizes, i));
        TRY(shape_append(shape, size == -1 ? 0 : size, error));
        shape->sizes[shape->rank - 1] = size;
    }
    return SARD_OK;
}

/* The sizes that vary correspond in order, so the others must make the same number of elements. */
static bool can_reshape(const tensor_shape *from, const tensor_shape *to) {
    double elements[2] = {1, 1};
    int open_count[2] = {0, 0};
    for (int side = 0; side < 2; side++) {
        const tensor_shape *shape = side ? to : from;
        for (int axis = 0; axis < shape->rank; axis++) {
            open_count[side] += shape->sizes[axis] < 0;
            elements[side] *= shape->sizes[axis] < 0 ? 1 : (double)shape->sizes[axis];
        }
    }
    return open_count[0] == open_count[1] && elements[0] == elements[1] && elements[0] < 0x1p53;
}

static sard_status read_shapes(served_port *served, bool has_batch, sard_error *error) {
    const json_t *reshape = json_object_get(served->declaration, "reshape");
    tensor_shape own = served->shape;
    TRY(read_sizes(json_object_get(served->declaration, "dims"), has_batch, &served->shape, error));
    served->model_shape = served->shape;
    /* Triton has no scalars, so their dims are [1]. */
    bool is_scalar = served->port->rank == 0 && served->shape.rank == 1 && !has_batch;
    served->is_reshaped = reshape || is_scalar;
    if (served->is_reshaped)
        TRY(read_sizes(json_object_get(reshape, "shape"), has_batch, &served->model_shape, error));
    if (served->is_reshaped && !can_reshape(&served->shape, &served->model_shape))
        return CONTRADICTION(error, "%s cannot be reshaped to %s", text_of(&served->shape).text,
                             text_of(&served->model_shape).text);
    if (served->port->rank >= 0 && !shapes_agree(&own, &served->model_shape))
        return CONTRADICTION(error, "it has the shape %s%s, but the model's is %s",
                             text_of(&served->model_shape).text,
                             has_batch ? " with the axis that max_batch_size adds" : "",
                             text_of(&own).text);
    return SARD_OK;
}

static sard_status read_declaration(served_port *served, bool has_batch, sard_error *error) {
    const char *type = member_text(served->declaration, "data_type");
    config_type expected = config_type_of(served->port);
    if (*type && strcmp(type, expected.text) != 0)
        return CONTRADICTION(error, "its data_type is %s, but the model's is %s", type,
                             expected.text);
    bool has_shape = json_object_get(served->declaration, "dims") != NULL;
    if (has_shape && served->port->kind == SARD_KIND_TENSOR)
        return read_shapes(served, has_batch, error);
    if (json_object_get(served->declaration, "reshape"))
        return CONTRADICTION(error, "reshape needs a tensor with dims, the shape that clients use");
    return SARD_OK;
}

static const sard_port *port_at(const sard_model *model, bool are_inputs, size_t index) {
    return are_inputs ? sard_model_input(model, index) : sard_model_output(model, index);
}

static sard_status add_declared(const signature *self, served_ports *ports, bool are_inputs,
                                json_t *declaration, sard_error *error) {
    const char *name = member_text(declaration, "name"), *role = are_inputs ? "input" : "output";
    size_t index = 0;
    TRY(are_inputs ? sard_model_find_input(self->model, name, &index, error)
                   : sard_model_find_output(self->model, name, &index, error));
    if (signature_find(ports, index))
        return CONTRADICTION(error, "%s '%s' is listed twice", role, name);
    served_port *served = &ports->items[ports->count++];
    *served = undeclared(port_at(self->model, are_inputs, index), index);
    served->declaration = declaration;
    sard_status status = read_declaration(served, self->declares_batch, error);
    if (status != SARD_OK)
        error_prefix(error, "%s '%s'", role, name);
    return status;
}

/* A list of outputs hides the others. The model needs its inputs, whether they are listed or not.
 */
static sard_status list_ports(signature *self, bool are_inputs, sard_error *error) {
    served_ports *ports = are_inputs ? &self->inputs : &self->outputs;
    const json_t *declared = json_object_get(self->config, are_inputs ? "input" : "output");
    size_t count = (are_inputs ? sard_model_input_count : sard_model_output_count)(self->model);
    if (!(ports->items = calloc(count + 1, sizeof *ports->items)))
        return OUT_OF_MEMORY(error);
    for (size_t i = 0; i < json_array_size(declared); i++)
        TRY(add_declared(self, ports, are_inputs, json_array_get(declared, i), error));
    for (size_t i = 0; i < count && (are_inputs || !declared); i++) {
        const sard_port *port = port_at(self->model, are_inputs, i);
        if (!port->has_default && !(declared && signature_find(ports, i)))
            ports->items[ports->count++] = undeclared(port, i);
    }
    return SARD_OK;
}

static bool all_have_rows(const served_ports *ports) {
    bool have_rows = true;
    for (const served_port *p = ports->items; p < ports->items + ports->count; p++)
        have_rows &= !p->declaration && p->shape.rank > 0 && p->shape.sizes[0] < 0;
    return have_rows;
}

sard_status signature_create(signature *result, const char *name, const char *version,
                             const sard_model *model, json_t *config, sard_error *error) {
    const json_t *max_batch = json_object_get(config, "max_batch_size");
    *result = (signature){.name = strdup(name),
                          .version = strdup(version),
                          .model = model,
                          .config = json_incref(config),
                          .declares_batch = json_integer_value(max_batch) > 0};
    if (!result->name || !result->version)
        return OUT_OF_MEMORY(error);
    sard_status status = list_ports(result, true, error);
    if (status == SARD_OK)
        status = list_ports(result, false, error);
    if (status != SARD_OK && config)
        error_prefix(error, "config.pbtxt");
    TRY(status);
    result->has_batch_axis =
        max_batch ? result->declares_batch
                  : all_have_rows(&result->inputs) && all_have_rows(&result->outputs);
    return SARD_OK;
}

void signature_clear(signature *ports) {
    free(ports->name);
    free(ports->version);
    free(ports->inputs.items);
    free(ports->outputs.items);
    json_decref(ports->config);
}

/* Using them */

const served_port *signature_find(const served_ports *ports, size_t index) {
    for (size_t i = 0; i < ports->count; i++)
        if (ports->items[i].index == index)
            return &ports->items[i];
    return NULL;
}

sard_status signature_adapt(const served_port *port, bool is_input, sard_tensor **tensor,
                            sard_error *error) {
    bool is_checked = is_input && json_object_get(port->declaration, "dims");
    if (!(is_checked || port->is_reshaped) || sard_tensor_kind(*tensor) != SARD_KIND_TENSOR)
        return SARD_OK;
    const tensor_shape *from = is_input ? &port->shape : &port->model_shape;
    tensor_shape given = shape_of(*tensor), to = is_input ? port->model_shape : port->shape;
    if (!shapes_agree(&given, from))
        return fail(error, SARD_INVALID_ARGUMENT,
                    "%s '%s' has the shape %s, but config.pbtxt says %s",
                    is_input ? "input" : "output", port->port->name, text_of(&given).text,
                    text_of(from).text);
    if (!port->is_reshaped)
        return SARD_OK;
    for (int axis = 0, source = 0; axis < to.rank; axis++) {
        while (to.sizes[axis] < 0 && from->sizes[source] >= 0)
            source++;
        if (to.sizes[axis] < 0)
            to.sizes[axis] = given.sizes[source++];
    }
    sard_tensor *reshaped = NULL;
    TRY(sard_tensor_create(sard_tensor_type(*tensor), to.rank, to.sizes, sard_tensor_data(*tensor),
                           &reshaped, error));
    sard_tensor_release(*tensor);
    *tensor = reshaped;
    return SARD_OK;
}

static json_t *sizes_from(const tensor_shape *shape, int first) {
    json_t *sizes = json_array();
    for (int axis = first; axis < shape->rank; axis++)
        json_array_append_new(sizes, json_integer(shape->sizes[axis]));
    return sizes;
}

json_t *signature_metadata(const served_ports *ports) {
    json_t *list = json_array();
    for (const served_port *p = ports->items; p < ports->items + ports->count; p++)
        json_array_append_new(list, json_pack("{so ss so}", "name", document_text(p->port->name),
                                              "datatype", port_datatype(p->port), "shape",
                                              sizes_from(&p->shape, 0)));
    return list;
}

json_t *signature_config(const served_ports *ports, bool are_inputs, bool is_batched) {
    json_t *list = json_array();
    for (const served_port *p = ports->items; p < ports->items + ports->count; p++) {
        bool is_ranked = p->port->kind == SARD_KIND_TENSOR && p->port->rank >= 0;
        json_t *entry = json_pack("{so ss so}", "name", document_text(p->port->name), "data_type",
                                  config_type_of(p->port).text, "dims",
                                  sizes_from(&p->shape, is_batched && is_ranked));
        if (are_inputs)
            json_object_set_new(entry, "format", json_string("FORMAT_NONE"));
        json_object_update(entry, p->declaration);
        json_array_append_new(list, entry);
    }
    return list;
}
