#include "model/inputs.h"

#include "base/os/path.h"
#include "formats/npy.h"
#include "formats/tensor_proto.h"
#include "frontend/failure.h"
#include "frontend/files.h"
#include "frontend/json_document.h"
#include "frontend/json_tensor.h"

#include <stdlib.h>
#include <string.h>

static const size_t no_input = SIZE_MAX;

static size_t find_input(const session *loaded, const char *name, size_t length) {
    for (size_t i = 0; i < loaded->input_count; i++) {
        const char *candidate = sard_model_input(loaded->model, i)->name;
        if (strlen(candidate) == length && memcmp(candidate, name, length) == 0)
            return i;
    }
    return no_input;
}

/* Returns the input that gets a file given without NAME=, or no_input if that is ambiguous. */
static size_t sole_input(const session *loaded) {
    size_t found = loaded->input_count == 1 ? 0 : no_input;
    size_t required_count = 0;
    for (size_t i = 0; i < loaded->input_count; i++)
        if (port_is_required(sard_model_input(loaded->model, i))) {
            found = i;
            required_count++;
        }
    return required_count > 1 ? no_input : found;
}

static sard_status needs_name(const session *loaded, sard_error *error) {
    if (loaded->input_count == 0)
        return fail(error, SARD_INVALID_ARGUMENT, "the model has no inputs");
    return fail(error, SARD_INVALID_ARGUMENT,
                "the model has %zu inputs, so name this one, as in --input %s=FILE",
                loaded->input_count, sard_model_input(loaded->model, 0)->name);
}

/* Takes over `value`. */
static sard_status store(session *loaded, size_t index, sard_tensor *value, sard_error *error) {
    if (index != no_input && !loaded->inputs[index]) {
        loaded->inputs[index] = value;
        return SARD_OK;
    }
    sard_tensor_release(value);
    if (index == no_input)
        return needs_name(loaded, error);
    return fail(error, SARD_INVALID_ARGUMENT, "input '%s' is given twice",
                sard_model_input(loaded->model, index)->name);
}

static sard_status store_json(session *loaded, size_t index, const json_t *json,
                              sard_error *error) {
    if (index == no_input)
        return needs_name(loaded, error);
    const sard_port *port = sard_model_input(loaded->model, index);
    sard_tensor *value = NULL;
    sard_status status = json_read_value(json, port, &value, error);
    if (status != SARD_OK) {
        error_prefix(error, "input '%s'", port->name);
        return status;
    }
    return store(loaded, index, value, error);
}

/* Whether an object maps input names to values, rather than being a value itself. */
static bool names_inputs(const session *loaded, size_t index, json_t *json) {
    if (!json_is_object(json))
        return false;
    if (index == no_input)
        return true;
    const sard_port *port = sard_model_input(loaded->model, index);
    if (port->kind == SARD_KIND_MAP)
        return json_is_object(json_object_get(json, port->name));
    return !json_object_get(json, "shape") || !json_object_get(json, "data");
}

static sard_status store_document(session *loaded, size_t index, json_t *json, sard_error *error) {
    size_t target = index != no_input ? index : sole_input(loaded);
    if (!names_inputs(loaded, target, json))
        return store_json(loaded, target, json, error);
    if (index != no_input) {
        json_t *named = json_object_get(json, sard_model_input(loaded->model, index)->name);
        return store_json(loaded, index, named ? named : json, error);
    }
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(json, name, value) {
        TRY(sard_model_find_input(loaded->model, name, &target, error));
        TRY(store_json(loaded, target, value, error));
    }
    return SARD_OK;
}

/* `index` is the input that the command line names, if any. */
static sard_status store_contents(session *loaded, size_t index, const char *path,
                                  file_contents file, sard_error *error) {
    size_t target = index != no_input ? index : sole_input(loaded);
    sard_tensor *value = NULL;
    if (file.size >= 4 && memcmp(file.data, "PK\x03\x04", 4) == 0)
        return fail(error, SARD_UNSUPPORTED,
                    "this is a zip archive, such as .npz; save each array with numpy.save");
    if (npy_matches(file.data, file.size) || path_has_extension(path, ".npy")) {
        if (target == no_input)
            return needs_name(loaded, error);
        sard_type expected = sard_model_input(loaded->model, target)->type;
        TRY(npy_read(file.data, file.size, expected, &value, error));
        return store(loaded, target, value, error);
    }
    /* A TensorProto starts with the tag of its shape or its type; neither byte is text. */
    if (file.data[0] == 0x08 || file.data[0] == 0x10 || path_has_extension(path, ".pb")) {
        sard_string name;
        TRY(tensor_proto_read(file.data, file.size, &value, &name, error));
        size_t named = index != no_input ? index : find_input(loaded, name.data, name.length);
        return store(loaded, named != no_input ? named : target, value, error);
    }
    json_t *json = NULL;
    sard_status status = document_parse(file.data, file.size, &json, error);
    if (status != SARD_OK && !path_has_extension(path, ".json"))
        error_prefix(error, "not a .npy, .pb or .json file");
    if (status == SARD_OK)
        status = store_document(loaded, index, json, error);
    json_decref(json);
    return status;
}

/* Splits [NAME=]FILE. Both parts may hold '=', so the model's names decide. */
static sard_status split_name(const session *loaded, const char **text, size_t *index,
                              sard_error *error) {
    const char *first = strchr(*text, '=');
    for (const char *equals = first; equals; equals = strchr(equals + 1, '=')) {
        *index = find_input(loaded, *text, (size_t)(equals - *text));
        if (*index != no_input) {
            *text = equals + 1;
            return SARD_OK;
        }
    }
    if (!first || path_examine(*text).kind != PATH_MISSING)
        return SARD_OK;
    char *name = strndup(*text, (size_t)(first - *text));
    if (!name)
        return OUT_OF_MEMORY(error);
    sard_status status = sard_model_find_input(loaded->model, name, index, error);
    free(name);
    return status;
}

sard_status inputs_read(session *loaded, sard_error *error) {
    size_t position = 0;
    for (const char *path; (path = arguments_next(loaded->given, "--input", &position));) {
        size_t index = no_input;
        TRY(split_name(loaded, &path, &index, error));
        file_contents file;
        sard_status status = file_read_all(path, &file, error);
        if (status == SARD_OK)
            status = store_contents(loaded, index, path, file, error);
        free(file.data);
        if (status != SARD_OK) {
            error_prefix(error, "%s", path);
            return status;
        }
    }
    return SARD_OK;
}

sard_status inputs_protect(const session *loaded, const char *output, sard_error *error) {
    size_t position = 0, index = no_input;
    for (const char *path; (path = arguments_next(loaded->given, "--input", &position));) {
        TRY(split_name(loaded, &path, &index, error));
        TRY(path_protect(output, path, error));
    }
    return SARD_OK;
}

sard_status inputs_check_complete(const session *loaded, sard_error *error) {
    for (size_t i = 0; i < loaded->input_count; i++) {
        const sard_port *port = sard_model_input(loaded->model, i);
        if (!loaded->inputs[i] && port_is_required(port))
            return fail(error, SARD_INVALID_ARGUMENT,
                        "input '%s', a %s, is missing; add --input %s=FILE", port->name,
                        port->type_text, port->name);
    }
    return SARD_OK;
}
