/* Opens the server's ports, and runs it until a signal stops it. */
#include "server/server.h"

#include "base/os/process.h"
#include "frontend/console.h"
#include "server/core/core.h"
#include "server/grpc/connection.h"
#include "server/http/connection.h"

#include <event2/event.h>
#include <stdlib.h>

static const int signals[] = {SERVER_SIGNALS};

typedef struct process {
    server self; /* first, so that callbacks on the server lead back here */
    struct event *watchers[COUNT_OF(signals)];
    socket_address http_address, grpc_address;
} process;

static void announce(server *self) {
    const process *p = (const process *)self;
    if (self->settings.has_grpc)
        console_line(stderr, "serving gRPC on %s", p->grpc_address.text);
    console_line(stderr, "serving on http://%s", p->http_address.text);
}

static void on_signal(evutil_socket_t number, short events, void *user) {
    (void)events;
    server *self = user;
    if (number == SIGNAL_TO_RELOAD)
        loader_order(self, (repository_change){.kind = CHANGE_RELOAD}, NULL, NULL);
    else if (self->clients.is_stopping)
        _Exit(128 + number); /* A second signal ends the process at once. */
    else
        server_stop(self);
}

static sard_status open_port(server *self, size_t port, connection_opener *open,
                             socket_address *address, sard_error *error) {
    evutil_socket_t socket;
    TRY(socket_listen(self->settings.host, port, &socket, address, error));
    return peers_listen(&self->clients, socket, open) ? SARD_OK : OUT_OF_MEMORY(error);
}

static sard_status run(process *p, sard_error *error) {
    server *self = &p->self;
    TRY(server_start(self, error));
    process_survive_broken_pipes();
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        p->watchers[i] = evsignal_new(self->base, signals[i], on_signal, self);
        if (!p->watchers[i] || event_add(p->watchers[i], NULL) != 0)
            return OUT_OF_MEMORY(error);
    }
    TRY(open_port(self, self->settings.port, http_open, &p->http_address, error));
    if (self->settings.has_grpc)
        TRY(open_port(self, self->settings.grpc_port, grpc_open, &p->grpc_address, error));
    loader_order(self, (repository_change){.kind = CHANGE_START}, NULL, NULL);
    event_base_dispatch(self->base);
    if (self->status != SARD_OK)
        *error = self->error;
    return self->status;
}

sard_status server_run(const server_settings *settings, sard_error *error) {
    process p = {.self = {.settings = *settings, .on_loaded = announce}};
    sard_status status = run(&p, error);
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (p.watchers[i])
            event_free(p.watchers[i]);
    server_clear(&p.self);
    return status;
}
