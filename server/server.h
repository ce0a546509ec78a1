/* The HTTP server. One thread runs the event loop and does nothing slow: models are loaded, and
 * requests parsed and run, on other threads. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "server/http/connections.h"
#include "server/replies.h"
#include "server/repository.h"

#include <event2/util.h>

typedef struct server_settings {
    repository_source source;
    const char *host;
    size_t port;
    const char *token; /* NULL for none */
    connection_limits limits;
    double deadline_seconds;
} server_settings;

/* Serves until SIGTERM or SIGINT. */
sard_status server_run(const server_settings *settings, sard_error *error);

typedef struct server {
    server_settings settings;
    struct event_base *base;
    connections clients;
    mailbox inbox;
    repository models;
    exchange *pending; /* the requests that are in a queue or with a worker */
    struct event *sweep;
    bool has_loaded;
} server;

/* The handler of every connection. `user` is the server. */
void route_request(http_connection *client, void *user);

/* Reads the request's body and puts the request in the model's queue, or answers with an error. */
void inference_begin(server *self, http_connection *client, served_model *served, bool is_predict);

/* Answers the requests that the workers have finished. */
void inference_collect(server *self);

/* Answers the requests that are past their deadline, or whose clients are gone. */
void inference_sweep(evutil_socket_t unused, short events, void *user);

#endif
