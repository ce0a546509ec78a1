/* Checks a request's token and chooses its route, from the headers alone. */
#include "server/http/routes.h"

#include "frontend/json_view.h"
#include "server/core/queries.h"
#include "server/http/replies.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <stdlib.h>
#include <string.h>

static const char json_size_header[] = "Inference-Header-Content-Length";

/* Inference */

static void send_answer(peer *sender, exchange *job) {
    http_connection *client = (http_connection *)sender;
    if (job->answer_json_size) {
        char size[24];
        snprintf(size, sizeof size, "%zu", job->answer_json_size);
        connection_add_header(client, json_size_header, size);
    }
    connection_reply(client, STATUS_OK,
                     job->answer_json_size ? "application/octet-stream" : "application/json",
                     job->answer);
}

static bool is_gone(peer *sender) {
    return connection_is_orphaned((http_connection *)sender);
}

static void begin_inference(http_connection *client, query *q, const inference_protocol *protocol) {
    exchange *job = inference_create(q->served, &client->base, protocol);
    if (!job)
        return;
    const char *encoding = http_header(&client->request, "Content-Encoding");
    const char *json_size = http_header(&client->request, json_size_header);
    size_t digits = json_size ? strspn(json_size, "0123456789") : 0;
    if (json_size)
        job->json_size = strtoull(json_size, NULL, 10);
    if (encoding && evutil_ascii_strcasecmp(encoding, "identity") != 0)
        inference_refuse(q->self, job, STATUS_UNSUPPORTED_MEDIA,
                         "compressed requests are not supported");
    else if (json_size && (digits == 0 || digits > 18 || json_size[digits]))
        inference_refuse(q->self, job, STATUS_BAD_REQUEST,
                         "Inference-Header-Content-Length is not a number");
    else
        inference_submit(q->self, job);
}

static void infer(http_connection *client, query *q) {
    static const inference_protocol protocol = {.read = http_read_infer,
                                                .write = http_write_infer,
                                                .send = send_answer,
                                                .refuse = reply_outcome,
                                                .is_gone = is_gone};
    begin_inference(client, q, &protocol);
}

static void predict(http_connection *client, query *q) {
    static const inference_protocol protocol = {.read = http_read_predict,
                                                .write = http_write_predict,
                                                .send = send_answer,
                                                .refuse = reply_outcome,
                                                .is_gone = is_gone};
    begin_inference(client, q, &protocol);
}

/* The repository */

/* Reads the optional body of a call about the repository. Returns false if it has replied. */
static bool read_options(http_connection *client, query *q) {
    const request_body *body = &client->base.body;
    if (body->size == 0)
        return true;
    if (body->size > MAX_QUERY_BYTES) {
        reply_error(client, STATUS_BODY_TOO_LARGE, "%s", query_too_large);
        return false;
    }
    json_text text;
    sard_status status = json_text_open(&text, body->data, body->size, &q->error);
    json_view root = status == SARD_OK ? view_root(&text) : (json_view){0};
    json_view ready = view_member(root, "ready");
    if (root.at && !view_is(root, VIEW_OBJECT))
        status = fail(&q->error, SARD_INVALID_ARGUMENT, "the request must be a JSON object");
    if (ready.at && !view_is(ready, VIEW_TRUE) && !view_is(ready, VIEW_FALSE))
        status = fail(&q->error, SARD_INVALID_ARGUMENT, "\"ready\" must be true or false");
    q->lists_only_ready = view_is(ready, VIEW_TRUE);
    q->has_parameters = view_count(view_member(root, "parameters")) > 0;
    json_text_close(&text);
    if (status != SARD_OK)
        reply_error(client, STATUS_BAD_REQUEST, "%s", q->error.message);
    return status == SARD_OK;
}

static void repository_index(http_connection *client, query *q) {
    if (read_options(client, q))
        reply_json(client, STATUS_OK, query_repository_index(q));
}

static void load(http_connection *client, query *q) {
    if (read_options(client, q))
        query_control(q, CHANGE_LOAD, &client->base, reply_outcome);
}

static void unload(http_connection *client, query *q) {
    if (read_options(client, q))
        query_control(q, CHANGE_UNLOAD, &client->base, reply_outcome);
}

/* Health and metrics */

/* The Open Inference Protocol asks for a 4xx status when the server is not ready. */
static void server_ready(http_connection *client, query *q) {
    reply_json(client, server_is_ready(q->self) ? STATUS_OK : STATUS_BAD_REQUEST,
               query_server_ready(q));
}

static void health(http_connection *client, query *q) {
    bool ready = server_is_ready(q->self);
    reply_json(client, ready ? STATUS_OK : STATUS_UNAVAILABLE,
               json_pack("{ss}", "status", ready ? "healthy" : "unavailable"));
}

static void metrics(http_connection *client, query *q) {
    struct evbuffer *text = evbuffer_new();
    if (text)
        metrics_write(text, &q->self->models, &q->self->clients);
    connection_reply(client, STATUS_OK, "text/plain; version=0.0.4; charset=utf-8", text);
    if (text)
        evbuffer_free(text);
}

/* Routing */

typedef enum route_scope {
    OPEN, /* needs no token, because health probes send none */
    SERVER,
    ONLY_MODEL,
    NAMED_MODEL,  /* the path follows /v2/models/NAME[/versions/V] */
    STORED_MODEL, /* the path follows /v2/repository/models/NAME */
} route_scope;

