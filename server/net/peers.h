/* All of a server's clients, on both protocols, and the limits that they share: how many may be
 * connected, how much memory their bodies may take, and how long they may keep the server waiting.
 */
#ifndef SERVER_NET_PEERS_H
#define SERVER_NET_PEERS_H

#include "server/net/peer.h"

typedef struct peer_limits {
    size_t max_connections;
    size_t max_body, max_total_body; /* in bytes; the first is no larger than the second */
    double idle_seconds;             /* how long a client may be silent */
    double memory_wait_seconds;      /* how long an upload may wait for memory */
    double shutdown_seconds;         /* how long uploads may continue after peers_stop */
} peer_limits;

/* Takes over a new socket, and closes it if memory runs out. The client has `stall_seconds` to
 * begin its first request, which counts as stalled after as long again. */
typedef void connection_opener(struct peers *all, evutil_socket_t socket, double stall_seconds);

typedef struct listener {
    struct event *readable;
    connection_opener *open;
} listener;

typedef struct peers {
    /* The server sets these before peers_start. */
    struct event_base *base;
    peer_limits limits;
    struct server *owner;
    void (*on_quiet)(struct server *owner); /* after peers_stop, when no request is under way */
    void (*on_congestion)(struct server *owner); /* when `is_congested` has changed */

    listener listeners[2];
    size_t listener_count, next_listener;
    struct event *timer;
    peer *oldest, *newest;
    size_t in_state[PEER_LINGERING + 1]; /* how many peers are in each state */
    size_t connection_count;             /* without the lingering ones */
    size_t call_count, max_lingering;
    size_t held_bytes;  /* of bodies that are being received, queued, run or sent */
    size_t reply_bytes; /* the part of those that is being sent */
    bool is_congested;  /* Replies alone are over the total of bodies, so no more should be made. */

    bool is_full; /* A new client is waiting in the kernel's backlog for a place. */
    double full_since;
    bool is_stopping;
    double uploads_end_at;
} peers;

/* Lowers max_connections if the process may not open that many files. */
bool peers_start(peers *all);

/* Accepts clients on a listening socket, which it takes over even if it fails. */
bool peers_listen(peers *all, evutil_socket_t socket, connection_opener *open);

/* Stops listening. Requests that are under way continue, and `on_quiet` reports their end. */
void peers_stop(peers *all);

/* Closes every connection. No reply may be owed. Accepts a set that was never started. */
void peers_clear(peers *all);

/* Subtracts from the total of bodies, which may let a waiting upload continue. */
void peers_release(peers *all, size_t bytes);

/* Applies the limits again soon, if anything is waiting for a place or memory to become free. */
void peers_wake(peers *all);

/* Ends the gRPC call that stalled first, to make room for another. Returns false if none has. */
bool peers_dismiss_stalled_call(peers *all);

/* Says which limit a body has passed. */
void peers_explain_large_body(const peers *all, sard_error *error);

#endif
