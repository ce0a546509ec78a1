#include "inspect/page/page.h"

#include "bench/timing.h"
#include "frontend/console.h"
#include "frontend/files.h"
#include "frontend/json_document.h"
#include "inspect/page/graph_json.h"
#include "model/inputs.h"

#include <stdlib.h>
#include <string.h>

enum {
    WARMUP_RUNS = 2,
    DEFAULT_RUNS = 10
};

/* The page, with DATA_MARK where the model's data belongs. See join.cmake. */
extern const unsigned char page_template[];
#define DATA_MARK "@DATA@"

typedef struct page {
    session loaded;
    sard_status load_status;
    sard_error load_error;
    sard_options *sizes;
    sard_graph *file_graph, *plan_graph;
    json_t *description; /* NULL if the model did not load */
    output_file file;
} page;

static sard_status repeat_runs(session *loaded, const char *activity, size_t count,
                               sard_error *error) {
    timings unused = {0};
    sard_status status = timings_measure(loaded, activity, count, 0, &unused, error);
    free(unused.milliseconds);
    return status;
}

/* Makes the page show the shapes with which the model ran. */
static sard_status note_input_shape(const char *input, const sard_tensor *value,
                                    sard_options *sizes, sard_error *error) {
    if (!value || sard_tensor_kind(value) != SARD_KIND_TENSOR || sard_tensor_rank(value) == 0)
        return SARD_OK;
    char *name = NULL;
    if (asprintf(&name, "shape:%s", input) < 0)
        return OUT_OF_MEMORY(error);
    sard_status status = sard_options_set(sizes, name, dimensions_of(value).text, error);
    free(name);
    return status;
}

static sard_status run_profiled(page *state, sard_error *error) {
    session *loaded = &state->loaded;
    TRY(inputs_read(loaded, error));
    TRY(inputs_randomise(loaded, error));
    TRY(sard_context_set(loaded->context, "profile", "0", error));
    TRY(repeat_runs(loaded, "Warming up", WARMUP_RUNS, error));
    TRY(sard_context_set(loaded->context, "profile", "1", error));
    TRY(repeat_runs(loaded, "Profiling", arguments_count(loaded->given, "--runs", DEFAULT_RUNS),
                    error));
    for (size_t i = 0; i < loaded->input_count; i++) {
        const sard_port *port = sard_model_input(loaded->model, i);
        if (port->rank != 0)
            TRY(note_input_shape(port->name, loaded->inputs[i], state->sizes, error));
    }
    return SARD_OK;
}

/* Protects the files that a flag names. Without a loaded model, NAME=FILE may split at any '='. */
static sard_status protect_flag(const arguments *given, const char *name, const char *path,
                                sard_error *error) {
    size_t position = 0;
    for (const char *text; (text = arguments_next(given, name, &position));) {
        TRY(path_protect(path, text, error));
        while ((text = strchr(text, '=')))
            TRY(path_protect(path, ++text, error));
    }
    return SARD_OK;
}

static sard_status gather(const arguments *given, page *state, sard_error *error) {
    const char *path = arguments_value(given, "--html");
    TRY(path_protect(path, model_path(given), error));
    TRY(protect_flag(given, "--input", path, error));
    TRY(protect_flag(given, "--plugin", path, error));
    TRY(protect_flag(given, "--option", path, error));
    TRY(output_file_open(path, &state->file, error));
    TRY(size_options_create(given, &state->sizes, error));
    sard_status status = session_open(given, &state->loaded, &state->load_error);
    if (status != SARD_OK && status != SARD_UNSUPPORTED && status != SARD_INVALID_MODEL)
        return fail(error, status, "%s", state->load_error.message);
    state->load_status = status;
    if (status == SARD_OK) {
        if (arguments_value(given, "--profile"))
            TRY(run_profiled(state, error));
        TRY(session_describe(&state->loaded, &state->description, error));
        TRY(sard_context_graph(state->loaded.context, state->sizes, &state->plan_graph, error));
    }
    TRY(sard_source_graph(&(sard_source){.path = model_path(given)}, given->options, state->sizes,
                          &state->file_graph, error));
    for (size_t i = 0; i < state->file_graph->file_count; i++)
        TRY(path_protect(path, state->file_graph->files[i], error));
    return SARD_OK;
}

static json_t *page_data(const page *state) {
    const sard_graph *plan = state->plan_graph;
    const char *problem = state->load_error.message;
    // clang-format off
    return json_pack(
        "{so so ss ss si sI so so}",
        "path", document_text(model_path(state->loaded.given)),
        "problem", plan ? json_null() : document_text(problem),
        "provider", member_text(state->description, "provider"),
        "isa", member_text(state->description, "isa"),
        "threads", (int)member_number(state->description, "threads"),
        "runs", (json_int_t)(plan ? plan->run_count : 0),
        "file", graph_json(state->file_graph, 0),
        "plan", plan ? graph_json(plan, plan->run_count) : json_null());
    // clang-format on
}

/* Without a '<', no text can end the element that holds the data, or open a comment in it. In JSON
 * that character occurs only in strings, where the escape means the same. */
static int write_escaped(const char *data, size_t size, void *stream) {
    for (size_t i = 0; i < size; i++) {
        if (data[i] == '<')
            fputs("\\u003c", stream);
        else
            fputc(data[i], stream);
    }
    return 0;
}

static sard_status write_page(const page *state, sard_error *error) {
    const char *start = (const char *)page_template, *mark = strstr(start, DATA_MARK);
    FILE *stream = state->file.stream;
    json_t *data = page_data(state);
    fwrite(start, 1, (size_t)(mark - start), stream);
    bool is_whole = data && json_dump_callback(data, write_escaped, stream,
                                               JSON_COMPACT | JSON_REAL_PRECISION(7)) == 0;
    fputs(mark + strlen(DATA_MARK), stream);
    json_decref(data);
    return is_whole ? SARD_OK : OUT_OF_MEMORY(error);
}

sard_status page_write(const arguments *given, sard_error *error) {
    page state = {0};
    sard_status status = gather(given, &state, error);
    if (status == SARD_OK)
        status = write_page(&state, error);
    status = output_file_close(&state.file, status, error);
    sard_graph_release(state.file_graph);
    sard_graph_release(state.plan_graph);
    sard_options_release(state.sizes);
    json_decref(state.description);
    session_close(&state.loaded);
    if (status != SARD_OK || state.load_status == SARD_OK)
        return status;
    const char *outcome = "the page has no steps, because the model cannot be loaded";
    if (arguments_value(given, "--plan") || arguments_value(given, "--profile"))
        return fail(error, state.load_status, "%s: %s", outcome, state.load_error.message);
    console_line(stderr, "warning: %s: %s", outcome, state.load_error.message);
    return SARD_OK;
}
