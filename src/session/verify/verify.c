/* Compares the fast path with the plain one. If the outputs differ, it finds the first node that
 * diverges by bisection: it cuts the graph, and makes outputs of the values that are read after the
 * cut. Making every value an output would prevent fusion, and so hide what is being tested. */
#include "session/verify/verify.h"

#include "base/text.h"
#include "session/load/load.h"
#include "session/run/context.h"
#include "session/run/handle.h"
#include "session/verify/difference.h"
#include "session/verify/probe.h"

#include <math.h>

typedef struct request {
    const sard_source *source;
    const sard_options *options;
    const sard_tensor *const *inputs;
    size_t input_count;
    double tolerance;
    sard_error *error;
} request;

/* One path, loaded and run once. */
typedef struct path_run {
    probe look;
    sard_model *model;
    sard_tensor **outputs;
    size_t output_count;
} path_run;

typedef struct path_pair {
    path_run plain, fast;
} path_pair;

static void path_release(path_run *run) {
    for (size_t i = 0; i < run->output_count; i++)
        handle_destroy(run->outputs[i]);
    memory_free(run->outputs);
    model_release(run->model);
    *run = (path_run){0};
}

static void pair_release(path_pair *both) {
    path_release(&both->plain);
    path_release(&both->fast);
}

static sard_status run_path(const request *asked, const sard_options *options, path_run *run) {
    TRY(model_load(asked->source, options, &run->model, asked->error));
    size_t count = sard_model_output_count(run->model);
    if (!(run->outputs = memory_allocate_zeroed(NULL, count * sizeof(sard_tensor *))))
        return fail_memory(asked->error);
    run->output_count = count;
    sard_context *context;
    TRY(context_create(run->model, &context, asked->error));
    sard_status status =
        context_run(context, asked->inputs, asked->input_count, run->outputs, NULL, asked->error);
    context_destroy(context);
    return status;
}

/* The caller releases the pair after a failure too. */
static sard_status pair_run(const request *asked, int cut, path_pair *both) {
    *both = (path_pair){.plain.look.cut = cut, .fast.look.cut = cut};
    sard_options plain = *asked->options, fast = *asked->options;
    plain.providers = (provider_list){.entries = {{.kind = PROVIDER_CPU}}, .count = 1};
    plain.device = 0;
    plain.optimize = OPTIMIZE_NONE;
    plain.probe = &both->plain.look;
    TRY(run_path(asked, &plain, &both->plain));
    /* Without a probe, an engine runs as it was prepared. */
    fast.probe = cut != NO_CUT || both->plain.look.has_seeded ? &both->fast.look : NULL;
    sard_status status = run_path(asked, &fast, &both->fast);
    if (status != SARD_OK)
        error_prefix(asked->error, "only the fast path failed");
    return status;
}

/* Writes a JSON object for each output from `first` on, and returns whether any diverges. */
static bool write_values(const request *asked, const path_pair *both, size_t first, text *out) {
    bool diverges = false;
    text_format(out, "[");
    for (size_t i = first; i < both->plain.output_count; i++) {
        difference found =
            difference_measure(both->fast.outputs[i], both->plain.outputs[i], asked->tolerance);
        diverges |= found.diverges;
        char number[32] = "null";
        if (isfinite(found.relative))
            number_format(number, sizeof number, "%.6g", found.relative);
        text_json_next(out, NULL);
        text_format(out, "{");
        text_json_field(out, "name", sard_model_output(both->plain.model, i)->name);
        text_format(out, ",\"agrees\":%s,\"error\":%s", found.diverges ? "false" : "true", number);
        text_json_field(out, "detail", found.detail);
        text_format(out, "}");
    }
    text_format(out, "]");
    return diverges;
}

/* If a value diverges at the cut, `culprit` becomes the JSON for the node just before it. */
static sard_status try_cut(const request *asked, int cut, text *culprit, bool *diverges) {
    path_pair both;
    sard_status status = pair_run(asked, cut, &both);
    text found = {0};
    if (status == SARD_OK) {
        text_format(&found, "{");
        text_json_field(&found, "name", both.plain.look.last_name);
        text_json_field(&found, "operator", both.plain.look.last_type);
        text_json_next(&found, "values");
        *diverges = write_values(asked, &both, both.plain.look.own_output_count, &found);
        text_format(&found, "}");
    }
    pair_release(&both);
    memory_free(*diverges ? culprit->data : found.data);
    if (*diverges)
        *culprit = found;
    return status == SARD_OK && found.failed ? fail_memory(asked->error) : status;
}

static sard_status write_culprit(const request *asked, int node_count, text *out) {
    text culprit = {0};
    text_format(&culprit, "null");
    sard_status status = SARD_OK;
    /* Nothing diverges at the cut `good`. Something does at `bad`, unless that is past the end. */
    for (int good = 0, bad = node_count + 1; status == SARD_OK && bad - good > 1;) {
        int cut = good + (bad - good) / 2;
        bool diverges = false;
        status = try_cut(asked, cut, &culprit, &diverges);
        *(diverges ? &bad : &good) = cut;
    }
    text_append(out, culprit.data, culprit.length);
    out->failed |= culprit.failed;
    memory_free(culprit.data);
    return status;
}

static sard_status write_report(const request *asked, bool finds_node, int *agrees, text *out) {
    path_pair both;
    sard_status status = pair_run(asked, NO_CUT, &both);
    int node_count = both.plain.look.node_count;
    bool diverges = false;
    if (status == SARD_OK) {
        text_format(out, "{");
        text_json_field(out, "provider", both.fast.model->providers[0]->name);
        text_json_next(out, "outputs");
        diverges = write_values(asked, &both, 0, out);
        text_format(out, ",\"agrees\":%s,\"node\":", diverges ? "false" : "true");
    }
    pair_release(&both);
    TRY(status);
    *agrees = !diverges;
    TRY(write_culprit(asked, diverges && finds_node ? node_count : 0, out));
    text_format(out, "}");
    return SARD_OK;
}

sard_status source_verify(const sard_source *source, const sard_options *options,
                          const sard_tensor *const *inputs, size_t input_count, double tolerance,
                          int *agrees, char **json, sard_error *error) {
    if (!(tolerance >= 0))
        return fail(error, SARD_INVALID_ARGUMENT, "the tolerance must be 0 or more");
    request asked = {.source = source,
                     .options = options_or_defaults(options),
                     .inputs = inputs,
                     .input_count = input_count,
                     .tolerance = tolerance,
                     .error = error};
    text out = {0};
    sard_status status = write_report(&asked, json != NULL, agrees, &out);
    if (status == SARD_OK && json)
        return text_finish(&out, json, error);
    memory_free(out.data);
    return status;
}
