#include "server/net/peers.h"

#include "base/os/process.h"
#include "frontend/console.h"
#include "server/status.h"

#include <event2/event.h>
#include <math.h>

enum {
    SPARE_FILES = 256, /* kept free for loading models */
    MAX_LINGERING = 1024,
    LINGER_SECONDS = 60,
    MAX_BACKLOG = 4096
};

static const struct timeval check_interval = {.tv_usec = 50000};

void peers_wake(peers *all) {
    if (all->is_full || all->is_stopping || all->in_state[PEER_WAITING_FOR_MEMORY] > 0)
        event_active(all->timer, EV_TIMEOUT, 0);
}

void peers_release(peers *all, size_t bytes) {
    all->held_bytes -= bytes;
    if (bytes > 0 && all->in_state[PEER_WAITING_FOR_MEMORY] > 0)
        peers_wake(all);
}

void peers_explain_large_body(const peers *all, sard_error *error) {
    size_t limit = all->limits.max_body;
    error_write(error, "the body is larger than this server's limit of %zu MiB (%s)", limit >> 20,
                limit < all->limits.max_total_body ? "--max-body-mb" : "--max-total-body-mb");
}

static bool holds_memory(const peer *client) {
    return client->held_bytes > 0;
}

static bool holds_place(const peer *client) {
    return client->kind->is_connection;
}

/* Dismisses the client that stalled first, among those that hold what another needs. */
static bool dismiss_stalled(peers *all, bool (*holds)(const peer *), double now,
                            const char *message) {
    peer *worst = NULL;
    for (peer *client = all->oldest; client; client = client->next)
        if (holds(client) && (!worst || client->stalls_at < worst->stalls_at) &&
            peer_is_stalled(client, now))
            worst = client;
    if (worst)
        worst->kind->dismiss(worst, STATUS_UNAVAILABLE, message);
    return worst != NULL;
}

static bool is_call(const peer *client) {
    return !client->kind->is_connection;
}

bool peers_dismiss_stalled_call(peers *all) {
    return dismiss_stalled(all, is_call, clock_seconds(),
                           "the call was idle or stalled while the server had too many calls");
}

/* The limit on connections */

static peer *longest_in_state(const peers *all, peer_state state) {
    peer *longest = NULL;
    for (peer *client = all->oldest; client; client = client->next)
        if (client->state == state && holds_place(client) &&
            (!longest || client->state_since < longest->state_since))
            longest = client;
    return longest;
}

static peer *first_to_settle(const peers *all) {
    peer *first = NULL;
    for (peer *client = all->oldest; client; client = client->next)
        if (client->state == PEER_IDLE && holds_place(client) &&
            (!first || client->settles_at < first->settles_at))
            first = client;
    return first;
}

/* Tells whether new clients have been kept waiting for long enough that a stall would show. */
static bool is_overloaded(const peers *all, double now) {
    return all->is_full && now - all->full_since > UPLOAD_STALL_SECONDS;
}

/* Ends one connection if that is fair: an idle one, or else a stalled one, or as a last resort an
 * upload that is waiting for memory. A request that is making progress keeps its place. */
static bool make_room(peers *all, double now) {
    peer *idle = first_to_settle(all);
    if (idle && now > idle->settles_at && !socket_has_input(idle->socket)) {
        idle->kind->dismiss(idle, STATUS_UNAVAILABLE, "");
        return true;
    }
    if (idle && !is_overloaded(all, now))
        return false;
    if (dismiss_stalled(all, holds_place, now,
                        "the request stalled while the server was out of connections"))
        return true;
    peer *waiting = longest_in_state(all, PEER_WAITING_FOR_MEMORY);
    if (!waiting || !is_overloaded(all, now))
        return false;
    waiting->kind->dismiss(waiting, STATUS_UNAVAILABLE, "the server is out of connections");
    return true;
}

