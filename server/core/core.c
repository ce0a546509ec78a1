#include "server/core/core.h"

#include <errno.h>
#include <event2/event.h>
#include <string.h>

const char token_refusal[] = "the bearer token is missing or wrong";

static void on_mail(evutil_socket_t wakeup, short events, void *user) {
    (void)wakeup, (void)events;
    server *self = user;
    inference_collect(self);
    loader_collect(self);
    if (self->clients.is_stopping)
        peers_wake(&self->clients);
}

static void on_quiet(server *self) {
    if (!self->pending && !self->loading.orders)
        event_base_loopbreak(self->base);
}

static void on_congestion(server *self) {
    self->inbox.is_full = self->clients.is_congested;
    for (exchange *job = self->pending; job && !self->inbox.is_full; job = job->next_pending)
        served_model_wake(job->served);
}

sard_status server_start(server *self, sard_error *error) {
    self->settings.source.outbox = &self->inbox;
    self->inbox.ends[0] = self->inbox.ends[1] = -1;
    sockets_start();
    if (!socket_pair(self->inbox.ends) || !(self->base = event_base_new()))
        return fail(error, SARD_IO_ERROR, "cannot start the server: %s",
                    evutil_socket_error_to_string(EVUTIL_SOCKET_ERROR()));
    self->clients = (peers){.base = self->base,
                            .limits = self->settings.limits,
                            .owner = self,
                            .on_quiet = on_quiet,
                            .on_congestion = on_congestion};
    self->sweep = evtimer_new(self->base, inference_sweep, self);
    self->mail = event_new(self->base, self->inbox.ends[0], EV_READ | EV_PERSIST, on_mail, self);
    bool is_whole = self->sweep && self->mail && event_add(self->mail, NULL) == 0 &&
                    peers_start(&self->clients);
    return is_whole ? SARD_OK : OUT_OF_MEMORY(error);
}

void server_stop(server *self) {
    if (!self->clients.is_stopping)
        peers_stop(&self->clients);
    for (exchange *job = self->pending; job; job = job->next_pending)
        served_model_flush(job->served);
}

void server_clear(server *self) {
    peers_clear(&self->clients);
    repository_clear(&self->models);
    if (self->mail)
        event_free(self->mail);
    if (self->sweep)
        event_free(self->sweep);
    if (self->base)
        event_base_free(self->base);
    for (size_t i = 0; i < COUNT_OF(self->inbox.ends); i++)
        if (self->inbox.ends[i] != -1)
            evutil_closesocket(self->inbox.ends[i]);
}

/* Under explicit control the server needs no model to be ready, or no order would reach it. */
bool server_is_ready(const server *self) {
    bool is_ready = self->has_loaded && self->settings.source.is_explicit;
    for (size_t i = 0; i < self->models.count; i++)
        is_ready |= self->models.entries[i].served != NULL;
    return is_ready && !self->clients.is_stopping;
}

/* The comparison takes the same time wherever the tokens differ, so its timing reveals nothing. */
bool server_admits(const server *self, const char *authorization) {
    const char *token = self->settings.token, *given = authorization;
    if (!token || !given || evutil_ascii_strncasecmp(given, "Bearer ", 7) != 0)
        return !token;
    given += 7 + strspn(given + 7, " ");
    size_t length = strlen(token), given_length = strlen(given);
    size_t difference = length ^ given_length;
    for (size_t i = 0; i < given_length; i++)
        difference |= (unsigned char)(given[i] ^ token[i % length]);
    return difference == 0;
}
