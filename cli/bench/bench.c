/* `sard bench` measures a model's load time, latency, throughput and memory. */
#include "base/os/process.h"
#include "bench/profile.h"
#include "bench/timing.h"
#include "frontend/console.h"
#include "frontend/files.h"
#include "frontend/json_document.h"
#include "model/inputs.h"

#include <stdlib.h>

enum {
    DEFAULT_WARMUP_RUNS = 3,
    DEFAULT_LEAST_RUNS = 10,
    DEFAULT_SECONDS = 2,
    MOST_SHOWN_INPUTS = 6
};

typedef struct benchmark {
    session loaded;
    timings first, warmup, timed;
    output_file trace_file;
    json_t *description;
    json_t *steps; /* NULL without --profile */
} benchmark;

/* The batch size is the first size of the first input that has two axes or more. */
static int64_t batch_size(const session *loaded) {
    for (size_t i = 0; i < loaded->input_count; i++) {
        const sard_tensor *input = loaded->inputs[i];
        if (input && sard_tensor_kind(input) == SARD_KIND_TENSOR && sard_tensor_rank(input) > 1)
            return sard_tensor_shape(input)[0];
    }
    return 1;
}

static double samples_per_second(const benchmark *state) {
    return (double)batch_size(&state->loaded) * 1e3 / timings_mean(&state->timed);
}

static double model_peak_bytes(const benchmark *state) {
    return member_number(json_object_get(state->description, "memory"), "peak");
}

static sard_status measure(const arguments *given, benchmark *state, sard_error *error) {
    session *loaded = &state->loaded;
    const char *trace_path = arguments_value(given, "--profile");
    TRY(session_open(given, loaded, error));
    if (trace_path) {
        TRY(path_protect(trace_path, model_path(given), error));
        TRY(inputs_protect(loaded, trace_path, error));
        TRY(output_file_open(trace_path, &state->trace_file, error));
    }
    TRY(inputs_read(loaded, error));
    TRY(inputs_randomise(loaded, error));
    TRY(timings_measure(loaded, "Warming up", 1, 0, &state->first, error));
    TRY(timings_measure(loaded, "Warming up",
                        arguments_count(given, "--warmup", DEFAULT_WARMUP_RUNS), 0, &state->warmup,
                        error));
    TRY(timings_measure(loaded, "Timing", arguments_count(given, "--runs", DEFAULT_LEAST_RUNS),
                        arguments_value(given, "--runs") ? 0 : DEFAULT_SECONDS, &state->timed,
                        error));
    TRY(session_describe(loaded, &state->description, error));
    /* Profiled runs come after the timed ones, so that profiling does not affect the timing. */
    size_t runs = state->timed.count;
    return trace_path
               ? profile_collect(loaded, &runs, state->trace_file.stream, &state->steps, error)
               : SARD_OK;
}

static json_t *describe_inputs(const session *loaded) {
    json_t *inputs = json_array();
    for (size_t i = 0; i < loaded->input_count; i++) {
        const sard_tensor *input = loaded->inputs[i];
        if (!input || sard_tensor_kind(input) != SARD_KIND_TENSOR)
            continue;
        json_t *shape = json_array();
        for (int axis = 0; axis < sard_tensor_rank(input); axis++)
            json_array_append_new(shape, json_integer(sard_tensor_shape(input)[axis]));
        json_array_append_new(
            inputs,
            json_pack("{so ss so}", "name", document_text(sard_model_input(loaded->model, i)->name),
                      "type", sard_type_name(sard_tensor_type(input)), "shape", shape));
    }
    return inputs;
}

