/* The part of the server that knows no protocol. One thread runs the event loop and does nothing
 * slow: models are loaded, and requests parsed and run, on other threads. The functions here run on
 * the event loop. */
#ifndef SERVER_CORE_CORE_H
#define SERVER_CORE_CORE_H

#include "base/os/thread.h"
#include "server/net/peers.h"
#include "server/server.h"

/* One change to the models is made at a time, on its own thread. That thread reads the models that
 * are being served, but only the event loop replaces them. */
typedef struct loader {
    struct load_order *orders; /* The first is being carried out. */
    thread_handle thread;
    atomic_bool has_finished;
    repository result;
    sard_status status;
    sard_error error;
} loader;

typedef struct server {
    server_settings settings;
    struct event_base *base;
    peers clients;
    mailbox inbox;
    struct event *mail, *sweep;
    repository models;
    loader loading;
    exchange *pending; /* the requests that are in a queue or with a worker */

    bool has_loaded;
    void (*on_loaded)(struct server *self); /* is called after the first load; may be NULL */
    sard_status status;                     /* of that load. A failure stops the server. */
    sard_error error;
} server;

/* core.c */

/* Makes the event loop, from `settings`. The caller clears the server after a failure too. */
sard_status server_start(server *self, sard_error *error);

/* Stops listening. The event loop ends when the requests that are under way are answered. */
void server_stop(server *self);
void server_clear(server *self);

bool server_is_ready(const server *self);

/* Checks the value of a request's Authorization header, which may be NULL. */
bool server_admits(const server *self, const char *authorization);
extern const char token_refusal[];

/* inference.c */

/* Takes over the client's body. Returns NULL, having answered the client, if memory runs out.
 * Otherwise the caller passes the job to one of the next two functions. */
exchange *inference_create(served_model *served, peer *client, const inference_protocol *protocol);
void inference_submit(server *self, exchange *job);
void inference_refuse(server *self, exchange *job, int status, const char *message);

/* Cancels the request of a client that is about to be freed, if it has one. */
void inference_cancel(server *self, peer *client);

/* Answers the requests that the workers have finished. */
void inference_collect(server *self);

/* Answers the requests that are past their deadline, or whose clients are gone. */
void inference_sweep(evutil_socket_t unused, short events, void *user);

/* loader.c */

/* Queues a change to the models. `client` is NULL, or is answered through `done`. */
void loader_order(server *self, repository_change change, peer *client, outcome_function *done);

/* Forgets a client that is about to be freed. Its order is dropped, unless that has begun. */
void loader_forget(server *self, const peer *client);

/* Puts the new models in place, if a change has finished. */
void loader_collect(server *self);

#endif
