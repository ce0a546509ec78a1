/* One client's connection. It reads a request, sends the reply, and only then reads the next
 * request. Everything here runs on the event loop's thread. */
#ifndef SERVER_HTTP_CONNECTION_H
#define SERVER_HTTP_CONNECTION_H

#include "server/http/parser.h"

/* A client counts as stalled once it has been silent for this long, or has fallen this far behind
 * MIN_BYTES_PER_SECOND. A stalled client is only cut off when another client needs its place or its
 * memory. A download gets longer, because the kernel reports its progress in large steps. */
enum {
    UPLOAD_STALL_SECONDS = 2,
    DOWNLOAD_STALL_SECONDS = 10,
    MIN_BYTES_PER_SECOND = 16 << 10
};

typedef enum connection_state {
    CONNECTION_IDLE, /* No byte of the next request has arrived. */
    CONNECTION_READING_HEADERS,
    CONNECTION_READING_BODY,
    CONNECTION_WAITING_FOR_MEMORY,
    CONNECTION_HANDLING, /* The handler owes a reply. Until then the connection is never freed. */
    CONNECTION_SENDING,
    /* The last reply is sent, and whatever still arrives is dropped. Closing the socket now would
     * reset the connection, and a client that is still uploading would never see that reply. */
    CONNECTION_LINGERING
} connection_state;

typedef struct http_connection {
    struct connections *all;
    struct http_connection *previous, *next;
    int socket;
    struct event *readable, *writable;

    connection_state state;
    bool is_advancing, closes_after_reply;
    /* These are times on clock_seconds. */
    double state_since, last_activity, stalls_at;
    double first_stall_seconds; /* the time that the next request has before it counts as stalled */

    char *input;          /* HTTP_MAX_HEADER_BYTES of memory, or NULL while nothing is unparsed */
    http_bytes unparsed;  /* lies within `input` */
    size_t bytes_to_skip; /* the rest of a short body whose request is already answered */

    http_parser request;
    bool has_whole_body;
    struct evbuffer *body;
    size_t held_bytes; /* this connection's share of `all->held_bytes` */

    char reply_headers[256];
    bool has_begun_reply; /* connection_is_orphaned has sent the reply's first byte */
    struct evbuffer *output;
} http_connection;

/* The next functions are for the handler, which is called when a request's headers have arrived. It
 * either replies, now or later, or calls connection_read_body. */

/* Reads the body and then calls the handler again, with `has_whole_body` set. If the body cannot be
 * read, the connection answers the request itself. */
void connection_read_body(http_connection *client);

/* Moves the body into `destination` and returns its size. Those bytes count against the total of
 * bodies until the caller passes that size to connections_release. */
size_t connection_take_body(http_connection *client, struct evbuffer *destination);

/* Adds a header to the reply. Neither text may come from a client. */
void connection_add_header(http_connection *client, const char *name, const char *value);

/* Takes over `data`, which comes from malloc. NULL stands for a failed allocation and gives status
 * 500. The caller must not use the connection afterwards. */
void connection_reply(http_connection *client, int status, const char *content_type, char *data,
                      size_t size);

/* Tells whether the client has left. Finding out takes a round trip, so call this repeatedly. */
bool connection_is_orphaned(http_connection *client);

/* The remaining functions are for connections.c. */

/* Takes over the socket, and closes it if memory runs out. */
void connection_open(struct connections *all, int socket, double first_stall_seconds);
void connection_free(http_connection *client);

/* Tells whether bytes have arrived that the event loop has not read yet. */
bool connection_has_input(const http_connection *client);

/* Tells whether the rest of the request's body fits within the total of bodies. */
bool connection_body_fits(const http_connection *client);

/* Continues an upload that is waiting for memory. */
void connection_resume(http_connection *client);

/* Ends a connection that is not being handled, and at once gives up its place and its memory. A
 * request that is partly read gets this error as its reply. The connection may be freed. */
void connection_dismiss(http_connection *client, int status, const char *message);

#endif
