/* Counts n-grams. Each token is hashed once, to a number; the n-grams form a tree of those. */
#include "ops/ml/lookup.h"

#include <string.h>

enum {
    MODE_TF,
    MODE_IDF,
    MODE_TFIDF
};

/* A run of tokens with which some n-gram starts. */
typedef struct gram {
    struct {
        const struct gram *shorter;
        int64_t token;
    } key;
    int64_t place; /* in the output, or -1 when this is no n-gram itself */
    float weight;
    bool goes_on;
} gram;

typedef struct tf_idf_parameters {
    int64_t min_gram_length, max_gram_length, max_skip_count;
    int mode;
    int_list ngram_counts, ngram_indexes, pool_int64s;
    string_list pool_strings;
    float_list weights;
    lookup tokens;
    gram **singles; /* by token */
    table longer;
    int64_t width;
} tf_idf_parameters;

static const attribute_rule tf_idf_attributes[] = {
    RULE(tf_idf_parameters, max_gram_length, INT, .is_required = true),
    RULE(tf_idf_parameters, max_skip_count, INT, .is_required = true),
    RULE(tf_idf_parameters, min_gram_length, INT, .is_required = true),
    RULE(tf_idf_parameters, mode, STRING, .is_required = true, .choices = "TF|IDF|TFIDF"),
    RULE(tf_idf_parameters, ngram_counts, INTS, .is_required = true),
    RULE(tf_idf_parameters, ngram_indexes, INTS, .is_required = true),
    RULE(tf_idf_parameters, pool_int64s, INTS),
    RULE(tf_idf_parameters, pool_strings, STRINGS),
    RULE(tf_idf_parameters, weights, FLOATS),
    {0},
};

static gram *extend(const tf_idf_parameters *given, const gram *shorter, int64_t token) {
    if (token < 0)
        return NULL;
    gram wanted = {.key = {shorter, token}};
    return shorter ? table_find(&given->longer, &wanted.key, sizeof wanted.key)
                   : given->singles[token];
}

/* Adds n-gram number `index`, which has `length` tokens from `first` on in the pool. */
static sard_status add_gram(tf_idf_parameters *given, int64_t index, int64_t first, int64_t length,
                            sard_error *error) {
    tensor pool = {.type = given->tokens.keys.type, .data = (void *)given->tokens.keys.data};
    gram *last = NULL;
    for (int64_t i = first; i < first + length; i++) {
        int64_t token = lookup_find(&given->tokens, &pool, i);
        gram *next = extend(given, last, token);
        if (!next) {
            next = arena_copy(given->longer.memory, &(gram){.key = {last, token}, .place = -1},
                              sizeof *next);
            if (!next || (last && !table_put(&given->longer, &next->key, sizeof next->key, next)))
                return fail_memory(error);
            if (last)
                last->goes_on = true;
            else
                given->singles[token] = next;
        }
        last = next;
    }
    if (last->place >= 0)
        return fail(error, SARD_INVALID_MODEL, "n-gram %" PRId64 " is in the pool twice", index);
    last->place = given->ngram_indexes.items[index];
    last->weight = given->mode != MODE_TF && given->weights.count ? given->weights.items[index] : 1;
    return SARD_OK;
}

static sard_status add_grams(tf_idf_parameters *given, sard_error *error) {
    int_list starts = given->ngram_counts;
    int64_t pool_size = given->tokens.keys.count, index = 0;
    for (int64_t length = 1; length <= starts.count; length++) {
        int64_t first = starts.items[length - 1];
        int64_t end = length < starts.count ? starts.items[length] : pool_size;
        if (first < 0 || first > end || end > pool_size || (end - first) % length != 0 ||
            (end - first) / length > given->ngram_indexes.count - index)
            return fail(error, SARD_INVALID_MODEL,
                        "ngram_counts, ngram_indexes and the pool disagree on the %" PRId64
                        "-grams",
                        length);
        for (; first < end; first += length, index++)
            if (length >= given->min_gram_length && length <= given->max_gram_length)
                TRY(add_gram(given, index, first, length, error));
    }
    return SARD_OK;
}

