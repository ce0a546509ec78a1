#include "build/accuracy.h"

#include "frontend/console.h"
#include "frontend/failure.h"
#include "frontend/json_document.h"
#include "model/inputs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_RUNS = 16,
    MOST_LINES = 8 /* with more outputs, such as caches, all but the first share a line */
};

typedef struct distance {
    bool is_measured;
    double cosine, error;             /* infinite where there is no bound */
    double rows, divergence, matches; /* sums, for logits */
} distance;

static const distance unbounded = {.is_measured = true, .cosine = -INFINITY, .error = INFINITY};

static distance distance_between(const double *wanted, const double *got, size_t count) {
    double dot_product = 0, wanted_square = 0, got_square = 0, largest = 0, difference = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(wanted[i]))
            continue;
        if (!isfinite(got[i]))
            return unbounded;
        dot_product += wanted[i] * got[i];
        wanted_square += wanted[i] * wanted[i];
        got_square += got[i] * got[i];
        largest = fmax(largest, fabs(wanted[i]));
        difference = fmax(difference, fabs(got[i] - wanted[i]));
    }
    if (difference == 0)
        return (distance){.is_measured = true, .cosine = 1};
    return (distance){.is_measured = true,
                      .cosine =
                          dot_product == 0 ? 0 : dot_product / sqrt(wanted_square * got_square),
                      .error = difference / largest};
}

static size_t best_class(const double *logits, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = logits[i] > logits[best] ? i : best;
    return best;
}

static double log_sum_exp(const double *logits, size_t count, double peak) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += exp(logits[i] - peak);
    return peak + log(sum);
}

static void add_logits(const double *wanted, const double *got, size_t count, distance *sums) {
    size_t wanted_best = best_class(wanted, count), got_best = best_class(got, count);
    double wanted_norm = log_sum_exp(wanted, count, wanted[wanted_best]);
    double got_norm = log_sum_exp(got, count, got[got_best]);
    for (size_t i = 0; i < count; i++)
        if (wanted[i] != -INFINITY)
            sums->divergence +=
                exp(wanted[i] - wanted_norm) * (wanted[i] - wanted_norm - (got[i] - got_norm));
    sums->matches += wanted_best == got_best;
    sums->rows++;
}

/* Returns the number of classes, or 0 if the output is no logits. */
static size_t count_classes(const session *source, size_t index) {
    const sard_tensor *output = source->outputs[index];
    size_t rank = (size_t)sard_tensor_rank(output);
    if (!strstr(sard_model_output(source->model, index)->name, "logits") || rank < 2 || rank > 3)
        return 0;
    int64_t classes = sard_tensor_shape(output)[rank - 1];
    return classes > 1 ? (size_t)classes : 0;
}

static sard_status compare(const session *source, size_t index, const sard_tensor *got,
                           distance *worst, sard_error *error) {
    const sard_tensor *wanted = source->outputs[index];
    if (sard_tensor_kind(wanted) != SARD_KIND_TENSOR || !type_is_float(sard_tensor_type(wanted)))
        return SARD_OK;
    sard_tensor *left = NULL, *right = NULL;
    sard_status status = sard_tensor_convert(wanted, SARD_FLOAT64, &left, error);
    if (status == SARD_OK)
        status = sard_tensor_convert(got, SARD_FLOAT64, &right, error);
    if (status == SARD_OK) {
        size_t count = sard_tensor_count(left);
        size_t classes = count == sard_tensor_count(right) ? count_classes(source, index) : 0;
        const double *expected = sard_tensor_data(left), *actual = sard_tensor_data(right);
        distance found = count == sard_tensor_count(right)
                             ? distance_between(expected, actual, count)
                             : unbounded;
        worst->cosine = fmin(found.cosine, worst->is_measured ? worst->cosine : 1);
        worst->error = fmax(found.error, worst->error);
        worst->is_measured = true;
        for (size_t first = 0; classes && first < count; first += classes)
            add_logits(expected + first, actual + first, classes, worst);
    }
    sard_tensor_release(left);
    sard_tensor_release(right);
    return status;
}

static sard_status invent_inputs(session *source, accuracy *result, sard_error *error) {
    TRY(sard_model_complete_inputs(source->model, NULL, SARD_COMPLETE_TEXT, source->inputs,
                                   source->notes, error));
    for (size_t i = 0; i < source->input_count; i++)
        result->count += source->inputs[i] ? sard_tensor_count(source->inputs[i]) : 0;
    result->measured_on = result->count ? EVIDENCE_GENERATED_TEXT : EVIDENCE_INVENTED_INPUTS;
    return result->count ? sard_model_complete_inputs(source->model, NULL, SARD_COMPLETE_DERIVED,
                                                      source->inputs, source->notes, error)
                         : inputs_randomise(source, error);
}

