/* Checks a request's token and chooses its route, from the headers alone. A model name from a
 * client is only compared with the names of loaded models, and is never used as a path. */
#include "server/server.h"

#include "frontend/json_document.h"
#include "server/protocol/protocol.h"

#include <event2/http.h>
#include <stdlib.h>
#include <string.h>

typedef struct call {
    server *self;
    http_connection *client;
    const model_version *entry; /* for a route about one model */
} call;

static bool is_ready(const server *self) {
    bool any = false;
    for (size_t i = 0; i < self->models.count; i++)
        any |= self->models.entries[i].served != NULL;
    return any && !self->clients.is_stopping;
}

static void server_metadata(const call *c) {
    reply_json(c->client, STATUS_OK,
               json_pack("{ss ss s[sss]}", "name", "sard", "version", sard_version(), "extensions",
                         "binary_tensor_data", "model_configuration", "model_repository"));
}

static void server_live(const call *c) {
    reply_json(c->client, STATUS_OK, json_pack("{sb}", "live", true));
}

/* The Open Inference Protocol asks for a 4xx status when the server is not ready. */
static void server_ready(const call *c) {
    bool ready = is_ready(c->self);
    reply_json(c->client, ready ? STATUS_OK : STATUS_BAD_REQUEST,
               json_pack("{sb}", "ready", ready));
}

static void health(const call *c) {
    bool ready = is_ready(c->self);
    reply_json(c->client, ready ? STATUS_OK : STATUS_UNAVAILABLE,
               json_pack("{ss}", "status", ready ? "healthy" : "unavailable"));
}

static void metrics(const call *c) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    if (stream) {
        metrics_write(stream, &c->self->models, connections_count(&c->self->clients),
                      c->self->clients.held_bytes);
        fclose(stream);
    }
    connection_reply(c->client, STATUS_OK, "text/plain; version=0.0.4; charset=utf-8", text, size);
}

static void repository_index(const call *c) {
    json_t *list = json_array();
    for (size_t i = 0; i < c->self->models.count; i++) {
        const model_version *entry = &c->self->models.entries[i];
        json_array_append_new(
            list, json_pack("{ss ss ss so}", "name", entry->name, "version", entry->version,
                            "state", entry->served ? "READY" : "UNAVAILABLE", "reason",
                            document_text(entry->served ? "" : entry->reason.message)));
    }
    reply_json(c->client, STATUS_OK, list);
}

static void model_ready(const call *c) {
    reply_json(c->client, STATUS_OK, json_pack("{ss sb}", "name", c->entry->name, "ready", true));
}

static void model_metadata(const call *c) {
    json_t *versions = json_array();
    for (size_t i = 0; i < c->self->models.count; i++) {
        const model_version *entry = &c->self->models.entries[i];
        if (entry->served && strcmp(entry->name, c->entry->name) == 0)
            json_array_append_new(versions, json_string(entry->version));
    }
    const sard_model *model = c->entry->served->model;
    reply_json(c->client, STATUS_OK,
               json_pack("{ss so ss so so}", "name", c->entry->name, "versions", versions,
                         "platform", "onnx_onnxv1", "inputs", protocol_ports(model, true),
                         "outputs", protocol_ports(model, false)));
}

static void model_config(const call *c) {
    const served_model *served = c->entry->served;
    bool is_batched = served->max_batch > 1;
    json_t *config = json_pack("{ss ss ss sI so so}", "name", c->entry->name, "platform",
                               "onnx_onnxv1", "backend", "sard", "max_batch_size",
                               (json_int_t)(is_batched ? served->max_batch : 0), "input",
                               protocol_config_ports(served->model, true, is_batched), "output",
                               protocol_config_ports(served->model, false, is_batched));
    if (is_batched)
        json_object_set_new(config, "dynamic_batching",
                            json_pack("{sI}", "max_queue_delay_microseconds",
                                      (json_int_t)(served->settings.max_wait * 1e6 + 0.25)));
    reply_json(c->client, STATUS_OK, config);
}

static void model_infer(const call *c) {
    inference_begin(c->self, c->client, c->entry->served, false);
}

static void predict(const call *c) {
    inference_begin(c->self, c->client, c->entry->served, true);
}

typedef enum route_scope {
    OPEN, /* needs no token, because health probes send none */
    SERVER,
    NAMED_MODEL, /* the path follows /v2/models/NAME[/versions/V] */
    ONLY_MODEL
} route_scope;

enum {
    GET = 1, /* includes HEAD */
    POST = 2
};

