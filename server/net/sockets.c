#include "server/net/sockets.h"

#include "base/error.h"

#include <stdio.h>
#include <string.h>

static bool prepare(evutil_socket_t socket) {
    return evutil_make_socket_nonblocking(socket) == 0 &&
           evutil_make_socket_closeonexec(socket) == 0;
}

static evutil_socket_t listen_on(const struct evutil_addrinfo *choices, int *problem) {
    const int on = 1;
    for (; choices; choices = choices->ai_next) {
        evutil_socket_t listener = socket(choices->ai_family, SOCK_STREAM, 0);
        if (listener != -1) {
            evutil_make_listen_socket_reuseable(listener);
            /* Accepted sockets inherit these two options. */
            setsockopt(listener, SOL_SOCKET, SO_KEEPALIVE, (const void *)&on, sizeof on);
            setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, (const void *)&on, sizeof on);
            if (prepare(listener) && bind(listener, choices->ai_addr, choices->ai_addrlen) == 0 &&
                listen(listener, SOMAXCONN) == 0)
                return listener;
        }
        *problem = EVUTIL_SOCKET_ERROR();
        if (listener != -1)
            evutil_closesocket(listener);
    }
    return -1;
}

static socket_address address_of(evutil_socket_t listener) {
    char host[96] = "", port[8] = "";
    struct sockaddr_storage bound;
    ev_socklen_t size = sizeof bound;
    if (getsockname(listener, (struct sockaddr *)&bound, &size) == 0)
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    socket_address address;
    snprintf(address.text, sizeof address.text, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host,
             port);
    return address;
}

sard_status socket_listen(const char *host, size_t port, evutil_socket_t *result,
                          socket_address *address, sard_error *error) {
    char service[24];
    snprintf(service, sizeof service, "%zu", port);
    struct evutil_addrinfo wanted = {.ai_socktype = SOCK_STREAM}, *choices = NULL;
    int unknown = evutil_getaddrinfo(host, service, &wanted, &choices), problem = 0;
    *result = unknown ? -1 : listen_on(choices, &problem);
    if (choices)
        evutil_freeaddrinfo(choices);
    if (*result == -1)
        return fail(error, SARD_IO_ERROR, "cannot listen on %s, port %zu: %s", host, port,
                    unknown ? evutil_gai_strerror(unknown)
                            : evutil_socket_error_to_string(problem));
    *address = address_of(*result);
    return SARD_OK;
}

accept_result socket_accept(evutil_socket_t listener, evutil_socket_t *result) {
    *result = accept(listener, NULL, NULL);
    if (*result == -1)
        return socket_was_aborted()   ? ACCEPT_AGAIN
               : socket_would_block() ? ACCEPT_EMPTY
                                      : ACCEPT_FAILED;
    if (prepare(*result))
        return ACCEPTED;
    evutil_closesocket(*result);
    return ACCEPT_AGAIN;
}

/* On Windows they are TCP sockets, which would hold a byte back until the last was acknowledged. */
bool socket_pair(evutil_socket_t ends[2]) {
    if (evutil_socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
        return false;
    const int on = 1;
    for (int i = 0; i < 2; i++)
        setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, (const void *)&on, sizeof on);
    return prepare(ends[0]) && prepare(ends[1]);
}

ev_ssize_t socket_receive(evutil_socket_t socket, void *buffer, size_t size) {
    return recv(socket, buffer, size, 0);
}

bool socket_has_input(evutil_socket_t socket) {
    char byte;
    return recv(socket, &byte, 1, MSG_PEEK) > 0;
}
