#include "trtexec/feeds.h"

#include "frontend/console.h"
#include "frontend/files.h"
#include "model/inputs.h"
#include "trtexec/flags.h"
#include "trtexec/report.h"

#include <stdlib.h>
#include <string.h>

/* A raw file does not tell its shape. As in TensorRT, a size that is not set is 1. */
static sard_status find_shape(const session *loaded, size_t index, tensor_shape *shape,
                              sard_error *error) {
    const char *name = sard_model_input(loaded->model, index)->name;
    *shape = session_input_shape(loaded, index);
    if (shape->rank < 0)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "the model does not declare the shape of input '%s'; add --shapes=%s:SIZES",
                    name, name);
    bool is_unset = false;
    for (int axis = 0; axis < shape->rank; axis++) {
        is_unset |= shape->sizes[axis] < 0;
        shape->sizes[axis] = shape->sizes[axis] < 0 ? 1 : shape->sizes[axis];
    }
    if (is_unset)
        console_line(stderr,
                     "warning: the shape of input '%s' varies and is not set; using --shapes=%s:%s",
                     name, name, shape_format(shape->rank, shape->sizes).text);
    return SARD_OK;
}

static sard_status adopt_bytes(session *loaded, size_t index, file_contents *contents,
                               sard_error *error) {
    sard_type type = sard_model_input(loaded->model, index)->type;
    tensor_shape shape;
    TRY(find_shape(loaded, index, &shape, error));
    size_t count = 0;
    TRY(shape_count(&shape, &count, error));
    size_t size = (count * (size_t)sard_type_bits(type) + 7) / 8;
    if (contents->size != size)
        return fail(error, SARD_INVALID_ARGUMENT, "it has %zu bytes, but %s of shape %s takes %zu",
                    contents->size, sard_type_name(type),
                    shape_format(shape.rank, shape.sizes).text, size);
    for (size_t i = 0; type == SARD_BOOL && i < size; i++)
        contents->data[i] = contents->data[i] != 0;
    sard_tensor_release(loaded->inputs[index]);
    loaded->inputs[index] = NULL;
    return sard_tensor_create(type, shape.rank, shape.sizes, contents->data, &loaded->inputs[index],
                              error);
}

static sard_status load_input(session *loaded, const char *name, const char *path,
                              sard_error *error) {
    size_t index = 0;
    TRY(sard_model_find_input(loaded->model, name, &index, error));
    const sard_port *port = sard_model_input(loaded->model, index);
    if (port->kind != SARD_KIND_TENSOR || port->type == SARD_STRING)
        return fail(error, SARD_INVALID_ARGUMENT, "raw bytes cannot give a %s", port->type_text);
    file_contents contents = {0};
    TRY(file_read_all(path, &contents, error));
    sard_status status = adopt_bytes(loaded, index, &contents, error);
    free(contents.data);
    return status;
}

static sard_status load_item(session *loaded, const named_item *item, sard_error *error) {
    char *name = strndup(item->name, (size_t)item->name_length);
    char *path = strndup(item->text, (size_t)item->text_length);
    sard_status status =
        name && path ? load_input(loaded, name, path, error) : OUT_OF_MEMORY(error);
    if (status != SARD_OK && name && path)
        error_prefix(error, "--loadInputs=%s:%s", name, path);
    free(name);
    free(path);
    return status;
}

sard_status trtexec_fill_inputs(session *loaded, sard_error *error) {
    size_t position = 0;
    for (const char *list; (list = arguments_next(loaded->given, "--loadInputs", &position));)
        for (named_item item; named_item_next(&list, &item);)
            TRY(load_item(loaded, &item, error));
    TRY(inputs_randomise(loaded, error));
    for (size_t i = 0; i < loaded->input_count; i++)
        if (loaded->inputs[i])
            report_line("Input binding for %s with dimensions %s is created.",
                        sard_model_input(loaded->model, i)->name,
                        dimensions_of(loaded->inputs[i]).text);
    return SARD_OK;
}
