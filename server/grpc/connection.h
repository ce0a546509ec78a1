/* One client's HTTP/2 connection, which carries gRPC calls. nghttp2 does the framing, and bounds
 * floods of pings, settings, resets and CONTINUATION frames. */
#ifndef SERVER_GRPC_CONNECTION_H
#define SERVER_GRPC_CONNECTION_H

#include "server/net/peers.h"

#include <nghttp2/nghttp2.h>

typedef struct grpc_connection {
    peer base;
    nghttp2_session *session;
    struct event *readable, *writable;
    struct evbuffer *output;
    struct grpc_call *calls;
    size_t max_calls;
    bool has_sent_goaway;
} grpc_connection;

connection_opener grpc_open;

/* Sends what has been submitted to the session, soon but not within this call. */
void grpc_connection_wake(grpc_connection *connection);

#endif
