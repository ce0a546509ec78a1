#include "server/grpc/call.h"

#include "frontend/console.h"
#include "frontend/json_document.h"
#include "server/grpc/services.h"

#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>

/* Flow control is the back-pressure. A stream may be FREE_BYTES ahead of the server, which is
 * HTTP/2's first window. Any more is granted only out of the total of bodies. */
enum {
    PREFIX_BYTES = 5, /* a flag for compression, and the message's length */
    FREE_BYTES = NGHTTP2_INITIAL_WINDOW_SIZE,
    GRANT_BYTES = 1 << 20,
    CALLS_PER_CONNECTION = 4 /* on average, when the server has all its connections */
};

static void advance(grpc_call *call);

static server *server_of(const grpc_call *call) {
    return call->base.all->owner;
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Responses */

static nghttp2_nv header(const char *name, const char *value) {
    return (nghttp2_nv){.name = (uint8_t *)name,
                        .value = (uint8_t *)value,
                        .namelen = strlen(name),
                        .valuelen = strlen(value)};
}

typedef struct header_list {
    nghttp2_nv items[5];
    size_t count;
    char code[4];
} header_list;

static void add_headers(const grpc_call *call, header_list *list) {
    /* A client that does not speak gRPC would take status 200 for success. */
    list->items[list->count++] = header(":status", !call->is_grpc  ? "415"
                                                   : call->is_post ? "200"
                                                                   : "405");
    list->items[list->count++] = header("content-type", "application/grpc");
    list->items[list->count++] = header("grpc-accept-encoding", "identity");
}

static void add_trailers(const grpc_call *call, header_list *list) {
    snprintf(list->code, sizeof list->code, "%d", (unsigned char)call->code);
    list->items[list->count++] = header("grpc-status", list->code);
    if (call->message)
        list->items[list->count++] = header("grpc-message", call->message);
}

/* nghttp2 calls this whenever the client's window has room for more of the response. */
static ev_ssize_t pull_output(nghttp2_session *session, int32_t stream, uint8_t *buffer,
                              size_t room, uint32_t *flags, nghttp2_data_source *source,
                              void *user) {
    (void)source, (void)user;
    grpc_call *call = nghttp2_session_get_stream_user_data(session, stream);
    if (!call)
        return NGHTTP2_ERR_DEFERRED; /* The stream is being reset. */
    int size = evbuffer_remove(call->output, buffer, room);
    if (size > 0) {
        peer_note_progress(&call->base, (size_t)size);
        advance(call);
    }
    if (!call->is_finished || evbuffer_get_length(call->output) > 0)
        return size > 0 ? size : NGHTTP2_ERR_DEFERRED;
    header_list trailers = {0};
    add_trailers(call, &trailers);
    *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    if (nghttp2_submit_trailer(session, stream, trailers.items, trailers.count) != 0)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    return size;
}

/* Has nghttp2 send what is new. A call that ends without a message has only one block of headers.
 */
static void respond(grpc_call *call) {
    nghttp2_session *session = call->connection->session;
    bool has_data = !call->is_finished || evbuffer_get_length(call->output) > 0;
    if (call->has_begun_response) {
        nghttp2_session_resume_data(session, call->stream);
    } else {
        header_list headers = {0};
        add_headers(call, &headers);
        if (!has_data)
            add_trailers(call, &headers);
        nghttp2_data_provider provider = {.read_callback = pull_output};
        if (nghttp2_submit_response(session, call->stream, headers.items, headers.count,
                                    has_data ? &provider : NULL) != 0)
            nghttp2_submit_rst_stream(session, 0, call->stream, NGHTTP2_INTERNAL_ERROR);
    }
    call->has_begun_response = true;
    grpc_connection_wake(call->connection);
}

/* Spaces are encoded too where HTTP/2 forbids them, at either end. */
static char *percent_encoded(const char *message) {
    json_t *repaired = document_text(message);
    const char *text = json_string_value(repaired);
    char *encoded = text ? malloc(3 * strlen(text) + 1) : NULL, *end = encoded;
    for (const char *c = text; encoded && *c; c++) {
        bool is_inner_space = *c == ' ' && c > text && c[1];
        bool is_plain = is_inner_space || (*c > ' ' && *c <= '~' && *c != '%');
        end += snprintf(end, 4, is_plain ? "%c" : "%%%02X", (unsigned char)*c);
    }
    if (end)
        *end = '\0';
    json_decref(repaired);
    return encoded;
}

static void finish(grpc_call *call, grpc_code code, const char *message) {
    call->is_finished = true;
    call->code = code;
    call->message = message ? percent_encoded(message) : NULL;
    evbuffer_drain(call->unread, evbuffer_get_length(call->unread));
    peer_start_reply(&call->base, evbuffer_get_length(call->output));
    respond(call);
}

void call_fail(grpc_call *call, int status, const char *message) {
    static const struct {
        int status;
        grpc_code code;
    } codes[] = {
        {STATUS_BAD_REQUEST, GRPC_INVALID_ARGUMENT},
        {STATUS_UNAUTHORIZED, GRPC_UNAUTHENTICATED},
        {STATUS_FORBIDDEN, GRPC_PERMISSION_DENIED},
        {STATUS_NOT_FOUND, GRPC_NOT_FOUND},
        {STATUS_REQUEST_TIMEOUT, GRPC_DEADLINE_EXCEEDED},
        {STATUS_BODY_TOO_LARGE, GRPC_RESOURCE_EXHAUSTED},
        {STATUS_HEADERS_TOO_LARGE, GRPC_RESOURCE_EXHAUSTED},
        {STATUS_UNAVAILABLE, GRPC_UNAVAILABLE},
        {STATUS_MODEL_NOT_READY, GRPC_UNAVAILABLE},
        {STATUS_DEADLINE, GRPC_DEADLINE_EXCEEDED},
    };
    grpc_code code = GRPC_INTERNAL;
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i].status == status)
            code = codes[i].code;
    finish(call, code, message);
}

