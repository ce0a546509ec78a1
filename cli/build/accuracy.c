#include "build/accuracy.h"

#include "frontend/failure.h"
#include "frontend/json_document.h"
#include "model/inputs.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_RUNS = 16
};

typedef struct distance {
    bool is_measured;
    double cosine, error; /* infinite where there is no bound */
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

static sard_status compare(const sard_tensor *wanted, const sard_tensor *got, distance *worst,
                           sard_error *error) {
    if (sard_tensor_kind(wanted) != SARD_KIND_TENSOR || !type_is_float(sard_tensor_type(wanted)))
        return SARD_OK;
    sard_tensor *left = NULL, *right = NULL;
    sard_status status = sard_tensor_convert(wanted, SARD_FLOAT64, &left, error);
    if (status == SARD_OK)
        status = sard_tensor_convert(got, SARD_FLOAT64, &right, error);
    if (status == SARD_OK) {
        size_t count = sard_tensor_count(left);
        distance found = unbounded;
        if (count == sard_tensor_count(right))
            found = distance_between(sard_tensor_data(left), sard_tensor_data(right), count);
        *worst = (distance){.is_measured = true,
                            .cosine = fmin(found.cosine, worst->is_measured ? worst->cosine : 1),
                            .error = fmax(found.error, worst->error)};
    }
    sard_tensor_release(left);
    sard_tensor_release(right);
    return status;
}

static sard_status run_both(session *source, session *converted, const sample_folder *samples,
                            distance *worst, sard_error *error) {
    size_t runs = samples->count < MOST_RUNS ? samples->count : MOST_RUNS;
    for (size_t run = 0; run == 0 || run < runs; run++) {
        TRY(runs ? samples_read(samples, run * samples->count / runs, source, error)
                 : inputs_randomise(source, error));
        TRY(session_run(source, error));
        /* The converted model borrows the source's inputs. It lacks the inputs that have a default,
         * but those come last, so the indices agree. */
        session borrower = *converted;
        borrower.inputs = source->inputs;
        TRY(session_run(&borrower, error));
        for (size_t i = 0; i < source->output_count; i++)
            TRY(compare(source->outputs[i], converted->outputs[i], &worst[i], error));
    }
    return SARD_OK;
}

static json_t *finite_or_null(double number) {
    return isfinite(number) ? json_real(number) : json_null();
}

static sard_status write_report(const session *source, const distance *worst, json_t **result,
                                sard_error *error) {
    json_t *list = json_array();
    for (size_t i = 0; list && i < source->output_count; i++) {
        const char *name = sard_model_output(source->model, i)->name;
        if (worst[i].is_measured &&
            json_array_append_new(list, json_pack("{so so so}", "name", document_text(name),
                                                  "cosine", finite_or_null(worst[i].cosine),
                                                  "error", finite_or_null(worst[i].error))) != 0) {
            json_decref(list);
            list = NULL;
        }
    }
    *result = list;
    return list ? SARD_OK : OUT_OF_MEMORY(error);
}

sard_status accuracy_measure(session *source, const char *path, const sample_folder *samples,
                             json_t **result, sard_error *error) {
    session converted;
    sard_status status = session_open_path(source->given, path, &converted, error);
    distance *worst = calloc(source->output_count + 1, sizeof *worst);
    if (status == SARD_OK)
        status = worst ? run_both(source, &converted, samples, worst, error) : OUT_OF_MEMORY(error);
    if (status == SARD_OK)
        status = write_report(source, worst, result, error);
    free(worst);
    session_close(&converted);
    return status;
}
