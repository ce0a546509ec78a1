/* One client's HTTP/1.1 connection. It reads a request, sends the reply, and only then reads the
 * next request. While a reply is owed, it is never freed. */
#ifndef SERVER_HTTP_CONNECTION_H
#define SERVER_HTTP_CONNECTION_H

#include "server/http/parser.h"
#include "server/net/peers.h"

typedef struct http_connection {
    peer base;
    struct event *readable, *writable;
    bool is_advancing, closes_after_reply;
    double first_stall_seconds; /* the time that the next request has before it counts as stalled */

    char *input;          /* HTTP_MAX_HEADER_BYTES of memory, or NULL while nothing is unparsed */
    http_bytes unparsed;  /* lies within `input` */
    size_t bytes_to_skip; /* the rest of a short body whose request is already answered */

    http_parser request;
    bool has_whole_body;

    char reply_headers[256];
    bool has_begun_reply; /* connection_is_orphaned has sent the reply's first byte */
    struct evbuffer *output;
} http_connection;

connection_opener http_open;

/* The other functions are for route_request, which is called when a request's headers have arrived.
 * It either replies, now or later, or calls connection_read_body. */

/* Reads the body and then calls route_request again, with `has_whole_body` set. If the body cannot
 * be read, the connection answers the request itself. */
void connection_read_body(http_connection *client);

/* Adds a header to the reply. Neither text may come from a client. */
void connection_add_header(http_connection *client, const char *name, const char *value);

/* Moves the bytes out of `content`. NULL stands for a failed allocation and gives status 500. The
 * caller must not use the connection afterwards. */
void connection_reply(http_connection *client, int status, const char *content_type,
                      struct evbuffer *content);

/* Tells whether the client has left. Finding out takes a round trip, so call this repeatedly. */
bool connection_is_orphaned(http_connection *client);

#endif
