#include "server/http/parser.h"

#include <stdlib.h>
#include <string.h>

enum stage {
    REQUEST_LINE,
    HEADER_LINE,
    BODY,
    CHUNK_SIZE,
    CHUNK_DATA,
    CHUNK_END,
    TRAILER_LINE
};

static const char not_http[] =
    "the request is not plain HTTP/1.1; there is no TLS, and gRPC has its own port (--grpc-port)";

static http_event refuse(http_parser *parser, int status, const char *problem) {
    parser->status = status;
    parser->problem = problem;
    return HTTP_INVALID;
}

static http_bytes after(http_bytes text, size_t count) {
    return (http_bytes){.data = text.data + count, .size = text.size - count};
}

static http_bytes first(http_bytes text, size_t count) {
    return (http_bytes){.data = text.data, .size = count};
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

static http_bytes trim(http_bytes text) {
    while (text.size > 0 && is_blank(text.data[0]))
        text = after(text, 1);
    while (text.size > 0 && is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

/* Counts the leading characters that may be part of a method or of a header's name. */
static size_t token_length(http_bytes text) {
    size_t length = 0;
    while (length < text.size && text.data[length] > ' ' && text.data[length] < 0x7f &&
           !strchr("\"(),/:;<=>?@[\\]{}", text.data[length]))
        length++;
    return length;
}

/* Returns how many digits it read. A number too large for `*number` becomes UINT64_MAX. */
static size_t read_number(http_bytes text, unsigned base, uint64_t *number) {
    size_t count = 0;
    for (*number = 0; count < text.size; count++) {
        unsigned c = (unsigned char)text.data[count], letter = (c | 0x20) - 'a';
        unsigned digit = c - '0' < 10 ? c - '0' : letter < 6 ? letter + 10 : base;
        if (digit >= base)
            break;
        *number = *number > (UINT64_MAX - digit) / base ? UINT64_MAX : *number * base + digit;
    }
    return count;
}

static http_event keep_pair(http_parser *parser, http_bytes name, http_bytes value) {
    char *fields = realloc(parser->fields, parser->fields_size + name.size + value.size + 2);
    if (!fields)
        return refuse(parser, STATUS_FAILED, "out of memory");
    char *end = fields + parser->fields_size;
    memcpy(end, name.data, name.size);
    end[name.size] = '\0';
    memcpy(end + name.size + 1, value.data, value.size);
    end[name.size + 1 + value.size] = '\0';
    parser->fields = fields;
    parser->fields_size += name.size + value.size + 2;
    return HTTP_NEEDS_MORE;
}

static const char *next_field(const char *field) {
    return field + strlen(field) + 1;
}

const char *http_method(const http_parser *parser) {
    return parser->fields ? parser->fields : "";
}

const char *http_target(const http_parser *parser) {
    return parser->fields ? next_field(parser->fields) : "";
}

/* Finds the next value of the header `name` after `value`, which is NULL to find the first. */
static const char *next_value(const http_parser *parser, const char *name, const char *value) {
    if (!parser->fields)
        return NULL;
    const char *field = next_field(value ? value : http_target(parser));
    for (; field < parser->fields + parser->fields_size; field = next_field(next_field(field)))
        if (strcasecmp(field, name) == 0)
            return next_field(field);
    return NULL;
}

const char *http_header(const http_parser *parser, const char *name) {
    return next_value(parser, name, NULL);
}

static bool has_connection_option(const http_parser *parser, const char *option) {
    for (const char *value = NULL; (value = next_value(parser, "Connection", value));) {
        for (const char *item = value; *item; item += strspn(item, ", \t")) {
            size_t length = strcspn(item, ", \t");
            if (length == strlen(option) && strncasecmp(item, option, length) == 0)
                return true;
            item += length;
        }
    }
    return false;
}

static http_event read_request_line(http_parser *parser, http_bytes line) {
    static const char version[] = " HTTP/1.";
    const size_t version_size = sizeof version; /* the last digit takes the place of the NUL */
    size_t method_size = token_length(line);
    if (line.size == 0)
        return HTTP_NEEDS_MORE; /* Some clients send an empty line after a body. */
    if (method_size == 0 || line.size < method_size + 2 + version_size ||
        line.data[method_size] != ' ' ||
        memcmp(line.data + line.size - version_size, version, version_size - 1) != 0 ||
        line.data[line.size - 1] < '0' || line.data[line.size - 1] > '9')
        return refuse(parser, STATUS_BAD_REQUEST, not_http);
    parser->is_version_1_0 = line.data[line.size - 1] == '0';
    parser->stage = HEADER_LINE;
    return keep_pair(parser, first(line, method_size),
                     after(first(line, line.size - version_size), method_size + 1));
}

static http_event read_header(http_parser *parser, http_bytes line) {
    size_t name_size = token_length(line);
    if (name_size == 0 || name_size == line.size || line.data[name_size] != ':')
        return refuse(parser, STATUS_BAD_REQUEST, "a header line is not of the form 'Name: value'");
    return keep_pair(parser, first(line, name_size), trim(after(line, name_size + 1)));
}

/* Refuses every request whose length a proxy in front could understand in another way. */
static http_event finish_headers(http_parser *parser) {
    const char *length = http_header(parser, "Content-Length");
    const char *coding = http_header(parser, "Transfer-Encoding");
    const char *expectation = parser->is_version_1_0 ? NULL : http_header(parser, "Expect");
    for (const char *other = length; other; other = next_value(parser, "Content-Length", other)) {
        http_bytes digits = {.data = other, .size = strlen(other)};
        if (digits.size == 0 || read_number(digits, 10, &parser->remaining) != digits.size ||
            strcmp(other, length) != 0)
            return refuse(parser, STATUS_BAD_REQUEST, "Content-Length must be one number");
    }
    if (coding && length)
        return refuse(parser, STATUS_BAD_REQUEST,
                      "a request may have Content-Length or Transfer-Encoding, but not both");
    if (coding && (strcasecmp(coding, "chunked") != 0 || parser->is_version_1_0 ||
                   next_value(parser, "Transfer-Encoding", coding)))
        return refuse(parser, STATUS_BAD_REQUEST,
                      "the only supported Transfer-Encoding is 'chunked', with HTTP/1.1");
    if (expectation && strcasecmp(expectation, "100-continue") != 0)
        return refuse(parser, STATUS_EXPECTATION_FAILED,
                      "the only supported value of Expect is '100-continue'");
    parser->is_chunked = coding != NULL;
    parser->expects_continue = expectation && (coding || parser->remaining > 0);
    parser->keeps_alive = !has_connection_option(parser, "close") &&
                          (!parser->is_version_1_0 || has_connection_option(parser, "keep-alive"));
    parser->stage = coding ? CHUNK_SIZE : BODY;
    return HTTP_HEADERS;
}

static http_event read_chunk_size(http_parser *parser, http_bytes line) {
    size_t digits = read_number(line, 16, &parser->remaining);
    http_bytes extension = trim(after(line, digits));
    if (digits == 0 || (extension.size > 0 && extension.data[0] != ';'))
        return refuse(parser, STATUS_BAD_REQUEST, "a chunk's size is not a hexadecimal number");
    parser->stage = parser->remaining > 0 ? CHUNK_DATA : TRAILER_LINE;
    return HTTP_NEEDS_MORE;
}

/* `line` comes without its line feed. Returns HTTP_NEEDS_MORE if there is nothing to report. */
static http_event read_line(http_parser *parser, http_bytes line) {
    bool has_return = line.size > 0 && line.data[line.size - 1] == '\r';
    line.size -= has_return;
    if (memchr(line.data, '\0', line.size) || memchr(line.data, '\r', line.size))
        return refuse(parser, STATUS_BAD_REQUEST, "a line holds a NUL or a stray carriage return");
    if (!has_return && (parser->stage == CHUNK_SIZE || parser->stage == CHUNK_END))
        return refuse(parser, STATUS_BAD_REQUEST, "the lines of a chunked body must end in CRLF");
    switch (parser->stage) {
    case REQUEST_LINE:
        return read_request_line(parser, line);
    case HEADER_LINE:
        return line.size > 0 ? read_header(parser, line) : finish_headers(parser);
    case CHUNK_SIZE:
        return read_chunk_size(parser, line);
    case CHUNK_END:
        parser->stage = CHUNK_SIZE;
        return line.size > 0
                   ? refuse(parser, STATUS_BAD_REQUEST, "a chunk is longer than its stated size")
                   : HTTP_NEEDS_MORE;
    default: /* Trailers are dropped, so that they cannot pass for headers. */
        return line.size > 0 ? HTTP_NEEDS_MORE : HTTP_COMPLETE;
    }
}

static http_event read_body_part(http_parser *parser, http_bytes *input, http_bytes *part) {
    if (parser->remaining == 0)
        return HTTP_COMPLETE;
    *part = first(*input, input->size < parser->remaining ? input->size : parser->remaining);
    *input = after(*input, part->size);
    parser->remaining -= part->size;
    if (parser->remaining == 0 && parser->stage == CHUNK_DATA)
        parser->stage = CHUNK_END;
    return part->size > 0 ? HTTP_BODY_PART : HTTP_NEEDS_MORE;
}

http_event http_parse(http_parser *parser, http_bytes *input, http_bytes *part) {
    while (parser->stage != BODY && parser->stage != CHUNK_DATA) {
        if (input->size == 0)
            return HTTP_NEEDS_MORE;
        /* A TLS handshake may hold no line feed, so it is recognised by its first byte. */
        if (parser->stage == REQUEST_LINE && input->data[0] != '\r' && input->data[0] != '\n' &&
            token_length(first(*input, 1)) == 0)
            return refuse(parser, STATUS_BAD_REQUEST, not_http);
        bool is_header = parser->stage != CHUNK_SIZE && parser->stage != CHUNK_END;
        size_t room = HTTP_MAX_HEADER_BYTES - (is_header ? parser->header_bytes : 0);
        const char *end = memchr(input->data, '\n', input->size < room ? input->size : room);
        if (!end && input->size < room)
            return HTTP_NEEDS_MORE;
        if (!end && is_header)
            return refuse(parser, STATUS_HEADERS_TOO_LARGE, "the headers are larger than 32 KiB");
        if (!end)
            return refuse(parser, STATUS_BAD_REQUEST, "a line of the chunked body has no end");
        http_bytes line = first(*input, (size_t)(end - input->data));
        *input = after(*input, line.size + 1);
        parser->header_bytes += is_header ? line.size + 1 : 0;
        http_event event = read_line(parser, line);
        if (event != HTTP_NEEDS_MORE)
            return event;
    }
    return read_body_part(parser, input, part);
}

void http_parser_reset(http_parser *parser) {
    free(parser->fields);
    *parser = (http_parser){0};
}
