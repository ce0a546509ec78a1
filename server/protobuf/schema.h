/* Protobuf messages, described by tables and held as jansson's values, in the shape of their JSON
 * form. So one value answers a call on either protocol, and server reflection needs no .proto file.
 * Inference requests are too large for this, and grpc/infer.c reads them in place. */
#ifndef SERVER_PROTOBUF_SCHEMA_H
#define SERVER_PROTOBUF_SCHEMA_H

#include "onnx/wire_writer.h"

#include <jansson.h>

/* The values are those of FieldDescriptorProto.Type. */
typedef enum proto_type {
    PROTO_DOUBLE = 1,
    PROTO_FLOAT = 2,
    PROTO_INT64 = 3,
    PROTO_UINT64 = 4,
    PROTO_INT32 = 5,
    PROTO_BOOL = 8,
    PROTO_STRING = 9,
    PROTO_MESSAGE = 11,
    PROTO_BYTES = 12,
    PROTO_UINT32 = 13,
    PROTO_ENUM = 14
} proto_type;

typedef enum proto_label {
    PROTO_SINGLE,
    PROTO_REPEATED, /* a JSON list */
    PROTO_MAP       /* a JSON object, from strings to messages */
} proto_label;

typedef struct proto_field {
    const char *name;
    uint32_t number;
    proto_type type;
    proto_label label;
    const struct proto_definition *definition; /* of a message or an enum */
} proto_field;

/* A message or an enum. No message holds itself. An enum's values are fields that have only a name
 * and a number. The last field has no name. */
typedef struct proto_definition {
    const char *name;
    const proto_field *fields;
} proto_definition;

#define PROTO_DEFINE(title, ...)                                                                   \
    {                                                                                              \
        title, (const proto_field[]) {                                                             \
            __VA_ARGS__, {                                                                         \
                0                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }

/* Returns NULL if there is no such field. */
const proto_field *proto_find(const proto_definition *definition, const char *name, size_t length);

/* On the wire and in text, a map is a list of messages that have these fields. */
typedef struct proto_entry {
    proto_field fields[3];
} proto_entry;

proto_entry proto_entry_of(const proto_field *map);

/* Appends a message. Keys that it does not define are left out. It has no floating-point fields. */
void proto_encode(text *out, const proto_definition *message, const json_t *object);

/* Reads a small request's strings and bools, and the keys of its maps. */
sard_status proto_decode(span bytes, const proto_definition *message, json_t **result,
                         sard_error *error);

/* Reads protobuf's text format. A key that the message does not define is checked for syntax, and
 * gets the value null. Bytes of a string that are not UTF-8 become U+FFFD. */
sard_status proto_parse_text(const char *data, size_t size, const proto_definition *message,
                             json_t **result, sard_error *error);

#endif