static accept_result accept_one(peers *all, const listener *port, double now) {
    while (all->in_state[PEER_LINGERING] > all->max_lingering) {
        peer *longest = longest_in_state(all, PEER_LINGERING);
        longest->kind->free(longest);
    }
    evutil_socket_t socket;
    accept_result result = socket_accept(event_get_fd(port->readable), &socket);
    /* A client that waited in the backlog has had time to send. If each got the full time again, a
     * backlog of stalled clients would take minutes to clear. */
    if (result == ACCEPTED)
        port->open(all, socket, is_overloaded(all, now) ? SETTLING_SECONDS : UPLOAD_STALL_SECONDS);
    return result;
}

static accept_result admit_one(peers *all, const listener *port, double now) {
    bool needs_room = all->connection_count >= all->limits.max_connections;
    if (needs_room && !socket_has_backlog(event_get_fd(port->readable)))
        return ACCEPT_EMPTY;
    return needs_room && !make_room(all, now) ? ACCEPT_FAILED : accept_one(all, port, now);
}

/* Accepts the clients in the backlogs, from each port in turn. Returns false if one of them has to
 * keep waiting. */
static bool empty_backlogs(peers *all, double now) {
    size_t empty_count = 0;
    for (int count = 0; count < MAX_BACKLOG && empty_count < all->listener_count; count++) {
        const listener *port = &all->listeners[all->next_listener];
        accept_result result = admit_one(all, port, now);
        if (result == ACCEPT_FAILED)
            return false;
        empty_count = result == ACCEPT_EMPTY ? empty_count + 1 : 0;
        all->next_listener = (all->next_listener + 1) % all->listener_count;
    }
    return true;
}

/* While the server is full, a listener would fire without pause, so the timer takes its place. */
static void admit_clients(peers *all) {
    double now = clock_seconds();
    bool is_full = !empty_backlogs(all, now);
    if (is_full && !all->is_full)
        all->full_since = now;
    for (size_t i = 0; i < all->listener_count; i++)
        is_full = is_full || event_add(all->listeners[i].readable, NULL) != 0;
    for (size_t i = 0; is_full && i < all->listener_count; i++)
        event_del(all->listeners[i].readable);
    all->is_full = is_full;
}

/* The limit on memory */

/* Resumes the uploads that fit, and returns whether any is still waiting. */
static bool resume_uploads(peers *all) {
    for (peer *client = all->oldest; client; client = client->next) {
        if (client->state == PEER_WAITING_FOR_MEMORY && peer_body_fits(client)) {
            peer_start_upload(client);
            client->kind->resume(client);
        }
    }
    return all->in_state[PEER_WAITING_FOR_MEMORY] > 0;
}

static void share_memory(peers *all, double now) {
    bool has_freed = all->in_state[PEER_WAITING_FOR_MEMORY] > 0 || all->is_congested;
    while (has_freed && (resume_uploads(all) || all->is_congested))
        has_freed =
            dismiss_stalled(all, holds_memory, now,
                            "the upload stalled while other requests were waiting for its memory");
}

/* The limits on time */

static void check_shutdown(peer *client, double now) {
    double end = client->all->uploads_end_at;
    bool is_over = false;
    switch (client->state) {
    case PEER_IDLE:
    case PEER_HANDLING:
        break;
    case PEER_SENDING:
        is_over = now > end && peer_is_stalled(client, now);
        break;
    case PEER_LINGERING:
        is_over = now - fmin(client->last_activity, fmax(end, client->state_since)) >
                  UPLOAD_STALL_SECONDS;
        break;
    default:
        is_over = now > end;
    }
    if (is_over)
        client->kind->dismiss(client, STATUS_UNAVAILABLE,
                              "the server is shutting down, and the upload did not finish in time");
    else
        client->kind->wind_down(client);
}

