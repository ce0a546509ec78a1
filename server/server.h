/* The inference server. core/ has the models, their queues and the calls. net/ has the limits that
 * all clients share. http/ and grpc/ read requests and write replies around those two. */
#ifndef SERVER_SERVER_H
#define SERVER_SERVER_H

#include "server/net/peers.h"
#include "server/repository/repository.h"

typedef struct server_settings {
    repository_source source;
    const char *host;
    size_t port, grpc_port;
    bool has_grpc;
    const char *token; /* NULL for none */
    peer_limits limits;
    double deadline_seconds;
} server_settings;

/* Serves until SIGTERM or SIGINT. */
sard_status server_run(const server_settings *settings, sard_error *error);

#endif
