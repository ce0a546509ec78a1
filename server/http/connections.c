#include "server/http/connections.h"

#include "base/os/process.h"
#include "frontend/console.h"

#include <errno.h>
#include <event2/event.h>
#include <math.h>
#include <poll.h>

enum {
    SPARE_FILES = 256, /* kept free for loading models */
    MAX_LINGERING = 1024,
    LINGER_SECONDS = 60
};

static const struct timeval check_interval = {.tv_usec = 50000};

/* A client that has just connected, or has just had a reply, gets this long to begin a request
 * before its connection may be given to another. */
static const double settling_seconds = 0.1;

size_t connections_count(const connections *all) {
    size_t count = 0;
    for (int state = 0; state < CONNECTION_LINGERING; state++)
        count += all->in_state[state];
    return count;
}

void connections_wake(connections *all) {
    if (all->is_full || all->is_stopping || all->in_state[CONNECTION_WAITING_FOR_MEMORY] > 0)
        event_active(all->timer, EV_TIMEOUT, 0);
}

void connections_release(connections *all, size_t bytes) {
    all->held_bytes -= bytes;
    if (bytes > 0 && all->in_state[CONNECTION_WAITING_FOR_MEMORY] > 0)
        connections_wake(all);
}

static bool is_stalled(const http_connection *client, double now) {
    bool is_reading =
        client->state == CONNECTION_READING_HEADERS || client->state == CONNECTION_READING_BODY;
    /* Unread input means that the server is the slow one. */
    return now > client->stalls_at &&
           (is_reading ? !connection_has_input(client) : client->state == CONNECTION_SENDING);
}

/* Dismisses the client that stalled first, among those that hold at least `least_bytes`. */
static bool dismiss_stalled(connections *all, size_t least_bytes, double now, const char *message) {
    http_connection *worst = NULL;
    for (http_connection *client = all->oldest; client; client = client->next)
        if (client->held_bytes >= least_bytes && (!worst || client->stalls_at < worst->stalls_at) &&
            is_stalled(client, now))
            worst = client;
    if (worst)
        connection_dismiss(worst, STATUS_UNAVAILABLE, message);
    return worst != NULL;
}

static http_connection *longest_in_state(const connections *all, connection_state state) {
    http_connection *longest = NULL;
    for (http_connection *client = all->oldest; client; client = client->next)
        if (client->state == state && (!longest || client->state_since < longest->state_since))
            longest = client;
    return longest;
}

/* The limit on connections */

/* Tells whether new clients have been kept waiting for long enough that a stall would show. */
static bool is_overloaded(const connections *all, double now) {
    return all->is_full && now - all->full_since > UPLOAD_STALL_SECONDS;
}

/* Ends one connection if that is fair: an idle one, or else a stalled one, or as a last resort an
 * upload that is waiting for memory. A request that is making progress keeps its place. */
static bool make_room(connections *all, double now) {
    http_connection *idle = longest_in_state(all, CONNECTION_IDLE);
    if (idle && now - idle->state_since > settling_seconds && !connection_has_input(idle)) {
        connection_dismiss(idle, STATUS_UNAVAILABLE, "");
        return true;
    }
    if (idle && !is_overloaded(all, now))
        return false;
    if (dismiss_stalled(all, 0, now, "the request stalled while the server was out of connections"))
        return true;
    http_connection *waiting = longest_in_state(all, CONNECTION_WAITING_FOR_MEMORY);
    if (!waiting || !is_overloaded(all, now))
        return false;
    connection_dismiss(waiting, STATUS_UNAVAILABLE, "the server is out of connections");
    return true;
}