enum {
    GET = 1, /* includes HEAD */
    POST = 2
};

/* A route that takes POST has its body read. It has either `ask` or `answer`. */
static const struct route {
    route_scope scope;
    const char *path;
    int methods;
    query_function *ask;
    void (*answer)(http_connection *client, query *q);
} routes[] = {
    {NAMED_MODEL, "/infer", POST, .answer = infer},
    {NAMED_MODEL, "", GET, .ask = query_model_metadata},
    {NAMED_MODEL, "/ready", GET, .ask = query_model_ready},
    {NAMED_MODEL, "/config", GET, .ask = query_model_config},
    {NAMED_MODEL, "/stats", GET, .ask = query_statistics},
    {STORED_MODEL, "/load", POST, .answer = load},
    {STORED_MODEL, "/unload", POST, .answer = unload},
    {OPEN, "/v2/health/live", GET, .ask = query_server_live},
    {OPEN, "/v2/health/ready", GET, .answer = server_ready},
    {OPEN, "/health", GET, .answer = health},
    {SERVER, "/v2", GET, .ask = query_server_metadata},
    {SERVER, "/v2/models/stats", GET, .ask = query_statistics},
    {SERVER, "/v2/repository/index", GET | POST, .answer = repository_index},
    {SERVER, "/metrics", GET, .answer = metrics},
    {ONLY_MODEL, "/predict", POST, .answer = predict},
    {ONLY_MODEL, "/info", GET, .ask = query_model_metadata},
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

static const struct route *find_route(const char *path, route_scope first, route_scope last) {
    size_t length = strlen(path);
    length -= length > 0 && path[length - 1] == '/';
    for (const struct route *r = routes; r < routes + COUNT_OF(routes); r++)
        if (r->scope >= first && r->scope <= last && strlen(r->path) == length &&
            memcmp(r->path, path, length) == 0)
            return r;
    return NULL;
}

/* The caller frees the name and the version. A model that is called "stats" keeps its route. */
static const struct route *read_path(const server *self, const char *path, char **name,
                                     char **version) {
    const struct route *fixed = find_route(path, OPEN, ONLY_MODEL);
    if (fixed && !(fixed->ask == query_statistics && repository_find(&self->models, "stats", NULL)))
        return fixed;
    if ((*name = take_segment(&path, "/v2/repository/models/")))
        return find_route(path, STORED_MODEL, STORED_MODEL);
    if (!(*name = take_segment(&path, "/v2/models/")))
        return NULL;
    *version = take_segment(&path, "/versions/");
    return find_route(path, NAMED_MODEL, NAMED_MODEL);
}

static const char *only_name(const repository *models) {
    bool is_one = models->count > 0 &&
                  strcmp(models->entries[0].name, models->entries[models->count - 1].name) == 0;
    return is_one ? models->entries[0].name : NULL;
}

static void follow(http_connection *client, const struct route *route, query *q) {
    if (route->scope == ONLY_MODEL)
        q->name = only_name(&q->self->models);
    int status = STATUS_OK;
    if (route->scope == ONLY_MODEL && !q->name && q->self->has_loaded)
        status = fail(&q->error, STATUS_NOT_FOUND,
                      "%s needs a server with one model; use /v2/models/NAME", route->path);
    else if (route->scope == ONLY_MODEL || route->scope == NAMED_MODEL)
        status = query_find_model(q);
    if (status != STATUS_OK)
        reply_error(client, status, "%s", q->error.message);
    else if (route->methods & POST && !client->has_whole_body)
        connection_read_body(client);
    else if (route->ask)
        reply_json(client, STATUS_OK, route->ask(q));
    else
        route->answer(client, q);
}

static int method_of(const http_parser *request) {
    const char *method = http_method(request);
    if (strcmp(method, "POST") == 0)
        return POST;
    return strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0 ? GET : 0;
}

void route_request(http_connection *client) {
    server *self = client->base.all->owner;
    const http_parser *request = &client->request;
    struct evhttp_uri *uri =
        evhttp_uri_parse_with_flags(http_target(request), EVHTTP_URI_NONCONFORMANT);
    const char *path = uri ? evhttp_uri_get_path(uri) : NULL;
    path = path ? path : http_target(request);
    char *name = NULL, *version = NULL;
    const struct route *route = read_path(self, path, &name, &version);
    if ((!route || route->scope != OPEN) &&
        !server_admits(self, http_header(request, "Authorization"))) {
        connection_add_header(client, "WWW-Authenticate", "Bearer");
        reply_error(client, STATUS_UNAUTHORIZED, "%s", token_refusal);
    } else if (!route) {
        reply_error(client, STATUS_NOT_FOUND, "there is no route %s", path);
    } else if (!(route->methods & method_of(request))) {
        const char *allowed = route->methods & POST ? "POST" : "GET, HEAD";
        connection_add_header(client, "Allow", allowed);
        reply_error(client, STATUS_WRONG_METHOD, "%s takes %s", path, allowed);
    } else {
        follow(client, route, &(query){.self = self, .name = name, .version = version});
    }
    free(name);
    free(version);
    if (uri)
        evhttp_uri_free(uri);
}
