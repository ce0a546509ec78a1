/* `sard inspect` describes a model, even one that Sard cannot run. */
#include "frontend/console.h"
#include "frontend/json_document.h"
#include "inspect/dot.h"
#include "inspect/model_text.h"
#include "inspect/page/page.h"
#include "model/session.h"

/* Adds what only a loaded model knows to the report. */
static sard_status add_plan(const arguments *given, json_t *report, sard_error *error) {
    session loaded;
    json_t *description = NULL;
    sard_status status = session_open(given, &loaded, error);
    if (status == SARD_OK)
        status = session_describe(&loaded, &description, error);
    if (status == SARD_OK && json_object_update_missing(report, description) != 0)
        status = OUT_OF_MEMORY(error);
    json_decref(description);
    session_close(&loaded);
    return status;
}

static sard_status print_report(const arguments *given, json_t *report, sard_error *error) {
    if (arguments_value(given, "--dot"))
        return dot_print(report, error);
    if (arguments_value(given, "--json"))
        return document_print(json_incref(report), error);
    return model_text_print(model_path(given), report, error);
}

static sard_status run(const arguments *given, sard_error *error) {
    if (arguments_value(given, "--html"))
        return page_write(given, error);
    char *text = NULL;
    json_t *report = NULL;
    TRY(sard_inspect(&(sard_source){.path = model_path(given)}, given->options, &text, error));
    TRY(document_adopt(text, &report, error));
    /* A model that cannot be planned still gets the rest of its report, which shows why. */
    sard_status plan_status =
        arguments_value(given, "--plan") ? add_plan(given, report, error) : SARD_OK;
    sard_status status = print_report(given, report, error);
    json_decref(report);
    return status != SARD_OK ? status : plan_status;
}

static sard_status check_usage(const arguments *given, sard_error *error) {
    static const char *const needs[][2] = {
        {"--profile", "--html"}, {"--runs", "--profile"}, {"--input", "--profile"}};
    for (size_t i = 0; i < sizeof needs / sizeof *needs; i++)
        if (arguments_value(given, needs[i][0]) && !arguments_value(given, needs[i][1]))
            return fail(error, SARD_INVALID_ARGUMENT, "%s needs %s", needs[i][0], needs[i][1]);
    return SARD_OK;
}

static const flag flags[] = {
    {"--plan", NULL, "Also load the model, and list its steps and where each runs"},
    {"--dot", NULL, "Print the file's graph for Graphviz instead", .excludes = "--json"},
    {"--json", NULL, "Print the report as JSON", .excludes = "--html"},
    {"--html", "FILE", "Draw the graph and its steps on a page instead", .excludes = "--dot"},
    {"--profile", NULL, "Run the model, and show each step's time on the page"},
    {"--runs", "N", "Profiled runs (default 10)", check_positive_count},
    {"--input", "[NAME=]FILE", "As for run; other inputs are made up; repeatable"},
    {0},
};

const command command_inspect = {
    .name = "inspect",
    .summary = "Show a model's inputs, outputs and operators, and any that Sard lacks",
    .usage = "MODEL [--plan] [--dot] [--html FILE [--profile]]",
    .example = "sard inspect model.onnx --plan",
    .flags = flags,
    .operands = {"MODEL"},
    .model_flags = model_flags,
    .run = run,
    .check_usage = check_usage,
};
