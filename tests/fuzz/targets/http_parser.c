/* A stream of HTTP requests. The parser must report the same requests whether the bytes arrive all
 * at once or in small pieces. */
#include "fuzzer.h"
#include "server/http/parser.h"

#include <inttypes.h>
#include <string.h>

static void record_headers(FILE *log, const http_parser *parser) {
    const char *token = http_header(parser, "authorization");
    EXPECT(http_method(parser)[0] && http_target(parser)[0]);
    EXPECT(!strpbrk(http_target(parser), "\r\n") && (!token || !strpbrk(token, "\r\n")));
    EXPECT(!parser->is_chunked || !http_header(parser, "content-length"));
    fprintf(log, "<%s %s %s %d%d%d %" PRIu64 ">", http_method(parser), http_target(parser),
            token ? token : "", parser->keeps_alive, parser->expects_continue, parser->is_chunked,
            parser->remaining);
}

/* Parses until the parser needs more. Returns false if the stream is invalid. */
static bool record(FILE *log, http_parser *parser, http_bytes *input) {
    for (;;) {
        http_bytes part;
        switch (http_parse(parser, input, &part)) {
        case HTTP_NEEDS_MORE:
            EXPECT(input->size < HTTP_MAX_HEADER_BYTES);
            return true;
        case HTTP_HEADERS:
            record_headers(log, parser);
            break;
        case HTTP_BODY_PART:
            EXPECT(part.size > 0);
            fwrite(part.data, 1, part.size, log);
            break;
        case HTTP_COMPLETE:
            fputs("<end>", log);
            http_parser_reset(parser);
            break;
        case HTTP_INVALID:
            EXPECT(parser->status >= 400 && parser->status < 500 && parser->problem[0]);
            fprintf(log, "<%d %s>", parser->status, parser->problem);
            return false;
        }
    }
}

/* Each piece gets an allocation of its own, so that a read past its end is a finding. */
static char *transcript(const uint8_t *data, size_t size, size_t piece_size, size_t *length) {
    char *text = NULL;
    FILE *log = open_memstream(&text, length);
    EXPECT(log);
    http_parser parser = {0};
    bool is_valid = true;
    for (size_t used = 0, arrived = 0; is_valid && arrived < size;) {
        arrived = size - arrived < piece_size ? size : arrived + piece_size;
        char *piece = malloc(arrived - used);
        EXPECT(piece);
        http_bytes input = {.data = memcpy(piece, data + used, arrived - used),
                            .size = arrived - used};
        is_valid = record(log, &parser, &input);
        used = arrived - input.size;
        free(piece);
    }
    http_parser_reset(&parser);
    fclose(log);
    return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t whole_length = 0, split_length = 0;
    char *whole = transcript(data, size, size, &whole_length);
    char *split = transcript(data, size, 1 + size % 7, &split_length);
    EXPECT(whole_length == split_length && memcmp(whole, split, whole_length) == 0);
    free(whole);
    free(split);
    return 0;
}
