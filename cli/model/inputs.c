#include "model/inputs.h"

#include "base/os/path.h"
#include "formats/arrays.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "formats/tensor_proto.h"
#include "frontend/failure.h"
#include "frontend/files.h"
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

static sard_status store_json(session *loaded, size_t index, json_view json, sard_error *error) {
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
static bool names_inputs(const session *loaded, size_t index, json_view json) {
    if (!view_is(json, VIEW_OBJECT))
        return false;
    if (index == no_input)
        return true;
    const sard_port *port = sard_model_input(loaded->model, index);
    if (port->kind == SARD_KIND_MAP)
        return view_is(view_member(json, port->name), VIEW_OBJECT);
    return !view_member(json, "shape").at || !view_member(json, "data").at;
}

static sard_status store_document(session *loaded, size_t index, json_view json,
                                  sard_error *error) {
    size_t target = index != no_input ? index : sole_input(loaded);
    if (!names_inputs(loaded, target, json))
        return store_json(loaded, target, json, error);
    if (index != no_input) {
        json_view named = view_member(json, sard_model_input(loaded->model, index)->name);
        return store_json(loaded, index, named.at ? named : json, error);
    }
    FOR_EACH_KEY(key, json) {
        char *name = view_copy(key, NULL);
        sard_status status = name ? sard_model_find_input(loaded->model, name, &target, error)
                                  : OUT_OF_MEMORY(error);
        free(name);
        TRY(status);
        TRY(store_json(loaded, target, view_next(key), error));
    }
    return SARD_OK;
}

static array_targets targets_of(const session *loaded) {
    return (array_targets){.model = loaded->model, .values = loaded->inputs};
}

/* The arrays of a .npz file that NAME= stands before. */
typedef struct named_archive {
    const session *loaded;
    size_t index, array_count;
} named_archive;

static sard_status count_array(void *user, const char *name, const uint8_t *data, size_t size,
                               sard_error *error) {
    (void)name, (void)data, (void)size, (void)error;
    ((named_archive *)user)->array_count++;
    return SARD_OK;
}

static sard_status pick_array(void *user, const char *name, const uint8_t *data, size_t size,
                              sard_error *error) {
    const named_archive *named = user;
    array_targets targets = targets_of(named->loaded);
    bool is_wanted =
        named->array_count == 1 || find_input(named->loaded, name, strlen(name)) == named->index;
    return is_wanted ? arrays_read_npy(&targets, named->index, data, size, error) : SARD_OK;
}

/* After NAME=, the archive gives that input alone: its only array, or the one of that name. */
static sard_status store_archive(session *loaded, size_t index, file_contents file,
                                 sard_error *error) {
    array_targets targets = targets_of(loaded);
    loaded->has_sample |= index == no_input;
    if (index == no_input)
        return arrays_read_npz(&targets, file, error);
    named_archive named = {.loaded = loaded, .index = index};
    TRY(npz_visit(file.data, file.size, count_array, &named, error));
    TRY(npz_visit(file.data, file.size, pick_array, &named, error));
    if (!loaded->inputs[index])
        return fail(error, SARD_INVALID_ARGUMENT, "none of its %zu arrays is named '%s'",
                    named.array_count, sard_model_input(loaded->model, index)->name);
    return SARD_OK;
}

/* `index` is the input that the command line names, if any. */
static sard_status store_contents(session *loaded, size_t index, const char *path,
                                  file_contents file, sard_error *error) {
    size_t target = index != no_input ? index : sole_input(loaded);
    sard_tensor *value = NULL;
    if (npz_matches(file.data, file.size) || path_has_extension(path, ".npz"))
        return store_archive(loaded, index, file, error);
    if (npy_matches(file.data, file.size) || path_has_extension(path, ".npy")) {
        if (target == no_input)
            return needs_name(loaded, error);
        array_targets targets = targets_of(loaded);
        return arrays_read_npy(&targets, target, file.data, file.size, error);
    }
    /* A TensorProto starts with the tag of its shape or its type; neither byte is text. */
    if (file.data[0] == 0x08 || file.data[0] == 0x10 || path_has_extension(path, ".pb")) {
        sard_string name;
        TRY(tensor_proto_read(file.data, file.size, &value, &name, error));
        size_t named = index != no_input ? index : find_input(loaded, name.data, name.length);
        return store(loaded, named != no_input ? named : target, value, error);
    }
    json_text json;
    sard_status status = json_text_open(&json, file.data, file.size, error);
    if (status != SARD_OK && !path_has_extension(path, ".json"))
        error_prefix(error, "not a .npy, .npz, .pb or .json file");
    if (status == SARD_OK)
        status = store_document(loaded, index, view_root(&json), error);
    json_text_close(&json);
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

static sard_status store_path(session *loaded, size_t index, const char *path, sard_error *error) {
    if (index == no_input && path_examine(path).kind == PATH_FOLDER) {
        array_targets targets = targets_of(loaded);
        loaded->has_sample = true;
        return arrays_read(&targets, path, error);
    }
    file_contents file;
    sard_status status = file_read_all(path, &file, error);
    if (status == SARD_OK)
        status = store_contents(loaded, index, path, file, error);
    free(file.data);
    return status;
}

sard_status inputs_read_sample(session *loaded, const char *path, sard_error *error) {
    for (size_t i = 0; i < loaded->input_count; i++) {
        sard_tensor_release(loaded->inputs[i]);
        loaded->inputs[i] = NULL;
        loaded->notes[i] = NULL;
    }
    TRY(store_path(loaded, no_input, path, error));
    TRY(inputs_derive(loaded, error));
    for (size_t i = 0; i < loaded->input_count; i++) {
        const sard_port *port = sard_model_input(loaded->model, i);
        if (!loaded->inputs[i] && port_is_required(port))
            return fail(error, SARD_INVALID_ARGUMENT, "the sample lacks input '%s', a %s",
                        port->name, port->type_text);
    }
    return SARD_OK;
}

sard_status inputs_read(session *loaded, sard_error *error) {
    size_t position = 0;
    for (const char *path; (path = arguments_next(loaded->given, "--input", &position));) {
        size_t index = no_input;
        TRY(split_name(loaded, &path, &index, error));
        sard_status status = store_path(loaded, index, path, error);
        if (status != SARD_OK) {
            error_prefix(error, "%s", path);
            return status;
        }
    }
    return session_check_given_axes(loaded, error);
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
