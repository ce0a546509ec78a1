#include "trtexec/report.h"

#include "bench/profile.h"
#include "frontend/console.h"
#include "frontend/files.h"
#include "frontend/json_document.h"
#include "frontend/json_tensor.h"
#include "trtexec/flags.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void report_line(const char *format, ...) {
    char stamp[32], *line = NULL;
    struct tm parts;
    strftime(stamp, sizeof stamp, "%m/%d/%Y-%H:%M:%S", localtime_r(&(time_t){time(NULL)}, &parts));
    va_list values;
    va_start(values, format);
    if (vasprintf(&line, format, values) >= 0) {
        console_line(stdout, "[%s] [I] %s", stamp, line);
        free(line);
    }
    va_end(values);
    fflush(stdout);
}

static sard_status report_timings(const char *name, const timings *measured,
                                  const char *percentiles, sard_error *error) {
    char *listed = NULL;
    size_t size = 0;
    FILE *list = open_memstream(&listed, &size);
    if (!list)
        return OUT_OF_MEMORY(error);
    for (double percent; percentile_next(&percentiles, &percent);)
        fprintf(list, ", percentile(%g%%) = %g ms", percent, timings_percentile(measured, percent));
    if (fclose(list) != 0) {
        free(listed);
        return OUT_OF_MEMORY(error);
    }
    report_line("%s: min = %g ms, max = %g ms, mean = %g ms, median = %g ms%s", name,
                timings_percentile(measured, 0), timings_percentile(measured, 100),
                timings_mean(measured), timings_percentile(measured, 50), listed);
    free(listed);
    return SARD_OK;
}

static const char *describe_transfers(stream_settings settings) {
    if (!settings.is_on_gpu)
        return "there are no copies to time, as the CPU ran the model";
    return settings.times_transfers ? "the copies to and from the device were timed"
                                    : "the copies to and from the device were left out";
}

sard_status report_performance(const stream_results *results, const char *percentiles,
                               stream_settings settings, sard_error *error) {
    size_t count = results->latencies.count;
    report_line("Warmup completed %zu queries", results->warm_up_runs);
    report_line("Timing trace has %zu queries over %g s", count, results->seconds);
    report_line("=== Performance summary ===");
    report_line("Throughput: %g qps", (double)count / results->seconds);
    TRY(report_timings("Latency", &results->latencies, percentiles, error));
    if (settings.is_on_gpu) {
        TRY(report_timings("H2D Latency", &results->uploads, percentiles, error));
        TRY(report_timings("GPU Compute Time", &results->computations, percentiles, error));
        TRY(report_timings("D2H Latency", &results->downloads, percentiles, error));
    }
    report_line("Total Host Walltime: %g s", results->seconds);
    if (settings.is_on_gpu)
        report_line("Total GPU Compute Time: %g s",
                    timings_mean(&results->computations) * (double)count / 1e3);
    report_line("Data transfers: %s", describe_transfers(settings));
    return SARD_OK;
}

/* Releases the document. NULL means that building it failed. */
static sard_status export_document(const char *path, json_t *document, sard_error *error) {
    output_file file = {0};
    sard_status status = document ? output_file_open(path, &file, error) : OUT_OF_MEMORY(error);
    if (status == SARD_OK) {
        document_write(file.stream, document, JSON_INDENT(2));
        fputc('\n', file.stream);
    }
    json_decref(document);
    return output_file_close(&file, status, error);
}

/* The names of the steps that multiply 8-bit activations start alike on every provider. */
static void report_int8(const session *loaded, const json_t *steps) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(steps); i++)
        count += strncmp(member_text(json_array_get(steps, i), "kernel"), "integer_", 8) == 0;
    report_line("Layers with int8 activations and weights: %zu", count);
    if (count > 0)
        return;
    bool is_on_gpu = strcmp(sard_model_provider(loaded->model, NULL), "cpu") != 0;
    console_line(stderr, "warning: --int8 narrowed only the weights, so %s computed in floats",
                 is_on_gpu ? "on a GPU all products are" : "convolutions are");
    if (arguments_value(loaded->given, "--calibrateOnInputs"))
        console_line(stderr, "warning: calibration found no layer that suits a fixed range");
    else
        console_line(stderr,
                     "warning: to time integer products, add --calibrateOnInputs; for an accurate "
                     "engine, use sard build --precision int8 --calibrate DIR");
}

