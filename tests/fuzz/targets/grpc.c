/* gRPC. If the second byte is even, the rest is a ModelInferRequest for the model that the first
 * byte chooses. Otherwise it is a connection's HTTP/2 frames, which a whole server gets over a pair
 * of sockets, in two parts that the first byte divides. */
#include "server/grpc/services.h"
#include "serving.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <signal.h>

static server self;

int LLVMFuzzerInitialize(int *count, char ***arguments) {
    (void)count, (void)arguments;
    self.settings =
        (server_settings){.source = {.path = sard_model_file(fuzzed_model_at(0)->ports.model, 0),
                                     .options = fuzzed_options(),
                                     .defaults = {.queue_limit = 2, .workers = 1, .max_batch = 1}},
                          .limits = {.max_connections = 4,
                                     .max_body = 300,
                                     .max_total_body = 400,
                                     .idle_seconds = 60,
                                     .memory_wait_seconds = 60},
                          .deadline_seconds = 60};
    signal(SIGPIPE, SIG_IGN);
    EXPECT(server_start(&self, &self.error) == SARD_OK);
    loader_order(&self, (repository_change){.kind = CHANGE_START}, NULL, NULL);
    while (!self.has_loaded)
        event_base_loop(self.base, EVLOOP_ONCE);
    return 0;
}

static void read_request(const uint8_t *data, size_t size) {
    const fuzzed_model *model = fuzzed_model_at(data[0]);
    exchange *job = fuzzed_request(&model->ports, &grpc_inference, data + 2, size - 2);
    exchange *twin =
        data[1] & 2 ? fuzzed_request(&model->ports, &grpc_inference, data + 2, size - 2) : NULL;
    if (fuzzed_inference(model, job, twin)) {
        span answer = {evbuffer_pullup(job->answer, -1), evbuffer_get_length(job->answer)};
        bool is_malformed = false;
        EXPECT(wire_count(answer, RESPONSE_OUTPUTS, &is_malformed) == job->wanted_count);
        EXPECT(wire_count(answer, RESPONSE_RAW_CONTENTS, &is_malformed) == job->wanted_count);
        EXPECT(!is_malformed);
    }
    exchange_free(job);
}

static void settle(void) {
    do
        event_base_loop(self.base, self.pending ? EVLOOP_ONCE : EVLOOP_NONBLOCK);
    while (self.pending || event_base_get_num_events(self.base, EVENT_BASE_COUNT_ACTIVE) > 0);
}

static void converse(const uint8_t *data, size_t size) {
    static const char preface[] = NGHTTP2_CLIENT_MAGIC "\0\0\0\4\0\0\0\0\0";
    evutil_socket_t sockets[2];
    EXPECT(evutil_socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    evutil_make_socket_nonblocking(sockets[0]);
    grpc_open(&self.clients, sockets[0], UPLOAD_STALL_SECONDS);
    size_t first = (size - 2) * data[0] / 255;
    send(sockets[1], preface, sizeof preface - 1, 0);
    send(sockets[1], data + 2, first, 0);
    settle();
    /* Other bits stop the server, or apply one of its limits, in the middle of the conversation. */
    self.clients.is_stopping = data[1] & 2;
    peer *last = self.clients.newest;
    if (last && data[1] & 2)
        self.clients.oldest->kind->wind_down(self.clients.oldest);
    if (last && data[1] & 4)
        last->kind->dismiss(last, STATUS_UNAVAILABLE, "dismissed");
    if (self.clients.oldest && data[1] & 8)
        self.clients.oldest->kind->dismiss(self.clients.oldest, STATUS_UNAVAILABLE, "dismissed");
    send(sockets[1], data + 2 + first, size - 2 - first, 0);
    settle();
    evutil_closesocket(sockets[1]);
    while (self.clients.oldest)
        settle();
    self.clients.is_stopping = false;
    EXPECT(self.clients.held_bytes == 0 && self.clients.call_count == 0);
    EXPECT(self.clients.connection_count == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size >= 2)
        (data[1] & 1 ? converse : read_request)(data, size);
    return 0;
}
