#include "base/os/socket.h"

#include <errno.h>
#include <poll.h>

void sockets_start(void) {
}

bool socket_would_block(void) {
    return errno == EAGAIN || errno == EINTR;
}

bool socket_was_aborted(void) {
    return errno == ECONNABORTED;
}

bool socket_has_backlog(intptr_t listener) {
    return poll(&(struct pollfd){.fd = (int)listener, .events = POLLIN}, 1, 0) > 0;
}

void socket_finish_sending(intptr_t socket) {
    shutdown((int)socket, SHUT_WR);
}
