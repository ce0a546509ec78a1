/* TypeProto and ValueInfoProto: what a file declares about inputs and outputs. */
#include "onnx/importer.h"

static sard_status read_declared_shape(importer *in, span message, sard_port *port) {
    size_t rank = count_fields(in, message, DECLARED_AXIS);
    if (rank > MAX_RANK)
        return fail(in->error, SARD_UNSUPPORTED, "its rank of %zu is past Sard's limit of %d", rank,
                    MAX_RANK);
    int64_t *shape = arena_array(&in->unit->memory, rank, sizeof *shape);
    const char **names = arena_array(&in->unit->memory, rank, sizeof *names);
    if (!shape || !names)
        return fail_memory(in->error);
    port->rank = 0;
    port->shape = shape;
    port->axis_names = names;
    EACH_NUMBERED(field, message, DECLARED_AXIS) {
        wire_field size = wire_find(field.bytes, DECLARED_AXIS_SIZE, &in->is_malformed);
        span name = find_bytes(in, field.bytes, DECLARED_AXIS_NAME);
        int axis = port->rank++;
        shape[axis] = size.number ? max_i64((int64_t)size.integer, -1) : -1;
        if (shape[axis] < 0 && name.size > 0)
            TRY(keep_text(in, name, &names[axis]));
    }
    return SARD_OK;
}

static sard_status read_element_type(importer *in, span message, sard_type *type) {
    int64_t number = find_integer(in, message, DECLARED_ELEMENT);
    if (number != 0 && !type_is_valid(number))
        return fail(in->error, SARD_UNSUPPORTED,
                    "its element type, number %" PRId64 ", is not known", number);
    *type = (sard_type)number;
    return SARD_OK;
}

static sard_status set_type_text(importer *in, sard_port *port, const char *outer, const char *key,
                                 const char *inner) {
    port->type_text =
        arena_format(&in->unit->memory, "%s(%s%s%s)", outer, key, *key ? "," : "", inner);
    return port->type_text ? SARD_OK : fail_memory(in->error);
}

static const char *element_text(sard_type type) {
    return type == SARD_TYPE_UNKNOWN ? "undefined" : type_onnx_name(type);
}

static sard_status read_nested_type(importer *in, span message, sard_port *port, int depth) {
    if (depth > MAX_NESTING)
        return fail(in->error, SARD_UNSUPPORTED,
                    "its type is nested past Sard's limit of %d levels", MAX_NESTING);
    wire_field form = {0};
    EACH_FIELD(field, message)
        if (field.number == DECLARED_TENSOR || field.number == DECLARED_SPARSE_TENSOR ||
            field.number == DECLARED_SEQUENCE || field.number == DECLARED_MAP ||
            field.number == DECLARED_OPTIONAL)
            form = field;
    if (form.number == 0)
        return SARD_OK;
    if (form.number == DECLARED_TENSOR || form.number == DECLARED_SPARSE_TENSOR) {
        TRY(read_element_type(in, form.bytes, &port->type));
        span shape = find_bytes(in, form.bytes, DECLARED_SHAPE);
        if (shape.data)
            TRY(read_declared_shape(in, shape, port));
        return set_type_text(in, port, form.number == DECLARED_TENSOR ? "tensor" : "sparse_tensor",
                             "", element_text(port->type));
    }
    bool is_map = form.number == DECLARED_MAP;
    TRY(read_nested_type(in,
                         find_bytes(in, form.bytes, is_map ? DECLARED_MAP_VALUE : DECLARED_ELEMENT),
                         port, depth + 1));
    port->is_optional = form.number == DECLARED_OPTIONAL;
    if (port->is_optional)
        return set_type_text(in, port, "optional", "", port->type_text);
    port->kind = is_map ? SARD_KIND_MAP : SARD_KIND_SEQUENCE;
    port->rank = -1;
    if (!is_map)
        return set_type_text(in, port, "seq", "", port->type_text);
    sard_type key;
    TRY(read_element_type(in, form.bytes, &key));
    return set_type_text(in, port, "map", element_text(key), port->type_text);
}

sard_status read_type(importer *in, span message, sard_port *port) {
    static const int64_t no_sizes[1];
    static const char *const no_names[1];
    *port = (sard_port){
        .name = port->name, .type_text = "", .rank = -1, .shape = no_sizes, .axis_names = no_names};
    return read_nested_type(in, message, port, 0);
}

sard_status read_port(importer *in, span value_info, sard_port *port) {
    TRY(keep_text(in, find_bytes(in, value_info, VALUE_INFO_NAME), &port->name));
    sard_status status = read_type(in, find_bytes(in, value_info, VALUE_INFO_TYPE), port);
    if (status != SARD_OK)
        error_prefix(in->error, "the value '%.200s'", port->name);
    return status;
}

tensor declared_facts(const sard_port *port) {
    tensor facts = {.kind = port->kind, .type = port->type};
    tensor_set_shape(&facts, port->rank, port->shape);
    return facts;
}

static int64_t nominal_size(int axis, int rank) {
    return axis == 0 ? 1 : rank == 4 ? 224 : 128;
}

sard_status facts_of_input(module *unit, const sard_port *port, tensor *facts, sard_error *error) {
    if (port->type == SARD_TYPE_UNKNOWN)
        return fail(error, SARD_INVALID_MODEL, "the input '%.200s' declares no element type",
                    port->name);
    *facts = declared_facts(port);
    if (port->is_optional)
        facts->rank = -1;
    if (facts->rank < 0)
        return SARD_OK;
    int64_t least[MAX_RANK];
    bool is_static = true;
    for (int axis = 0; axis < facts->rank; axis++) {
        least[axis] = facts->shape[axis] < 0 ? 1 : facts->shape[axis];
        if (facts->shape[axis] < 0) {
            facts->shape[axis] = dim_symbol(&unit->dims, nominal_size(axis, facts->rank));
            is_static = false;
        }
    }
    sard_status status = shape_check(facts->rank, least, SARD_UNSUPPORTED, error);
    if (status != SARD_OK)
        error_prefix(error, "the input '%.200s'", port->name);
    else if (is_static)
        tensor_set_dense_strides(facts);
    return status;
}
