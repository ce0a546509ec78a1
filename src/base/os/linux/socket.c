#include "base/os/socket.h"

#include <poll.h>

socket_health socket_examine(intptr_t socket) {
    struct pollfd watch = {.fd = (int)socket, .events = POLLRDHUP};
    if (poll(&watch, 1, 0) <= 0)
        return SOCKET_OPEN;
    return watch.revents & (POLLHUP | POLLERR) ? SOCKET_BROKEN : SOCKET_HALF_CLOSED;
}
