#include "server/http/connection.h"

#include "frontend/console.h"
#include "server/http/replies.h"
#include "server/http/routes.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <math.h>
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

static void free_connection(peer *base);
static void dismiss(peer *base, int status, const char *message);

static bool is_reading_request(const http_connection *client) {
    return client->base.state == PEER_READING_HEADERS || client->base.state == PEER_READING_BODY;
}

static bool wants_input(const http_connection *client) {
    return is_reading_request(client) || client->base.state == PEER_IDLE ||
           client->base.state == PEER_LINGERING;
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
        {STATUS_FORBIDDEN, "Forbidden"},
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
    if (client->base.state != PEER_HANDLING || !request->keeps_alive)
        return false;
    if (!client->has_whole_body && (request->is_chunked || request->expects_continue ||
                                    request->remaining > MAX_SKIPPED_BYTES))
        return false;
    /* A server that is stopping still answers the pipelined requests that it has received. */
    if (client->base.all->is_stopping)
        return client->unparsed.size > request->remaining &&
               clock_seconds() < client->base.all->uploads_end_at;
    return !client->base.all->is_full;
}

void connection_add_header(http_connection *client, const char *name, const char *value) {
    size_t used = strlen(client->reply_headers);
    snprintf(client->reply_headers + used, sizeof client->reply_headers - used, "%s: %s\r\n", name,
             value);
}

