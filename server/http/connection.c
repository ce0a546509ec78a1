#include "server/http/connection.h"

#include "frontend/console.h"
#include "server/http/connections.h"
#include "server/replies.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* When a request is answered without its body, a body up to this size is skipped so that the
     * connection can be used again. After a larger one, the connection closes. */
    MAX_SKIPPED_BYTES = 1 << 20
};

static const char protocol[] = "HTTP/1.1";

typedef enum step_result {
    STEP_AGAIN,
    STEP_WAIT,
    STEP_CLOSE
} step_result;

static bool is_reading_request(const http_connection *client) {
    return client->state == CONNECTION_READING_HEADERS || client->state == CONNECTION_READING_BODY;
}

static bool wants_input(const http_connection *client) {
    return is_reading_request(client) || client->state == CONNECTION_IDLE ||
           client->state == CONNECTION_LINGERING;
}

static bool would_block(void) {
    return errno == EAGAIN || errno == EINTR;
}

static void enter(http_connection *client, connection_state state) {
    client->all->in_state[client->state]--;
    client->all->in_state[state]++;
    client->state = state;
    client->state_since = client->last_activity = clock_seconds();
}

/* Each byte that moves postpones the moment at which the client counts as stalled. */
static void note_progress(http_connection *client, size_t bytes, double most_seconds) {
    double now = client->last_activity = clock_seconds();
    double earned = (double)bytes / MIN_BYTES_PER_SECOND;
    client->stalls_at = fmin(fmax(client->stalls_at, now) + earned, now + most_seconds);
}

static void hold(http_connection *client, size_t bytes) {
    client->held_bytes += bytes;
    client->all->held_bytes += bytes;
}

static void release_held(http_connection *client) {
    connections_release(client->all, client->held_bytes);
    client->held_bytes = 0;
}

static void consume(http_connection *client, size_t bytes) {
    client->unparsed.data += bytes;
    client->unparsed.size -= bytes;
}

/* Replies */