sard_status report_layers(const session *loaded, sard_error *error) {
    json_t *description = NULL;
    TRY(session_describe(loaded, &description, error));
    json_t *steps = json_object_get(description, "steps");
    if (trtexec_converts_to_int8(loaded->given))
        report_int8(loaded, steps);
    if (arguments_value(loaded->given, "--dumpLayerInfo")) {
        report_line("Layer Information:");
        for (size_t i = 0; i < json_array_size(steps); i++) {
            const json_t *step = json_array_get(steps, i);
            report_line("Name: %s, LayerType: %s, Provider: %s", member_text(step, "name"),
                        member_text(step, "kernel"), member_text(step, "provider"));
        }
    }
    const char *path = arguments_value(loaded->given, "--exportLayerInfo");
    sard_status status =
        path ? export_document(path, json_pack("{sO}", "Layers", steps), error) : SARD_OK;
    json_decref(description);
    return status;
}

sard_status report_times(const session *loaded, const stream_results *results, sard_error *error) {
    const char *path = arguments_value(loaded->given, "--exportTimes");
    if (!path)
        return SARD_OK;
    output_file file;
    TRY(output_file_open(path, &file, error));
    for (size_t i = 0; i < results->latencies.count; i++) {
        const timed_run *run = &results->runs[i];
        fprintf(file.stream,
                "%c{\"startH2dMs\": %.6f, \"endH2dMs\": %.6f, \"startComputeMs\": %.6f, "
                "\"endComputeMs\": %.6f, \"startD2hMs\": %.6f, \"endD2hMs\": %.6f, "
                "\"h2dMs\": %.6f, \"computeMs\": %.6f, \"d2hMs\": %.6f, \"latencyMs\": %.6f}\n",
                i ? ',' : '[', run->start, run->compute_start, run->compute_start, run->compute_end,
                run->compute_end, run->end, run->compute_start - run->start, run->compute,
                run->end - run->compute_end, timed_run_latency(run));
    }
    fputs("]\n", file.stream);
    return output_file_close(&file, SARD_OK, error);
}

static sard_status write_outputs(FILE *stream, const session *loaded, sard_error *error) {
    fputc('[', stream);
    for (size_t i = 0; i < loaded->output_count; i++) {
        const char *name = sard_model_output(loaded->model, i)->name;
        fputs(i ? ",\n{\"name\": " : "{\"name\": ", stream);
        json_write_string(stream, name, strlen(name));
        fprintf(stream,
                ", \"dimensions\": \"%s\", \"values\": ", dimensions_of(loaded->outputs[i]).text);
        TRY(json_write_flat(stream, loaded->outputs[i], error));
        fputc('}', stream);
    }
    fputs("]\n", stream);
    return SARD_OK;
}

sard_status report_outputs(const session *loaded, sard_error *error) {
    const char *path = arguments_value(loaded->given, "--exportOutput");
    bool prints = arguments_value(loaded->given, "--dumpOutput") != NULL;
    if (path || prints)
        TRY(session_check_json(loaded, error));
    if (prints) {
        report_line("Output Tensors:");
        for (size_t i = 0; i < loaded->output_count; i++) {
            report_line("%s: (%s)", sard_model_output(loaded->model, i)->name,
                        dimensions_of(loaded->outputs[i]).text);
            TRY(json_write_flat(stdout, loaded->outputs[i], error));
            putchar('\n');
        }
    }
    if (!path)
        return SARD_OK;
    output_file file;
    TRY(output_file_open(path, &file, error));
    return output_file_close(&file, write_outputs(file.stream, loaded, error), error);
}

static json_t *profile_document(const json_t *steps, size_t runs) {
    json_t *document = json_pack("[{sI}]", "count", (json_int_t)runs);
    for (size_t i = 0; document && i < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        double average = member_number(step, "ms");
        json_t *row = json_pack("{sO sf sf sf}", "name", json_object_get(step, "name"), "timeMs",
                                average * (double)runs, "averageMs", average, "percentage",
                                member_number(step, "percent"));
        if (json_array_append_new(document, row) != 0) {
            json_decref(document);
            return NULL;
        }
    }
    return document;
}

sard_status report_profile(session *loaded, size_t most_runs, sard_error *error) {
    const char *path = arguments_value(loaded->given, "--exportProfile");
    bool prints = arguments_value(loaded->given, "--dumpProfile") != NULL;
    if (!path && !prints)
        return SARD_OK;
    size_t runs = most_runs;
    json_t *steps = NULL;
    TRY(profile_collect(loaded, &runs, NULL, &steps, error));
    if (prints) {
        report_line("=== Profile (%zu iterations) ===", runs);
        profile_print(steps);
    }
    sard_status status =
        path ? export_document(path, profile_document(steps, runs), error) : SARD_OK;
    json_decref(steps);
    return status;
}
