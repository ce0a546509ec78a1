/* `sard verify` compares a model's outputs with those of the plain kernels, or with others. */
#include "frontend/console.h"
#include "frontend/json_document.h"
#include "model/inputs.h"
#include "verify/against.h"

#include <math.h>
#include <stdlib.h>

#define DEFAULT_TOLERANCE "0.001"

static const char *check_tolerance(const char *value) {
    char *end = NULL;
    double number = strtod(value, &end);
    bool is_valid = end != value && !*end && number >= 0 && isfinite(number);
    return is_valid ? NULL : "a number from 0, such as 1e-4";
}

static bool agrees(const json_t *entry) {
    return json_is_true(json_object_get(entry, "agrees"));
}

static void print_value(const json_t *entry, int width, double tolerance) {
    char error[32] = "", rounding[80] = "";
    if (json_is_number(json_object_get(entry, "error")))
        snprintf(error, sizeof error, "  error %.2g", member_number(entry, "error"));
    double left = member_number(entry, "error_without_rounding");
    if (left > tolerance)
        snprintf(rounding, sizeof rounding, "within the wider tolerance of this model's rounding");
    else if (json_is_true(json_object_get(entry, "rounding")))
        snprintf(rounding, sizeof rounding, "from rounding steps or near ties, %.2g without them",
                 left);
    bool has_error = member_number(entry, "error") > 0;
    const char *remark =
        *rounding || (agrees(entry) && has_error) ? rounding : member_text(entry, "detail");
    console_line(stdout, "  %-*s  %s%s%s%s", width, member_text(entry, "name"),
                 agrees(entry) ? "agrees" : "DIVERGES", error, *remark ? "  " : "", remark);
}

static void print_values(const json_t *values, const char *tolerance) {
    int width = 0;
    size_t index = 0;
    const json_t *entry = NULL;
    json_array_foreach(values, index, entry) {
        width = console_widen(width, member_text(entry, "name"));
    }
    json_array_foreach(values, index, entry) {
        print_value(entry, width, strtod(tolerance, NULL));
    }
}

static void print_report(const json_t *report, const char *against, const char *tolerance) {
    console_line(stdout, "Outputs on %s against %s, with a tolerance of %s:",
                 member_text(report, "provider"), against ? against : "the plain kernels",
                 tolerance);
    print_values(json_object_get(report, "outputs"), tolerance);
    const json_t *node = json_object_get(report, "node"),
                 *others = json_object_get(report, "not_compared");
    if (json_array_size(others) > 0)
        console_line(
            stdout,
            "Not compared, because the other side lacks them: %zu of the outputs, from '%s' on",
            json_array_size(others), json_string_value(json_array_get(others, 0)));
    if (json_is_object(node)) {
        console_line(stdout,
                     "The first node that diverges is %s '%s':", member_text(node, "operator"),
                     member_text(node, "name"));
        print_values(json_object_get(node, "values"), tolerance);
    } else if (!agrees(report) && !against) {
        console_line(stdout, "No node diverges when the model is prepared afresh.");
    }
}

static sard_status verify_kernels(session *loaded, double tolerance, json_t **report,
                                  sard_error *error) {
    session_unload(loaded);
    char *text = NULL;
    TRY(sard_verify(&(sard_source){.path = model_path(loaded->given)}, loaded->given->options,
                    (const sard_tensor *const *)loaded->inputs, loaded->input_count, tolerance,
                    &text, error));
    return document_adopt(text, report, error);
}

/* Saved outputs mean something only beside the inputs that gave them. */
static sard_status fill_inputs(session *loaded, const char *against, sard_error *error) {
    TRY(inputs_read(loaded, error));
    if (!against || !against_is_saved(against))
        return inputs_randomise(loaded, error);
    return inputs_require(loaded, error);
}

static sard_status verify(session *loaded, sard_error *error) {
    const arguments *given = loaded->given;
    const char *against = arguments_value(given, "--against");
    const char *tolerance = arguments_value(given, "--tolerance");
    tolerance = tolerance ? tolerance : DEFAULT_TOLERANCE;
    TRY(fill_inputs(loaded, against, error));
    json_t *report = NULL;
    double bound = strtod(tolerance, NULL);
    sard_status status = against ? verify_against(loaded, against, bound, &report, error)
                                 : verify_kernels(loaded, bound, &report, error);
    if (status == SARD_OK && arguments_value(given, "--json"))
        status = document_print(json_incref(report), error);
    else if (status == SARD_OK)
        print_report(report, against, tolerance);
    if (status == SARD_OK && !agrees(report))
        status =
            against
                ? fail(error, SARD_PROVIDER_ERROR, "the outputs diverge from those of %s", against)
                : fail(error, SARD_PROVIDER_ERROR, "the fast path diverges from the plain one");
    json_decref(report);
    return status;
}

static sard_status run(const arguments *given, sard_error *error) {
    session loaded;
    sard_status status = session_open(given, &loaded, error);
    if (status == SARD_OK)
        status = verify(&loaded, error);
    session_close(&loaded);
    return status;
}

static const flag flags[] = {
    {"--input", "[NAME=]FILE", "As for run; other inputs are made up as for bench"},
    {"--against", "MODEL|FOLDER", "Compare with another model, or with saved .npy or .npz outputs"},
    {"--tolerance", "X",
     "The error allowed, over a value's largest magnitude (default " DEFAULT_TOLERANCE ")",
     check_tolerance},
    {"--json", NULL, "Print the report as JSON"},
    {0},
};

const command command_verify = {
    .name = "verify",
    .summary = "Check the fast path against the plain one, and find where they part",
    .usage = "MODEL [--input [NAME=]FILE]... [--against MODEL|FOLDER] [--tolerance X]",
    .details = "The exit status is 1 when an output diverges. Rounding steps and near ties do not "
               "count.\n",
    .example = "sard verify resnet50.onnx --shape image=1x3x224x224",
    .flags = flags,
    .operands = {"MODEL"},
    .model_flags = model_flags,
    .run = run,
};