static sard_status print_json(const benchmark *state, sard_error *error) {
    const timings *timed = &state->timed;
    // clang-format off
    json_t *report = json_pack(
        "{so ss ss si so sf sf sI sI s{sf sf sf sf sf sf sf} sf s{sI sI} so* sO*}",
        "model", document_text(model_path(state->loaded.given)),
        "provider", member_text(state->description, "provider"),
        "isa", member_text(state->description, "isa"),
        "threads", (int)member_number(state->description, "threads"),
        "inputs", describe_inputs(&state->loaded),
        "load_ms", 1e3 * state->loaded.load_seconds,
        "first_run_ms", timings_mean(&state->first),
        "warmup", (json_int_t)state->warmup.count,
        "runs", (json_int_t)timed->count,
        "latency_ms",
            "min", timings_percentile(timed, 0),
            "median", timings_percentile(timed, 50),
            "mean", timings_mean(timed),
            "p90", timings_percentile(timed, 90),
            "p95", timings_percentile(timed, 95),
            "p99", timings_percentile(timed, 99),
            "max", timings_percentile(timed, 100),
        "samples_per_second", samples_per_second(state),
        "peak_memory_bytes",
            "model", (json_int_t)model_peak_bytes(state),
            "process", (json_int_t)(double)process_peak_memory(),
        "operators", state->steps ? profile_by_operator(state->steps) : NULL,
        "steps", state->steps);
    // clang-format on
    return document_print(report, error);
}

static void print_text(const benchmark *state) {
    const session *loaded = &state->loaded;
    const timings *timed = &state->timed;
    int threads = (int)member_number(state->description, "threads");
    console_line(stdout, "Model        %s", model_path(loaded->given));
    console_line(stdout, "Provider     %s, %s, %d thread%s",
                 member_text(state->description, "provider"),
                 member_text(state->description, "isa"), threads, threads == 1 ? "" : "s");
    size_t shown = 0;
    for (size_t i = 0; i < loaded->input_count; i++) {
        const sard_tensor *input = loaded->inputs[i];
        if (input && sard_tensor_kind(input) == SARD_KIND_TENSOR && shown++ < MOST_SHOWN_INPUTS)
            console_line(stdout, "Input        %s: %s %s", sard_model_input(loaded->model, i)->name,
                         sard_type_name(sard_tensor_type(input)), dimensions_of(input).text);
    }
    if (shown > MOST_SHOWN_INPUTS)
        printf("             and %zu more\n", shown - MOST_SHOWN_INPUTS);
    printf("Load         %.3f ms\n", 1e3 * loaded->load_seconds);
    printf("First run    %.3f ms\n", timings_mean(&state->first));
    printf("Latency      %.3f ms, the median of %zu run%s\n", timings_percentile(timed, 50),
           timed->count, timed->count == 1 ? "" : "s");
    printf("             min %.3f, mean %.3f, p90 %.3f, p95 %.3f, p99 %.3f, max %.3f\n",
           timings_percentile(timed, 0), timings_mean(timed), timings_percentile(timed, 90),
           timings_percentile(timed, 95), timings_percentile(timed, 99),
           timings_percentile(timed, 100));
    printf("Throughput   %.1f samples per second\n", samples_per_second(state));
    printf("Peak memory  %s for the model, %s for the process\n",
           console_size(model_peak_bytes(state)).text,
           console_size((double)process_peak_memory()).text);
    if (state->steps)
        profile_print(state->steps);
}

static sard_status run(const arguments *given, sard_error *error) {
    benchmark state = {0};
    sard_status status = measure(given, &state, error);
    status = output_file_close(&state.trace_file, status, error);
    if (status == SARD_OK && arguments_value(given, "--json"))
        status = print_json(&state, error);
    else if (status == SARD_OK)
        print_text(&state);
    free(state.first.milliseconds);
    free(state.warmup.milliseconds);
    free(state.timed.milliseconds);
    json_decref(state.description);
    json_decref(state.steps);
    session_close(&state.loaded);
    return status;
}

static const flag flags[] = {
    {"--runs", "N", "Timed runs (default: 2 seconds' worth, at least 10)", check_positive_count},
    {"--warmup", "N", "Untimed runs after the first (default 3)", check_count},
    {"--input", "[NAME=]FILE", "As for run; other inputs are made up; repeatable"},
    {"--profile", "TRACE.json", "Time each operator and step, and write a Chrome trace"},
    {"--json", NULL, "Print the report as JSON"},
    {0},
};

const command command_bench = {
    .name = "bench",
    .summary = "Measure a model's load time, latency, throughput and memory",
    .usage = "MODEL [--runs N] [--warmup N] [--profile TRACE.json]",
    .example = "sard bench resnet50.onnx --threads 2 --shape image=8x3x224x224",
    .flags = flags,
    .operands = {"MODEL"},
    .model_flags = model_flags,
    .run = run,
};
