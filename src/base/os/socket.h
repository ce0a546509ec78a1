/* The system's headers for sockets, and the few calls on them that differ between systems. */
#ifndef BASE_OS_SOCKET_H
#define BASE_OS_SOCKET_H

#include <stdbool.h>
#include <stdint.h>

#ifdef _WIN32
#include <winsock2.h>
#include <ws2tcpip.h>
#else
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#endif

/* Call this before any other use of sockets. */
void sockets_start(void);

/* These tell why the call that has just failed did so: it should be tried again later, or the
 * client left before it was accepted. */
bool socket_would_block(void);
bool socket_was_aborted(void);

/* Tells whether a client is waiting to be accepted. */
bool socket_has_backlog(intptr_t listener);

void socket_finish_sending(intptr_t socket);

typedef enum socket_health {
    SOCKET_OPEN,
    SOCKET_HALF_CLOSED, /* The client sends no more, but may still be reading. */
    SOCKET_BROKEN
} socket_health;

/* Only Linux can see an end that comes after bytes which have not been read. */
socket_health socket_examine(intptr_t socket);

#endif