/* Returns false and leaves errno set if there is no client to accept. */
static bool accept_one(connections *all, double now) {
    while (all->in_state[CONNECTION_LINGERING] > all->max_lingering)
        connection_free(longest_in_state(all, CONNECTION_LINGERING));
    int socket = accept4(event_get_fd(all->listener), NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    /* A client that waited in the backlog has had time to send. If each got the full time again, a
     * backlog of stalled clients would take minutes to clear. */
    if (socket >= 0)
        connection_open(all, socket,
                        is_overloaded(all, now) ? settling_seconds : UPLOAD_STALL_SECONDS);
    return socket >= 0;
}

/* Accepts the clients in the backlog. Returns false if one of them has to keep waiting. */
static bool empty_backlog(connections *all, double now) {
    struct pollfd backlog = {.fd = event_get_fd(all->listener), .events = POLLIN};
    for (int count = 0; count < SOMAXCONN; count++) {
        bool needs_room = connections_count(all) >= all->limits.max_connections;
        if (needs_room && poll(&backlog, 1, 0) <= 0)
            return true;
        if (needs_room && !make_room(all, now))
            return false;
        if (!accept_one(all, now) && errno != ECONNABORTED)
            return errno == EAGAIN; /* Other errors mean that files or memory ran out. */
    }
    return true;
}

/* While the server is full, the listener would fire without pause, so the timer takes its place. */
static void admit_clients(connections *all) {
    double now = clock_seconds();
    bool is_full = !empty_backlog(all, now);
    if (is_full && !all->is_full)
        all->full_since = now;
    all->is_full = is_full || event_add(all->listener, NULL) != 0;
    if (all->is_full)
        event_del(all->listener);
}

/* The limit on memory */

/* Resumes the uploads that fit, and returns whether any is still waiting. */
static bool resume_uploads(connections *all) {
    for (http_connection *client = all->oldest; client; client = client->next)
        if (client->state == CONNECTION_WAITING_FOR_MEMORY && connection_body_fits(client))
            connection_resume(client);
    return all->in_state[CONNECTION_WAITING_FOR_MEMORY] > 0;
}

static void share_memory(connections *all, double now) {
    bool has_freed = all->in_state[CONNECTION_WAITING_FOR_MEMORY] > 0;
    while (has_freed && resume_uploads(all))
        has_freed = dismiss_stalled(
            all, 1, now, "the upload stalled while other requests were waiting for its memory");
}

/* The limits on time */

static void check_shutdown(http_connection *client, double now) {
    double end = client->all->uploads_end_at;
    bool is_over = false;
    switch (client->state) {
    case CONNECTION_IDLE:
        is_over = client->bytes_to_skip > 0;
        break;
    case CONNECTION_HANDLING:
        break;
    case CONNECTION_SENDING:
        is_over = now > end && is_stalled(client, now);
        break;
    case CONNECTION_LINGERING:
        is_over = now - fmin(client->last_activity, fmax(end, client->state_since)) >
                  UPLOAD_STALL_SECONDS;
        break;
    default:
        is_over = now > end;
    }
    if (is_over)
        connection_dismiss(client, STATUS_UNAVAILABLE,
                           "the server is shutting down, and the upload did not finish in time");
}

static void check_time(http_connection *client, double now) {
    const connection_limits *limits = &client->all->limits;
    bool is_silent = now - client->last_activity > limits->idle_seconds;
    bool is_late = false;
    switch (client->state) {
    case CONNECTION_HANDLING:
        break;
    case CONNECTION_WAITING_FOR_MEMORY:
        is_late = now - client->state_since > limits->memory_wait_seconds;
        break;
    case CONNECTION_LINGERING:
        is_late = now - client->state_since > LINGER_SECONDS;
        break;
    case CONNECTION_SENDING:
        is_late = is_silent;
        break;
    default:
        is_late = is_silent && !connection_has_input(client);
    }
    if (is_late && client->state == CONNECTION_WAITING_FOR_MEMORY)
        connection_dismiss(client, STATUS_UNAVAILABLE,
                           "the server holds too many request bodies (--max-total-body-mb)");
    else if (is_late)
        connection_dismiss(client, STATUS_REQUEST_TIMEOUT,
                           "the rest of the request did not arrive in time (--idle-timeout)");
    else if (client->all->is_stopping)
        check_shutdown(client, now);
}

static bool is_quiet(const connections *all, double now) {
    for (const http_connection *client = all->oldest; client; client = client->next)
        if (client->state != CONNECTION_IDLE ||
            (now < all->uploads_end_at && connection_has_input(client)))
            return false;
    return true;
}

static void schedule_check(connections *all) {
    if ((all->oldest || all->is_full || all->is_stopping) &&
        !event_pending(all->timer, EV_TIMEOUT, NULL))
        event_add(all->timer, &check_interval);
}

static void on_timer(evutil_socket_t unused, short events, void *user) {
    (void)unused, (void)events;
    connections *all = user;
    double now = clock_seconds();
    for (http_connection *client = all->oldest, *next; client; client = next) {
        next = client->next;
        check_time(client, now);
    }
    share_memory(all, now);
    if (all->is_full)
        admit_clients(all);
    schedule_check(all);
    if (all->is_stopping && is_quiet(all, now))
        all->on_quiet(all->user);
}

static void on_listener(evutil_socket_t unused, short events, void *user) {
    (void)unused, (void)events;
    admit_clients(user);
    schedule_check(user);
}

static void fit_file_limit(connections *all) {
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

bool connections_start(connections *all, int socket) {
    fit_file_limit(all);
    all->timer = evtimer_new(all->base, on_timer, all);
    all->listener = event_new(all->base, socket, EV_READ | EV_PERSIST, on_listener, all);
    if (!all->listener)
        evutil_closesocket(socket);
    return all->timer && all->listener && event_add(all->listener, NULL) == 0;
}

static void close_listener(connections *all) {
    if (!all->listener)
        return;
    int socket = event_get_fd(all->listener);
    event_free(all->listener);
    evutil_closesocket(socket);
    all->listener = NULL;
    all->is_full = false;
}

void connections_stop(connections *all) {
    double now = clock_seconds();
    /* The clients in the backlog have connected, and may have sent their requests already. */
    for (int count = 0; count < SOMAXCONN; count++)
        if (!accept_one(all, now) && errno != ECONNABORTED)
            break;
    close_listener(all);
    all->is_stopping = true;
    all->uploads_end_at = now + all->limits.shutdown_seconds;
    connections_wake(all);
}

void connections_clear(connections *all) {
    close_listener(all);
    for (http_connection *client = all->oldest, *next; client; client = next) {
        next = client->next;
        connection_free(client);
    }
    if (all->timer)
        event_free(all->timer);
}
