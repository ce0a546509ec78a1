/* Has the library make the inputs that the user has not given, and shows what it chose. */
#include "model/inputs.h"

#include "frontend/console.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct table_row {
    char name[256], contents[128];
    dimensions_text shape;
} table_row;

static sard_status complete(session *loaded, sard_completion extent, sard_error *error) {
    sard_options *sizes = NULL;
    sard_status status = size_options_create(loaded->given, &sizes, error);
    if (status == SARD_OK)
        status = sard_model_complete_inputs(loaded->model, sizes, extent, loaded->inputs,
                                            loaded->notes, error);
    sard_options_release(sizes);
    return status;
}

sard_status inputs_derive(session *loaded, sard_error *error) {
    return complete(loaded, SARD_COMPLETE_DERIVED, error);
}

sard_status inputs_require(session *loaded, sard_error *error) {
    if (loaded->has_sample)
        TRY(inputs_derive(loaded, error));
    sard_status status = inputs_check_complete(loaded, error);
    if (status == SARD_OK)
        inputs_print_made(loaded);
    else if (!loaded->has_sample && inputs_derive(loaded, NULL) == SARD_OK &&
             inputs_check_complete(loaded, NULL) == SARD_OK)
        error_advise(error, "or put the given inputs in a .npz file, and Sard adds the others");
    return status;
}

/* Random numbers in a shape that is set leave nothing to tell. */
static bool has_chosen(const session *loaded) {
    for (size_t i = 0; i < loaded->input_count; i++) {
        if (!loaded->notes[i])
            continue;
        tensor_shape shape = session_input_shape(loaded, i);
        bool is_set = strcmp(loaded->notes[i], "random") == 0;
        for (int axis = 0; axis < shape.rank; axis++)
            is_set &= shape.sizes[axis] >= 0;
        if (!is_set)
            return true;
    }
    return false;
}

sard_status inputs_randomise(session *loaded, sard_error *error) {
    if (inputs_check_complete(loaded, error) == SARD_OK)
        return SARD_OK;
    sard_status status = complete(loaded, SARD_COMPLETE_ALL, error);
    if (status == SARD_OK && has_chosen(loaded))
        inputs_print_made(loaded);
    else if (status == SARD_UNSUPPORTED)
        error_advise(error, "add --input NAME=FILE");
    else if (status == SARD_INVALID_ARGUMENT)
        error_advise(error, "set it with --shape NAME=SIZES");
    return status;
}

/* Whether two inputs are the same but for a number in their names, as the caches of layers are. */
static bool share_row(const session *loaded, size_t first, size_t second) {
    const sard_tensor *a = loaded->inputs[first], *b = loaded->inputs[second];
    if (loaded->notes[first] != loaded->notes[second] ||
        sard_tensor_type(a) != sard_tensor_type(b) ||
        strcmp(dimensions_of(a).text, dimensions_of(b).text) != 0)
        return false;
    const char *left = sard_model_input(loaded->model, first)->name;
    const char *right = sard_model_input(loaded->model, second)->name;
    size_t length = strcspn(left, "0123456789");
    return left[length] && strncmp(left, right, length) == 0 && isdigit((uint8_t)right[length]);
}

/* Returns false if the input was given, or an earlier row stands for it. */
static bool describe(const session *loaded, size_t index, table_row *row) {
    size_t others = 0;
    if (!loaded->notes[index])
        return false;
    for (size_t i = 0; i < loaded->input_count; i++) {
        if (i == index || !share_row(loaded, index, i))
            continue;
        if (i < index)
            return false;
        others++;
    }
    const sard_tensor *value = loaded->inputs[index];
    const char *name = sard_model_input(loaded->model, index)->name;
    if (others)
        snprintf(row->name, sizeof row->name, "%.200s and %zu more", name, others);
    else
        snprintf(row->name, sizeof row->name, "%s", name);
    row->shape = dimensions_of(value);
    sard_type type = sard_tensor_type(value);
    if (sard_tensor_count(value) == 1 && type != SARD_STRING)
        snprintf(row->contents, sizeof row->contents, "%s: %g", loaded->notes[index],
                 element_float64(type, sard_tensor_data(value), 0));
    else
        snprintf(row->contents, sizeof row->contents, "%s", loaded->notes[index]);
    return true;
}

/* Lists each name once, as --axis takes it. */
static void print_axes(const session *loaded) {
    json_t *seen = json_object();
    sard_error line = {"Axes:"};
    for (size_t i = 0; i < loaded->input_count; i++) {
        const sard_port *port = sard_model_input(loaded->model, i);
        for (int axis = 0; loaded->notes[i] && axis < port->rank; axis++) {
            const char *name = port->axis_names[axis];
            if (!name || json_object_get(seen, name))
                continue;
            sard_error start = line;
            error_write(&line, "%s%s %s=%" PRId64, start.message, json_object_size(seen) ? "," : "",
                        name, sard_tensor_shape(loaded->inputs[i])[axis]);
            json_object_set_new_nocheck(seen, name, json_null());
        }
    }
    if (json_object_size(seen) > 0)
        console_line(stderr, "  %s", line.message);
    json_decref(seen);
}

void inputs_print_made(const session *loaded) {
    int name_width = 0, shape_width = 0;
    bool has_rows = false;
    table_row row;
    for (size_t i = 0; i < loaded->input_count; i++) {
        if (!describe(loaded, i, &row))
            continue;
        has_rows = true;
        name_width = console_widen(name_width, row.name);
        shape_width = console_widen(shape_width, row.shape.text);
    }
    if (!has_rows)
        return;
    console_line(stderr, "Inputs that were not given, and what Sard made for them:");
    print_axes(loaded);
    for (size_t i = 0; i < loaded->input_count; i++)
        if (describe(loaded, i, &row))
            console_line(stderr, "  %-*s  %-7s  %-*s  %s", name_width, row.name,
                         sard_type_name(sard_tensor_type(loaded->inputs[i])), shape_width,
                         row.shape.text, row.contents);
}
