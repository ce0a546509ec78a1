/* TensorProto, AttributeProto and TypeProto. */
#include "onnx/exporter.h"

#include <string.h>

void write_tensor_header(text *out, const tensor *contents) {
    for (int axis = 0; axis < contents->rank; axis++)
        wire_put_integer(out, TENSOR_DIMS, contents->shape[axis]);
    wire_put_integer(out, TENSOR_TYPE, contents->type);
}

static void write_strings(text *out, uint32_t number, const sard_string *items, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        wire_put_string(out, number, items[i]);
}

void write_tensor_contents(text *out, const tensor *contents) {
    if (contents->type == SARD_STRING)
        write_strings(out, TENSOR_STRINGS, contents->data, tensor_count(contents));
    else
        wire_put_bytes(out, TENSOR_RAW, contents->data, tensor_bytes(contents));
}

/* `names` may be NULL. A size that is negative, as a symbol is, may vary. */
static void write_tensor_type(text *out, sard_type type, int rank, const int64_t *sizes,
                              const char *const *names) {
    size_t start = wire_open(out, DECLARED_TENSOR);
    wire_put_integer(out, DECLARED_ELEMENT, type);
    if (rank >= 0) {
        size_t shape = wire_open(out, DECLARED_SHAPE);
        for (int axis = 0; axis < rank; axis++) {
            size_t item = wire_open(out, DECLARED_AXIS);
            if (sizes[axis] >= 0)
                wire_put_integer(out, DECLARED_AXIS_SIZE, sizes[axis]);
            else if (names && names[axis])
                wire_put_text(out, DECLARED_AXIS_NAME, names[axis]);
            wire_close(out, item);
        }
        wire_close(out, shape);
    }
    wire_close(out, start);
}

static void write_facts_type(text *out, const tensor *facts) {
    if (facts->kind == SARD_KIND_TENSOR) {
        write_tensor_type(out, facts->type, facts->rank, facts->shape, NULL);
        return;
    }
    size_t sequence = wire_open(out, DECLARED_SEQUENCE), item = wire_open(out, DECLARED_ELEMENT);
    write_tensor_type(out, facts->type, -1, NULL, NULL);
    wire_close(out, item);
    wire_close(out, sequence);
}

void write_value_info(text *out, uint32_t number, const char *name, const tensor *facts) {
    size_t start = wire_open(out, number);
    wire_put_text(out, VALUE_INFO_NAME, name);
    if (facts->type != SARD_TYPE_UNKNOWN &&
        (facts->kind == SARD_KIND_TENSOR || facts->kind == SARD_KIND_SEQUENCE)) {
        size_t type = wire_open(out, VALUE_INFO_TYPE);
        write_facts_type(out, facts);
        wire_close(out, type);
    }
    wire_close(out, start);
}

static bool skip(const char **cursor, const char *word) {
    bool is_there = strncmp(*cursor, word, strlen(word)) == 0;
    *cursor += is_there ? strlen(word) : 0;
    return is_there;
}

static sard_type skip_map_key(const char **cursor) {
    size_t length = strcspn(*cursor, ",");
    int type = TYPE_COUNT - 1;
    while (type > 0 && !span_equals((span){(const unsigned char *)*cursor, length},
                                    type_onnx_name((sard_type)type)))
        type--;
    *cursor += length + ((*cursor)[length] == ',');
    return (sard_type)type;
}

/* `rest` is what is left of the port's type text. */
static void write_port_type(text *out, const char *rest, const sard_port *port,
                            const tensor *facts) {
    uint32_t form = skip(&rest, "seq(")        ? DECLARED_SEQUENCE
                    : skip(&rest, "optional(") ? DECLARED_OPTIONAL
                    : skip(&rest, "map(")      ? DECLARED_MAP
                                               : DECLARED_TENSOR;
    if (form == DECLARED_TENSOR) {
        sard_type type = port->type != SARD_TYPE_UNKNOWN ? port->type : facts->type;
        if (port->rank < 0 && port->kind == SARD_KIND_TENSOR && facts->kind == SARD_KIND_TENSOR)
            write_tensor_type(out, type, facts->rank, facts->shape, NULL);
        else
            write_tensor_type(out, type, port->rank, port->shape, port->axis_names);
        return;
    }
    size_t outer = wire_open(out, form);
    if (form == DECLARED_MAP)
        wire_put_integer(out, DECLARED_ELEMENT, skip_map_key(&rest));
    size_t inner = wire_open(out, form == DECLARED_MAP ? DECLARED_MAP_VALUE : DECLARED_ELEMENT);
    write_port_type(out, rest, port, facts);
    wire_close(out, inner);
    wire_close(out, outer);
}

void write_port(text *out, uint32_t number, const sard_port *port, const tensor *facts) {
    if (!*port->type_text) {
        write_value_info(out, number, port->name, facts);
        return;
    }
    size_t start = wire_open(out, number);
    wire_put_text(out, VALUE_INFO_NAME, port->name);
    size_t type = wire_open(out, VALUE_INFO_TYPE);
    write_port_type(out, port->type_text, port, facts);
    wire_close(out, type);
    wire_close(out, start);
}

void write_attribute_value(text *out, const attribute *given) {
    size_t start;
    switch (given->kind) {
    case ATTRIBUTE_INT:
        wire_put_integer(out, SETTING_INT, given->integer);
        break;
    case ATTRIBUTE_FLOAT:
        wire_put_float(out, SETTING_FLOAT, given->real);
        break;
    case ATTRIBUTE_STRING:
        write_strings(out, SETTING_STRING, &given->string, 1);
        break;
    case ATTRIBUTE_INTS:
        for (int64_t i = 0; i < given->integers.count; i++)
            wire_put_integer(out, SETTING_INTS, given->integers.items[i]);
        break;
    case ATTRIBUTE_FLOATS:
        for (int64_t i = 0; i < given->reals.count; i++)
            wire_put_float(out, SETTING_FLOATS, given->reals.items[i]);
        break;
    case ATTRIBUTE_STRINGS:
        write_strings(out, SETTING_STRINGS, given->strings.items, given->strings.count);
        break;
    case ATTRIBUTE_TENSOR:
        start = wire_open(out, SETTING_TENSOR);
        write_tensor_header(out, given->contents);
        write_tensor_contents(out, given->contents);
        wire_close(out, start);
        break;
    default:
        start = wire_open(out, SETTING_TYPE);
        write_facts_type(out, given->contents);
        wire_close(out, start);
    }
}
