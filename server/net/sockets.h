/* The server's system calls on sockets, where libevent has no portable form of them. Every socket
 * is non-blocking. */
#ifndef SERVER_NET_SOCKETS_H
#define SERVER_NET_SOCKETS_H

#include "sard.h"

#include <event2/util.h>
#include <stdbool.h>

typedef struct socket_address {
    char text[128]; /* as in a URL: "127.0.0.1:8000" or "[::1]:8000" */
} socket_address;

/* Listens on the first of the host's addresses that works. Port 0 takes a free one. */
sard_status socket_listen(const char *host, size_t port, evutil_socket_t *result,
                          socket_address *address, sard_error *error);

typedef enum accept_result {
    ACCEPTED,
    ACCEPT_AGAIN, /* That client has left. */
    ACCEPT_EMPTY,
    ACCEPT_FAILED /* Files or memory have run out. */
} accept_result;

accept_result socket_accept(evutil_socket_t listener, evutil_socket_t *result);

/* Tells whether a client is waiting to be accepted. */
bool socket_has_backlog(evutil_socket_t listener);

/* Works like recv. */
ev_ssize_t socket_receive(evutil_socket_t socket, void *buffer, size_t size);

/* Tells whether the call that has just failed should be tried again later. */
bool socket_would_block(void);

/* Tells whether bytes have arrived that have not been read yet. */
bool socket_has_input(evutil_socket_t socket);

void socket_finish_sending(evutil_socket_t socket);

typedef enum socket_health {
    SOCKET_OPEN,
    SOCKET_HALF_CLOSED, /* The client sends no more, but may still be reading. */
    SOCKET_BROKEN
} socket_health;

socket_health socket_examine(evutil_socket_t socket);

#endif
