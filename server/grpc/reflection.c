/* Server reflection, which lets tools such as grpcurl work without .proto files. Each service is
 * one file, PACKAGE.proto, whose descriptor is written from the tables of its messages. */
#include "server/grpc/services.h"

#include "frontend/json_document.h"

#include <string.h>

/* The field numbers of protobuf's descriptors. Each has its name in field 1. */
enum {
    NAME = 1,
    FILE_PACKAGE = 2,
    FILE_MESSAGES = 4,
    FILE_ENUMS = 5,
    FILE_SERVICES = 6,
    FILE_SYNTAX = 12,
    MEMBERS = 2, /* a message's fields, an enum's values and a service's methods */
    MESSAGE_NESTED = 3,
    MESSAGE_OPTIONS = 7,
    OPTION_MAP_ENTRY = 7,
    FIELD_NUMBER = 3,
    FIELD_LABEL = 4,
    FIELD_TYPE = 5,
    FIELD_TYPE_NAME = 6,
    FIELD_JSON_NAME = 10,
    VALUE_NUMBER = 2,
    METHOD_REQUEST = 2,
    METHOD_RESPONSE = 3,
    METHOD_CLIENT_STREAMS = 5,
    METHOD_SERVER_STREAMS = 6,

    LABEL_OPTIONAL = 1,
    LABEL_REPEATED = 3
};

typedef struct file_writer {
    text out;
    const char *package;
    json_t *symbols; /* the full names of what has been written */
} file_writer;

typedef struct symbol {
    char text[128];
} symbol;

/* With a dot in front, as descriptors have it. `member` may be NULL. */
static symbol full_name(const file_writer *file, const char *name, const char *member) {
    symbol full;
    snprintf(full.text, sizeof full.text, ".%s.%s%s%.40s", file->package, name, member ? "." : "",
             member ? member : "");
    return full;
}

/* Gives "rawInputContents" for "raw_input_contents", or "ParametersEntry" for a map's entries. */
static symbol camel_case(const char *name, bool is_entry) {
    symbol camel;
    size_t length = 0;
    for (const char *c = name; *c; c++)
        if (*c != '_')
            camel.text[length++] = (c == name ? is_entry : c[-1] == '_') ? *c - 'a' + 'A' : *c;
    snprintf(camel.text + length, sizeof camel.text - length, "%s", is_entry ? "Entry" : "");
    return camel;
}

/* Returns false if the symbol has been written before. */
static bool add_symbol(file_writer *file, symbol name) {
    if (json_object_get(file->symbols, name.text + 1))
        return false;
    file->out.failed |= json_object_set(file->symbols, name.text + 1, json_true()) != 0;
    return true;
}

static void put_fields(file_writer *file, const proto_definition *message) {
    text *out = &file->out;
    for (const proto_field *field = message->fields; field->name; field++) {
        size_t start = wire_open(out, MEMBERS);
        wire_put_text(out, NAME, field->name);
        wire_put_integer(out, FIELD_NUMBER, field->number);
        wire_put_integer(out, FIELD_LABEL, field->label ? LABEL_REPEATED : LABEL_OPTIONAL);
        wire_put_integer(out, FIELD_TYPE, field->type);
        if (field->label == PROTO_MAP)
            wire_put_text(out, FIELD_TYPE_NAME,
                          full_name(file, message->name, camel_case(field->name, true).text).text);
        else if (field->definition)
            wire_put_text(out, FIELD_TYPE_NAME,
                          full_name(file, field->definition->name, NULL).text);
        wire_put_text(out, FIELD_JSON_NAME, camel_case(field->name, false).text);
        wire_close(out, start);
    }
}

static void put_map_entry(file_writer *file, const proto_field *map) {
    proto_entry entry = proto_entry_of(map);
    size_t start = wire_open(&file->out, MESSAGE_NESTED);
    wire_put_text(&file->out, NAME, camel_case(map->name, true).text);
    put_fields(file, &(proto_definition){.name = "", .fields = entry.fields});
    size_t options = wire_open(&file->out, MESSAGE_OPTIONS);
    wire_put_integer(&file->out, OPTION_MAP_ENTRY, true);
    wire_close(&file->out, options);
    wire_close(&file->out, start);
}

static void put_enum(file_writer *file, const proto_definition *values) {
    if (!add_symbol(file, full_name(file, values->name, NULL)))
        return;
    size_t start = wire_open(&file->out, FILE_ENUMS);
    wire_put_text(&file->out, NAME, values->name);
    for (const proto_field *value = values->fields; value->name; value++) {
        size_t member = wire_open(&file->out, MEMBERS);
        wire_put_text(&file->out, NAME, value->name);
        wire_put_integer(&file->out, VALUE_NUMBER, value->number);
        wire_close(&file->out, member);
    }
    wire_close(&file->out, start);
}

/* Writes a message, and then all that it refers to. */
static void put_message(file_writer *file, const proto_definition *message) {
    if (!add_symbol(file, full_name(file, message->name, NULL)))
        return;
    size_t start = wire_open(&file->out, FILE_MESSAGES);
    wire_put_text(&file->out, NAME, message->name);
    put_fields(file, message);
    for (const proto_field *field = message->fields; field->name; field++)
        if (field->label == PROTO_MAP)
            put_map_entry(file, field);
    wire_close(&file->out, start);
    for (const proto_field *field = message->fields; field->name; field++)
        if (field->definition)
            (field->type == PROTO_ENUM ? put_enum : put_message)(file, field->definition);
}

