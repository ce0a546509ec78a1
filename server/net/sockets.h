/* The server's calls on sockets, beyond those of libevent and base/os. Every socket is
 * non-blocking. */
#ifndef SERVER_NET_SOCKETS_H
#define SERVER_NET_SOCKETS_H

#include "base/os/socket.h"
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

/* Connects two sockets to each other. */
bool socket_pair(evutil_socket_t ends[2]);

/* Works like recv. */
ev_ssize_t socket_receive(evutil_socket_t socket, void *buffer, size_t size);

/* Tells whether bytes have arrived that have not been read yet. */
bool socket_has_input(evutil_socket_t socket);

#endif
