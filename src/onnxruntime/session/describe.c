/* What a session says about its model: the ports and the metadata. */
#include "onnxruntime/pairs.h"
#include "onnxruntime/session/providers.h"
#include "onnxruntime/session/session.h"
#include "onnxruntime/values/allocators.h"
#include "onnxruntime/values/type_info.h"
#include "session/model.h"

#include <string.h>

/* Ports -------------------------------------------------------------------------------------- */

/* ONNX Runtime lists the inputs that have a default apart, as overridable initializers. */
typedef enum port_role {
    ROLE_INPUT,
    ROLE_INITIALIZER,
    ROLE_OUTPUT
} port_role;

static const char *const role_names[] = {"input", "overridable initializer", "output"};

static size_t port_count(const sard_model *model, port_role role) {
    if (role == ROLE_OUTPUT)
        return sard_model_output_count(model);
    size_t all = sard_model_input_count(model), plain = all;
    while (plain > 0 && sard_model_input(model, plain - 1)->has_default)
        plain--;
    return role == ROLE_INPUT ? plain : all - plain;
}

static OrtStatus *count_ports(const OrtSession *session, port_role role, size_t *result) {
    NEED(session, result);
    *result = port_count(session->model, role);
    return NULL;
}

static OrtStatus *find_port(const OrtSession *session, port_role role, size_t index,
                            const sard_port **result) {
    size_t count = 0;
    CHECK(count_ports(session, role, &count));
    if (index >= count)
        return status_format(ORT_FAIL, "there is no %s %zu; the model has %zu", role_names[role],
                             index, count);
    const sard_model *model = session->model;
    size_t first = role == ROLE_INITIALIZER ? port_count(model, ROLE_INPUT) : 0;
    *result = role == ROLE_OUTPUT ? sard_model_inferred_output(model, index)
                                  : sard_model_input(model, first + index);
    return NULL;
}

static OrtStatus *give_name(const OrtSession *session, port_role role, size_t index,
                            OrtAllocator *from, char **result) {
    NEED(from, result);
    const sard_port *port = NULL;
    CHECK(find_port(session, role, index, &port));
    return give_text(from, port->name, strlen(port->name), result);
}

static OrtStatus *give_type(const OrtSession *session, port_role role, size_t index,
                            OrtTypeInfo **result) {
    NEED(result);
    const sard_port *port = NULL;
    CHECK(find_port(session, role, index, &port));
    return type_info_of_port(port, result);
}

OrtStatus *SessionGetInputCount(const OrtSession *session, size_t *result) {
    return count_ports(session, ROLE_INPUT, result);
}

OrtStatus *SessionGetOutputCount(const OrtSession *session, size_t *result) {
    return count_ports(session, ROLE_OUTPUT, result);
}

OrtStatus *SessionGetOverridableInitializerCount(const OrtSession *session, size_t *result) {
    return count_ports(session, ROLE_INITIALIZER, result);
}

OrtStatus *SessionGetInputName(const OrtSession *session, size_t index, OrtAllocator *from,
                               char **result) {
    return give_name(session, ROLE_INPUT, index, from, result);
}

OrtStatus *SessionGetOutputName(const OrtSession *session, size_t index, OrtAllocator *from,
                                char **result) {
    return give_name(session, ROLE_OUTPUT, index, from, result);
}

OrtStatus *SessionGetOverridableInitializerName(const OrtSession *session, size_t index,
                                                OrtAllocator *from, char **result) {
    return give_name(session, ROLE_INITIALIZER, index, from, result);
}

OrtStatus *SessionGetInputTypeInfo(const OrtSession *session, size_t index, OrtTypeInfo **result) {
    return give_type(session, ROLE_INPUT, index, result);
}

OrtStatus *SessionGetOutputTypeInfo(const OrtSession *session, size_t index, OrtTypeInfo **result) {
    return give_type(session, ROLE_OUTPUT, index, result);
}

OrtStatus *SessionGetOverridableInitializerTypeInfo(const OrtSession *session, size_t index,
                                                    OrtTypeInfo **result) {
    return give_type(session, ROLE_INITIALIZER, index, result);
}

/* Where the ports are ------------------------------------------------------------------------ */

static OrtStatus *check_room(const OrtSession *session, port_role role, const void *array,
                             size_t room) {
    size_t count = 0;
    CHECK(count_ports(session, role, &count));
    NEED_ARRAY(array, room);
    if (room != count)
        return status_invalid("there is room for %zu, but the model has %zu %ss", room, count,
                              role_names[role]);
    return NULL;
}

static OrtStatus *give_places(const OrtSession *session, port_role role,
                              const OrtMemoryInfo **places, size_t count) {
    CHECK(check_room(session, role, places, count));
    for (size_t i = 0; i < count; i++) {
        const sard_port *port = NULL;
        CHECK(find_port(session, role, i, &port));
        bool has_numbers = port->kind == SARD_KIND_TENSOR && port->type != SARD_STRING;
        CHECK(AllocatorGetInfo(
            session->on_device && has_numbers ? session->on_device : session->on_host, &places[i]));
    }
    return NULL;
}

static OrtStatus *give_devices(const OrtSession *session, port_role role,
                               const OrtEpDevice **devices, size_t count) {
    CHECK(check_room(session, role, devices, count));
    for (size_t i = 0; i < count; i++)
        devices[i] = provider_device(sard_model_provider(session->model, NULL));
    return NULL;
}

OrtStatus *SessionGetMemoryInfoForInputs(const OrtSession *session, const OrtMemoryInfo **places,
                                         size_t count) {
    return give_places(session, ROLE_INPUT, places, count);
}