static void check_time(peer *client, double now) {
    const peer_limits *limits = &client->all->limits;
    bool is_silent = now - client->last_activity > limits->idle_seconds;
    bool is_late = false;
    switch (client->state) {
    case PEER_HANDLING:
        break;
    case PEER_WAITING_FOR_MEMORY:
        is_late = now - client->state_since > limits->memory_wait_seconds;
        break;
    case PEER_LINGERING:
        is_late = now - client->state_since > LINGER_SECONDS;
        break;
    case PEER_SENDING:
        is_late = is_silent;
        break;
    default: /* A stream of calls may rest for as long as it likes between its messages. */
        is_late = is_silent && (holds_place(client) || client->state != PEER_IDLE) &&
                  !socket_has_input(client->socket);
    }
    if (now > client->deadline && client->state != PEER_HANDLING && client->state != PEER_SENDING)
        client->kind->dismiss(client, STATUS_DEADLINE, "the request passed its deadline");
    else if (is_late && client->state == PEER_WAITING_FOR_MEMORY)
        client->kind->dismiss(client, STATUS_UNAVAILABLE,
                              "the server holds too many request bodies (--max-total-body-mb)");
    else if (is_late)
        client->kind->dismiss(client, STATUS_REQUEST_TIMEOUT,
                              "the rest of the request did not arrive in time (--idle-timeout)");
    else if (client->all->is_stopping)
        check_shutdown(client, now);
}

static bool is_quiet(const peers *all, double now) {
    for (const peer *client = all->oldest; client; client = client->next)
        if (client->state != PEER_IDLE ||
            (now < all->uploads_end_at && socket_has_input(client->socket)))
            return false;
    return true;
}

static void schedule_check(peers *all) {
    if ((all->oldest || all->is_full || all->is_stopping) &&
        !event_pending(all->timer, EV_TIMEOUT, NULL))
        event_add(all->timer, &check_interval);
}

static void on_timer(evutil_socket_t unused, short events, void *user) {
    (void)unused, (void)events;
    peers *all = user;
    double now = clock_seconds();
    /* A connection that has calls is never dismissed here, so no peer but `client` is freed. */
    for (peer *client = all->oldest, *next; client; client = next) {
        next = client->next;
        check_time(client, now);
    }
    share_memory(all, now);
    if (all->is_full)
        admit_clients(all);
    schedule_check(all);
    if (all->is_stopping && is_quiet(all, now))
        all->on_quiet(all->owner);
}

static void on_listener(evutil_socket_t unused, short events, void *user) {
    (void)unused, (void)events;
    admit_clients(user);
    schedule_check(user);
}

static void fit_file_limit(peers *all) {
    uint64_t most_files = process_raise_file_limit();
    size_t *limit = &all->limits.max_connections;
    if (most_files < SPARE_FILES || *limit > most_files - SPARE_FILES) {
        *limit = most_files / 2;
        console_line(stderr, "warning: the limit on open files allows only %zu connections",
                     *limit);
    }
    uint64_t spare = (most_files - *limit) / 2;
    all->max_lingering = spare < MAX_LINGERING ? spare : MAX_LINGERING;
}

bool peers_start(peers *all) {
    fit_file_limit(all);
    all->timer = evtimer_new(all->base, on_timer, all);
    return all->timer != NULL;
}

bool peers_listen(peers *all, evutil_socket_t socket, connection_opener *open) {
    struct event *readable = event_new(all->base, socket, EV_READ | EV_PERSIST, on_listener, all);
    if (!readable) {
        evutil_closesocket(socket);
        return false;
    }
    all->listeners[all->listener_count++] = (listener){.readable = readable, .open = open};
    return event_add(readable, NULL) == 0;
}

static void close_listeners(peers *all) {
    while (all->listener_count > 0) {
        struct event *readable = all->listeners[--all->listener_count].readable;
        evutil_socket_t socket = event_get_fd(readable);
        event_free(readable);
        evutil_closesocket(socket);
    }
    all->is_full = false;
}

void peers_stop(peers *all) {
    double now = clock_seconds();
    /* The clients in the backlog have connected, and may have sent their requests already. */
    for (size_t i = 0; i < all->listener_count; i++)
        for (int count = 0; count < MAX_BACKLOG; count++)
            if (accept_one(all, &all->listeners[i], now) > ACCEPT_AGAIN)
                break;
    close_listeners(all);
    all->is_stopping = true;
    all->uploads_end_at = now + all->limits.shutdown_seconds;
    peers_wake(all);
}

void peers_clear(peers *all) {
    close_listeners(all);
    while (all->oldest)
        all->oldest->kind->free(all->oldest);
    if (all->timer)
        event_free(all->timer);
}
