/* allocations ACTION MODEL OUTPUT: does one thing again and again, with its first allocation
 * failing, then its second, and so on. OUTPUT is where "build" writes, in a folder of its own. */
#include "host.h"

#include "base/arena.h"

#include <libgen.h>
#include <string.h>

/* A failure may cost an optimisation rather than the call, and that may round differently. */
#define TOLERANCE 1e-3

/* Few of an arena's allocations reach the allocator, so here each asks it for a block first. */
static bool fails_arenas;

static bool is_refused(void) {
    if (!fails_arenas)
        return false;
    void *block = memory_allocate(NULL, 1);
    memory_free(block);
    return !block;
}

void *__real_arena_allocate(arena *pool, size_t size);
void *__real_arena_array(arena *pool, size_t count, size_t item_size);
void *__real_arena_copy(arena *pool, const void *data, size_t size);
char *__real_arena_text(arena *pool, const char *data, size_t length);

void *__wrap_arena_allocate(arena *pool, size_t size) {
    return is_refused() ? NULL : __real_arena_allocate(pool, size);
}

void *__wrap_arena_array(arena *pool, size_t count, size_t item_size) {
    return is_refused() ? NULL : __real_arena_array(pool, count, item_size);
}

void *__wrap_arena_copy(arena *pool, const void *data, size_t size) {
    return is_refused() ? NULL : __real_arena_copy(pool, data, size);
}

char *__wrap_arena_text(arena *pool, const char *data, size_t length) {
    return is_refused() ? NULL : __real_arena_text(pool, data, length);
}

char *__wrap_arena_format(arena *pool, const char *format, ...) {
    char *formatted;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&formatted, format, arguments);
    va_end(arguments);
    require(length >= 0, "cannot format '%s'", format);
    char *kept = __wrap_arena_text(pool, formatted, (size_t)length);
    free(formatted);
    return kept;
}

typedef struct trial {
    const request *asked;
    const char *path, *output;
    char *folder;
    sard_model *model;
    values feeds[3], expected[3]; /* of as many shapes, one with the defaults fed */
    /* What an attempt leaves for its check. */
    sard_model *loaded;
    sard_context *context;
    sard_pool *pool;
    values results;
    char *json;
} trial;

static void check_model(const trial *t, sard_model *model) {
    for (size_t i = 0; i < COUNT_OF(t->feeds); i++) {
        values results = answer(model, &t->feeds[i]);
        require(values_agree(&results, &t->expected[i], TOLERANCE), "the results are wrong");
        values_release(&results);
    }
}

static sard_status attempt_load(trial *t, sard_error *error) {
    return try_load(t->asked, t->path, &t->loaded, error);
}

static void check_load(trial *t, sard_status status) {
    require((status == SARD_OK) == (t->loaded != NULL), "the status belies the model");
    if (t->loaded)
        check_model(t, t->loaded);
}

static sard_status attempt_run(trial *t, sard_error *error) {
    TRY(sard_context_create(t->model, &t->context, error));
    for (size_t i = 0; i < COUNT_OF(t->feeds); i++) {
        sard_status status = try_run(t->context, &t->feeds[i], &t->results, error);
        for (size_t k = 0; status != SARD_OK && k < t->results.count; k++)
            require(!t->results.items[k], "a run that failed gave an output");
        TRY(status);
        require(values_agree(&t->results, &t->expected[i], 0), "the results are wrong");
    }
    return sard_context_profile(t->context, &t->json, error);
}

static void check_run(trial *t, sard_status status) {
    (void)status;
    sard_error error;
    for (size_t i = 0; t->context && i < COUNT_OF(t->feeds); i++) {
        require_ok(try_run(t->context, &t->feeds[i], &t->results, &error));
        require(values_agree(&t->results, &t->expected[i], 0), "the context is spoilt");
    }
}

/* Computes the last output alone, in a context of the trial's pool. */
static sard_status attempt_pooled(trial *t, sard_error *error) {
    if (!t->pool)
        TRY(sard_pool_create(t->model, &t->pool, error));
    sard_context *context;
    TRY(sard_pool_take(t->pool, &context, error));
    size_t last = t->results.count - 1;
    unsigned char *wanted = calloc(last + 1, 1);
    wanted[last] = 1;
    values_clear(&t->results);
    sard_status status =
        sard_run_wanted(context, (const sard_tensor *const *)t->feeds[0].items, t->feeds[0].count,
                        t->results.items, wanted, last + 1, error);
    sard_pool_return(t->pool, context);
    free(wanted);
    TRY(status);
    require(last == 0 || !t->results.items[0], "an unwanted output was given");
    require(values_agree(&(values){.items = t->results.items + last, .count = 1},
                         &(values){.items = t->expected[0].items + last, .count = 1}, 0),
            "the result is wrong");
    return SARD_OK;
}

static void check_pooled(trial *t, sard_status status) {
    (void)status;
    sard_error error;
    require_ok(attempt_pooled(t, &error));
}

static const char earlier[] = "an earlier file";

static void write_earlier(const trial *t) {
    FILE *stream = fopen(t->output, "w");
    require(stream && fputs(earlier, stream) >= 0 && fclose(stream) == 0, "cannot write the file");
}

static sard_status build(const trial *t, bool calibrates, sard_error *error) {
    sard_options *options;
    sard_status status = make_options(t->asked, &options, error);
    if (status == SARD_OK && calibrates)
        status = sard_options_add_sample(options, (const sard_tensor *const *)t->feeds[0].items,
                                         t->feeds[0].count, error);
    if (status == SARD_OK)
        status = sard_build(&(sard_source){t->path}, options, t->output, error);
    sard_options_release(options);
    return status;
}

static sard_status attempt_build(trial *t, sard_error *error) {
    return build(t, false, error);
}