static const struct route {
    route_scope scope;
    const char *path;
    int methods;
    void (*answer)(const call *c);
} routes[] = {
    {NAMED_MODEL, "/infer", POST, model_infer},
    {NAMED_MODEL, "", GET, model_metadata},
    {NAMED_MODEL, "/ready", GET, model_ready},
    {NAMED_MODEL, "/config", GET, model_config},
    {OPEN, "/v2/health/live", GET, server_live},
    {OPEN, "/v2/health/ready", GET, server_ready},
    {OPEN, "/health", GET, health},
    {SERVER, "/v2", GET, server_metadata},
    {SERVER, "/v2/repository/index", GET | POST, repository_index},
    {SERVER, "/metrics", GET, metrics},
    {ONLY_MODEL, "/predict", POST, predict},
    {ONLY_MODEL, "/info", GET, model_metadata},
};

/* If the path starts with `prefix`, decodes the segment after that and moves past it. */
static char *take_segment(const char **path, const char *prefix) {
    if (strncmp(*path, prefix, strlen(prefix)) != 0)
        return NULL;
    *path += strlen(prefix);
    size_t length = strcspn(*path, "/"), decoded_length = 0;
    char *raw = strndup(*path, length);
    char *decoded = raw ? evhttp_uridecode(raw, 0, &decoded_length) : NULL;
    *path += length;
    if (decoded && strlen(decoded) != decoded_length) {
        free(decoded); /* a NUL would cut the name short */
        return raw;
    }
    free(raw);
    return decoded;
}

static const struct route *find_route(const char *path, bool names_model) {
    size_t length = strlen(path);
    length -= length > 0 && path[length - 1] == '/';
    for (const struct route *r = routes; r < routes + COUNT_OF(routes); r++)
        if ((r->scope == NAMED_MODEL) == names_model && strlen(r->path) == length &&
            memcmp(r->path, path, length) == 0)
            return r;
    return NULL;
}

/* The comparison takes the same time wherever the tokens differ, so its timing reveals nothing. */
static bool is_authorised(const char *token, const http_parser *request) {
    const char *given = http_header(request, "Authorization");
    if (!token || !given || strncasecmp(given, "Bearer ", 7) != 0)
        return !token;
    given += 7 + strspn(given + 7, " ");
    size_t length = strlen(token), given_length = strlen(given);
    size_t difference = length ^ given_length;
    for (size_t i = 0; i < given_length; i++)
        difference |= (unsigned char)(given[i] ^ token[i % length]);
    return difference == 0;
}

static const char *only_name(const repository *models) {
    bool is_one = models->count > 0 &&
                  strcmp(models->entries[0].name, models->entries[models->count - 1].name) == 0;
    return is_one ? models->entries[0].name : NULL;
}

static void answer_for_model(call *c, const struct route *route, const char *name,
                             const char *version) {
    c->entry = name ? repository_find(&c->self->models, name, version) : NULL;
    if (!c->self->has_loaded)
        reply_error(c->client, STATUS_UNAVAILABLE, "the models are still loading");
    else if (!name)
        reply_error(c->client, STATUS_NOT_FOUND,
                    "%s needs a server with one model; use /v2/models/NAME", route->path);
    else if (!c->entry)
        reply_error(c->client, STATUS_NOT_FOUND, "unknown model '%s'%s%s", name,
                    version ? ", version " : "", version ? version : "");
    else if (!c->entry->served)
        reply_error(c->client, STATUS_BAD_REQUEST, "model '%s' is not ready: %s", name,
                    c->entry->reason.message);
    else
        route->answer(c);
}

static int method_of(const http_parser *request) {
    const char *method = http_method(request);
    if (strcmp(method, "POST") == 0)
        return POST;
    return strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0 ? GET : 0;
}

void route_request(http_connection *client, void *user) {
    call c = {.self = user, .client = client};
    const http_parser *request = &client->request;
    struct evhttp_uri *uri =
        evhttp_uri_parse_with_flags(http_target(request), EVHTTP_URI_NONCONFORMANT);
    const char *whole = uri ? evhttp_uri_get_path(uri) : NULL;
    const char *path = whole = whole ? whole : http_target(request);
    char *name = take_segment(&path, "/v2/models/");
    char *version = name ? take_segment(&path, "/versions/") : NULL;
    const struct route *route = find_route(path, name != NULL);
    if ((!route || route->scope != OPEN) && !is_authorised(c.self->settings.token, request)) {
        connection_add_header(client, "WWW-Authenticate", "Bearer");
        reply_error(client, STATUS_UNAUTHORIZED, "the bearer token is missing or wrong");
    } else if (!route) {
        reply_error(client, STATUS_NOT_FOUND, "there is no route %s", whole);
    } else if (!(route->methods & method_of(request))) {
        const char *allowed = route->methods & POST ? "POST" : "GET, HEAD";
        connection_add_header(client, "Allow", allowed);
        reply_error(client, STATUS_WRONG_METHOD, "%s takes %s", whole, allowed);
    } else if (route->scope == NAMED_MODEL || route->scope == ONLY_MODEL) {
        answer_for_model(&c, route, name ? name : only_name(&c.self->models), version);
    } else {
        route->answer(&c);
    }
    free(name);
    free(version);
    if (uri)
        evhttp_uri_free(uri);
}
