/* One gRPC call, on one stream of a connection. It reads a message, sends the reply, and only then
 * reads the next message. */
#ifndef SERVER_GRPC_CALL_H
#define SERVER_GRPC_CALL_H

#include "server/core/queries.h"
#include "server/grpc/connection.h"
#include "server/protobuf/messages.h"

enum {
    MAX_METADATA_BYTES = 32 << 10
};

typedef enum grpc_code {
    GRPC_OK = 0,
    GRPC_CANCELLED = 1,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_NOT_FOUND = 5,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
    GRPC_UNAUTHENTICATED = 16
} grpc_code;

typedef struct grpc_call {
    peer base;
    grpc_connection *connection;
    struct grpc_call *next, **link;
    int32_t stream;

    /* From the headers */
    const struct grpc_method *method;
    size_t metadata_bytes;
    bool is_post, is_grpc, is_admitted, has_encoding, has_invalid_timeout;

    struct evbuffer *unread; /* what has arrived, but is not in the body yet */
    bool has_length, has_ended;
    size_t length; /* of the message that is being read */
    char *subject; /* the id or name that the reply repeats; from malloc, or NULL */
    size_t subject_length;

    struct evbuffer *output;
    bool has_begun_response, is_finished;
    grpc_code code;
    char *message; /* percent-encoded; from malloc, or NULL */
} grpc_call;

/* These are for the connection. call_open returns false when memory runs out. */
bool call_open(grpc_connection *connection, int32_t stream);
void call_take_header(grpc_call *call, const char *name, const char *value, size_t size);
void call_take_data(grpc_call *call, const uint8_t *data, size_t size);
void call_end_frame(grpc_call *call, bool ends_stream);

/* Cancels whatever the call is waiting for. */
void call_free(grpc_call *call);

/* These are for a method's handler, which finds the message in the call's body. It calls one of
 * them, now or later. None of them frees the call. */

/* Sends a message that is `head` and then the contents of `rest`, which may be NULL. It frees the
 * text. A unary call then ends. */
void call_reply(grpc_call *call, text *head, struct evbuffer *rest);

/* Ends the call with the code that goes with a request_status. */
void call_fail(grpc_call *call, int status, const char *message);

#endif
