/* `sard trtexec` builds and times an engine for scripts that were written for TensorRT. */
#include "frontend/console.h"
#include "trtexec/feeds.h"
#include "trtexec/flags.h"
#include "trtexec/report.h"
#include "trtexec/setup.h"

#include <string.h>

typedef struct job {
    translation translated;
    session loaded;
    stream_results results;
} job;

static sard_status build_and_time(const arguments *given, job *state, sard_error *error) {
    session *loaded = &state->loaded;
    TRY(trtexec_open(given, &state->translated, loaded, error));
    const char *provider = sard_model_provider(loaded->model, NULL);
    report_line("Provider: %s", provider);
    TRY(report_layers(loaded, error));
    if (arguments_value(given, "--skipInference"))
        return SARD_OK;

    TRY(trtexec_fill_inputs(loaded, error));
    stream_settings settings = {.count = arguments_count(given, "--infStreams", 1),
                                .least_runs = arguments_count(given, "--iterations", 10),
                                .warm_up_seconds = arguments_number(given, "--warmUp", 200) / 1e3,
                                .least_seconds = arguments_number(given, "--duration", 3),
                                .is_on_gpu = strcmp(provider, "cpu") != 0,
                                .times_transfers = !arguments_value(given, "--noDataTransfers")};
    TRY(streams_measure(loaded, settings, &state->results, error));
    const char *percentiles = arguments_value(given, "--percentile");
    TRY(report_performance(&state->results, percentiles ? percentiles : "90,95,99", settings,
                           error));
    TRY(report_times(loaded, &state->results, error));
    TRY(report_outputs(loaded, error));
    return report_profile(loaded, state->results.latencies.count, error);
}

static sard_status run(const arguments *given, sard_error *error) {
    console_line(stdout, "&&&& RUNNING Sard.trtexec [Sard v%s]", sard_version());
    fflush(stdout);
    trtexec_warn(given);
    job state = {0};
    sard_status status = build_and_time(given, &state, error);
    stream_results_free(&state.results);
    session_close(&state.loaded);
    translation_free(&state.translated);
    return status;
}

static void conclude(bool has_passed) {
    console_line(stdout, "&&&& %s Sard.trtexec [Sard v%s]", has_passed ? "PASSED" : "FAILED",
                 sard_version());
}

const command command_trtexec = {
    .name = "trtexec",
    .summary = "Build and time an engine, with the flags of TensorRT's trtexec",
    .usage = "--onnx=FILE [--saveEngine=FILE] | --loadEngine=FILE",
    .details =
        "The engine is in Sard's format. Called through a link named trtexec, sard runs this.\n",
    .example = "sard trtexec --onnx=resnet50.onnx --saveEngine=resnet.engine",
    .flags = trtexec_flags,
    .model_flags = model_flags,
    .check_usage = trtexec_check_usage,
    .run = run,
    .conclude = conclude,
};