void call_reply(grpc_call *call, text *head, struct evbuffer *rest) {
    size_t size = head->length + (rest ? evbuffer_get_length(rest) : 0);
    uint8_t prefix[PREFIX_BYTES] = {0, size >> 24, size >> 16, size >> 8, size};
    bool is_whole = !head->failed && size <= INT32_MAX &&
                    evbuffer_add(call->output, prefix, sizeof prefix) == 0 &&
                    (!head->data || evbuffer_add(call->output, head->data, head->length) == 0) &&
                    (!rest || evbuffer_add_buffer(call->output, rest) == 0);
    memory_free(head->data);
    if (!is_whole) {
        evbuffer_drain(call->output, evbuffer_get_length(call->output));
        finish(call, GRPC_RESOURCE_EXHAUSTED,
               size > INT32_MAX ? "the reply is larger than gRPC's 2 GiB" : "out of memory");
    } else if (call->method->is_stream) {
        peer_start_reply(&call->base, size);
        respond(call);
    } else {
        finish(call, GRPC_OK, NULL);
    }
}

/* Headers */

/* The form is at most eight digits, and a letter for their unit. */
static void read_timeout(grpc_call *call, const char *value) {
    static const char letters[] = "HMSmun";
    static const double seconds[] = {3600, 60, 1, 1e-3, 1e-6, 1e-9};
    size_t digits = strspn(value, "0123456789");
    const char *unit = value[digits] ? strchr(letters, value[digits]) : NULL;
    call->has_invalid_timeout = digits == 0 || digits > 8 || !unit || value[digits + 1];
    if (!call->has_invalid_timeout)
        call->base.deadline =
            clock_seconds() + (double)strtoull(value, NULL, 10) * seconds[unit - letters];
}

void call_take_header(grpc_call *call, const char *name, const char *value, size_t size) {
    call->metadata_bytes += size + 32; /* as HTTP/2 counts them */
    if (strcmp(name, ":path") == 0)
        call->method = services_find(value);
    else if (strcmp(name, ":method") == 0)
        call->is_post = strcmp(value, "POST") == 0;
    else if (strcmp(name, "content-type") == 0)
        call->is_grpc = strcmp(value, "application/grpc") == 0 ||
                        strncmp(value, "application/grpc+proto", 22) == 0 ||
                        strncmp(value, "application/grpc;", 17) == 0;
    else if (strcmp(name, "authorization") == 0)
        call->is_admitted = server_admits(server_of(call), value);
    else if (strcmp(name, "grpc-encoding") == 0)
        call->has_encoding = strcmp(value, "identity") != 0;
    else if (strcmp(name, "grpc-timeout") == 0)
        read_timeout(call, value);
}