OrtStatus *SessionGetMemoryInfoForOutputs(const OrtSession *session, const OrtMemoryInfo **places,
                                          size_t count) {
    return give_places(session, ROLE_OUTPUT, places, count);
}

OrtStatus *SessionGetEpDeviceForInputs(const OrtSession *session, const OrtEpDevice **devices,
                                       size_t count) {
    return give_devices(session, ROLE_INPUT, devices, count);
}

OrtStatus *SessionGetEpDeviceForOutputs(const OrtSession *session, const OrtEpDevice **devices,
                                        size_t count) {
    return give_devices(session, ROLE_OUTPUT, devices, count);
}

/* Metadata ----------------------------------------------------------------------------------- */

typedef enum metadata_text {
    TEXT_PRODUCER,
    TEXT_GRAPH_NAME,
    TEXT_DOMAIN,
    TEXT_DESCRIPTION,
    TEXT_GRAPH_DESCRIPTION,
    TEXT_COUNT
} metadata_text;

/* A copy, because it may outlive the session. */
struct OrtModelMetadata {
    char *texts[TEXT_COUNT];
    int64_t version;
    OrtKeyValuePairs custom;
};

static OrtStatus *copy_metadata(OrtModelMetadata *copy, const module *unit) {
    const char *const texts[] = {[TEXT_PRODUCER] = unit->producer_name.data,
                                 [TEXT_GRAPH_NAME] = unit->graph_name.data,
                                 [TEXT_DOMAIN] = unit->domain.data,
                                 [TEXT_DESCRIPTION] = unit->description.data,
                                 [TEXT_GRAPH_DESCRIPTION] = unit->graph_description.data};
    for (int i = 0; i < TEXT_COUNT; i++)
        CHECK(text_replace(&copy->texts[i], texts[i]));
    copy->version = unit->model_version;
    for (size_t i = 0; i < unit->metadata_count; i++)
        CHECK(pairs_put(&copy->custom, unit->metadata[i].key.data, unit->metadata[i].text.data));
    return NULL;
}

OrtStatus *SessionGetModelMetadata(const OrtSession *session, OrtModelMetadata **result) {
    NEED(session, result);
    OrtModelMetadata *copy = memory_allocate_zeroed(NULL, sizeof *copy);
    OrtStatus *status =
        copy ? copy_metadata(copy, session->model->prepared->unit) : status_memory();
    if (status)
        ReleaseModelMetadata(copy);
    else
        *result = copy;
    return status;
}

void ReleaseModelMetadata(OrtModelMetadata *metadata) {
    if (!metadata)
        return;
    for (int i = 0; i < TEXT_COUNT; i++)
        memory_free(metadata->texts[i]);
    pairs_clear(&metadata->custom);
    memory_free(metadata);
}

static OrtStatus *give_field(const OrtModelMetadata *metadata, metadata_text field,
                             OrtAllocator *from, char **result) {
    NEED(metadata, from, result);
    return give_text(from, metadata->texts[field], strlen(metadata->texts[field]), result);
}

OrtStatus *ModelMetadataGetProducerName(const OrtModelMetadata *metadata, OrtAllocator *from,
                                        char **result) {
    return give_field(metadata, TEXT_PRODUCER, from, result);
}

OrtStatus *ModelMetadataGetGraphName(const OrtModelMetadata *metadata, OrtAllocator *from,
                                     char **result) {
    return give_field(metadata, TEXT_GRAPH_NAME, from, result);
}

OrtStatus *ModelMetadataGetDomain(const OrtModelMetadata *metadata, OrtAllocator *from,
                                  char **result) {
    return give_field(metadata, TEXT_DOMAIN, from, result);
}

OrtStatus *ModelMetadataGetDescription(const OrtModelMetadata *metadata, OrtAllocator *from,
                                       char **result) {
    return give_field(metadata, TEXT_DESCRIPTION, from, result);
}

OrtStatus *ModelMetadataGetGraphDescription(const OrtModelMetadata *metadata, OrtAllocator *from,
                                            char **result) {
    return give_field(metadata, TEXT_GRAPH_DESCRIPTION, from, result);
}

OrtStatus *ModelMetadataGetVersion(const OrtModelMetadata *metadata, int64_t *result) {
    NEED(metadata, result);
    *result = metadata->version;
    return NULL;
}

/* A key that is not there gives NULL, and is no failure. */
OrtStatus *ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata *metadata,
                                                OrtAllocator *from, const char *key,
                                                char **result) {
    NEED(metadata, from, key, result);
    const char *found = GetKeyValue(&metadata->custom, key);
    *result = NULL;
    return found ? give_text(from, found, strlen(found), result) : NULL;
}

OrtStatus *ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata *metadata,
                                                 OrtAllocator *from, char ***result,
                                                 int64_t *count) {
    NEED(metadata, from, result, count);
    const OrtKeyValuePairs *custom = &metadata->custom;
    void *block = NULL;
    if (custom->count > 0)
        CHECK(give_memory(from, custom->count * sizeof(char *), &block));
    char **keys = block;
    for (size_t i = 0; i < custom->count; i++) {
        OrtStatus *status = give_text(from, custom->keys[i], strlen(custom->keys[i]), &keys[i]);
        if (!status)
            continue;
        while (i > 0)
            from->Free(from, keys[--i]);
        from->Free(from, keys);
        return status;
    }
    *result = keys;
    *count = (int64_t)custom->count;
    return NULL;
}
