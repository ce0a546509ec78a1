/* All of a server's connections, and the limits that they share: how many may be open, how much
 * memory their bodies may take, and how long they may keep the server waiting. */
#ifndef SERVER_HTTP_CONNECTIONS_H
#define SERVER_HTTP_CONNECTIONS_H

#include "server/http/connection.h"

typedef struct connection_limits {
    size_t max_connections;
    size_t max_body, max_total_body; /* in bytes; the first is no larger than the second */
    double idle_seconds;             /* how long a client may be silent */
    double memory_wait_seconds;      /* how long an upload may wait for memory */
    double shutdown_seconds;         /* how long uploads may continue after connections_stop */
} connection_limits;

typedef struct connections {
    /* The server sets these before connections_start. */
    struct event_base *base;
    connection_limits limits;
    void (*handle)(http_connection *client, void *user); /* see connection.h */
    void (*on_quiet)(void *user); /* called after connections_stop, when no request is under way */
    void *user;

    struct event *listener, *timer;
    http_connection *oldest, *newest;
    size_t in_state[CONNECTION_LINGERING + 1]; /* how many connections are in each state */
    size_t max_lingering;
    size_t held_bytes; /* of bodies that are being received, queued, run or sent */

    bool is_full; /* A new client is waiting in the kernel's backlog for a place. */
    double full_since;
    bool is_stopping;
    double uploads_end_at;
} connections;

/* Accepts clients on a listening, non-blocking socket, which it takes over even if it fails. It
 * lowers max_connections if the process may not open that many files. */
bool connections_start(connections *all, int socket);

/* Stops listening. Requests that are under way continue, and `on_quiet` reports their end. */
void connections_stop(connections *all);

/* Closes every connection. No handler may owe a reply. Accepts a set that was never started. */
void connections_clear(connections *all);

/* Counts the open connections, without the lingering ones. */
size_t connections_count(const connections *all);

/* Subtracts from the total of bodies, which may let a waiting upload continue. */
void connections_release(connections *all, size_t bytes);

/* Applies the limits again soon, if anything is waiting for a place or memory to become free. */
void connections_wake(connections *all);

#endif
