#include "base/os/socket.h"

socket_health socket_examine(intptr_t socket) {
    ssize_t count = recv((int)socket, &(char){0}, 1, MSG_PEEK);
    if (count == 0)
        return SOCKET_HALF_CLOSED;
    return count > 0 || socket_would_block() ? SOCKET_OPEN : SOCKET_BROKEN;
}