static sard_status run_both(session *source, session *converted, const sample_folder *samples,
                            distance *worst, accuracy *result, sard_error *error) {
    size_t runs = result->count = samples->count < MOST_RUNS ? samples->count : MOST_RUNS;
    for (size_t run = 0; run == 0 || run < runs; run++) {
        TRY(runs ? samples_read(samples, run * samples->count / runs, source, error)
                 : invent_inputs(source, result, error));
        TRY(session_run(source, error));
        /* The converted model borrows the source's inputs. It lacks the inputs that have a default,
         * but those come last, so the indices agree. */
        session borrower = *converted;
        borrower.inputs = source->inputs;
        TRY(session_run(&borrower, error));
        for (size_t i = 0; i < source->output_count; i++)
            TRY(compare(source, i, converted->outputs[i], &worst[i], error));
    }
    return SARD_OK;
}

static json_t *finite_or_null(double number) {
    return isfinite(number) ? json_real(number) : json_null();
}

static json_t *describe(const char *name, const distance *worst) {
    bool are_logits = worst->rows > 0;
    return json_pack("{so so so so* so* so*}", "name", document_text(name), "cosine",
                     finite_or_null(worst->cosine), "error", finite_or_null(worst->error), "kl",
                     are_logits ? finite_or_null(worst->divergence / worst->rows) : NULL, "top1",
                     are_logits ? json_real(worst->matches / worst->rows) : NULL, "rows",
                     are_logits ? json_integer((json_int_t)worst->rows) : NULL);
}

static sard_status write_report(const session *source, const distance *worst, json_t **result,
                                sard_error *error) {
    json_t *list = json_array();
    for (size_t i = 0; list && i < source->output_count; i++) {
        const char *name = sard_model_output(source->model, i)->name;
        if (worst[i].is_measured && json_array_append_new(list, describe(name, &worst[i])) != 0) {
            json_decref(list);
            list = NULL;
        }
    }
    *result = list;
    return list ? SARD_OK : OUT_OF_MEMORY(error);
}

sard_status accuracy_measure(session *source, const char *path, const sample_folder *samples,
                             accuracy *result, sard_error *error) {
    session converted;
    sard_status status = session_open_path(source->given, path, &converted, error);
    distance *worst = calloc(source->output_count + 1, sizeof *worst);
    if (status == SARD_OK)
        status = worst ? run_both(source, &converted, samples, worst, result, error)
                       : OUT_OF_MEMORY(error);
    if (status == SARD_OK)
        status = write_report(source, worst, &result->outputs, error);
    free(worst);
    session_close(&converted);
    return status;
}

static void print_output(const char *name, int width, const json_t *entry) {
    double cosine = member_number(entry, "cosine"), largest = member_number(entry, "error");
    double rows = member_number(entry, "rows");
    if (json_is_null(json_object_get(entry, "error")))
        console_line(stdout, "  %-*s  no bound: its size differs, or it is not finite", width,
                     name);
    else if (json_is_real(json_object_get(entry, "kl")))
        console_line(stdout, "  %-*s  cosine %.6f  error %.2g  KL %.2g  same top-1 in %.0f of %.0f",
                     width, name, cosine, largest, member_number(entry, "kl"),
                     rows * member_number(entry, "top1"), rows);
    else
        console_line(stdout, "  %-*s  cosine %.6f  error %.2g", width, name, cosine, largest);
}

void accuracy_print(const accuracy *measured) {
    size_t count = json_array_size(measured->outputs), shown = count > MOST_LINES ? 1 : count;
    if (count == 0)
        return;
    if (measured->measured_on == EVIDENCE_SAMPLES)
        console_line(stdout, "Error against the source model, on %zu of the calibration samples:",
                     measured->count);
    else if (measured->measured_on == EVIDENCE_GENERATED_TEXT)
        console_line(
            stdout,
            "Error against the source model, on %zu tokens of text that the model generated:",
            measured->count);
    else
        console_line(stdout, "Error against the source model, on invented inputs (--calibrate "
                             "measures it on yours):");
    char rest[64];
    snprintf(rest, sizeof rest, "the worst of %zu others", count - shown);
    int width = shown < count ? console_widen(0, rest) : 0;
    const json_t *worst = NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *entry = json_array_get(measured->outputs, i);
        if (i < shown)
            width = console_widen(width, member_text(entry, "name"));
        else if (!worst || member_number(entry, "cosine") < member_number(worst, "cosine"))
            worst = entry;
    }
    for (size_t i = 0; i < shown; i++) {
        const json_t *entry = json_array_get(measured->outputs, i);
        print_output(member_text(entry, "name"), width, entry);
    }
    if (worst)
        print_output(rest, width, worst);
}
