/* ONNX Runtime's Tokenizer. The tokens are the matches of `tokenexp`, or what lies between the
 * matches of each of `separators` in turn, or single characters. */
#include "ops/text/pieces.h"
#include "ops/text/regex.h"
#include "ops/text/unicode.h"

#include <string.h>

typedef struct tokenizer_parameters {
    int64_t mark, mincharnum;
    sard_string pad_value, tokenexp;
    string_list separators;
    regex *patterns;
    int64_t pattern_count;
    bool finds_separators;
} tokenizer_parameters;

static const attribute_rule tokenizer_attributes[] = {
    RULE(tokenizer_parameters, mark, INT, .is_required = true),
    RULE(tokenizer_parameters, mincharnum, INT, .is_required = true),
    RULE(tokenizer_parameters, pad_value, STRING, .is_required = true),
    RULE(tokenizer_parameters, separators, STRINGS),
    RULE(tokenizer_parameters, tokenexp, STRING),
    {0},
};

static sard_status tokenizer_setup(const node *n, void *parameters, arena *memory,
                                   sard_error *error) {
    tokenizer_parameters *given = parameters;
    if (given->mincharnum < 1)
        return fail(error, SARD_INVALID_MODEL, "mincharnum must be positive");
    if (given->separators.count == 0 && given->tokenexp.length == 0)
        return fail(error, SARD_INVALID_MODEL, "it needs separators or a tokenexp");
    given->finds_separators = given->separators.count > 0;
    string_list sources =
        given->finds_separators ? given->separators : (string_list){&given->tokenexp, 1};
    if (given->finds_separators ? sources.count == 1 && sources.items[0].length == 0
                                : strcmp(given->tokenexp.data, ".") == 0) {
        static const sard_string any_character = {"(?s).", 5};
        sources.items = &any_character;
        given->finds_separators = false;
    }
    given->pattern_count = sources.count;
    if (!(given->patterns = arena_array(memory, (size_t)sources.count, sizeof(regex))))
        return fail_memory(error);
    for (int64_t i = 0; i < sources.count; i++) {
        TRY(module_check_size(n->owner->module, error));
        TRY(regex_compile(&given->patterns[i], sources.items[i], memory, error));
    }
    return SARD_OK;
}

static size_t character_length(sard_string subject, size_t at) {
    uint32_t character;
    return at < subject.length
               ? (size_t)utf8_decode(subject.data + at, subject.data + subject.length, &character)
               : 1;
}

static bool add_if_long(pieces *list, sard_string token) {
    int64_t missing = ((const tokenizer_parameters *)list->call->parameters)->mincharnum;
    for (size_t at = 0; at < token.length; at += character_length(token, at)) {
        if (--missing == 0) {
            pieces_add(list, token.data, token.length);
            return true;
        }
    }
    return false;
}

static void add_matches(pieces *list, regex_matcher *matcher, sard_string subject) {
    sard_string match;
    for (size_t at = 0; at < subject.length && regex_search(matcher, subject, at, &match);) {
        at = (size_t)(match.data - subject.data);
        if (add_if_long(list, match))
            at += match.length;
        else if (thread_pool_should_stop(matcher->pool))
            return;
        else
            at += character_length(subject, at);
    }
}

static void add_gaps(pieces *list, regex_matcher *matcher, sard_string subject) {
    for (size_t at = 0; at < subject.length;) {
        sard_string match;
        if (!regex_search(matcher, subject, at, &match))
            match = (sard_string){subject.data + subject.length, 0};
        size_t start = (size_t)(match.data - subject.data);
        add_if_long(list, (sard_string){subject.data + at, start - at});
        at = start + (match.length ? match.length : character_length(subject, start));
    }
}

static void add_separated(pieces *list, regex_matcher *matchers, int64_t count,
                          sard_string subject) {
    size_t first = list->count;
    pieces_add(list, subject.data, subject.length);
    for (int64_t i = 0; i < count && list->count > first; i++) {
        size_t end = list->count;
        for (size_t piece = first; piece < end; piece++)
            add_gaps(list, &matchers[i], list->items[piece]);
        memmove(list->items + first, list->items + end, (list->count - end) * sizeof(sard_string));
        list->count -= end - first;
    }
}

static sard_status tokenizer_compute(const op_call *call) {
    const tokenizer_parameters *given = call->parameters;
    int64_t rows = tensor_count(call->inputs[0]);
    int64_t *counts = op_scratch(call, rows, sizeof *counts);
    regex_matcher *matchers = op_scratch(call, given->pattern_count, sizeof *matchers);
    bool is_ready = counts && matchers;
    for (int64_t i = 0; is_ready && i < given->pattern_count; i++)
        is_ready = regex_matcher_start(&matchers[i], &given->patterns[i], call->runtime->pool,
                                       &call->runtime->scratch);
    if (!is_ready)
        return fail_memory(call->error);

    pieces list = {.call = call};
    for (int64_t row = 0; row < rows && !thread_pool_should_stop(call->runtime->pool); row++) {
        sard_string subject = ((const sard_string *)call->inputs[0]->data)[row];
        size_t before = list.count;
        if (given->mark)
            pieces_add(&list, "\2", 1);
        if (given->finds_separators)
            add_separated(&list, matchers, given->pattern_count, subject);
        else
            add_matches(&list, matchers, subject);
        if (given->mark)
            pieces_add(&list, "\3", 1);
        counts[row] = (int64_t)(list.count - before);
    }
    /* Without any token, there are no marks either. */
    if (given->mark && list.count == 2 * (size_t)rows)
        memset(counts, 0, (size_t)rows * sizeof *counts);
    return pieces_finish(&list, counts, given->pad_value);
}

const op_definition op_tokenizer = {
    .name = "Tokenizer",
    .domain = DOMAIN_MICROSOFT,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPE(STRING)},
    .flags = OP_DYNAMIC,
    .attributes = tokenizer_attributes,
    .setup = tokenizer_setup,
    .infer = pieces_infer,
    .compute = tokenizer_compute,
};
