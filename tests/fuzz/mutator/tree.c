#include "mutator/mutator.h"
#include "onnx/wire_writer.h"

#include <string.h>

static message_kind kind_within(message_kind outer, uint32_t number) {
    static const struct {
        message_kind outer;
        uint32_t number;
        message_kind inner;
    } schema[] = {
        {A_MODEL, MODEL_GRAPH, A_GRAPH},
        {A_MODEL, MODEL_OPSET, AN_OPSET},
        {A_MODEL, MODEL_FUNCTION, A_FUNCTION},
        {A_FUNCTION, FUNCTION_NODE, A_NODE},
        {A_FUNCTION, FUNCTION_OPSET, AN_OPSET},
        {A_GRAPH, GRAPH_NODE, A_NODE},
        {A_GRAPH, GRAPH_INITIALIZER, A_TENSOR},
        {A_GRAPH, GRAPH_INPUT, A_PORT},
        {A_GRAPH, GRAPH_OUTPUT, A_PORT},
        {A_GRAPH, GRAPH_SPARSE_INITIALIZER, A_SPARSE_TENSOR},
        {A_NODE, NODE_ATTRIBUTE, A_SETTING},
        {A_SETTING, SETTING_TENSOR, A_TENSOR},
        {A_SETTING, SETTING_GRAPH, A_GRAPH},
        {A_SPARSE_TENSOR, SPARSE_VALUES, A_TENSOR},
        {A_SPARSE_TENSOR, SPARSE_INDICES, A_TENSOR},
        {A_PORT, VALUE_INFO_TYPE, A_TYPE},
        {A_TYPE, DECLARED_TENSOR, A_TENSOR_TYPE},
        {A_TYPE, DECLARED_SEQUENCE, A_CONTAINER_TYPE},
        {A_TYPE, DECLARED_OPTIONAL, A_CONTAINER_TYPE},
        {A_CONTAINER_TYPE, DECLARED_ELEMENT, A_TYPE},
        {A_TENSOR_TYPE, DECLARED_SHAPE, A_SHAPE},
        {A_SHAPE, DECLARED_AXIS, AN_AXIS},
    };
    for (size_t i = 0; i < COUNT_OF(schema); i++)
        if (schema[i].outer == outer && schema[i].number == number)
            return schema[i].inner;
    return NO_MESSAGE;
}

static part *make_field(tree *model, part *message, uint32_t number, wire_type type) {
    part *field = arena_allocate(&model->memory, sizeof *field);
    EXPECT(field);
    *field = (part){number, type, .parent = message, .next_made = model->made};
    if (message && type == WIRE_BYTES)
        field->kind = kind_within(message->kind, number);
    return model->made = field;
}

part *add_field(tree *model, part *message, uint32_t number, wire_type type) {
    part **link = &message->first;
    while (*link)
        link = &(*link)->next;
    return *link = make_field(model, message, number, type);
}

part *add_integer(tree *model, part *message, uint32_t number, int64_t integer) {
    part *field = add_field(model, message, number, WIRE_VARINT);
    field->integer = integer;
    return field;
}

part *add_bytes(tree *model, part *message, uint32_t number, span bytes) {
    part *field = add_field(model, message, number, WIRE_BYTES);
    field->bytes = bytes;
    return field;
}

part *add_copy(tree *model, part *message, const part *original) {
    part *copy = add_field(model, message, original->number, original->type);
    copy->integer = original->integer;
    copy->bytes = original->bytes;
    for (const part *field = original->first; field; field = field->next)
        add_copy(model, copy, field);
    return copy;
}

void remove_field(part *field) {
    for (part **link = field ? &field->parent->first : NULL; link && *link; link = &(*link)->next) {
        if (*link == field) {
            *link = field->next;
            return;
        }
    }
}

static void read_message(tree *model, part *message, span bytes, bool *is_malformed) {
    part **link = &message->first;
    FOR_EACH_FIELD(field, bytes, is_malformed) {
        part *made = *link = make_field(model, message, field.number, field.type);
        link = &made->next;
        made->integer = (int64_t)field.integer;
        if (made->kind == NO_MESSAGE)
            made->bytes = field.bytes;
        else
            read_message(model, made, field.bytes, is_malformed);
    }
}

bool tree_read(tree *model, span bytes) {
    bool is_malformed = false;
    model->root = make_field(model, NULL, 0, WIRE_BYTES);
    model->root->kind = A_MODEL;
    read_message(model, model->root, bytes, &is_malformed);
    return !is_malformed;
}

static void write_message(text *out, const part *message) {
    for (const part *field = message->first; field; field = field->next) {
        float real;
        memcpy(&real, &field->integer, sizeof real);
        if (field->kind != NO_MESSAGE) {
            size_t start = wire_open(out, field->number);
            write_message(out, field);
            wire_close(out, start);
        } else if (field->type == WIRE_BYTES) {
            wire_put_bytes(out, field->number, field->bytes.data, field->bytes.size);
        } else if (field->type == WIRE_FIXED32) {
            wire_put_float(out, field->number, real);
        } else {
            wire_put_integer(out, field->number, field->integer);
        }
    }
}

size_t tree_write(const tree *model, uint8_t *data, size_t capacity) {
    text out = {0};
    write_message(&out, model->root);
    size_t size = out.length <= capacity ? out.length : 0;
    if (size > 0)
        memcpy(data, out.data, size);
    memory_free(out.data);
    return size;
}

part *any_message(tree *model, message_kind kind) {
    part *chosen = NULL;
    uint64_t seen = 0;
    for (part *field = model->made; field; field = field->next_made)
        if (field->kind == kind && draw(&model->state, ++seen) == 0)
            chosen = field;
    return chosen;
}

part *any_field(tree *model, const part *message, uint32_t number) {
    part *chosen = NULL;
    uint64_t seen = 0;
    for (part *field = message ? message->first : NULL; field; field = field->next)
        if (field->number == number && draw(&model->state, ++seen) == 0)
            chosen = field;
    return chosen;
}

part *find_field(const part *message, uint32_t number) {
    part *field = message ? message->first : NULL;
    while (field && field->number != number)
        field = field->next;
    return field;
}

const char *text_of(tree *model, const part *field) {
    return field ? arena_text(&model->memory, (const char *)field->bytes.data, field->bytes.size)
                 : "";
}

span span_of(const char *string) {
    return (span){(const unsigned char *)string, strlen(string)};
}