static const char *reason_phrase(int status) {
    static const struct {
        int status;
        const char *phrase;
    } phrases[] = {
        {STATUS_OK, "OK"},
        {STATUS_BAD_REQUEST, "Bad Request"},
        {STATUS_UNAUTHORIZED, "Unauthorized"},
        {STATUS_NOT_FOUND, "Not Found"},
        {STATUS_WRONG_METHOD, "Method Not Allowed"},
        {STATUS_REQUEST_TIMEOUT, "Request Timeout"},
        {STATUS_BODY_TOO_LARGE, "Content Too Large"},
        {STATUS_UNSUPPORTED_MEDIA, "Unsupported Media Type"},
        {STATUS_EXPECTATION_FAILED, "Expectation Failed"},
        {STATUS_HEADERS_TOO_LARGE, "Request Header Fields Too Large"},
        {STATUS_CLIENT_GONE, "Client Closed Request"},
        {STATUS_UNAVAILABLE, "Service Unavailable"},
        {STATUS_DEADLINE, "Gateway Timeout"},
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return "Internal Server Error";
}

static bool can_read_next_request(const http_connection *client) {
    const http_parser *request = &client->request;
    if (client->state != CONNECTION_HANDLING || !request->keeps_alive)
        return false;
    if (!client->has_whole_body && (request->is_chunked || request->expects_continue ||
                                    request->remaining > MAX_SKIPPED_BYTES))
        return false;
    /* A server that is stopping still answers the pipelined requests that it has received. */
    if (client->all->is_stopping)
        return client->unparsed.size > request->remaining &&
               clock_seconds() < client->all->uploads_end_at;
    return !client->all->is_full;
}

void connection_add_header(http_connection *client, const char *name, const char *value) {
    size_t used = strlen(client->reply_headers);
    snprintf(client->reply_headers + used, sizeof client->reply_headers - used, "%s: %s\r\n", name,
             value);
}

static void free_sent(const void *data, size_t size, void *user) {
    (void)size, (void)user;
    free((void *)data);
}

void connection_reply(http_connection *client, int status, const char *content_type, char *data,
                      size_t size) {
    if (!data) {
        status = STATUS_FAILED;
        size = 0;
    }
    client->closes_after_reply = !can_read_next_request(client);
    if (client->closes_after_reply || client->request.is_version_1_0)
        connection_add_header(client, "Connection",
                              client->closes_after_reply ? "close" : "keep-alive");
    if (status == STATUS_UNAVAILABLE)
        connection_add_header(client, "Retry-After", "1");
    char date[32];
    evutil_date_rfc1123(date, sizeof date, NULL);
    bool has_headers =
        evbuffer_add_printf(client->output,
                            "%s %d %s\r\nDate: %s\r\nContent-Type: %s\r\n"
                            "X-Content-Type-Options: nosniff\r\n"
                            "Content-Length: %zu\r\n%s\r\n",
                            &protocol[client->has_begun_reply], status, reason_phrase(status), date,
                            content_type, size, client->reply_headers) > 0;
    bool needs_body = size > 0 && strcmp(http_method(&client->request), "HEAD") != 0;
    bool has_body = has_headers && needs_body &&
                    evbuffer_add_reference(client->output, data, size, free_sent, NULL) == 0;
    if (!has_body)
        free(data);
    client->closes_after_reply |= !has_headers || has_body != needs_body;
    client->reply_headers[0] = '\0';
    client->has_begun_reply = false;

    /* The reply takes the request's place in the total of bodies. It counts as no more than the
     * largest request, so that one huge reply cannot hold up every upload. */
    evbuffer_drain(client->body, evbuffer_get_length(client->body));
    release_held(client);
    hold(client, size < client->all->limits.max_body ? size : client->all->limits.max_body);
    enter(client, CONNECTION_SENDING);
    client->stalls_at = client->state_since + DOWNLOAD_STALL_SECONDS;
    if (!client->is_advancing)
        event_active(client->writable, EV_WRITE, 0);
}

/* Returns false if the connection is broken. */
static bool send_output(http_connection *client) {
    if (evbuffer_get_length(client->output) == 0)
        return true;
    int sent = evbuffer_write(client->output, client->socket);
    if (sent < 0 && !would_block())
        return false;
    if (sent > 0 && client->state == CONNECTION_SENDING)
        note_progress(client, (size_t)sent, DOWNLOAD_STALL_SECONDS);
    return evbuffer_get_length(client->output) == 0 || event_add(client->writable, NULL) == 0;
}

static step_result linger(http_connection *client) {
    shutdown(client->socket, SHUT_WR);
    enter(client, CONNECTION_LINGERING);
    connections_wake(client->all);
    return STEP_AGAIN;
}

static step_result finish_reply(http_connection *client) {
    if (evbuffer_get_length(client->output) > 0)
        return STEP_WAIT;
    uint64_t unread = client->request.remaining;
    bool was_read_whole = client->has_whole_body;
    release_held(client);
    http_parser_reset(&client->request);
    client->has_whole_body = false;
    if (client->closes_after_reply)
        return was_read_whole && client->unparsed.size == 0 && !connection_has_input(client)
                   ? STEP_CLOSE
                   : linger(client);
    client->bytes_to_skip = (size_t)unread;
    client->first_stall_seconds = UPLOAD_STALL_SECONDS;
    enter(client, CONNECTION_IDLE);
    return STEP_AGAIN;
}

/* Requests */

/* Answers with 413 if the body is known to pass the limit. */
static bool refuse_large_body(http_connection *client) {
    size_t limit = client->all->limits.max_body, size = evbuffer_get_length(client->body);
    if (size <= limit && client->request.remaining <= limit - size)
        return false;
    reply_error(client, STATUS_BODY_TOO_LARGE,
                "the body is larger than this server's limit of %zu MiB (%s)", limit >> 20,
                limit < client->all->limits.max_total_body ? "--max-body-mb"
                                                           : "--max-total-body-mb");
    return true;
}

void connection_read_body(http_connection *client) {
    if (!refuse_large_body(client))
        enter(client, CONNECTION_READING_BODY);
}

size_t connection_take_body(http_connection *client, struct evbuffer *destination) {
    size_t size = client->held_bytes;
    evbuffer_add_buffer(destination, client->body); /* moves the memory, so it cannot fail */
    client->held_bytes = 0;
    return size;
}

/* Only bytes that have arrived count against the total, so a client that announces a body and then
 * stalls holds nothing. An upload may continue only while all the rest of it would fit. This is the
 * banker's algorithm: some upload can always finish, so waiting uploads never deadlock. */
bool connection_body_fits(const http_connection *client) {
    const connections *all = client->all;
    uint64_t rest = client->request.is_chunked ? all->limits.max_body - client->held_bytes
                                               : client->request.remaining;
    return rest == 0 || all->held_bytes + rest <= all->limits.max_total_body;
}

void connection_resume(http_connection *client) {
    enter(client, CONNECTION_READING_BODY);
    client->stalls_at = client->state_since + UPLOAD_STALL_SECONDS;
    event_active(client->writable, EV_WRITE, 0);
}

static void call_handler(http_connection *client) {
    enter(client, CONNECTION_HANDLING);
    client->all->handle(client, client->all->user);
}

static step_result parse_input(http_connection *client) {
    http_parser *request = &client->request;
    http_bytes part;
    switch (http_parse(request, &client->unparsed, &part)) {
    case HTTP_NEEDS_MORE:
        return refuse_large_body(client) ? STEP_AGAIN : STEP_WAIT;
    case HTTP_HEADERS:
        client->has_whole_body = !request->is_chunked && request->remaining == 0;
        call_handler(client);
        break;
    case HTTP_BODY_PART:
        hold(client, part.size);
        note_progress(client, part.size, UPLOAD_STALL_SECONDS);
        if (evbuffer_add(client->body, part.data, part.size) != 0)
            reply_error(client, STATUS_FAILED, "out of memory");
        else
            refuse_large_body(client);
        break;
    case HTTP_COMPLETE:
        client->has_whole_body = true;
        call_handler(client);
        break;
    case HTTP_INVALID:
        reply_error(client, request->status, "%s", request->problem);
        break;
    }
    return STEP_AGAIN;
}

static step_result read_body(http_connection *client) {
    static const char go_ahead[] = "HTTP/1.1 100 Continue\r\n\r\n";
    bool has_more_to_send = client->unparsed.size > 0 || client->request.expects_continue;
    if (has_more_to_send && !connection_body_fits(client)) {
        enter(client, CONNECTION_WAITING_FOR_MEMORY);
        return STEP_WAIT;
    }
    if (!client->request.expects_continue)
        return parse_input(client);
    client->request.expects_continue = false;
    return evbuffer_add(client->output, go_ahead, sizeof go_ahead - 1) == 0 ? STEP_AGAIN
                                                                            : STEP_CLOSE;
}

static step_result begin_request(http_connection *client) {
    size_t skipped = client->bytes_to_skip < client->unparsed.size ? client->bytes_to_skip
                                                                   : client->unparsed.size;
    client->bytes_to_skip -= skipped;
    consume(client, skipped);
    /* An empty line after a body does not begin a request. */
    while (client->unparsed.size > 0 &&
           (client->unparsed.data[0] == '\r' || client->unparsed.data[0] == '\n'))
        consume(client, 1);
    if (client->unparsed.size == 0)
        return STEP_WAIT;
    enter(client, CONNECTION_READING_HEADERS);
    client->stalls_at = client->state_since;
    note_progress(client, client->unparsed.size, UPLOAD_STALL_SECONDS);
    client->stalls_at = fmax(client->stalls_at, client->state_since + client->first_stall_seconds);
    return STEP_AGAIN;
}

/* The state machine */

static step_result step(http_connection *client) {
    if (!send_output(client))
        return client->state == CONNECTION_HANDLING ? STEP_WAIT : STEP_CLOSE;
    switch (client->state) {
    case CONNECTION_IDLE:
        return begin_request(client);
    case CONNECTION_READING_HEADERS:
        return parse_input(client);
    case CONNECTION_READING_BODY:
        return read_body(client);
    case CONNECTION_SENDING:
        return finish_reply(client);
    case CONNECTION_LINGERING:
        consume(client, client->unparsed.size);
        return STEP_WAIT;
    default:
        return STEP_WAIT;
    }
}

/* Does all that can be done without waiting. Returns false if it freed the connection. */
static bool advance(http_connection *client) {
    step_result result = STEP_AGAIN;
    client->is_advancing = true;
    while (result == STEP_AGAIN)
        result = step(client);
    client->is_advancing = false;
    if (result == STEP_CLOSE || (wants_input(client) && event_add(client->readable, NULL) != 0)) {
        connection_free(client);
        return false;
    }
    if (client->unparsed.size == 0) {
        free(client->input);
        client->input = NULL;
        client->unparsed.data = "";
    }
    return true;
}

static void on_writable(evutil_socket_t socket, short events, void *user) {
    (void)socket, (void)events;
    advance(user);
}

static void on_readable(evutil_socket_t socket, short events, void *user) {
    (void)events;
    http_connection *client = user;
    size_t kept = client->unparsed.size;
    /* The event stays on until it fires too early, which saves two system calls for each request.
     */
    if (!wants_input(client)) {
        event_del(client->readable);
        return;
    }
    if (kept == HTTP_MAX_HEADER_BYTES) {
        advance(client); /* An upload was just resumed, and its buffer is still full. */
        return;
    }
    if (!client->input && !(client->input = malloc(HTTP_MAX_HEADER_BYTES))) {
        connection_free(client);
        return;
    }
    client->unparsed.data = memmove(client->input, client->unparsed.data, kept);
    ssize_t received = recv(socket, client->input + kept, HTTP_MAX_HEADER_BYTES - kept, 0);
    if (received > 0) {
        client->unparsed.size += (size_t)received;
        /* Within a body only its content counts as progress, not the lines around its chunks. */
        note_progress(client, client->state == CONNECTION_READING_BODY ? 0 : (size_t)received,
                      UPLOAD_STALL_SECONDS);
        advance(client);
    } else if (received == 0 && is_reading_request(client)) {
        /* A resumed upload may have all its remaining bytes in the buffer. */
        if (advance(client) && is_reading_request(client))
            connection_dismiss(client, STATUS_BAD_REQUEST,
                               "the client stopped sending before the end of the request");
    } else if (received == 0 || !would_block()) {
        connection_free(client);
    }
}

void connection_dismiss(http_connection *client, int status, const char *message) {
    if (is_reading_request(client) || client->state == CONNECTION_WAITING_FOR_MEMORY) {
        reply_error(client, status, "%s", message);
    } else if (client->state == CONNECTION_IDLE && client->bytes_to_skip > 0) {
        linger(client);
    } else {
        connection_free(client);
        return;
    }
    if (advance(client) && client->state == CONNECTION_SENDING)
        connection_free(client); /* The client reads nothing, so even this reply did not fit. */
}

bool connection_has_input(const http_connection *client) {
    char byte;
    return recv(client->socket, &byte, 1, MSG_PEEK) > 0;
}

/* A client that closed its socket looks the same as one that closed only its sending side and still
 * wants the reply. Sending the reply's first byte tells them apart, because a closed socket answers
 * with a reset. */
bool connection_is_orphaned(http_connection *client) {
    struct pollfd watch = {.fd = client->socket, .events = POLLRDHUP};
    if (poll(&watch, 1, 0) <= 0)
        return false;
    if (watch.revents & (POLLHUP | POLLERR))
        return true;
    if (!client->has_begun_reply)
        client->has_begun_reply = evbuffer_add(client->output, protocol, 1) == 0;
    return !send_output(client);
}

void connection_open(connections *all, int socket, double first_stall_seconds) {
    http_connection *client = malloc(sizeof *client);
    if (!client) {
        evutil_closesocket(socket);
        return;
    }
    double now = clock_seconds();
    *client = (http_connection){
        .all = all,
        .previous = all->newest,
        .socket = socket,
        .readable = event_new(all->base, socket, EV_READ | EV_PERSIST, on_readable, client),
        .writable = event_new(all->base, socket, EV_WRITE, on_writable, client),
        .state = CONNECTION_IDLE,
        .state_since = now,
        .last_activity = now,
        .first_stall_seconds = first_stall_seconds,
        .unparsed = {.data = ""},
        .body = evbuffer_new(),
        .output = evbuffer_new(),
    };
    *(all->newest ? &all->newest->next : &all->oldest) = client;
    all->newest = client;
    all->in_state[CONNECTION_IDLE]++;
    if (!client->readable || !client->writable || !client->body || !client->output ||
        event_add(client->readable, NULL) != 0)
        connection_free(client);
}

void connection_free(http_connection *client) {
    connections *all = client->all;
    *(client->previous ? &client->previous->next : &all->oldest) = client->next;
    *(client->next ? &client->next->previous : &all->newest) = client->previous;
    all->in_state[client->state]--;
    release_held(client);
    connections_wake(all);
    if (client->readable)
        event_free(client->readable);
    if (client->writable)
        event_free(client->writable);
    if (client->body)
        evbuffer_free(client->body);
    if (client->output)
        evbuffer_free(client->output);
    evutil_closesocket(client->socket);
    http_parser_reset(&client->request);
    free(client->input);
    free(client);
}
