/* `sard build` writes an engine or optimised ONNX, and measures the error of a conversion. */
#include "base/os/path.h"
#include "build/accuracy.h"
#include "classify/preprocess.h"
#include "frontend/console.h"
#include "frontend/json_document.h"

#include <errno.h>
#include <string.h>

typedef struct job {
    const arguments *given;
    const char *path;
    const char *precision; /* NULL when nothing is converted */
    session source;
    sample_folder samples;
    accuracy errors;
} job;

static const char *check_precision(const char *value) {
    sard_options *trial = NULL;
    bool is_refused = sard_options_create(&trial, NULL) == SARD_OK &&
                      sard_options_set(trial, "precision", value, NULL) != SARD_OK;
    sard_options_release(trial);
    return is_refused ? "fp32, fp16, bf16, fp8, int8 or int4" : NULL;
}

/* The sample is run here, so that an error can name the file that does not suit the model. */
static sard_status add_sample(job *work, size_t index, sard_error *error) {
    session *source = &work->source;
    TRY(samples_read(&work->samples, index, source, error));
    TRY(sard_options_add_sample(work->given->options, (const sard_tensor *const *)source->inputs,
                                source->input_count, error));
    return session_run(source, error);
}

static sard_status prepare_conversion(job *work, sard_error *error) {
    const char *folder = arguments_value(work->given, "--calibrate");
    if (!work->precision)
        return SARD_OK;
    TRY(sard_options_set(work->given->options, "precision", work->precision, error));
    if (!folder)
        return SARD_OK;
    TRY(session_open(work->given, &work->source, error));
    TRY(samples_find(folder, &work->source, &work->samples, error));
    for (size_t i = 0; i < work->samples.count; i++) {
        console_progress("Reading samples", (double)i / (double)work->samples.count);
        sard_status status = add_sample(work, i, error);
        if (status != SARD_OK) {
            error_prefix(error, "%s", samples_path(&work->samples, i));
            return status;
        }
    }
    console_progress_end();
    return SARD_OK;
}

/* A failure is only a warning, because the built file is good even if the model cannot run on
 * invented inputs. */
static void measure(job *work) {
    sard_error problem;
    sard_status status =
        work->source.model ? SARD_OK : session_open(work->given, &work->source, &problem);
    if (status == SARD_OK)
        status =
            accuracy_measure(&work->source, work->path, &work->samples, &work->errors, &problem);
    if (status != SARD_OK)
        console_line(stderr, "warning: the error was not measured: %s", problem.message);
}

static const char *describe_evidence(const accuracy *errors) {
    static const char *const names[] = {[EVIDENCE_SAMPLES] = "samples",
                                        [EVIDENCE_GENERATED_TEXT] = "generated text",
                                        [EVIDENCE_INVENTED_INPUTS] = "invented inputs"};
    return errors->outputs ? names[errors->measured_on] : NULL;
}

static sard_status build(job *work, sard_error *error) {
    const arguments *given = work->given;
    double start = clock_seconds();
    TRY(prepare_conversion(work, error));
    TRY(sard_build(&(sard_source){.path = model_path(given)}, given->options, work->path, error));
    double seconds = clock_seconds() - start;
    path_facts facts = path_examine(work->path);
    if (facts.kind == PATH_MISSING)
        return fail(error, SARD_IO_ERROR, "cannot examine '%s': %s", work->path, strerror(errno));
    if (work->precision)
        measure(work);
    if (arguments_value(given, "--json"))
        return document_print(
            json_pack("{s:o, s:I, s:f, s:s*, s:O*}", "path", document_text(work->path), "bytes",
                      (json_int_t)facts.size, "seconds", seconds, "measured_on",
                      describe_evidence(&work->errors), "outputs", work->errors.outputs),
            error);
    console_line(stdout, "Wrote %s (%s) in %.2f s", work->path,
                 console_size((double)facts.size).text, seconds);
    accuracy_print(&work->errors);
    return SARD_OK;
}

static sard_status run(const arguments *given, sard_error *error) {
    job work = {.given = given,
                .path = arguments_value(given, "--output"),
                .precision = arguments_value(given, "--precision")};
    sard_status status = build(&work, error);
    json_decref(work.errors.outputs);
    pictures_free(&work.samples.files);
    session_close(&work.source);
    return status;
}

static sard_status check_usage(const arguments *given, sard_error *error) {
    if (arguments_value(given, "--calibrate") && !arguments_value(given, "--precision"))
        return fail(error, SARD_INVALID_ARGUMENT,
                    "--calibrate needs a precision, such as --precision int8");
    if (arguments_value(given, "--axis") && !arguments_value(given, "--precision"))
        return fail(error, SARD_INVALID_ARGUMENT,
                    "--axis sizes made-up inputs, which only --precision needs; to fix an axis in "
                    "the result, use --option fix_axis:NAME=SIZE");
    static const char *const picture_flags[] = {"--preset", "--mean", "--std"};
    for (size_t i = 0; i < COUNT_OF(picture_flags); i++)
        if (arguments_value(given, picture_flags[i]) && !arguments_value(given, "--calibrate"))
            return fail(error, SARD_INVALID_ARGUMENT,
                        "%s prepares the pictures of --calibrate; it is not built into the model",
                        picture_flags[i]);
    return SARD_OK;
}

static const flag flags[] = {
    {"--output", "OUT", "The file to write", .alias = "-o", .is_required = true},
    {"--precision", "NAME", "Convert to fp16, bf16, fp8, int8 or int4", check_precision},
    {"--calibrate", "DIR", "Typical inputs, as pictures, .npy or .npz files"},
    {"--preset", "NAME", "How those pictures are prepared, as for classify", check_preset},
    {"--mean", "R,G,B", "Likewise", check_mean},
    {"--std", "R,G,B", "Likewise", check_deviation},
    {"--json", NULL, "Print the report as JSON"},
    {0},
};

const command command_build = {
    .name = "build",
    .summary = "Write a model as an engine, which opens quickly, or as optimised ONNX",
    .usage = "MODEL -o OUT [--precision NAME] [--calibrate DIR]",
    .details =
        "OUT is ONNX if it ends in .onnx, and otherwise an engine. MODEL may be an engine too.\n"
        "An earlier OUT is replaced only by a whole new file. int8 and int4 keep the sensitive\n"
        "layers wider. Convolutions compute in integers only with int8 and --calibrate.\n",
    .example = "sard build resnet50.onnx -o resnet50.sard",
    .flags = flags,
    .operands = {"MODEL"},
    .model_flags = model_flags,
    .check_usage = check_usage,
    .run = run,
};
