#include "server/protobuf/schema.h"

#include "frontend/failure.h"
#include "frontend/json_document.h"

#include <string.h>

const proto_field *proto_find(const proto_definition *definition, const char *name, size_t length) {
    for (const proto_field *field = definition->fields; field->name; field++)
        if (strlen(field->name) == length && memcmp(field->name, name, length) == 0)
            return field;
    return NULL;
}

proto_entry proto_entry_of(const proto_field *map) {
    return (proto_entry){
        {{.name = "key", .number = 1, .type = PROTO_STRING},
         {.name = "value", .number = 2, .type = PROTO_MESSAGE, .definition = map->definition}}};
}

static void encode_value(text *out, const proto_field *field, const json_t *value) {
    const char *string = json_string_value(value);
    size_t length = json_string_length(value);
    if (field->type == PROTO_MESSAGE) {
        size_t start = wire_open(out, field->number);
        proto_encode(out, field->definition, value);
        wire_close(out, start);
    } else if (field->type == PROTO_ENUM) {
        const proto_field *choice = proto_find(field->definition, string, length);
        wire_put_integer(out, field->number, choice ? choice->number : 0);
    } else if (string) {
        wire_put_bytes(out, field->number, string, length);
    } else {
        wire_put_integer(out, field->number, json_is_true(value) + json_integer_value(value));
    }
}

static void encode_map(text *out, const proto_field *field, json_t *map) {
    proto_entry entry = proto_entry_of(field);
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(map, key, value) {
        size_t start = wire_open(out, field->number);
        wire_put_text(out, entry.fields[0].number, key);
        encode_value(out, &entry.fields[1], value);
        wire_close(out, start);
    }
}

void proto_encode(text *out, const proto_definition *message, const json_t *object) {
    for (const proto_field *field = message->fields; field->name; field++) {
        json_t *value = json_object_get(object, field->name);
        if (value && field->label == PROTO_SINGLE)
            encode_value(out, field, value);
        if (field->label == PROTO_MAP)
            encode_map(out, field, value);
        for (size_t i = 0; i < json_array_size(value); i++)
            encode_value(out, field, json_array_get(value, i));
    }
}

/* A name with a NUL in it would be taken for a shorter one, so it counts as malformed. */
static json_t *decode_string(span bytes, bool *is_malformed) {
    *is_malformed |= bytes.size > 0 && memchr(bytes.data, 0, bytes.size);
    return document_string((const char *)bytes.data, bytes.size);
}

static json_t *decode_keys(span bytes, uint32_t number, bool *is_malformed) {
    json_t *keys = json_array();
    FOR_EACH_FIELD(entry, bytes, is_malformed)
        if (entry.number == number)
            json_array_append_new(
                keys, decode_string(wire_find(entry.bytes, 1, is_malformed).bytes, is_malformed));
    return keys;
}

sard_status proto_decode(span bytes, const proto_definition *message, json_t **result,
                         sard_error *error) {
    json_t *object = json_object();
    bool is_malformed = false, is_whole = object != NULL;
    wire_count(bytes, 0, &is_malformed);
    for (const proto_field *field = message->fields; field->name; field++) {
        wire_field last = wire_find(bytes, field->number, &is_malformed);
        if (!last.number)
            continue;
        json_t *value = field->label == PROTO_MAP ? decode_keys(bytes, field->number, &is_malformed)
                        : field->type == PROTO_BOOL   ? json_boolean(last.integer)
                        : field->type == PROTO_STRING ? decode_string(last.bytes, &is_malformed)
                                                      : json_null();
        is_whole &= json_object_set_new(object, field->name, value) == 0;
    }
    if (is_whole && !is_malformed) {
        *result = object;
        return SARD_OK;
    }
    json_decref(object);
    return is_malformed
               ? fail(error, SARD_INVALID_ARGUMENT, "the message is not a valid %s", message->name)
               : OUT_OF_MEMORY(error);
}