static void begin(grpc_call *call) {
    peers *all = call->base.all;
    size_t most = CALLS_PER_CONNECTION * all->limits.max_connections + call->connection->max_calls;
    bool is_open = call->method && call->method->is_open;
    peer_enter(&call->base, PEER_IDLE);
    if (!call->is_grpc || !call->is_post)
        finish(call, GRPC_INTERNAL, "this port takes only gRPC: a POST of application/grpc");
    else if (call->metadata_bytes > MAX_METADATA_BYTES)
        call_fail(call, STATUS_HEADERS_TOO_LARGE, "the metadata is larger than 32 KiB");
    else if (!call->is_admitted && !is_open)
        call_fail(call, STATUS_UNAUTHORIZED, token_refusal);
    else if (!call->method)
        finish(call, GRPC_UNIMPLEMENTED, "the server has no such method");
    else if (call->has_invalid_timeout)
        finish(call, GRPC_INTERNAL, "grpc-timeout is not a number and a unit");
    else if (all->call_count > most && !peers_dismiss_stalled_call(all))
        call_fail(call, STATUS_UNAVAILABLE, "the server has too many calls (--max-connections)");
    if (!call->is_finished && call->method->is_stream)
        respond(call);
}

/* Messages */

static void read_prefix(grpc_call *call) {
    uint8_t prefix[PREFIX_BYTES];
    evbuffer_remove(call->unread, prefix, sizeof prefix);
    call->has_length = true;
    call->length = (size_t)prefix[1] << 24 | prefix[2] << 16 | prefix[3] << 8 | prefix[4];
    sard_error cause;
    if (prefix[0] == 1 && call->has_encoding) {
        finish(call, GRPC_UNIMPLEMENTED, "compressed requests are not supported");
    } else if (prefix[0] != 0) {
        finish(call, GRPC_INTERNAL, "a message is marked as compressed, without a grpc-encoding");
    } else if (!call->method->runs_model && call->length > MAX_QUERY_BYTES) {
        call_fail(call, STATUS_BODY_TOO_LARGE, query_too_large);
    } else if (call->length > call->base.all->limits.max_body) {
        peers_explain_large_body(call->base.all, &cause);
        call_fail(call, STATUS_BODY_TOO_LARGE, cause.message);
    }
}

/* Only inference waits for memory, so that health probes are answered at any load. */
static uint64_t bytes_to_come(const peer *base) {
    const grpc_call *call = (const grpc_call *)base;
    return call->method->runs_model ? call->length - base->held_bytes : 0;
}

/* Holds memory for the bytes that have arrived. A client that has shown that it is sending also
 * gets a grant for those that follow, so that it need not wait for each window. */
static void reserve(grpc_call *call) {
    peer *base = &call->base;
    size_t arrived = base->body.size + evbuffer_get_length(call->unread);
    bool needs_grant = arrived >= FREE_BYTES / 2 && base->held_bytes < arrived + GRANT_BYTES / 2;
    size_t wanted = smaller(call->length, arrived + (needs_grant ? GRANT_BYTES : 0));
    if (wanted > base->held_bytes && peer_body_fits(base))
        peer_hold(base, wanted - base->held_bytes);
    else if (wanted > base->held_bytes && arrived >= base->held_bytes)
        peer_enter(base, PEER_WAITING_FOR_MEMORY);
}

static void fill_body(grpc_call *call) {
    peer *base = &call->base;
    reserve(call);
    size_t size = smaller(evbuffer_get_length(call->unread), base->held_bytes - base->body.size);
    char *room = body_extend(&base->body, size);
    if (!room) {
        call_fail(call, STATUS_FAILED, "out of memory");
        return;
    }
    evbuffer_remove(call->unread, room, size);
    if (size > 0)
        peer_note_progress(base, size);
}

static void open_window(grpc_call *call) {
    nghttp2_session *session = call->connection->session;
    int64_t granted = (int64_t)(call->base.held_bytes - call->base.body.size);
    int64_t more = FREE_BYTES + granted - (int64_t)evbuffer_get_length(call->unread) -
                   nghttp2_session_get_stream_local_window_size(session, call->stream);
    if (call->has_ended || more < FREE_BYTES / 2)
        return;
    nghttp2_submit_window_update(session, NGHTTP2_FLAG_NONE, call->stream, (int32_t)more);
    grpc_connection_wake(call->connection);
}

