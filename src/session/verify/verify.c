/* Compares the fast path with the plain one. If the outputs differ, it runs both again with
 * checkpoints, to see whether rounding explains that. If not, it finds the first node that diverges
 * by bisection: it cuts the graph, and makes outputs of the values that are read after the cut.
 * Making every value an output would prevent fusion, and so hide what is being tested. */
#include "session/verify/verify.h"

#include "session/load/load.h"
#include "session/run/context.h"
#include "session/run/handle.h"
#include "session/verify/probe.h"

#include <math.h>

typedef struct request {
    const sard_source *source;
    const sard_options *options;
    const sard_tensor *const *inputs;
    size_t input_count;
    double tolerance;
    bool has_checkpoints;
    table roundings;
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

static sard_status run_plain(const request *asked, int cut, path_pair *both) {
    both->plain.look = (probe){.cut = cut,
                               .has_checkpoints = asked->has_checkpoints,
                               .roundings = &asked->roundings,
                               .fast_outputs = both->fast.outputs,
                               .fast_output_count = both->fast.output_count};
    sard_options plain = *asked->options;
    plain.providers = (provider_list){.entries = {{.kind = PROVIDER_CPU}}, .count = 1};
    plain.device = 0;
    plain.optimize = OPTIMIZE_NONE;
    plain.probe = &both->plain.look;
    return run_path(asked, &plain, &both->plain);
}

/* Without a probe, an engine runs as it was prepared. */
static sard_status run_fast(const request *asked, int cut, bool has_probe, path_pair *both) {
    both->fast.look = (probe){
        .cut = cut, .has_checkpoints = asked->has_checkpoints, .roundings = &asked->roundings};
    sard_options fast = *asked->options;
    fast.probe = has_probe ? &both->fast.look : NULL;
    sard_status status = run_path(asked, &fast, &both->fast);
    if (status != SARD_OK)
        error_prefix(asked->error, "only the fast path failed");
    return status;
}

static double tolerance_of(const request *asked, const path_pair *both) {
    return fmax(asked->tolerance, both->plain.look.checkpoints.least_tolerance);
}

/* Adds a value to `out`, unless that is NULL, and returns whether it diverges. */
static bool note_value(const char *name, const difference *found, text *out) {
    if (out) {
        text_json_next(out, NULL);
        difference_write(name, found, out);
    }
    return found->diverges;
}

/* Whether a checkpoint before the cut diverges. Those that do are added to `out`. */
static bool check_checkpoints(const request *asked, const path_pair *both, int cut, text *out) {
    const checkpoint_list *list = &both->plain.look.checkpoints;
    bool diverges = false;
    for (const checkpoint *point = list->items; point != list->items + list->count; point++) {
        if (point->position >= cut)
            continue;
        difference found = checkpoint_measure(point, both->fast.outputs, both->plain.outputs,
                                              tolerance_of(asked, both));
        if (found.diverges)
            diverges = note_value(point->name, &found, out);
    }
    return diverges;
}

/* If a value diverges at the cut, `culprit` becomes the JSON for the node just before it. */
static sard_status try_cut(const request *asked, int cut, text *culprit, bool *diverges) {
    path_pair both = {0};
    sard_status status = run_fast(asked, cut, true, &both);
    if (status == SARD_OK)
        status = run_plain(asked, cut, &both);
    text found = {0};
    if (status == SARD_OK) {
        const probe *look = &both.plain.look;
        text_format(&found, "{");
        text_json_field(&found, "name", look->last_name);
        text_json_field(&found, "operator", look->last_type);
        text_format(&found, ",\"values\":[");
        *diverges = check_checkpoints(asked, &both, cut, &found);
        for (size_t i = look->own_output_count; i < look->cut_output_end; i++) {
            difference gap = difference_measure(both.fast.outputs[i], both.plain.outputs[i],
                                                tolerance_of(asked, &both));
            if (gap.diverges)
                *diverges = note_value(sard_model_output(both.plain.model, i)->name, &gap, &found);
        }
        text_format(&found, "]}");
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

/* It is the usual run that must agree, since a checkpoint could undo the fusion that is at fault.
 */
static void clear_rounding(const tensor *usual, const tensor *checked, double tolerance,
                           difference *found) {
    difference left = difference_measure(usual, checked, tolerance);
    found->diverges = left.diverges;
    found->is_rounding = !left.diverges;
    found->without_rounding = left.relative;
}

/* Clears the outputs whose errors come from rounding. `has_checkpoints` stays set if they work. */
static sard_status explain(request *asked, const path_pair *usual, difference *found) {
    TRY(rounded_inputs_find(usual->fast.model->prepared, &asked->roundings, asked->error));
    path_pair checked = {0};
    asked->has_checkpoints = true;
    sard_status status = run_fast(asked, NO_CUT, true, &checked);
    const checkpoint_list *list = &checked.fast.look.checkpoints;
    asked->has_checkpoints = status == SARD_OK && (list->count > 0 || list->least_tolerance > 0);
    if (asked->has_checkpoints)
        status = run_plain(asked, NO_CUT, &checked);
    /* A fault can give values that the plain path cannot go on from. */
    if (status == SARD_INVALID_MODEL || status == SARD_INVALID_ARGUMENT) {
        asked->has_checkpoints = false;
        status = SARD_OK;
    }
    bool is_sound = status == SARD_OK && asked->has_checkpoints &&
                    !check_checkpoints(asked, &checked, INT32_MAX, NULL);
    for (size_t i = 0; is_sound && i < usual->plain.output_count; i++)
        if (found[i].diverges)
            clear_rounding(usual->fast.outputs[i], checked.plain.outputs[i],
                           tolerance_of(asked, &checked), &found[i]);
    pair_release(&checked);
    return status;
}

static sard_status write_outputs(request *asked, const path_pair *both, int *agrees, text *out) {
    size_t count = both->plain.output_count;
    difference *found = memory_allocate_zeroed(NULL, count * sizeof *found);
    if (!found)
        return fail_memory(asked->error);
    bool diverges = false;
    for (size_t i = 0; i < count; i++) {
        found[i] =
            difference_measure(both->fast.outputs[i], both->plain.outputs[i], asked->tolerance);
        diverges |= found[i].diverges;
    }
    sard_status status = diverges ? explain(asked, both, found) : SARD_OK;
    text_format(out, "{");
    text_json_field(out, "provider", both->fast.model->providers[0]->name);
    text_format(out, ",\"outputs\":[");
    diverges = false;
    for (size_t i = 0; i < count; i++)
        diverges |= note_value(sard_model_output(both->plain.model, i)->name, &found[i], out);
    text_format(out, "],\"agrees\":%s,\"node\":", diverges ? "false" : "true");
    memory_free(found);
    if (status == SARD_OK)
        *agrees = !diverges;
    return status;
}

static sard_status write_report(request *asked, bool finds_node, int *agrees, text *out) {
    path_pair both = {0};
    sard_status status = run_plain(asked, NO_CUT, &both);
    if (status == SARD_OK)
        status = run_fast(asked, NO_CUT, both.plain.look.has_seeded, &both);
    if (status == SARD_OK)
        status = write_outputs(asked, &both, agrees, out);
    int node_count = both.plain.look.node_count;
    pair_release(&both);
    TRY(status);
    TRY(write_culprit(asked, !*agrees && finds_node ? node_count : 0, out));
    text_format(out, "}");
    return SARD_OK;
}

sard_status source_verify(const sard_source *source, const sard_options *options,
                          const sard_tensor *const *inputs, size_t input_count, double tolerance,
                          int *agrees, char **json, sard_error *error) {
    if (!(tolerance >= 0))
        return fail(error, SARD_INVALID_ARGUMENT, "the tolerance must be 0 or more");
    arena memory = {0};
    request asked = {.source = source,
                     .options = options_or_defaults(options),
                     .inputs = inputs,
                     .input_count = input_count,
                     .tolerance = tolerance,
                     .roundings.memory = &memory,
                     .error = error};
    text out = {0};
    sard_status status = write_report(&asked, json != NULL, agrees, &out);
    arena_destroy(&memory);
    if (status == SARD_OK && json)
        return text_finish(&out, json, error);
    memory_free(out.data);
    return status;
}
