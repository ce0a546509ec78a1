#include "base/os/socket.h"

#include <timeapi.h>

/* Timers otherwise tick every 15.6 ms, which is longer than a request should wait for its batch. */
void sockets_start(void) {
    WSAStartup(MAKEWORD(2, 2), &(WSADATA){0});
    timeBeginPeriod(1);
}

bool socket_would_block(void) {
    return WSAGetLastError() == WSAEWOULDBLOCK;
}

bool socket_was_aborted(void) {
    return WSAGetLastError() == WSAECONNRESET;
}

bool socket_has_backlog(intptr_t listener) {
    return WSAPoll(&(WSAPOLLFD){.fd = (SOCKET)listener, .events = POLLRDNORM}, 1, 0) > 0;
}

void socket_finish_sending(intptr_t socket) {
    shutdown((SOCKET)socket, SD_SEND);
}

socket_health socket_examine(intptr_t socket) {
    int count = recv((SOCKET)socket, &(char){0}, 1, MSG_PEEK);
    if (count == 0)
        return SOCKET_HALF_CLOSED;
    return count > 0 || socket_would_block() ? SOCKET_OPEN : SOCKET_BROKEN;
}
