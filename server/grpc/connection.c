#include "server/grpc/connection.h"

#include "server/grpc/call.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <stdlib.h>

enum {
    BLOCK_BYTES = 64 << 10, /* is read, or made ready for the socket, at a time */
    BLOCKS_PER_TURN = 16,   /* are sent before other connections get their turn */
    MIN_CALLS = 100,        /* HTTP/2 asks that a connection allow this many streams */
    SPARE_FRAMES = 1000
};

/* What nghttp2 reports. A stream has no call once that has been refused or dismissed. */

static grpc_call *call_of(nghttp2_session *session, int32_t stream) {
    return nghttp2_session_get_stream_user_data(session, stream);
}

static bool opens_call(const nghttp2_frame *frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
    (void)session;
    bool has_failed = opens_call(frame) && !call_open(user, frame->hd.stream_id);
    return has_failed ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE : 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *user) {
    (void)flags, (void)user;
    grpc_call *call = opens_call(frame) ? call_of(session, frame->hd.stream_id) : NULL;
    if (call)
        call_take_header(call, (const char *)name, (const char *)value, name_size + value_size);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
                   size_t size, void *user) {
    (void)flags, (void)user;
    grpc_call *call = call_of(session, stream);
    if (call)
        call_take_data(call, data, size);
    /* Only the streams' windows hold clients back. A call that waits must not block the others. */
    return nghttp2_session_consume_connection(session, size) ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
    (void)user;
    bool is_part = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
    grpc_call *call = is_part ? call_of(session, frame->hd.stream_id) : NULL;
    if (call)
        call_end_frame(call, frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
    return 0;
}

/* A call that ends while the client is still sending tells it to stop. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
    (void)user;
    int32_t stream = frame->hd.stream_id;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->hd.flags & NGHTTP2_FLAG_END_STREAM &&
        nghttp2_session_get_stream_remote_close(session, stream) == 0)
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, stream, NGHTTP2_NO_ERROR);
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream, uint32_t code, void *user) {
    (void)code, (void)user;
    grpc_call *call = call_of(session, stream);
    if (call)
        call_free(call);
    return 0;
}

/* The socket */

static void free_connection(peer *base) {
    grpc_connection *connection = (grpc_connection *)base;
    while (connection->calls)
        call_free(connection->calls);
    peer_remove(base);
    nghttp2_session_del(connection->session);
    if (connection->readable)
        event_free(connection->readable);
    if (connection->writable)
        event_free(connection->writable);
    if (connection->output)
        evbuffer_free(connection->output);
    evutil_closesocket(base->socket);
    free(connection);
}

/* Returns false if the session has failed. */
static bool fill_output(grpc_connection *connection) {
    while (evbuffer_get_length(connection->output) < BLOCK_BYTES) {
        const uint8_t *frames = NULL;
        ev_ssize_t size = nghttp2_session_mem_send(connection->session, &frames);
        if (size <= 0)
            return size == 0;
        if (evbuffer_add(connection->output, frames, (size_t)size) != 0)
            return false;
    }
    return true;
}

/* Returns false if the connection is broken. What the socket does not take stays in the output. */
static bool send_frames(grpc_connection *connection) {
    for (int turn = 0; turn < BLOCKS_PER_TURN; turn++) {
        if (!fill_output(connection))
            return false;
        if (evbuffer_get_length(connection->output) == 0)
            return true;
        int sent = evbuffer_write(connection->output, connection->base.socket);
        if (sent < 0 && !socket_would_block())
            return false;
        if (sent <= 0)
            break;
        if (connection->base.state == PEER_SENDING)
            peer_note_progress(&connection->base, (size_t)sent);
    }
    /* Frames pile up if a client keeps opening streams and reads nothing. */
    return nghttp2_session_get_outbound_queue_size(connection->session) <
               4 * connection->max_calls + SPARE_FRAMES &&
           fill_output(connection) && event_add(connection->writable, NULL) == 0;
}

static void linger(grpc_connection *connection) {
    while (connection->calls)
        call_free(connection->calls);
    event_del(connection->writable);
    socket_finish_sending(connection->base.socket);
    peer_enter(&connection->base, PEER_LINGERING);
    peers_wake(connection->base.all);
}

/* Sends what can be sent, and brings the connection's state up to date. It may free it. */
static void advance(grpc_connection *connection) {
    peer *base = &connection->base;
    if (base->state == PEER_LINGERING)
        return;
    if (!send_frames(connection)) {
        free_connection(base);
        return;
    }
    bool is_sent = evbuffer_get_length(connection->output) == 0;
    bool is_over = !nghttp2_session_want_read(connection->session) ||
                   (connection->has_sent_goaway && !connection->calls);
    if (is_sent && is_over)
        linger(connection);
    else if (!connection->calls && is_sent && base->state != PEER_IDLE)
        peer_enter(base, PEER_IDLE);
    else if (!connection->calls && !is_sent && base->state != PEER_SENDING)
        peer_start_reply(base, 0);
}

void grpc_connection_wake(grpc_connection *connection) {
    event_active(connection->writable, EV_WRITE, 0);
}

static void on_writable(evutil_socket_t socket, short events, void *user) {
    (void)socket, (void)events;
    advance(user);
}

static void refuse_other_protocol(grpc_connection *connection) {
    static const char reply[] = "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\n"
                                "Connection: close\r\n\r\n"
                                "{\"error\":\"this port is for gRPC, without TLS\"}";
    evbuffer_add(connection->output, reply, sizeof reply - 1);
    evbuffer_write(connection->output, connection->base.socket);
    linger(connection);
}

static void on_readable(evutil_socket_t socket, short events, void *user) {
    (void)events;
    grpc_connection *connection = user;
    uint8_t input[BLOCK_BYTES];
    ev_ssize_t received = socket_receive(socket, input, sizeof input), used = 0;
    if (received < 0 && socket_would_block())
        return;
    if (received > 0 && connection->base.state == PEER_LINGERING)
        peer_note_progress(&connection->base, 0);
    else if (received > 0)
        used = nghttp2_session_mem_recv(connection->session, input, (size_t)received);
    if (used == NGHTTP2_ERR_BAD_CLIENT_MAGIC)
        refuse_other_protocol(connection);
    else if (received <= 0 || used < 0)
        free_connection(&connection->base);
    else
        advance(connection);
}

/* The limits */

/* Tells the client to begin no more calls here. Those that have begun go on. */
static void wind_down(peer *base) {
    grpc_connection *connection = (grpc_connection *)base;
    if (connection->has_sent_goaway || base->state == PEER_LINGERING)
        return;
    connection->has_sent_goaway = true;
    nghttp2_submit_goaway(connection->session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(connection->session),
                          NGHTTP2_NO_ERROR, NULL, 0);
    if (base->state == PEER_IDLE)
        peer_start_reply(base, 0);
    grpc_connection_wake(connection);
}

static void dismiss(peer *base, int status, const char *message) {
    grpc_connection *connection = (grpc_connection *)base;
    for (grpc_call *call = connection->calls, *next; call; call = next) {
        next = call->next;
        call->base.kind->dismiss(&call->base, status, message);
    }
    wind_down(base);
    if (base->state != PEER_LINGERING && send_frames(connection) &&
        evbuffer_get_length(connection->output) == 0)
        linger(connection);
    else
        free_connection(base);
}

static bool has_only_stalled_calls(const peer *base, double now) {
    for (const grpc_call *call = ((const grpc_connection *)base)->calls; call; call = call->next)
        if (!peer_is_stalled(&call->base, now))
            return false;
    return true;
}

static const peer_kind connection_kind = {.is_connection = true,
                                          .dismiss = dismiss,
                                          .free = free_connection,
                                          .wind_down = wind_down,
                                          .has_only_stalled_calls = has_only_stalled_calls};

static bool start_session(grpc_connection *connection) {
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *option = NULL;
    bool is_whole = !nghttp2_session_callbacks_new(&callbacks) && !nghttp2_option_new(&option);
    if (is_whole) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
        nghttp2_option_set_no_auto_window_update(option, 1);
        nghttp2_option_set_no_closed_streams(option, 1);
        is_whole =
            !nghttp2_session_server_new2(&connection->session, callbacks, connection, option);
    }
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(option);
    nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, (uint32_t)connection->max_calls},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, MAX_METADATA_BYTES}};
    return is_whole &&
           !nghttp2_submit_settings(connection->session, 0, settings, COUNT_OF(settings)) &&
           !nghttp2_session_set_local_window_size(connection->session, 0, 0, 1 << 30);
}

/* A client holds back the calls that pass `max_calls`, so by itself it never finds a queue full. */
void grpc_open(peers *all, evutil_socket_t socket, double stall_seconds) {
    grpc_connection *connection = malloc(sizeof *connection);
    if (!connection) {
        evutil_closesocket(socket);
        return;
    }
    size_t queue_limit = all->owner->settings.source.defaults.queue_limit;
    *connection = (grpc_connection){
        .readable = event_new(all->base, socket, EV_READ | EV_PERSIST, on_readable, connection),
        .writable = event_new(all->base, socket, EV_WRITE, on_writable, connection),
        .output = evbuffer_new(),
        .max_calls = queue_limit > MIN_CALLS ? queue_limit : MIN_CALLS,
    };
    peer_add(&connection->base, &connection_kind, all, socket);
    connection->base.settles_at = connection->base.state_since + stall_seconds;
    if (!connection->readable || !connection->writable || !connection->output ||
        !start_session(connection) || event_add(connection->readable, NULL) != 0)
        free_connection(&connection->base);
}