static void read_message(grpc_call *call) {
    peer *base = &call->base;
    if (!call->has_length && evbuffer_get_length(call->unread) >= PREFIX_BYTES)
        read_prefix(call);
    if (call->has_length && !call->is_finished)
        fill_body(call);
    if (base->state != PEER_READING_BODY)
        return;
    bool is_whole = call->has_length && base->body.size == call->length;
    if (!is_whole && call->has_ended) {
        finish(call, GRPC_INTERNAL, "the client stopped sending before the end of a message");
    } else if (is_whole && !call->method->is_stream && evbuffer_get_length(call->unread) > 0) {
        finish(call, GRPC_INTERNAL, "this method takes only one message");
    } else if (is_whole && (call->method->is_stream || call->has_ended)) {
        call->has_length = false;
        peer_enter(base, PEER_HANDLING);
        call->method->handle(call);
    } else {
        open_window(call);
    }
}

/* Does all that can be done without waiting. */
static void advance(grpc_call *call) {
    peer *base = &call->base;
    if (base->state == PEER_SENDING && !call->is_finished &&
        evbuffer_get_length(call->output) == 0) {
        peer_release(base);
        peer_enter(base, PEER_IDLE);
    }
    if (base->state == PEER_IDLE) {
        /* A server that is stopping still answers the messages that it has received. */
        bool has_more = evbuffer_get_length(call->unread) > 0;
        bool may_go_on = !base->all->is_stopping || clock_seconds() < base->all->uploads_end_at;
        if (!call->method->is_stream || (has_more && may_go_on))
            peer_start_upload(base);
        else if (call->has_ended && !has_more)
            finish(call, GRPC_OK, NULL);
        else if (base->all->is_stopping)
            call_fail(call, STATUS_UNAVAILABLE, "the server is shutting down");
        else
            open_window(call);
    }
    if (base->state == PEER_READING_BODY)
        read_message(call);
}

void call_take_data(grpc_call *call, const uint8_t *data, size_t size) {
    if (!call->is_finished && evbuffer_add(call->unread, data, size) != 0)
        call->base.kind->dismiss(&call->base, STATUS_FAILED, "out of memory");
}

void call_end_frame(grpc_call *call, bool ends_stream) {
    call->has_ended |= ends_stream;
    if (call->base.state == PEER_READING_HEADERS)
        begin(call);
    advance(call);
}

/* The limits */

static void cancel_work(grpc_call *call) {
    inference_cancel(server_of(call), &call->base);
    loader_forget(server_of(call), &call->base);
}

/* No status can follow half a message, so a call that is sending is reset. */
static void dismiss(peer *base, int status, const char *message) {
    grpc_call *call = (grpc_call *)base;
    cancel_work(call);
    if (base->state != PEER_SENDING && base->state != PEER_READING_HEADERS) {
        call_fail(call, status, message);
        return;
    }
    nghttp2_submit_rst_stream(call->connection->session, 0, call->stream,
                              NGHTTP2_ENHANCE_YOUR_CALM);
    call_free(call);
}

static void resume(peer *base) {
    advance((grpc_call *)base);
}

static void free_peer(peer *base) {
    call_free((grpc_call *)base);
}

static const peer_kind call_kind = {.dismiss = dismiss,
                                    .free = free_peer,
                                    .wind_down = resume,
                                    .bytes_to_come = bytes_to_come,
                                    .resume = resume};

bool call_open(grpc_connection *connection, int32_t stream) {
    grpc_call *call = malloc(sizeof *call);
    if (!call)
        return false;
    peers *all = connection->base.all;
    *call = (grpc_call){.connection = connection,
                        .next = connection->calls,
                        .link = &connection->calls,
                        .stream = stream,
                        .is_admitted = server_admits(all->owner, NULL),
                        .unread = evbuffer_new(),
                        .output = evbuffer_new()};
    if (call->next)
        call->next->link = &call->next;
    connection->calls = call;
    peer_enter(&connection->base, PEER_HANDLING);
    peer_add(&call->base, &call_kind, all, connection->base.socket);
    peer_enter(&call->base, PEER_READING_HEADERS);
    call->base.stalls_at = connection->base.stalls_at = clock_seconds() + UPLOAD_STALL_SECONDS;
    if (call->unread && call->output)
        return nghttp2_session_set_stream_user_data(connection->session, stream, call) == 0;
    call_free(call);
    return false;
}

void call_free(grpc_call *call) {
    cancel_work(call);
    nghttp2_session_set_stream_user_data(call->connection->session, call->stream, NULL);
    *call->link = call->next;
    if (call->next)
        call->next->link = call->link;
    peer_remove(&call->base);
    grpc_connection_wake(call->connection);
    if (call->unread)
        evbuffer_free(call->unread);
    if (call->output)
        evbuffer_free(call->output);
    free(call->subject);
    free(call->message);
    free(call);
}
