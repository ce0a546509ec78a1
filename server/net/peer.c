#include "server/net/peer.h"

#include "frontend/console.h"
#include "server/net/peers.h"

#include <math.h>
#include <stdlib.h>

char *body_extend(request_body *body, size_t size) {
    if (!body->data || size > body->capacity - body->size) {
        size_t capacity = body->size + (size > body->size ? size : body->size) + 1;
        char *larger = realloc(body->data, capacity);
        if (!larger)
            return NULL;
        body->data = larger;
        body->capacity = capacity;
    }
    body->size += size;
    return body->data + body->size - size;
}

void body_free(request_body *body) {
    free(body->data);
    *body = (request_body){0};
}

static void count(const peer *self, size_t change) {
    self->all->in_state[self->state] += change;
    if (!self->kind->is_connection)
        self->all->call_count += change;
    else if (self->state != PEER_LINGERING)
        self->all->connection_count += change;
}

void peer_add(peer *self, const peer_kind *kind, peers *all, evutil_socket_t socket) {
    double now = clock_seconds();
    *self = (peer){.kind = kind,
                   .all = all,
                   .previous = all->newest,
                   .socket = socket,
                   .state = PEER_IDLE,
                   .state_since = now,
                   .last_activity = now,
                   .deadline = INFINITY};
    *(all->newest ? &all->newest->next : &all->oldest) = self;
    all->newest = self;
    count(self, 1);
}

void peer_remove(peer *self) {
    peers *all = self->all;
    *(self->previous ? &self->previous->next : &all->oldest) = self->next;
    *(self->next ? &self->next->previous : &all->newest) = self->previous;
    count(self, (size_t)-1);
    peer_release(self);
    if (self->kind->is_connection)
        peers_wake(all);
}

void peer_enter(peer *self, peer_state state) {
    count(self, (size_t)-1);
    self->state = state;
    count(self, 1);
    self->state_since = self->last_activity = clock_seconds();
    self->settles_at = self->state_since + SETTLING_SECONDS;
}

void peer_note_progress(peer *self, size_t bytes) {
    double now = self->last_activity = clock_seconds();
    double earned = (double)bytes / MIN_BYTES_PER_SECOND;
    double most = self->state == PEER_SENDING ? DOWNLOAD_STALL_SECONDS : UPLOAD_STALL_SECONDS;
    self->stalls_at = fmin(fmax(self->stalls_at, now) + earned, now + most);
}

bool peer_is_stalled(const peer *self, double now) {
    if (self->state == PEER_HANDLING && self->kind->has_only_stalled_calls)
        return self->kind->has_only_stalled_calls(self, now);
    if (self->state == PEER_IDLE && !self->kind->is_connection)
        return now - self->state_since > UPLOAD_STALL_SECONDS;
    bool is_reading = self->state == PEER_READING_HEADERS || self->state == PEER_READING_BODY;
    /* Unread input means that the server is the slow one. */
    return now > self->stalls_at &&
           (is_reading ? !socket_has_input(self->socket) : self->state == PEER_SENDING);
}

void peer_hold(peer *self, size_t bytes) {
    self->held_bytes += bytes;
    self->all->held_bytes += bytes;
}

static void count_replies(peers *all, size_t change) {
    all->reply_bytes += change;
    if (all->is_congested != (all->reply_bytes > all->limits.max_total_body)) {
        all->is_congested = !all->is_congested;
        all->on_congestion(all->owner);
    }
}

void peer_release(peer *self) {
    if (self->state == PEER_SENDING)
        count_replies(self->all, 0 - self->held_bytes);
    body_free(&self->body);
    peers_release(self->all, self->held_bytes);
    self->held_bytes = 0;
}

/* Only bytes that are arriving count against the total, so a client that announces a body and then
 * stalls holds nothing. An upload may continue only while all the rest of it would fit. This is the
 * banker's algorithm: some upload can always finish, so waiting uploads never deadlock. */
bool peer_body_fits(const peer *self) {
    uint64_t rest = self->kind->bytes_to_come(self);
    return rest == 0 || self->all->held_bytes + rest <= self->all->limits.max_total_body;
}

void peer_start_upload(peer *self) {
    peer_enter(self, PEER_READING_BODY);
    self->stalls_at = self->state_since + UPLOAD_STALL_SECONDS;
}

/* A reply counts as no more than the largest request, so that one huge reply cannot hold up every
 * upload. */
void peer_start_reply(peer *self, size_t size) {
    size_t most = self->all->limits.max_body;
    peer_release(self);
    peer_hold(self, size < most ? size : most);
    count_replies(self->all, self->held_bytes);
    peer_enter(self, PEER_SENDING);
    self->stalls_at = self->state_since + DOWNLOAD_STALL_SECONDS;
}
