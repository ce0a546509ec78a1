/* Reads one HTTP/1.1 request (RFC 9112) from bytes that arrive in pieces. It does no I/O.
 *
 * libevent 2.1's own HTTP server reads a whole body into memory before it shows the headers. This
 * parser stops after the headers, so that a request can be refused before its body is read. */
#ifndef SERVER_HTTP_PARSER_H
#define SERVER_HTTP_PARSER_H

#include "server/status.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    HTTP_MAX_HEADER_BYTES = 32 << 10 /* for the request line, headers and trailers together */
};

typedef enum http_event {
    HTTP_NEEDS_MORE, /* Call again with the unused bytes and those that follow them. */
    HTTP_HEADERS,    /* The request line and the headers are complete. */
    HTTP_BODY_PART,  /* `*part` is the next piece of the body. */
    HTTP_COMPLETE,
    HTTP_INVALID /* `status` and `problem` say why. Nothing more can be read from the stream. */
} http_event;

typedef struct http_bytes {
    const char *data;
    size_t size;
} http_bytes;

/* A parser that is all zeros is ready for a request. */
typedef struct http_parser {
    int stage;
    size_t header_bytes;
    char *fields; /* the method, the target, then each header's name and value; each ends in NUL */
    size_t fields_size;

    /* These are valid from HTTP_HEADERS on. */
    bool is_version_1_0, keeps_alive, expects_continue, is_chunked;
    uint64_t remaining; /* the bytes still to come of the body, or of its current chunk */

    int status;
    const char *problem;
} http_parser;

/* Advances `*input` past the bytes that it uses. After HTTP_NEEDS_MORE, fewer than
 * HTTP_MAX_HEADER_BYTES are left unused. */
http_event http_parse(http_parser *parser, http_bytes *input, http_bytes *part);

/* Frees the parser's memory and makes it ready for the next request. */
void http_parser_reset(http_parser *parser);

/* Each of these is "" until the request line has been read. */
const char *http_method(const http_parser *parser);
const char *http_target(const http_parser *parser);

/* Returns the value of the first header with this name, in any letter case, or NULL. */
const char *http_header(const http_parser *parser, const char *name);

#endif
