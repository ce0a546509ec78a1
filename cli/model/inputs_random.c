/* Makes seeded random values for the inputs that the user has not given. */
#include "model/inputs.h"

#include "frontend/console.h"

#include <stdlib.h>

enum {
    NOMINAL_LENGTH = 128
};

/* Returns whether any size had to be chosen. */
static bool choose_sizes(tensor_shape *shape) {
    bool has_chosen = false;
    bool is_image = shape->rank == 4;
    int channel_axis = is_image && shape->sizes[3] > 0 && shape->sizes[3] <= 4 ? 3 : 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->sizes[axis] >= 0)
            continue;
        has_chosen = true;
        if (axis == 0)
            shape->sizes[axis] = 1;
        else if (is_image)
            shape->sizes[axis] = axis == channel_axis ? 3 : NOMINAL_IMAGE_SIZE;
        else
            shape->sizes[axis] = NOMINAL_LENGTH;
    }
    return has_chosen;
}

/* Wide integers are usually indices or masks, for which only 0 and 1 are sure to be valid. */
static float random_value(sard_type type, unsigned short state[3]) {
    double unit = erand48(state);
    if (type == SARD_UINT8 || type == SARD_INT8)
        return (float)((int)(unit * 256) - (type == SARD_INT8 ? 128 : 0));
    return type_is_float(type) ? (float)unit : (float)(unit >= 0.5);
}

static sard_status create_random(sard_type type, const tensor_shape *shape, unsigned short state[3],
                                 sard_tensor **result, sard_error *error) {
    sard_tensor *floats = NULL;
    TRY(sard_tensor_create(SARD_FLOAT32, shape->rank, shape->sizes, NULL, &floats, error));
    float *values = sard_tensor_data(floats);
    size_t count = sard_tensor_count(floats);
    for (size_t i = 0; i < count; i++)
        values[i] = random_value(type, state);
    sard_status status = sard_tensor_convert(floats, type, result, error);
    sard_tensor_release(floats);
    return status;
}

sard_status inputs_randomise(session *loaded, sard_error *error) {
    unsigned short state[3] = {1, 2, 3};
    for (size_t i = 0; i < loaded->input_count; i++) {
        const sard_port *port = sard_model_input(loaded->model, i);
        if (loaded->inputs[i] || !port_is_required(port))
            continue;
        if (port->kind != SARD_KIND_TENSOR || type_is_complex(port->type))
            return fail(error, SARD_UNSUPPORTED,
                        "cannot make a random %s for input '%s'; add --input %s=FILE",
                        port->type_text, port->name, port->name);
        tensor_shape shape = session_input_shape(loaded, i);
        if (shape.rank < 0)
            return fail(error, SARD_INVALID_ARGUMENT,
                        "the model does not declare the shape of input '%s'; add --shape %s=SIZES",
                        port->name, port->name);
        if (choose_sizes(&shape))
            console_line(stderr, "warning: the shape of input '%s' varies; using --shape %s=%s",
                         port->name, port->name, shape_format(shape.rank, shape.sizes).text);
        TRY(create_random(port->type, &shape, state, &loaded->inputs[i], error));
    }
    return SARD_OK;
}
