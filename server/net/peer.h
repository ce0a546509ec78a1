/* What the server's limits know of a client. A peer is an HTTP connection, a gRPC connection or one
 * gRPC call. Each of those embeds this struct first, and moves through its states. Everything here
 * runs on the event loop's thread. */
#ifndef SERVER_NET_PEER_H
#define SERVER_NET_PEER_H

#include "server/net/sockets.h"

/* A client counts as stalled once it has been silent for this long, or has fallen this far behind
 * MIN_BYTES_PER_SECOND. A stalled client is only cut off when another client needs its place or its
 * memory. A download gets longer, because the kernel reports its progress in large steps. */
enum {
    UPLOAD_STALL_SECONDS = 2,
    DOWNLOAD_STALL_SECONDS = 10,
    MIN_BYTES_PER_SECOND = 16 << 10
};

/* A client that has just had a reply gets this long to begin another request before its connection
 * may be given to another. */
#define SETTLING_SECONDS 0.1

typedef enum peer_state {
    PEER_IDLE, /* No byte of the next request has arrived. */
    PEER_READING_HEADERS,
    PEER_READING_BODY,
    PEER_WAITING_FOR_MEMORY,
    PEER_HANDLING, /* The server owes a reply, or a gRPC connection has calls. */
    PEER_SENDING,
    /* The last reply is sent, and whatever still arrives is dropped. Closing the socket now would
     * reset the connection, and a client that is still uploading would never see that reply. */
    PEER_LINGERING
} peer_state;

/* Bytes in one block from malloc. */
typedef struct request_body {
    char *data;
    size_t size, capacity;
} request_body;

/* Returns the place of `size` more bytes, or NULL when memory runs out. */
char *body_extend(request_body *body, size_t size);
void body_free(request_body *body);

typedef struct peer {
    const struct peer_kind *kind;
    struct peers *all;
    struct peer *previous, *next;
    evutil_socket_t socket;

    peer_state state;
    /* These are times on clock_seconds. `deadline` is the client's own, or infinite. */
    double state_since, last_activity, stalls_at, deadline;
    double settles_at; /* An idle connection keeps its place until then. */

    request_body body;
    size_t held_bytes;    /* its share of `all->held_bytes` */
    struct exchange *job; /* the inference that it is waiting for, if any */
} peer;

typedef struct peer_kind {
    bool is_connection; /* It takes one of the places that --max-connections allows. */

    /* Ends a peer, which at once gives up its place and its memory, and may be freed. A request
     * that is partly read gets this error as its reply. */
    void (*dismiss)(peer *self, int status, const char *message);
    void (*free)(peer *self);

    /* Is called repeatedly while the server stops, and may dismiss the peer. */
    void (*wind_down)(peer *self);

    /* For a peer that reads bodies: the most that it will still add to its held bytes, and how to
     * continue when it has waited for that memory. */
    uint64_t (*bytes_to_come)(const peer *self);
    void (*resume)(peer *self);

    /* For a connection that carries calls: whether all of them are idle or stalled. */
    bool (*has_only_stalled_calls)(const peer *self, double now);
} peer_kind;

/* The peer starts idle. Removing it frees its body. */
void peer_add(peer *self, const peer_kind *kind, struct peers *all, evutil_socket_t socket);
void peer_remove(peer *self);

void peer_enter(peer *self, peer_state state);

/* Each byte that moves postpones the moment at which the client counts as stalled. */
void peer_note_progress(peer *self, size_t bytes);

/* A stream of calls that has rested for UPLOAD_STALL_SECONDS counts as stalled too. */
bool peer_is_stalled(const peer *self, double now);

/* Counts bytes against the total of bodies, until peer_release. That frees the body too. */
void peer_hold(peer *self, size_t bytes);
void peer_release(peer *self);

/* Tells whether the rest of the request's body fits within the total of bodies. */
bool peer_body_fits(const peer *self);

/* Enters PEER_READING_BODY, with the full time to send something. */
void peer_start_upload(peer *self);

/* Enters PEER_SENDING. A reply of `size` bytes takes the request's place in the total of bodies. */
void peer_start_reply(peer *self, size_t size);

#endif
