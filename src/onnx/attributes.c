/* Reads AttributeProto. Attributes that hold graphs are read in nodes.c. */
#include "onnx/importer.h"

#include <string.h>

uint32_t attribute_field(importer *in, span message) {
    /* By AttributeProto.AttributeType. */
    static const uint32_t fields[] = {
        [1] = SETTING_FLOAT,  [2] = SETTING_INT,     [3] = SETTING_STRING,
        [4] = SETTING_TENSOR, [5] = SETTING_GRAPH,   [6] = SETTING_FLOATS,
        [7] = SETTING_INTS,   [8] = SETTING_STRINGS, [11] = SETTING_SPARSE_TENSOR,
        [13] = SETTING_TYPE};
    uint64_t kind = (uint64_t)find_integer(in, message, SETTING_KIND);
    if (kind != 0)
        return kind < COUNT_OF(fields) ? fields[kind] : 0;
    /* IR 1 has no kinds. */
    EACH_FIELD(field, message)
        if (field.number >= SETTING_FLOAT && field.number <= SETTING_STRINGS)
            return field.number;
    return SETTING_INTS;
}

static void *read_numbers(importer *in, span message, uint32_t field, wire_type type, size_t width,
                          int64_t *count) {
    *count = (int64_t)wire_numbers(message, field, type, NULL, 0, &in->is_malformed);
    void *items = arena_array(&in->unit->memory, (size_t)*count, width);
    if (items)
        wire_numbers(message, field, type, items, width, &in->is_malformed);
    return items;
}

static sard_status read_tensor_attribute(importer *in, span message, bool is_sparse,
                                         attribute *result) {
    tensor contents;
    sard_status status = is_sparse ? read_sparse_tensor(in, message, &contents)
                                   : read_tensor(in, message, &contents, NULL);
    if (status == SARD_OK) {
        tensor kept = contents;
        kept.buffer = NULL;
        kept.data = arena_copy(&in->unit->memory, contents.data, tensor_bytes(&contents));
        result->contents = kept.data ? arena_copy(&in->unit->memory, &kept, sizeof kept) : NULL;
        if (!result->contents)
            status = fail_memory(in->error);
    }
    tensor_release(&contents);
    return status;
}

static sard_status read_type_attribute(importer *in, span message, attribute *result) {
    sard_port port = {0};
    TRY(read_type(in, message, &port));
    tensor facts = {.kind = port.kind, .type = port.type, .rank = -1};
    result->contents = arena_copy(&in->unit->memory, &facts, sizeof facts);
    return result->contents ? SARD_OK : fail_memory(in->error);
}

sard_status read_attribute(importer *in, span message, uint32_t field, attribute *result) {
    bool is_list = field >= SETTING_FLOATS && field <= SETTING_STRINGS;
    wire_field single = is_list ? (wire_field){0} : wire_find(message, field, &in->is_malformed);
    switch (field) {
    case SETTING_INT:
        result->kind = ATTRIBUTE_INT;
        result->integer = (int64_t)single.integer;
        return SARD_OK;
    case SETTING_FLOAT:
        result->kind = ATTRIBUTE_FLOAT;
        memcpy(&result->real, &single.integer, sizeof result->real);
        return SARD_OK;
    case SETTING_STRING:
        result->kind = ATTRIBUTE_STRING;
        result->string.length = single.bytes.size;
        return keep_text(in, single.bytes, &result->string.data);
    case SETTING_INTS:
        result->kind = ATTRIBUTE_INTS;
        result->integers.items =
            read_numbers(in, message, field, WIRE_VARINT, sizeof(int64_t), &result->integers.count);
        return result->integers.items ? SARD_OK : fail_memory(in->error);
    case SETTING_FLOATS:
        result->kind = ATTRIBUTE_FLOATS;
        result->reals.items =
            read_numbers(in, message, field, WIRE_FIXED32, sizeof(float), &result->reals.count);
        return result->reals.items ? SARD_OK : fail_memory(in->error);
    case SETTING_STRINGS: {
        size_t count = count_fields(in, message, field);
        sard_string *items = arena_array(&in->unit->memory, count, sizeof *items);
        result->kind = ATTRIBUTE_STRINGS;
        result->strings = (string_list){items, (int64_t)count};
        return items ? read_strings(in, message, field, items) : fail_memory(in->error);
    }
    case SETTING_TYPE:
        result->kind = ATTRIBUTE_TYPE;
        return read_type_attribute(in, single.bytes, result);
    default:
        result->kind = ATTRIBUTE_TENSOR;
        return read_tensor_attribute(in, single.bytes, field == SETTING_SPARSE_TENSOR, result);
    }
}

sard_status read_constant_attribute(importer *in, span message, graph *g, const char *name,
                                    value **result) {
    uint32_t field = attribute_field(in, message);
    if (field == SETTING_TENSOR || field == SETTING_SPARSE_TENSOR)
        return read_constant(in, find_bytes(in, message, field), field == SETTING_SPARSE_TENSOR, g,
                             name, result);
    if (field == 0 || field == SETTING_GRAPH || field == SETTING_TYPE)
        return fail(in->error, SARD_INVALID_MODEL,
                    "Constant '%.200s': its value must be a tensor, numbers or strings", name);
    attribute given = {0};
    TRY(read_attribute(in, message, field, &given));
    tensor borrowed = attribute_as_tensor(&given), contents = borrowed;
    TRY(tensor_allocate(&contents, in->unit->memory.account, in->error));
    memcpy(contents.data, borrowed.data, tensor_bytes(&contents));
    *result = graph_add_constant(g, name, &contents);
    return *result ? SARD_OK : fail_memory(in->error);
}