static void put_method(file_writer *file, const grpc_method *method) {
    text *out = &file->out;
    size_t start = wire_open(out, MEMBERS);
    wire_put_text(out, NAME, method->name);
    wire_put_text(out, METHOD_REQUEST, full_name(file, method->messages->request.name, NULL).text);
    wire_put_text(out, METHOD_RESPONSE,
                  full_name(file, method->messages->response.name, NULL).text);
    wire_put_integer(out, METHOD_CLIENT_STREAMS, method->is_stream);
    wire_put_integer(out, METHOD_SERVER_STREAMS, method->is_stream);
    wire_close(out, start);
}

static void put_file(file_writer *file, const char *name, const grpc_service *service) {
    wire_put_text(&file->out, NAME, name);
    wire_put_text(&file->out, FILE_PACKAGE, service->package);
    for (const grpc_method *method = service->methods; method->name; method++) {
        put_message(file, &method->messages->request);
        put_message(file, &method->messages->response);
        add_symbol(file, full_name(file, service->name, method->name));
    }
    add_symbol(file, full_name(file, service->name, NULL));
    size_t start = wire_open(&file->out, FILE_SERVICES);
    wire_put_text(&file->out, NAME, service->name);
    for (const grpc_method *method = service->methods; method->name; method++)
        put_method(file, method);
    wire_close(&file->out, start);
    wire_put_text(&file->out, FILE_SYNTAX, "proto3");
}

/* The service itself */

static const proto_definition files = PROTO_DEFINE(
    "FileDescriptorResponse", {"file_descriptor_proto", 1, PROTO_BYTES, PROTO_REPEATED});
static const proto_definition extensions =
    PROTO_DEFINE("ExtensionNumberResponse", {"base_type_name", 1, PROTO_STRING});
static const proto_definition service_name =
    PROTO_DEFINE("ServiceResponse", {"name", 1, PROTO_STRING});
static const proto_definition service_list = PROTO_DEFINE(
    "ListServiceResponse", {"service", 1, PROTO_MESSAGE, PROTO_REPEATED, &service_name});
static const proto_definition failure = PROTO_DEFINE(
    "ErrorResponse", {"error_code", 1, PROTO_INT32}, {"error_message", 2, PROTO_STRING});

const proto_call reflection_messages = {
    PROTO_DEFINE("ServerReflectionRequest", {"host", 1, PROTO_STRING},
                 {"file_by_filename", 3, PROTO_STRING}, {"file_containing_symbol", 4, PROTO_STRING},
                 {"all_extension_numbers_of_type", 6, PROTO_STRING},
                 {"list_services", 7, PROTO_STRING}),
    PROTO_DEFINE("ServerReflectionResponse", {"valid_host", 1, PROTO_STRING},
                 {"original_request", 2, PROTO_MESSAGE, .definition = &reflection_messages.request},
                 {"file_descriptor_response", 4, PROTO_MESSAGE, .definition = &files},
                 {"all_extension_numbers_response", 5, PROTO_MESSAGE, .definition = &extensions},
                 {"list_services_response", 6, PROTO_MESSAGE, .definition = &service_list},
                 {"error_response", 7, PROTO_MESSAGE, .definition = &failure})};

static json_t *list_services(void) {
    json_t *list = json_array();
    for (const grpc_service *service = grpc_services; service->name; service++)
        json_array_append_new(list,
                              json_pack("{ss++}", "name", service->package, ".", service->name));
    return json_pack("{s{so}}", "list_services_response", "service", list);
}

static json_t *find_file(const char *wanted_name, const char *wanted_symbol) {
    for (const grpc_service *service = grpc_services; service->name; service++) {
        char name[64];
        snprintf(name, sizeof name, "%s.proto", service->package);
        file_writer file = {.package = service->package, .symbols = json_object()};
        put_file(&file, name, service);
        bool is_found =
            strcmp(name, wanted_name) == 0 || json_object_get(file.symbols, wanted_symbol);
        json_t *bytes = is_found && !file.out.failed
                            ? json_stringn_nocheck(file.out.data, file.out.length)
                            : NULL;
        json_decref(file.symbols);
        memory_free(file.out.data);
        if (is_found)
            return json_pack("{s{s[o]}}", "file_descriptor_response", "file_descriptor_proto",
                             bytes);
    }
    return json_pack("{s{si ss}}", "error_response", "error_code", GRPC_NOT_FOUND, "error_message",
                     "the server has no such file or symbol");
}

void grpc_reflect(grpc_call *call, query *q, const json_t *request) {
    (void)q;
    json_t *extended = json_object_get(request, "all_extension_numbers_of_type"), *response;
    if (json_object_get(request, "list_services"))
        response = list_services();
    else if (extended)
        response =
            json_pack("{s{sO}}", "all_extension_numbers_response", "base_type_name", extended);
    else
        response = find_file(member_text(request, "file_by_filename"),
                             member_text(request, "file_containing_symbol"));
    json_object_set(response, "original_request", (json_t *)request);
    services_reply(call, response);
}
