#include "server/grpc/services.h"

#include "frontend/json_document.h"

#include <stdlib.h>
#include <string.h>

void services_reply(grpc_call *call, json_t *owned) {
    text message = {.failed = !owned};
    proto_encode(&message, &call->method->messages->response, owned);
    json_decref(owned);
    call_reply(call, &message, NULL);
}

/* In protobuf, an empty string is one that is not given. */
static const char *given_text(const json_t *request, const char *key) {
    const char *text = member_text(request, key);
    return *text ? text : NULL;
}

static void decode(grpc_call *call) {
    query q = {.self = call->base.all->owner};
    span bytes = {(const unsigned char *)call->base.body.data, call->base.body.size};
    json_t *request = NULL;
    sard_status status = proto_decode(bytes, &call->method->messages->request, &request, &q.error);
    if (status != SARD_OK) {
        call_fail(call, status == SARD_OUT_OF_MEMORY ? STATUS_FAILED : STATUS_BAD_REQUEST,
                  q.error.message);
        return;
    }
    q.name = given_text(request, "name");
    q.version = given_text(request, "version");
    q.lists_only_ready = json_is_true(json_object_get(request, "ready"));
    call->method->answer(call, &q, request);
    json_decref(request);
}

/* The Open Inference Protocol, and Triton's extensions */

static void ask(grpc_call *call, query *q, const json_t *request) {
    (void)request;
    const char *wrapper = call->method->wrapper;
    json_t *answer = call->method->ask(q);
    services_reply(call, wrapper ? json_pack("{so}", wrapper, answer) : answer);
}

static void ask_about_model(grpc_call *call, query *q, const json_t *request) {
    int status = query_find_model(q);
    if (status == STATUS_OK)
        ask(call, q, request);
    else
        call_fail(call, status, q->error.message);
}

static void model_ready(grpc_call *call, query *q, const json_t *request) {
    (void)request;
    services_reply(call, json_pack("{sb}", "ready", query_find_model(q) == STATUS_OK));
}

static void statistics(grpc_call *call, query *q, const json_t *request) {
    (q->name ? ask_about_model : ask)(call, q, request);
}

static void finish_control(peer *client, int status, const char *message) {
    grpc_call *call = (grpc_call *)client;
    if (status == STATUS_OK)
        services_reply(call, json_pack("{ss sb sb}", "model_name", call->subject, "isLoaded", true,
                                       "isUnloaded", true));
    else
        call_fail(call, status, message);
}

/* KServe's request has the model's name in the field where Triton's has the repository's. */
static void control(grpc_call *call, query *q, const json_t *request) {
    const char *name = given_text(request, "model_name");
    q->name = call->subject = strdup(name ? name : member_text(request, "repository_name"));
    q->has_parameters = json_object_get(request, "parameters") != NULL;
    change_kind kind = call->method->messages == &model_load_messages ? CHANGE_LOAD : CHANGE_UNLOAD;
    if (q->name)
        query_control(q, kind, &call->base, finish_control);
    else
        call_fail(call, STATUS_FAILED, "out of memory");
}

static const grpc_method inference_methods[] = {
    {"ModelInfer", &model_infer_messages, grpc_infer, .runs_model = true},
    {"ModelStreamInfer", &model_stream_messages, grpc_infer, .runs_model = true, .is_stream = true},
    {"ServerLive", &server_live_messages, decode, ask, query_server_live, .is_open = true},
    {"ServerReady", &server_ready_messages, decode, ask, query_server_ready, .is_open = true},
    {"ServerMetadata", &server_metadata_messages, decode, ask, query_server_metadata},
    {"ModelReady", &model_ready_messages, decode, model_ready},
    {"ModelMetadata", &model_metadata_messages, decode, ask_about_model, query_model_metadata},
    {"ModelConfig", &model_config_messages, decode, ask_about_model, query_model_config, "config"},
    {"ModelStatistics", &model_statistics_messages, decode, statistics, query_statistics},
    {"RepositoryIndex", &repository_index_messages, decode, ask, query_repository_index, "models"},
    {"RepositoryModelLoad", &model_load_messages, decode, control},
    {"RepositoryModelUnload", &model_unload_messages, decode, control},
    {0},
};

/* gRPC's own health check */

static const proto_definition serving_status =
    PROTO_DEFINE("ServingStatus", {"UNKNOWN", 0}, {"SERVING", 1}, {"NOT_SERVING", 2});

static const proto_call health_messages = {
    PROTO_DEFINE("HealthCheckRequest", {"service", 1, PROTO_STRING}),
    PROTO_DEFINE("HealthCheckResponse", {"status", 1, PROTO_ENUM, .definition = &serving_status})};

static void check_health(grpc_call *call, query *q, const json_t *request) {
    const char *service = given_text(request, "service");
    if (service && strcmp(service, "inference.GRPCInferenceService") != 0)
        call_fail(call, STATUS_NOT_FOUND, "the server has no such service");
    else
        services_reply(call, json_pack("{ss}", "status",
                                       server_is_ready(q->self) ? "SERVING" : "NOT_SERVING"));
}

static const grpc_method health_methods[] = {
    {"Check", &health_messages, decode, check_health, .is_open = true},
    {0},
};

static const grpc_method reflection_methods[] = {
    {"ServerReflectionInfo", &reflection_messages, decode, grpc_reflect, .is_stream = true},
    {0},
};

const grpc_service grpc_services[] = {
    {"inference", "GRPCInferenceService", inference_methods},
    {"grpc.health.v1", "Health", health_methods},
    {"grpc.reflection.v1", "ServerReflection", reflection_methods},
    {"grpc.reflection.v1alpha", "ServerReflection", reflection_methods},
    {0},
};

const grpc_method *services_find(const char *path) {
    for (const grpc_service *service = grpc_services; service->name; service++) {
        char prefix[64];
        int length = snprintf(prefix, sizeof prefix, "/%s.%s/", service->package, service->name);
        if (strncmp(path, prefix, (size_t)length) != 0)
            continue;
        for (const grpc_method *method = service->methods; method->name; method++)
            if (strcmp(path + length, method->name) == 0)
                return method;
    }
    return NULL;
}
