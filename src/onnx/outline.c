#include "onnx/outline.h"

#include "base/limits.h"
#include "onnx/fields.h"
#include "onnx/wire.h"

/* The most bytes that wire_next looks at: two numbers. */
#define LONGEST_FIELD_HEADER 20

#define READ_AHEAD ((size_t)8 << 10)

/* A level of subgraphs is three messages: a graph, a node and an attribute. */
#define MAX_DEPTH (3 * MAX_NESTING)

typedef enum content {
    CONTENT_OTHER,
    CONTENT_MODEL,
    CONTENT_GRAPH,
    CONTENT_NODE,
    CONTENT_ATTRIBUTE,
    CONTENT_TENSOR,
    CONTENT_RAW_DATA
} content;

/* The fields that lead to weights. */
static const struct {
    content outer;
    uint32_t number;
    content inner;
} routes[] = {{.outer = CONTENT_MODEL, .number = MODEL_GRAPH, .inner = CONTENT_GRAPH},
              {.outer = CONTENT_GRAPH, .number = GRAPH_INITIALIZER, .inner = CONTENT_TENSOR},
              {.outer = CONTENT_GRAPH, .number = GRAPH_NODE, .inner = CONTENT_NODE},
              {.outer = CONTENT_NODE, .number = NODE_ATTRIBUTE, .inner = CONTENT_ATTRIBUTE},
              {.outer = CONTENT_ATTRIBUTE, .number = SETTING_TENSOR, .inner = CONTENT_TENSOR},
              {.outer = CONTENT_ATTRIBUTE, .number = SETTING_GRAPH, .inner = CONTENT_GRAPH},
              {.outer = CONTENT_TENSOR, .number = TENSOR_RAW, .inner = CONTENT_RAW_DATA}};

static content content_of(content outer, uint32_t number) {
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (routes[i].outer == outer && routes[i].number == number)
            return routes[i].inner;
    return CONTENT_OTHER;
}

typedef struct outliner {
    const file *source;
    unsigned char *out;
    size_t reached; /* all that is needed before this offset has been read */
    sard_error *error;
} outliner;

/* Reads these bytes from the file. `start` never decreases from one call to the next. */
static sard_status fetch(outliner *in, const unsigned char *start, size_t size) {
    size_t begin = (size_t)(start - in->out), end = begin + size;
    if (end <= in->reached || in->reached == in->source->size)
        return SARD_OK;
    begin = begin > in->reached ? begin : in->reached;
    in->reached = end + READ_AHEAD < in->source->size ? end + READ_AHEAD : in->source->size;
    return file_read(
        (file_range){.source = in->source, .offset = begin, .size = in->reached - begin},
        in->out + begin, in->error);
}

static void skip_fetched_run(const outliner *in, wire_field *field) {
    size_t fetched = in->reached - (size_t)(field->rest.data - in->out);
    wire_field part = *field;
    part.rest.size = fetched < part.rest.size ? fetched : part.rest.size;
    wire_skip_run(&part);
    field->rest.size -= (size_t)(part.rest.data - field->rest.data);
    field->rest.data = part.rest.data;
}

/* Stops at a malformed field, as the reader will. */
static sard_status fetch_message(outliner *in, span message, content kind, int depth) {
    if (message.size < OUTLINE_LEAST_GAP || kind == CONTENT_OTHER || depth > MAX_DEPTH)
        return fetch(in, message.data, message.size);
    bool is_malformed = false;
    for (wire_field field = {.rest = message}; kind != CONTENT_RAW_DATA;) {
        TRY(fetch(in, field.rest.data, LONGEST_FIELD_HEADER));
        if (!wire_next(&field, &is_malformed))
            break;
        if (field.type == WIRE_BYTES)
            TRY(fetch_message(in, field.bytes, content_of(kind, field.number), depth + 1));
        else
            skip_fetched_run(in, &field);
    }
    return SARD_OK;
}

sard_status outline_read(const file *source, unsigned char *out, sard_error *error) {
    outliner in = {.source = source, .out = out, .error = error};
    return fetch_message(&in, (span){out, source->size}, CONTENT_MODEL, 0);
}