static sard_status attempt_calibrate(trial *t, sard_error *error) {
    return build(t, true, error);
}

static void check_build(trial *t, sard_status status) {
    require(count_entries(t->folder) == 1, "another file was left");
    if (status == SARD_OK) {
        t->loaded = load(t->asked, t->output);
        check_model(t, t->loaded);
        write_earlier(t);
        return;
    }
    char contents[2 * sizeof earlier] = "";
    FILE *stream = fopen(t->output, "r");
    require(stream && fgets(contents, sizeof contents, stream) && strcmp(contents, earlier) == 0,
            "the earlier file is lost");
    fclose(stream);
}

static sard_status attempt_report(trial *t, sard_error *error) {
    sard_source source = {t->path};
    char *described = NULL, *inspected = NULL;
    sard_options *options;
    sard_status status = make_options(t->asked, &options, error);
    if (status == SARD_OK)
        status = sard_model_describe(t->model, &described, error);
    if (status == SARD_OK)
        status = sard_inspect(&source, options, &inspected, error);
    if (status == SARD_OK)
        status = sard_verify(&source, options, (const sard_tensor *const *)t->feeds[0].items,
                             t->feeds[0].count, TOLERANCE, &t->json, error);
    sard_text_free(described);
    sard_text_free(inspected);
    sard_options_release(options);
    return status;
}

static void check_report(trial *t, sard_status status) {
    require(status != SARD_OK || !strstr(t->json, "\"agrees\":false"), "a false verdict: %s",
            t->json);
}

static sard_status attempt_graphs(trial *t, sard_error *error) {
    sard_graph *of_source = NULL, *of_context = NULL;
    TRY(sard_context_create(t->model, &t->context, error));
    sard_status status = sard_source_graph(&(sard_source){t->path}, NULL, NULL, &of_source, error);
    if (status == SARD_OK)
        status = sard_context_graph(t->context, NULL, &of_context, error);
    for (size_t i = 0; status == SARD_OK && i < of_source->node_count; i++)
        require(!of_source->nodes[i]->problem, "a false problem: %s", of_source->nodes[i]->problem);
    for (size_t i = 0; status == SARD_OK && i < of_context->node_count; i++)
        require(of_context->nodes[i]->step != NULL, "a node has no step");
    sard_graph_release(of_source);
    sard_graph_release(of_context);
    return status;
}

static const struct action {
    const char *name;
    sard_status (*attempt)(trial *t, sard_error *error);
    void (*check)(trial *t, sard_status status);
} actions[] = {
    {"load", attempt_load, check_load},       {"run", attempt_run, check_run},
    {"build", attempt_build, check_build},    {"calibrate", attempt_calibrate, check_build},
    {"report", attempt_report, check_report}, {"pooled", attempt_pooled, check_pooled},
    {"graphs", attempt_graphs, check_run},
};

static void clear_attempt(trial *t) {
    values_clear(&t->results);
    sard_text_free(t->json);
    sard_context_release(t->context);
    sard_pool_release(t->pool);
    t->pool = NULL;
    sard_model_release(t->loaded);
    t->json = NULL;
    t->context = NULL;
    t->loaded = NULL;
}

/* A converted model is held against the one that a build without failures gives. */
static void start_trial(trial *t, const struct action *chosen) {
    sard_error error;
    bool writes = chosen->check == check_build;
    if (writes)
        require_ok(chosen->attempt(t, &error));
    t->model = load(t->asked, writes ? t->output : t->path);
    t->results = make_results(t->model);
    for (size_t i = 0; i < COUNT_OF(t->feeds); i++) {
        t->feeds[i] = make_feeds(t->model, 2 + (int64_t)i, 4 + (int64_t)i);
        t->expected[i] = answer(t->model, &t->feeds[i]);
    }
}

void fail_allocations(const request *asked) {
    const struct action *chosen = actions;
    while (strcmp(chosen->name, asked->words[0]) != 0)
        require(++chosen < actions + COUNT_OF(actions), "there is no such action");
    trial t = {asked, asked->words[1], asked->words[2], strdup(asked->words[2])};
    dirname(t.folder);
    if (chosen->attempt == attempt_calibrate) {
        sard_model *source = load(asked, t.path);
        t.feeds[0] = make_feeds(source, 2, 4);
        sard_model_release(source);
    }
    values sample = t.feeds[0];
    start_trial(&t, chosen);
    values_release(&sample);
    write_earlier(&t);

    size_t blocks = memory_live_blocks();
    int descriptors = count_entries("/proc/self/fd");
    int64_t successes = 0, errors = 0;
    for (bool none_failed = false; !none_failed; successes++) {
        sard_error error = {""};
        fails_arenas = true;
        memory_fail_after(successes);
        sard_status status = chosen->attempt(&t, &error);
        none_failed = memory_fail_after(-1);
        fails_arenas = false;
        errors += status != SARD_OK;
        require(status == SARD_OK || (!none_failed && status == SARD_OUT_OF_MEMORY &&
                                      strstr(error.message, "out of memory")),
                "allocation %" PRId64 " gave status %d: %s", successes, status, error.message);
        chosen->check(&t, status);
        clear_attempt(&t);
        require(memory_live_blocks() == blocks, "allocation %" PRId64 " leaks", successes);
    }
    require(count_entries("/proc/self/fd") == descriptors, "a file was left open");
    printf("{\"allocations\": %" PRId64 ", \"errors\": %" PRId64 "}\n", successes - 1, errors);

    for (size_t i = 0; i < COUNT_OF(t.feeds); i++) {
        values_release(&t.feeds[i]);
        values_release(&t.expected[i]);
    }
    values_release(&t.results);
    sard_model_release(t.model);
    free(t.folder);
}
