#include "verify/against.h"

#include "base/os/path.h"
#include "formats/arrays.h"
#include "frontend/failure.h"
#include "frontend/files.h"
#include "frontend/json_document.h"

#include <stdlib.h>

bool against_is_saved(const char *path) {
    return path_examine(path).kind == PATH_FOLDER || path_has_extension(path, ".npz") ||
           path_has_extension(path, ".npy");
}

/* Ports are paired by name. If the models share no name, but have equally many, they are paired in
 * order. Returns SIZE_MAX for a port of `own` that `other` lacks. */
static size_t pair_port(const session *own, const session *other, bool is_output, size_t index) {
    const sard_port *(*port_at)(const sard_model *, size_t) =
        is_output ? sard_model_output : sard_model_input;
    sard_status (*find)(const sard_model *, const char *, size_t *, sard_error *) =
        is_output ? sard_model_find_output : sard_model_find_input;
    size_t found = 0, count = is_output ? own->output_count : own->input_count;
    if (find(other->model, port_at(own->model, index)->name, &found, NULL) == SARD_OK)
        return found;
    for (size_t i = 0; i < count; i++)
        if (find(other->model, port_at(own->model, i)->name, &found, NULL) == SARD_OK)
            return SIZE_MAX;
    return count == (is_output ? other->output_count : other->input_count) ? index : SIZE_MAX;
}

/* Two floating-point types, or two integer types, hold the same kind of number. */
static bool is_convertible(const sard_tensor *value, sard_type type) {
    sard_type own = sard_tensor_type(value);
    return sard_tensor_kind(value) == SARD_KIND_TENSOR && own != type &&
           ((type_is_float(own) && type_is_float(type)) ||
            (type_is_integer(own) && type_is_integer(type)));
}

/* `feeds` borrows the session's inputs, except for those that are converted or derived, which
 * `other` owns. */
static sard_status run_other(const session *loaded, session *other, sard_tensor **feeds,
                             sard_error *error) {
    for (size_t i = 0; i < other->input_count; i++) {
        size_t index = pair_port(other, loaded, false, i);
        sard_type type = sard_model_input(other->model, i)->type;
        feeds[i] = index == SIZE_MAX ? NULL : loaded->inputs[index];
        if (feeds[i] && is_convertible(feeds[i], type)) {
            TRY(sard_tensor_convert(feeds[i], type, &other->inputs[i], error));
            feeds[i] = other->inputs[i];
        }
    }
    /* Another export may want positions, say, that the first does without. */
    TRY(sard_model_complete_inputs(other->model, NULL, SARD_COMPLETE_DERIVED, feeds, other->notes,
                                   error));
    for (size_t i = 0; i < other->input_count; i++)
        if (other->notes[i])
            other->inputs[i] = feeds[i];
    return sard_run(other->context, (const sard_tensor *const *)feeds, other->input_count,
                    other->outputs, other->output_count, error);
}

static sard_status take_from_model(const session *loaded, const char *path, sard_tensor **wanted,
                                   sard_error *error) {
    session other;
    sard_status status = session_open_path(loaded->given, path, &other, error);
    sard_tensor **feeds = calloc(other.input_count + 1, sizeof(sard_tensor *));
    if (status == SARD_OK)
        status = feeds ? run_other(loaded, &other, feeds, error) : OUT_OF_MEMORY(error);
    for (size_t i = 0; status == SARD_OK && i < loaded->output_count; i++) {
        size_t index = pair_port(loaded, &other, true, i);
        if (index != SIZE_MAX) {
            wanted[i] = other.outputs[index];
            other.outputs[index] = NULL;
        }
    }
    free(feeds);
    session_close(&other);
    return status;
}

static sard_status take_saved(const array_targets *targets, const char *path, sard_error *error) {
    if (path_examine(path).kind == PATH_FOLDER || !path_has_extension(path, ".npy"))
        return arrays_read(targets, path, error);
    size_t count = sard_model_output_count(targets->model);
    if (count != 1)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "the model has %zu outputs, so save them by name, in a .npz file or a folder",
                    count);
    file_contents file;
    TRY(file_read_all(path, &file, error));
    sard_status status = arrays_read_npy(targets, 0, file.data, file.size, error);
    free(file.data);
    return status;
}

/* Numbers of two types are compared in the narrower float, or in the wider integer. */
static sard_status compare(const char *name, const sard_tensor *got, const sard_tensor *wanted,
                           double tolerance, json_t **result, sard_error *error) {
    sard_tensor *converted = NULL;
    if (sard_tensor_kind(wanted) == SARD_KIND_TENSOR &&
        is_convertible(got, sard_tensor_type(wanted))) {
        bool is_narrower =
            sard_type_bits(sard_tensor_type(got)) < sard_type_bits(sard_tensor_type(wanted));
        bool keeps_got = is_narrower == type_is_float(sard_tensor_type(got));
        const sard_tensor **changed = keeps_got ? &wanted : &got;
        TRY(sard_tensor_convert(*changed, sard_tensor_type(keeps_got ? got : wanted), &converted,
                                error));
        *changed = converted;
    }
    char *text = NULL;
    sard_status status = sard_tensor_compare(name, got, wanted, tolerance, &text, error);
    sard_tensor_release(converted);
    return status == SARD_OK ? document_adopt(text, result, error) : status;
}

static sard_status fill_report(const session *loaded, sard_tensor *const *wanted, double tolerance,
                               json_t *report, sard_error *error) {
    json_t *outputs = json_object_get(report, "outputs");
    for (size_t i = 0; i < loaded->output_count; i++) {
        const char *name = sard_model_output(loaded->model, i)->name;
        json_t *entry = NULL;
        if (wanted[i])
            TRY(compare(name, loaded->outputs[i], wanted[i], tolerance, &entry, error));
        if (json_is_false(json_object_get(entry, "agrees")))
            json_object_set_new(report, "agrees", json_false());
        if (json_array_append_new(entry ? outputs : json_object_get(report, "not_compared"),
                                  entry ? entry : document_text(name)) != 0)
            return OUT_OF_MEMORY(error);
    }
    if (json_array_size(outputs) == 0)
        return fail(error, SARD_INVALID_ARGUMENT, "it has none of the model's outputs");
    return SARD_OK;
}

sard_status verify_against(session *loaded, const char *path, double tolerance, json_t **report,
                           sard_error *error) {
    TRY(session_run(loaded, error));
    *report =
        json_pack("{ss so s[] s[] sb sn}", "provider", sard_model_provider(loaded->model, NULL),
                  "against", document_text(path), "outputs", "not_compared", "agrees", 1, "node");
    sard_tensor **wanted = calloc(loaded->output_count + 1, sizeof(sard_tensor *));
    array_targets targets = {.model = loaded->model, .are_outputs = true, .values = wanted};
    sard_status status = !wanted || !*report      ? OUT_OF_MEMORY(error)
                         : against_is_saved(path) ? take_saved(&targets, path, error)
                                                  : take_from_model(loaded, path, wanted, error);
    if (status == SARD_OK)
        status = fill_report(loaded, wanted, tolerance, *report, error);
    if (status != SARD_OK)
        error_prefix(error, "--against %s", path);
    for (size_t i = 0; wanted && i < loaded->output_count; i++)
        sard_tensor_release(wanted[i]);
    free(wanted);
    return status;
}
