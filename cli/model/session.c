#include "model/session.h"

#include "base/os/output.h"
#include "frontend/console.h"
#include "frontend/json_document.h"
#include "frontend/json_tensor.h"

#include <stdlib.h>
#include <string.h>

const char *model_path(const arguments *given) {
    size_t position = 0;
    return arguments_next(given, NULL, &position);
}

bool port_is_required(const sard_port *port) {
    return !port->is_optional && !port->has_default;
}

/* Finds the last --shape for an input, or the last --axis for an axis. */
static bool find_hint(const arguments *given, const char *flag_name, const char *name,
                      tensor_shape *result) {
    bool is_found = false;
    size_t position = 0;
    for (const char *text; (text = arguments_next(given, flag_name, &position));) {
        size_t length = 0;
        tensor_shape shape;
        if (shape_flag_parse(text, &length, &shape) && strlen(name) == length &&
            memcmp(name, text, length) == 0) {
            *result = shape;
            is_found = true;
        }
    }
    return is_found;
}

static int64_t hinted_size(const session *loaded, const char *axis_name) {
    tensor_shape hint;
    if (axis_name && find_hint(loaded->given, "--axis", axis_name, &hint))
        return hint.sizes[0];
    for (size_t i = 0; axis_name && i < loaded->input_count; i++) {
        const sard_port *port = sard_model_input(loaded->model, i);
        if (!find_hint(loaded->given, "--shape", port->name, &hint))
            continue;
        for (int axis = 0; axis < port->rank; axis++)
            if (port->axis_names[axis] && strcmp(port->axis_names[axis], axis_name) == 0)
                return hint.sizes[axis];
    }
    return -1;
}

tensor_shape session_input_shape(const session *loaded, size_t index) {
    const sard_port *port = sard_model_input(loaded->model, index);
    tensor_shape shape = {.rank = port->rank};
    if (find_hint(loaded->given, "--shape", port->name, &shape))
        return shape;
    for (int axis = 0; axis < port->rank; axis++)
        shape.sizes[axis] = port->shape[axis] >= 0 ? port->shape[axis]
                                                   : hinted_size(loaded, port->axis_names[axis]);
    return shape;
}

sard_status session_describe(const session *loaded, json_t **result, sard_error *error) {
    char *text = NULL;
    TRY(sard_model_describe(loaded->model, &text, error));
    return document_adopt(text, result, error);
}

/* Whether an input has an axis of this name. Each name is added to `known` once. */
static bool has_axis(const session *loaded, const char *name, size_t length, json_t *known) {
    bool is_found = false;
    for (size_t i = 0; i < loaded->input_count; i++) {
        const sard_port *port = sard_model_input(loaded->model, i);
        for (int axis = 0; axis < port->rank; axis++) {
            const char *own = port->axis_names[axis];
            if (own)
                json_object_set_new_nocheck(known, own, json_null());
            is_found |= own && strlen(own) == length && memcmp(own, name, length) == 0;
        }
    }
    return is_found;
}

static sard_status check_axes(const session *loaded, sard_error *error) {
    size_t position = 0;
    sard_status status = SARD_OK;
    json_t *known = json_object(), *unused = NULL;
    for (const char *text;
         status == SARD_OK && (text = arguments_next(loaded->given, "--axis", &position));) {
        int length = (int)(strrchr(text, '=') - text);
        if (has_axis(loaded, text, (size_t)length, known))
            continue;
        status = fail(error, SARD_INVALID_ARGUMENT, "--axis: no input has an axis named '%.*s'",
                      length, text);
        const char *name = NULL, *gap = "; the names are ";
        json_object_foreach(known, name, unused) {
            sard_error start = *error;
            error_write(error, "%s%s'%s'", start.message, gap, name);
            gap = ", ";
        }
    }
    json_decref(known);
    return status;
}

sard_status session_check_given_axes(const session *loaded, sard_error *error) {
    for (size_t i = 0; i < loaded->input_count; i++) {
        const sard_port *port = sard_model_input(loaded->model, i);
        const sard_tensor *value = loaded->inputs[i];
        if (!value || sard_tensor_kind(value) != SARD_KIND_TENSOR ||
            sard_tensor_rank(value) != port->rank)
            continue;
        for (int axis = 0; axis < port->rank; axis++) {
            const char *name = port->axis_names[axis];
            tensor_shape hint;
            if (name && find_hint(loaded->given, "--axis", name, &hint) &&
                hint.sizes[0] != sard_tensor_shape(value)[axis])
                return fail(error, SARD_INVALID_ARGUMENT,
                            "--axis sets '%s' to %" PRId64
                            ", but the given input '%s' has %" PRId64,
                            name, hint.sizes[0], port->name, sard_tensor_shape(value)[axis]);
        }
    }
    return SARD_OK;
}

/* Tells a person which provider `auto` took. A script's standard error stays quiet. */
static void announce_provider(const session *loaded) {
    const char *asked = arguments_value(loaded->given, "--provider");
    bool is_automatic = !asked || strstr(asked, "auto");
    if (arguments_value(loaded->given, "--verbose") || (is_automatic && stderr_is_terminal()))
        console_line(stderr, "Provider: %s", sard_model_provider(loaded->model, NULL));
}

sard_status session_open_path(const arguments *given, const char *path, session *result,
                              sard_error *error) {
    *result = (session){.given = given};
    double start = clock_seconds();
    TRY(sard_model_load(&(sard_source){.path = path}, given->options, &result->model, error));
    result->load_seconds = clock_seconds() - start;
    TRY(sard_context_create(result->model, &result->context, error));
    result->inputs = calloc(sard_model_input_count(result->model) + 1, sizeof(sard_tensor *));
    result->outputs = calloc(sard_model_output_count(result->model) + 1, sizeof(sard_tensor *));
    result->notes = calloc(sard_model_input_count(result->model) + 1, sizeof(char *));
    if (!result->inputs || !result->outputs || !result->notes)
        return OUT_OF_MEMORY(error);
    result->input_count = sard_model_input_count(result->model);
    result->output_count = sard_model_output_count(result->model);
    return SARD_OK;
}

sard_status session_open(const arguments *given, session *result, sard_error *error) {
    TRY(session_open_path(given, model_path(given), result, error));
    announce_provider(result);
    return check_axes(result, error);
}

static void release_all(sard_tensor **values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        sard_tensor_release(values[i]);
        values[i] = NULL;
    }
}

sard_status session_run(session *loaded, sard_error *error) {
    release_all(loaded->outputs, loaded->output_count);
    return sard_run(loaded->context, (const sard_tensor *const *)loaded->inputs,
                    loaded->input_count, loaded->outputs, loaded->output_count, error);
}

sard_status session_check_json(const session *loaded, sard_error *error) {
    for (size_t i = 0; i < loaded->output_count; i++)
        TRY(json_check_output(sard_model_output(loaded->model, i)->name, loaded->outputs[i],
                              "save it as .npy with 'sard run --output DIR'", error));
    return SARD_OK;
}

void session_unload(session *loaded) {
    sard_context_release(loaded->context);
    sard_model_release(loaded->model);
    loaded->context = NULL;
    loaded->model = NULL;
}

void session_close(session *loaded) {
    release_all(loaded->inputs, loaded->input_count);
    release_all(loaded->outputs, loaded->output_count);
    free(loaded->inputs);
    free(loaded->notes);
    free(loaded->outputs);
    session_unload(loaded);
}