void connection_reply(http_connection *client, int status, const char *content_type,
                      struct evbuffer *content) {
    static const char no_memory[] = "{\"error\":\"out of memory\"}";
    size_t size = content ? evbuffer_get_length(content) : sizeof no_memory - 1;
    if (status == STATUS_MODEL_NOT_READY)
        status = STATUS_BAD_REQUEST;
    if (!content) {
        status = STATUS_FAILED;
        content_type = "application/json";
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
                    (content ? evbuffer_add_buffer(client->output, content)
                             : evbuffer_add(client->output, no_memory, size)) == 0;
    client->closes_after_reply |= !has_headers || has_body != needs_body;
    client->reply_headers[0] = '\0';
    client->has_begun_reply = false;
    peer_start_reply(&client->base, size);
    if (!client->is_advancing)
        event_active(client->writable, EV_WRITE, 0);
}

/* Returns false if the connection is broken. */
static bool send_output(http_connection *client) {
    if (evbuffer_get_length(client->output) == 0)
        return true;
    int sent = evbuffer_write(client->output, client->base.socket);
    if (sent < 0 && !socket_would_block())
        return false;
    if (sent > 0 && client->base.state == PEER_SENDING)
        peer_note_progress(&client->base, (size_t)sent);
    return evbuffer_get_length(client->output) == 0 || event_add(client->writable, NULL) == 0;
}

static step_result linger(http_connection *client) {
    socket_finish_sending(client->base.socket);
    peer_enter(&client->base, PEER_LINGERING);
    peers_wake(client->base.all);
    return STEP_AGAIN;
}

static step_result finish_reply(http_connection *client) {
    if (evbuffer_get_length(client->output) > 0)
        return STEP_WAIT;
    uint64_t unread = client->request.remaining;
    bool was_read_whole = client->has_whole_body;
    peer_release(&client->base);
    http_parser_reset(&client->request);
    client->has_whole_body = false;
    if (client->closes_after_reply)
        return was_read_whole && client->unparsed.size == 0 &&
                       !socket_has_input(client->base.socket)
                   ? STEP_CLOSE
                   : linger(client);
    client->bytes_to_skip = (size_t)unread;
    client->first_stall_seconds = UPLOAD_STALL_SECONDS;
    peer_enter(&client->base, PEER_IDLE);
    return STEP_AGAIN;
}

/* Requests */

/* Answers with 413 if the body is known to pass the limit. */
static bool refuse_large_body(http_connection *client) {
    size_t limit = client->base.all->limits.max_body, size = client->base.body.size;
    if (size <= limit && client->request.remaining <= limit - size)
        return false;
    sard_error cause;
    peers_explain_large_body(client->base.all, &cause);
    reply_error(client, STATUS_BODY_TOO_LARGE, "%s", cause.message);
    return true;
}

void connection_read_body(http_connection *client) {
    if (!refuse_large_body(client))
        peer_enter(&client->base, PEER_READING_BODY);
}

static uint64_t bytes_to_come(const peer *base) {
    const http_parser *request = &((const http_connection *)base)->request;
    return request->is_chunked ? base->all->limits.max_body - base->held_bytes : request->remaining;
}

static void resume(peer *base) {
    event_active(((http_connection *)base)->writable, EV_WRITE, 0);
}

static void call_handler(http_connection *client) {
    peer_enter(&client->base, PEER_HANDLING);
    route_request(client);
}

static void keep_body_part(http_connection *client, http_bytes part) {
    peer_hold(&client->base, part.size);
    peer_note_progress(&client->base, part.size);
    char *room = body_extend(&client->base.body, part.size);
    if (!room) {
        reply_error(client, STATUS_FAILED, "out of memory");
        return;
    }
    memcpy(room, part.data, part.size);
    refuse_large_body(client);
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
        keep_body_part(client, part);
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
    if (has_more_to_send && !peer_body_fits(&client->base)) {
        peer_enter(&client->base, PEER_WAITING_FOR_MEMORY);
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
    peer_enter(&client->base, PEER_READING_HEADERS);
    client->base.stalls_at = client->base.state_since;
    peer_note_progress(&client->base, client->unparsed.size);
    client->base.stalls_at =
        fmax(client->base.stalls_at, client->base.state_since + client->first_stall_seconds);
    return STEP_AGAIN;
}

/* The state machine */

static step_result step(http_connection *client) {
    if (!send_output(client))
        return client->base.state == PEER_HANDLING ? STEP_WAIT : STEP_CLOSE;
    switch (client->base.state) {
    case PEER_IDLE:
        return begin_request(client);
    case PEER_READING_HEADERS:
        return parse_input(client);
    case PEER_READING_BODY:
        return read_body(client);
    case PEER_SENDING:
        return finish_reply(client);
    case PEER_LINGERING:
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
        free_connection(&client->base);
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
        free_connection(&client->base);
        return;
    }
    client->unparsed.data = memmove(client->input, client->unparsed.data, kept);
    ev_ssize_t received =
        socket_receive(socket, client->input + kept, HTTP_MAX_HEADER_BYTES - kept);
    if (received > 0) {
        client->unparsed.size += (size_t)received;
        /* Within a body only its content counts as progress, not the lines around its chunks. */
        peer_note_progress(&client->base,
                           client->base.state == PEER_READING_BODY ? 0 : (size_t)received);
        advance(client);
    } else if (received == 0 && is_reading_request(client)) {
        /* A resumed upload may have all its remaining bytes in the buffer. */
        if (advance(client) && is_reading_request(client))
            dismiss(&client->base, STATUS_BAD_REQUEST,
                    "the client stopped sending before the end of the request");
    } else if (received == 0 || !socket_would_block()) {
        free_connection(&client->base);
    }
}

static void dismiss(peer *base, int status, const char *message) {
    http_connection *client = (http_connection *)base;
    if (is_reading_request(client) || client->base.state == PEER_WAITING_FOR_MEMORY) {
        reply_error(client, status, "%s", message);
    } else if (client->base.state == PEER_IDLE && client->bytes_to_skip > 0) {
        linger(client);
    } else {
        free_connection(&client->base);
        return;
    }
    if (advance(client) && client->base.state == PEER_SENDING)
        free_connection(
            &client->base); /* The client reads nothing, so even this reply did not fit. */
}

/* The rest of a body that is being skipped is not worth waiting for. */
static void wind_down(peer *base) {
    if (base->state == PEER_IDLE && ((http_connection *)base)->bytes_to_skip > 0)
        dismiss(base, STATUS_UNAVAILABLE, "");
}

/* A client that closed its socket looks the same as one that closed only its sending side and still
 * wants the reply. Sending the reply's first byte tells them apart, because a closed socket answers
 * with a reset. */
bool connection_is_orphaned(http_connection *client) {
    socket_health health = socket_examine(client->base.socket);
    if (health != SOCKET_HALF_CLOSED)
        return health == SOCKET_BROKEN;
    if (!client->has_begun_reply)
        client->has_begun_reply = evbuffer_add(client->output, protocol, 1) == 0;
    return !send_output(client);
}

static const peer_kind http_kind = {.is_connection = true,
                                    .dismiss = dismiss,
                                    .free = free_connection,
                                    .wind_down = wind_down,
                                    .bytes_to_come = bytes_to_come,
                                    .resume = resume};

void http_open(peers *all, evutil_socket_t socket, double stall_seconds) {
    http_connection *client = malloc(sizeof *client);
    if (!client) {
        evutil_closesocket(socket);
        return;
    }
    *client = (http_connection){
        .readable = event_new(all->base, socket, EV_READ | EV_PERSIST, on_readable, client),
        .writable = event_new(all->base, socket, EV_WRITE, on_writable, client),
        .first_stall_seconds = stall_seconds,
        .unparsed = {.data = ""},
        .output = evbuffer_new(),
    };
    peer_add(&client->base, &http_kind, all, socket);
    client->base.settles_at = client->base.state_since + stall_seconds;
    if (!client->readable || !client->writable || !client->output ||
        event_add(client->readable, NULL) != 0)
        free_connection(&client->base);
}

static void free_connection(peer *base) {
    http_connection *client = (http_connection *)base;
    peer_remove(base);
    if (client->readable)
        event_free(client->readable);
    if (client->writable)
        event_free(client->writable);
    if (client->output)
        evbuffer_free(client->output);
    evutil_closesocket(base->socket);
    http_parser_reset(&client->request);
    free(client->input);
    free(client);
}
