/* `sard verify` compares a model's outputs with those of the plain kernels. */
#include "frontend/console.h"
#include "frontend/json_document.h"
#include "model/inputs.h"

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

static void print_value(const json_t *entry, int width) {
    char error[32] = "";
    if (json_is_number(json_object_get(entry, "error")))
        snprintf(error, sizeof error, "  error %.2g", member_number(entry, "error"));
    console_line(stdout, "  %-*s  %s%s%s%s", width, member_text(entry, "name"),
                 agrees(entry) ? "agrees" : "DIVERGES", error, agrees(entry) ? "" : "  ",
                 agrees(entry) ? "" : member_text(entry, "detail"));
}

static void print_values(const json_t *values, bool only_divergent) {
    int width = 0;
    size_t index = 0;
    const json_t *entry = NULL;
    json_array_foreach(values, index, entry) {
        if (!only_divergent || !agrees(entry))
            width = console_widen(width, member_text(entry, "name"));
    }
    json_array_foreach(values, index, entry) {
        if (!only_divergent || !agrees(entry))
            print_value(entry, width);
    }
}

static void print_report(const json_t *report, const char *tolerance) {
    console_line(stdout, "Outputs on %s against the plain kernels, with a tolerance of %s:",
                 member_text(report, "provider"), tolerance);
    print_values(json_object_get(report, "outputs"), false);
    const json_t *node = json_object_get(report, "node");
    if (json_is_object(node)) {
        console_line(stdout,
                     "The first node that diverges is %s '%s':", member_text(node, "operator"),
                     member_text(node, "name"));
        print_values(json_object_get(node, "values"), true);
    } else if (!agrees(report)) {
        console_line(stdout, "No node diverges when the model is prepared afresh.");
    }
}

static sard_status verify(session *loaded, sard_error *error) {
    TRY(inputs_read(loaded, error));
    TRY(inputs_randomise(loaded, error));
    session_unload(loaded);
    const arguments *given = loaded->given;
    const char *tolerance = arguments_value(given, "--tolerance");
    tolerance = tolerance ? tolerance : DEFAULT_TOLERANCE;
    char *text = NULL;
    json_t *report = NULL;
    int verdict = 0;
    TRY(sard_verify_agrees(&(sard_source){.path = model_path(given)}, given->options,
                           (const sard_tensor *const *)loaded->inputs, loaded->input_count,
                           strtod(tolerance, NULL), &verdict, &text, error));
    TRY(document_adopt(text, &report, error));
    sard_status status = SARD_OK;
    if (arguments_value(given, "--json"))
        status = document_print(json_incref(report), error);
    else
        print_report(report, tolerance);
    if (status == SARD_OK && !verdict)
        status = fail(error, SARD_PROVIDER_ERROR, "the fast path diverges from the plain one");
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
    {"--input", "[NAME=]FILE", "As for run; other inputs get seeded random values"},
    {"--tolerance", "X",
     "The error allowed, over a value's largest magnitude (default " DEFAULT_TOLERANCE ")",
     check_tolerance},
    {"--json", NULL, "Print the report as JSON"},
    {0},
};

const command command_verify = {
    .name = "verify",
    .summary = "Check the fast path against the plain one, and find where they part",
    .usage = "MODEL [--input [NAME=]FILE]... [--tolerance X]",
    .details = "The exit status is 1 when an output diverges.\n",
    .example = "sard verify resnet50.onnx --shape image=1x3x224x224",
    .flags = flags,
    .operands = {"MODEL"},
    .model_flags = model_flags,
    .run = run,
};
