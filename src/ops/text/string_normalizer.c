#include "ops/core/op.h"
#include "ops/text/unicode.h"

#include <string.h>

enum {
    CASE_NONE,
    CASE_LOWER,
    CASE_UPPER
};

typedef struct normalizer_parameters {
    int case_change_action;
    int64_t is_case_sensitive;
    sard_string locale;
    string_list stopwords;
    bool is_ascii_only;
    table dropped;
} normalizer_parameters;

static const attribute_rule normalizer_attributes[] = {
    RULE(normalizer_parameters, case_change_action, STRING, .choices = "NONE|LOWER|UPPER"),
    RULE(normalizer_parameters, is_case_sensitive, INT),
    RULE(normalizer_parameters, locale, STRING, .string = ""),
    RULE(normalizer_parameters, stopwords, STRINGS),
    {0},
};

/* Points `word` to a changed copy in `memory`. Bytes that are not UTF-8 stay as they are. After
 * false, return fail_memory(). */
static bool change_case(sard_string *word, int action, bool is_ascii_only, arena *memory) {
    if (action == CASE_NONE || word->length == 0)
        return true;
    /* At worst, a character of two bytes becomes one of three. */
    char *start = arena_allocate(memory, word->length + word->length / 2), *out = start;
    if (!start)
        return false;
    unsigned first = action == CASE_LOWER ? 'A' : 'a';
    for (const char *at = word->data, *end = at + word->length; at < end;) {
        uint32_t character = (unsigned char)*at;
        int length = character < 128 || is_ascii_only ? 1 : utf8_decode(at, end, &character);
        if (length == 1)
            *out++ = (char)(character - first < 26 ? *at ^ 32 : *at);
        else
            out +=
                utf8_write((action == CASE_LOWER ? unicode_lower : unicode_upper)(character), out);
        at += length;
    }
    *word = (sard_string){start, (size_t)(out - start)};
    return true;
}

/* The form in which words are compared with the stop words. */
static bool make_key(const normalizer_parameters *given, sard_string *word, arena *memory) {
    return change_case(word, given->is_case_sensitive ? CASE_NONE : CASE_LOWER,
                       given->is_ascii_only, memory);
}

static sard_status normalizer_setup(const node *n, void *parameters, arena *memory,
                                    sard_error *error) {
    (void)n;
    normalizer_parameters *given = parameters;
    given->is_ascii_only =
        strcmp(given->locale.data, "C") == 0 || strcmp(given->locale.data, "POSIX") == 0;
    given->dropped.memory = memory;
    for (int64_t i = 0; i < given->stopwords.count; i++) {
        sard_string word = given->stopwords.items[i];
        if (!make_key(given, &word, memory) ||
            !table_put(&given->dropped, word.data, word.length, given))
            return fail_memory(error);
    }
    return SARD_OK;
}

static sard_status normalizer_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    TRY(op_expect_rank(call, 0, 1, 2));
    if (x->rank == 2)
        TRY(op_expect_shape(call, 0, 2, (const dim[]){1, x->shape[1]}));
    TRY(op_infer_same(call));
    if (((const normalizer_parameters *)call->parameters)->stopwords.count)
        call->outputs[0]->shape[x->rank - 1] = dim_fresh(call->dims);
    return SARD_OK;
}

static sard_status normalizer_compute(const op_call *call) {
    const normalizer_parameters *given = call->parameters;
    tensor *y = call->outputs[0];
    int64_t count = tensor_count(call->inputs[0]), kept = 0;
    y->shape[y->rank - 1] = count;
    TRY(op_allocate(call, 0));
    sard_string *out = y->data;
    for (int64_t i = 0; i < count; i++) {
        sard_string word = ((const sard_string *)call->inputs[0]->data)[i], key = word;
        if (i % 256 == 255)
            TRY(op_poll(call));
        if (given->stopwords.count && !make_key(given, &key, &call->runtime->scratch))
            return fail_memory(call->error);
        if (table_find(&given->dropped, key.data, key.length))
            continue;
        if (!change_case(&word, given->case_change_action, given->is_ascii_only,
                         &call->runtime->strings))
            return fail_memory(call->error);
        out[kept++] = word;
    }
    if (kept == 0 && count > 0)
        out[kept++] = (sard_string){"", 0};
    y->shape[y->rank - 1] = kept;
    tensor_set_dense_strides(y);
    return SARD_OK;
}

const op_definition op_string_normalizer = {
    .name = "StringNormalizer",
    .since = 10,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPE(STRING)},
    .flags = OP_DYNAMIC,
    .attributes = normalizer_attributes,
    .setup = normalizer_setup,
    .infer = normalizer_infer,
    .compute = normalizer_compute,
};
