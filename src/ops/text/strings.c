/* Joining, splitting and matching strings. */
#include "base/walk.h"
#include "ops/text/pieces.h"
#include "ops/text/regex.h"

#include <string.h>

static sard_status concat_compute(const op_call *call) {
    const tensor *a = call->inputs[0], *b = call->inputs[1], *y = call->outputs[0];
    sard_string *out = y->data;
    walk rows;
    walk_start(&rows, y, 2, (const tensor *[]){a, b});
    for (int64_t row = 0, done = 0; row < rows.row_count; row++, walk_next(&rows)) {
        for (int64_t i = 0; i < rows.row_length; i++) {
            sard_string head = ((const sard_string *)a->data)[rows.offsets[0] + i * rows.steps[0]];
            sard_string tail = ((const sard_string *)b->data)[rows.offsets[1] + i * rows.steps[1]];
            char *joined = arena_allocate(&call->runtime->strings, head.length + tail.length);
            if (!joined)
                return fail_memory(call->error);
            if (head.length)
                memcpy(joined, head.data, head.length);
            if (tail.length)
                memcpy(joined + head.length, tail.data, tail.length);
            out[done++] = (sard_string){joined, head.length + tail.length};
            if (done % 1024 == 0)
                TRY(op_poll(call));
        }
    }
    return SARD_OK;
}

const op_definition op_string_concat = {
    .name = "StringConcat",
    .since = 20,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPE(STRING)},
    .rows = ROWS_BROADCAST,
    .infer = op_infer_broadcast,
    .compute = concat_compute,
};

typedef struct split_parameters {
    sard_string delimiter;
    int64_t maxsplit;
} split_parameters;

static const attribute_rule split_attributes[] = {
    RULE(split_parameters, delimiter, STRING),
    RULE(split_parameters, maxsplit, INT, .integer = -1),
    {0},
};

static bool is_space(char byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static void split_at_spaces(pieces *list, const char *at, const char *end, int64_t splits) {
    while (end > at && is_space(end[-1]))
        end--;
    while (at < end) {
        while (is_space(*at))
            at++;
        const char *start = at;
        while (at < end && (splits == 0 || !is_space(*at)))
            at++;
        pieces_add(list, start, (size_t)(at - start));
        splits -= splits > 0;
    }
}

static void split_at(pieces *list, const char *at, const char *end, sard_string delimiter,
                     int64_t splits) {
    const char *found;
    for (;
         splits != 0 && (found = memmem(at, (size_t)(end - at), delimiter.data, delimiter.length));
         splits -= splits > 0) {
        pieces_add(list, at, (size_t)(found - at));
        at = found + delimiter.length;
    }
    pieces_add(list, at, (size_t)(end - at));
}

static sard_status split_compute(const op_call *call) {
    const split_parameters *split = call->parameters;
    TRY(op_allocate(call, 1));
    int64_t *counts = call->outputs[1]->data;
    pieces list = {.call = call};
    for (int64_t i = 0, count = tensor_count(call->inputs[0]); i < count; i++) {
        if (i % 256 == 0 && thread_pool_should_stop(call->runtime->pool))
            break;
        sard_string x = ((const sard_string *)call->inputs[0]->data)[i];
        size_t before = list.count;
        if (x.length > 0 && split->delimiter.length > 0)
            split_at(&list, x.data, x.data + x.length, split->delimiter, split->maxsplit);
        else if (x.length > 0)
            split_at_spaces(&list, x.data, x.data + x.length, split->maxsplit);
        counts[i] = (int64_t)(list.count - before);
    }
    return pieces_finish(&list, counts, (sard_string){"", 0});
}

const op_definition op_string_split = {
    .name = "StringSplit",
    .since = 20,
    .inputs = {1, 1},
    .outputs = {2, 2},
    .input_types = {TYPE(STRING)},
    .output_types = {TYPE(STRING), TYPE(INT64)},
    .flags = OP_DYNAMIC,
    .attributes = split_attributes,
    .infer = pieces_infer,
    .compute = split_compute,
};

typedef struct match_parameters {
    sard_string pattern;
    regex compiled;
} match_parameters;

static const attribute_rule match_attributes[] = {
    RULE(match_parameters, pattern, STRING),
    {0},
};

static sard_status match_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)n;
    match_parameters *match = parameters;
    return regex_compile(&match->compiled, match->pattern, memory, error);
}

static sard_status match_compute(const op_call *call) {
    regex_matcher matcher;
    if (!regex_matcher_start(&matcher, &((const match_parameters *)call->parameters)->compiled,
                             call->runtime->pool, &call->runtime->scratch))
        return fail_memory(call->error);
    const sard_string *x = call->inputs[0]->data;
    uint8_t *y = call->outputs[0]->data;
    for (int64_t i = 0, count = tensor_count(call->inputs[0]); i < count; i++) {
        y[i] = regex_matches_whole(&matcher, x[i]);
        if (i % 64 == 0)
            TRY(op_poll(call));
    }
    return SARD_OK;
}

const op_definition op_regex_full_match = {
    .name = "RegexFullMatch",
    .since = 20,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPE(STRING)},
    .output_types = {TYPE(BOOL)},
    .rows = ROWS_EACH_ELEMENT,
    .attributes = match_attributes,
    .setup = match_setup,
    .infer = op_infer_same,
    .compute = match_compute,
};
