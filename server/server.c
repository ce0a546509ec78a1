/* Starts the server, loads and reloads its models, and stops it. */
#include "server/server.h"

#include "base/os/process.h"
#include "base/os/thread.h"
#include "frontend/console.h"

#include <errno.h>
#include <event2/event.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

typedef struct process {
    server self; /* first, so that callbacks on the server lead back here */
    struct event *watchers[4];
    char address[NI_MAXHOST + NI_MAXSERV + 4];
    sard_status status;
    sard_error *error;

    /* One load runs at a time, on its own thread. It reads the models that are being served, but
     * only the event loop replaces them. */
    thread_handle loader;
    bool is_loading, wants_reload;
    atomic_bool has_finished_loading;
    repository loaded;
    sard_status load_status;
    sard_error load_error;
} process;

static void on_quiet(void *user) {
    process *p = user;
    if (!p->self.pending && !p->is_loading)
        event_base_loopbreak(p->self.base);
}

static void drain(process *p) {
    server *self = &p->self;
    connections_stop(&self->clients);
    for (exchange *job = self->pending; job; job = job->next_pending)
        served_model_flush(job->served);
}

static void *load(void *user) {
    process *p = user;
    p->load_status =
        repository_load(&p->self.settings.source, &p->self.models, &p->loaded, &p->load_error);
    p->has_finished_loading = true;
    mailbox_wake(&p->self.inbox);
    return NULL;
}

static bool start_loading(process *p) {
    p->wants_reload = p->is_loading;
    if (!p->is_loading)
        p->is_loading = thread_create(&p->loader, load, p) == 0;
    return p->is_loading;
}

/* Requests that are under way keep the models that they started on. */
static void finish_loading(process *p) {
    server *self = &p->self;
    thread_join(p->loader);
    p->is_loading = false;
    p->has_finished_loading = false;
    if (p->load_status == SARD_OK) {
        if (self->has_loaded)
            repository_report_reload(&self->models, &p->loaded);
        else
            console_line(stderr, "serving on http://%s", p->address);
        repository_clear(&self->models);
        self->models = p->loaded;
        self->has_loaded = true;
    } else {
        repository_clear(&p->loaded);
        if (self->has_loaded) {
            console_line(stderr, "warning: nothing was reloaded: %s", p->load_error.message);
        } else {
            p->status = p->load_status;
            *p->error = p->load_error;
        }
    }
    if (p->status != SARD_OK && !self->clients.is_stopping)
        drain(p);
    if (p->wants_reload && !self->clients.is_stopping)
        start_loading(p);
}

static void on_mail(evutil_socket_t wakeup, short events, void *user) {
    (void)wakeup, (void)events;
    process *p = user;
    inference_collect(&p->self);
    if (p->has_finished_loading)
        finish_loading(p);
    if (p->self.clients.is_stopping)
        connections_wake(&p->self.clients);
}

static void on_signal(evutil_socket_t number, short events, void *user) {
    (void)events;
    process *p = user;
    if (number == SIGHUP) {
        if (!p->self.clients.is_stopping && !start_loading(p))
            console_line(stderr, "warning: nothing was reloaded: cannot start a thread");
    } else if (p->self.clients.is_stopping) {
        _Exit(128 + number); /* A second signal ends the process at once. */
    } else {
        drain(p);
    }
}

/* Listens on the first address that works. Returns -1 and leaves errno set if none does. */
static int listen_on(const struct addrinfo *choices) {
    const int on = 1;
    for (; choices; choices = choices->ai_next) {
        int listener = socket(choices->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (listener < 0)
            continue;
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
        /* Accepted sockets inherit these two options. */
        setsockopt(listener, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
        setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
        if (bind(listener, choices->ai_addr, choices->ai_addrlen) == 0 &&
            listen(listener, SOMAXCONN) == 0)
            return listener;
        evutil_closesocket(listener);
    }
    return -1;
}

static sard_status open_port(process *p) {
    server *self = &p->self;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV];
    snprintf(port, sizeof port, "%zu", self->settings.port);
    struct addrinfo *choices = NULL;
    int problem = getaddrinfo(self->settings.host, port,
                              &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &choices);
    int listener = problem ? -1 : listen_on(choices);
    const char *reason = problem ? gai_strerror(problem) : strerror(errno);
    if (choices)
        freeaddrinfo(choices);
    if (listener < 0)
        return fail(p->error, SARD_IO_ERROR, "cannot listen on %s, port %s: %s",
                    self->settings.host, port, reason);
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    if (getsockname(listener, (struct sockaddr *)&bound, &size) == 0)
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(p->address, sizeof p->address, strchr(host, ':') ? "[%s]:%s" : "%s:%s", host, port);
    self->clients = (connections){.base = self->base,
                                  .limits = self->settings.limits,
                                  .handle = route_request,
                                  .on_quiet = on_quiet,
                                  .user = p};
    return connections_start(&self->clients, listener) ? SARD_OK : OUT_OF_MEMORY(p->error);
}

static sard_status start(process *p) {
    server *self = &p->self;
    self->settings.source.outbox = &self->inbox;
    if ((self->inbox.wakeup = wakeup_create()) < 0 || !(self->base = event_base_new()) ||
        !(self->sweep = evtimer_new(self->base, inference_sweep, self)))
        return fail(p->error, SARD_IO_ERROR, "cannot start the server: %s", strerror(errno));
    process_survive_broken_pipes();
    p->watchers[0] = event_new(self->base, self->inbox.wakeup, EV_READ | EV_PERSIST, on_mail, p);
    p->watchers[1] = evsignal_new(self->base, SIGHUP, on_signal, p);
    p->watchers[2] = evsignal_new(self->base, SIGTERM, on_signal, p);
    p->watchers[3] = evsignal_new(self->base, SIGINT, on_signal, p);
    for (size_t i = 0; i < COUNT_OF(p->watchers); i++)
        if (!p->watchers[i] || event_add(p->watchers[i], NULL) != 0)
            return OUT_OF_MEMORY(p->error);
    TRY(open_port(p));
    return start_loading(p) ? SARD_OK : OUT_OF_MEMORY(p->error);
}

sard_status server_run(const server_settings *settings, sard_error *error) {
    process p = {.self = {.settings = *settings}, .error = error};
    server *self = &p.self;
    p.status = start(&p);
    if (p.status == SARD_OK)
        event_base_dispatch(self->base);
    repository_clear(&self->models);
    connections_clear(&self->clients);
    for (size_t i = 0; i < COUNT_OF(p.watchers); i++)
        if (p.watchers[i])
            event_free(p.watchers[i]);
    if (self->sweep)
        event_free(self->sweep);
    if (self->base)
        event_base_free(self->base);
    if (self->inbox.wakeup >= 0)
        wakeup_destroy(self->inbox.wakeup);
    return p.status;
}