static sard_status tf_idf_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)n;
    tf_idf_parameters *given = parameters;
    if (given->min_gram_length < 1 || given->max_gram_length < given->min_gram_length ||
        given->max_skip_count < 0)
        return fail(error, SARD_INVALID_MODEL,
                    "the gram lengths must ascend from 1, and max_skip_count may not be negative");
    if (given->weights.count && given->weights.count != given->ngram_indexes.count)
        return fail(error, SARD_INVALID_MODEL, "weights and ngram_indexes differ in length");
    for (int64_t i = 0; i < given->ngram_indexes.count; i++) {
        int64_t place = given->ngram_indexes.items[i];
        if (place < 0 || place >= MAX_ELEMENTS)
            return fail(error, SARD_INVALID_MODEL, "ngram_indexes holds %" PRId64, place);
        given->width = max_i64(given->width, place + 1);
    }
    column pool =
        column_or(column_of_strings(given->pool_strings), column_of_ints(given->pool_int64s));
    TRY(lookup_build(&given->tokens, pool, memory, error));
    given->longer.memory = memory;
    given->singles = arena_array(memory, (size_t)pool.count, sizeof(gram *));
    return given->singles ? add_grams(given, error) : fail_memory(error);
}

static sard_status tf_idf_infer(const op_call *call) {
    const tf_idf_parameters *given = call->parameters;
    const tensor *x = call->inputs[0];
    tensor *y = call->outputs[0];
    TRY(op_expect_rank(call, 0, 0, 2));
    y->rank = 0;
    if (x->rank == 2)
        y->shape[y->rank++] = x->shape[0];
    y->shape[y->rank++] = given->width;
    return lookup_expect(call, &given->tokens, x);
}

typedef struct counting {
    const op_call *call;
    int64_t length;
    int64_t *tokens; /* a row for each worker */
} counting;

/* Counts the n-grams whose tokens are `gap` apart. Single tokens count only for a gap of 1. */
static void count_grams(const tf_idf_parameters *given, const int64_t *tokens, int64_t length,
                        int64_t gap, float *y) {
    for (int64_t start = 0; start < length; start++) {
        const gram *run = NULL;
        for (int64_t i = start; i < length && (!run || run->goes_on); i += gap) {
            if (!(run = extend(given, run, tokens[i])))
                break;
            if (run->place >= 0 && (gap == 1 || i > start))
                y[run->place] = run->weight + (given->mode == MODE_IDF ? 0 : y[run->place]);
        }
    }
}

static void count_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    const counting *job = arguments;
    const op_call *call = job->call;
    const tf_idf_parameters *given = call->parameters;
    int64_t *tokens = job->tokens + worker * job->length;
    int64_t most_skips = given->longer.count ? min_i64(given->max_skip_count, job->length) : 0;
    for (int64_t row = begin; row < end; row++) {
        float *y = (float *)call->outputs[0]->data + row * given->width;
        memset(y, 0, (size_t)given->width * sizeof *y);
        lookup_find_all(&given->tokens, call->inputs[0], row * job->length, job->length, tokens);
        for (int64_t skip = 0; skip <= most_skips; skip++) {
            if (skip > 0 && task_should_stop(call->runtime->pool, worker))
                return;
            count_grams(given, tokens, job->length, skip + 1, y);
        }
    }
}

static sard_status tf_idf_compute(const op_call *call) {
    const tensor *x = call->inputs[0];
    thread_pool *pool = call->runtime->pool;
    int64_t rows = x->rank == 2 ? x->shape[0] : 1;
    counting job = {.call = call, .length = tensor_count(x) / rows};
    job.tokens = op_scratch(call, job.length * min_i64(pool->threads, rows), sizeof(int64_t));
    if (!job.tokens)
        return fail_memory(call->error);
    parallel_ranges(pool, rows, divide_up(1024, job.length + 8), count_rows, &job);
    return SARD_OK;
}

const op_definition op_tf_idf_vectorizer = {
    .name = "TfIdfVectorizer",
    .since = 9,
    .inputs = {1, 1},
    .outputs = {1, 1},
    .input_types = {TYPE(STRING) | TYPES_INDEX},
    .output_types = {TYPE(FLOAT32)},
    .rows = ROWS_SAMPLES,
    .attributes = tf_idf_attributes,
    .setup = tf_idf_setup,
    .infer = tf_idf_infer,
    .work = op_work_unbounded,
    .compute = tf_idf_compute,
};
