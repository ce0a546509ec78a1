/* How a request ends. The values are HTTP's statuses, and grpc/call.c maps them to gRPC's. */
#ifndef SERVER_STATUS_H
#define SERVER_STATUS_H

enum request_status {
    STATUS_OK = 200,
    STATUS_BAD_REQUEST = 400,
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_NOT_FOUND = 404,
    STATUS_WRONG_METHOD = 405,
    STATUS_REQUEST_TIMEOUT = 408,
    STATUS_BODY_TOO_LARGE = 413,
    STATUS_UNSUPPORTED_MEDIA = 415,
    STATUS_EXPECTATION_FAILED = 417,
    STATUS_HEADERS_TOO_LARGE = 431,
    STATUS_CLIENT_GONE = 499, /* nginx's code for a client that left before its answer */
    STATUS_FAILED = 500,
    STATUS_UNAVAILABLE = 503,
    STATUS_DEADLINE = 504,
    STATUS_LIMIT = 600,
    STATUS_MODEL_NOT_READY /* This is 400 in HTTP, but UNAVAILABLE in gRPC. */
};

#endif
