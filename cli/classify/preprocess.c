#include "classify/preprocess.h"

#include "frontend/failure.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_BATCH_SIZE = 8
};

const char *check_preset(const char *value) {
    return strcmp(value, "imagenet") == 0 || strcmp(value, "unit") == 0 ? NULL : "imagenet or unit";
}

/* Reads one number for all channels, or three. Returns how many there were, or 0. */
static int parse_channel_values(const char *text, float values[3]) {
    for (int count = 1; count <= 3; count++) {
        char *end = NULL;
        float value = strtof(text, &end);
        if (end == text || !isfinite(value) || (*end != ',' && *end != '\0'))
            break;
        for (int channel = count - 1; channel < 3; channel++)
            values[channel] = value;
        if (*end == '\0')
            return count == 2 ? 0 : count;
        text = end + 1;
    }
    return 0;
}

const char *check_mean(const char *value) {
    float values[3];
    return parse_channel_values(value, values) ? NULL : "one number or three, such as 0.5,0.4,0.3";
}

const char *check_deviation(const char *value) {
    float values[3];
    return parse_channel_values(value, values) && values[0] > 0 && values[1] > 0 && values[2] > 0
               ? NULL
               : "one positive number or three, such as 0.5,0.4,0.3";
}

static sard_status find_input(const session *loaded, size_t *index, sard_error *error) {
    size_t count = 0;
    for (size_t i = 0; i < loaded->input_count; i++)
        if (port_is_required(sard_model_input(loaded->model, i))) {
            *index = i;
            count++;
        }
    if (count != 1)
        return fail(error, SARD_UNSUPPORTED,
                    "the model needs %zu inputs, but a classifier takes one picture; use sard run",
                    count);
    const sard_port *port = sard_model_input(loaded->model, *index);
    if (port->kind != SARD_KIND_TENSOR || !(type_is_float(port->type) || port->type == SARD_UINT8))
        return fail(error, SARD_UNSUPPORTED,
                    "input '%s' is a %s, but pictures need a tensor of floats or uint8", port->name,
                    port->type_text);
    return SARD_OK;
}

static bool is_channel_count(int64_t size) {
    return size == 1 || size == 3;
}

/* Positions in the input's shape; -1 for an axis that it lacks. */
typedef struct picture_axes {
    int batch, channel, height;
} picture_axes;

static bool find_axes(const sard_port *port, const tensor_shape *shape, picture_axes *axes) {
    if (shape->rank != 3 && shape->rank != 4)
        return false;
    int batch = shape->rank - 4;
    int first = batch + 1;
    int last = shape->rank - 1;
    const int64_t *sizes = shape->sizes;
    const char *last_name = port->rank > 0 ? port->axis_names[last] : NULL;
    bool is_last_named =
        last_name && (strcasestr(last_name, "chan") || !strcasecmp(last_name, "c"));
    if (!is_channel_count(sizes[first]) &&
        (is_channel_count(sizes[last]) || (sizes[last] < 0 && is_last_named)))
        *axes = (picture_axes){.batch = batch, .channel = last, .height = first};
    else if (is_channel_count(sizes[first]) && (batch == 0 || port->rank < 0 || port->shape[0] > 0))
        *axes = (picture_axes){.batch = batch, .channel = first, .height = first + 1};
    else if (shape->rank == 3)
        *axes = (picture_axes){.channel = -1, .height = 1};
    else if (sizes[first] < 0)
        *axes = (picture_axes){.batch = batch, .channel = first, .height = first + 1};
    else
        return false;
    return true;
}

static int64_t choose_size(tensor_shape *shape, int axis, int64_t fallback) {
    if (axis < 0)
        return 1;
    if (shape->sizes[axis] < 0)
        shape->sizes[axis] = fallback;
    return shape->sizes[axis];
}

static sard_status find_layout(const session *loaded, preprocessor *result, sard_error *error) {
    const sard_port *port = sard_model_input(loaded->model, result->input_index);
    tensor_shape *shape = &result->shape;
    *shape = session_input_shape(loaded, result->input_index);
    if (shape->rank < 0)
        return fail(
            error, SARD_INVALID_ARGUMENT,
            "the model does not declare the shape of input '%s'; add --shape %s=1x3x224x224",
            port->name, port->name);
    picture_axes axes;
    if (!find_axes(port, shape, &axes))
        return fail(
            error, SARD_UNSUPPORTED,
            "input '%s' has the shape %s, but pictures need NCHW or NHWC with 1 or 3 channels",
            port->name, shape_format(shape->rank, shape->sizes).text);
    int64_t batch_size = choose_size(shape, axes.batch, DEFAULT_BATCH_SIZE);
    int64_t channels = choose_size(shape, axes.channel, 3);
    int64_t height = choose_size(shape, axes.height, NOMINAL_IMAGE_SIZE);
    int64_t width = choose_size(shape, axes.height + 1, NOMINAL_IMAGE_SIZE);
    size_t count = 0;
    TRY(shape_count(shape, &count, error));
    if (count == 0 || width > IMAGE_MAX_SIDE || height > IMAGE_MAX_SIDE ||
        width * height > IMAGE_MAX_PIXELS)
        return fail(error, SARD_UNSUPPORTED, "pictures cannot be resized to the shape %s",
                    shape_format(shape->rank, shape->sizes).text);
    result->type = port->type;
    result->batch_size = (size_t)batch_size;
    result->is_batch_fixed = axes.batch < 0 || (port->rank > 0 && port->shape[0] >= 0);
    bool may_join = sard_model_rows(loaded->model, NULL) == SARD_ROWS_INDEPENDENT ||
                    arguments_value(loaded->given, "--independent-rows");
    result->pictures_per_run = may_join ? result->batch_size : 1;
    result->width = (int)width;
    result->height = (int)height;
    result->channels = (int)channels;
    result->is_channels_last = axes.channel == shape->rank - 1;
    return SARD_OK;
}

static sard_status read_channel_flag(const arguments *given, const char *name,
                                     const preprocessor *settings, float values[3],
                                     sard_error *error) {
    const char *text = arguments_value(given, name);
    if (text && settings->type == SARD_UINT8)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "%s does not apply: the model takes uint8 pixels as they are", name);
    if (text && parse_channel_values(text, values) > settings->channels)
        return fail(error, SARD_INVALID_ARGUMENT,
                    "%s has three values, but the model has one channel", name);
    return SARD_OK;
}

sard_status preprocessor_create(const session *loaded, preprocessor *result, sard_error *error) {
    static const float imagenet_mean[] = {0.485F, 0.456F, 0.406F};
    static const float imagenet_deviation[] = {0.229F, 0.224F, 0.225F};
    const float grey_mean = 0.449F; /* the grey values are the averages of the three channels */
    const float grey_deviation = 0.226F;
    *result = (preprocessor){.deviation = {1, 1, 1}};
    TRY(find_input(loaded, &result->input_index, error));
    TRY(find_layout(loaded, result, error));
    result->preset = arguments_value(loaded->given, "--preset");
    if (!result->preset)
        result->preset = result->channels == 3 ? "imagenet" : "unit";
    result->crops = strcmp(result->preset, "imagenet") == 0;
    for (int channel = 0; result->crops && channel < result->channels; channel++) {
        bool is_grey = result->channels == 1;
        result->mean[channel] = is_grey ? grey_mean : imagenet_mean[channel];
        result->deviation[channel] = is_grey ? grey_deviation : imagenet_deviation[channel];
    }
    TRY(read_channel_flag(loaded->given, "--mean", result, result->mean, error));
    return read_channel_flag(loaded->given, "--std", result, result->deviation, error);
}

size_t preprocessor_sample_size(const preprocessor *settings) {
    return (size_t)settings->width * (size_t)settings->height * (size_t)settings->channels;
}

/* Cropping is torchvision's Resize(256) and CenterCrop(224), scaled to the model's size. */
static sard_status fit(const preprocessor *settings, const image *picture, image *result,
                       sard_error *error) {
    image_window window = {.width = settings->width, .height = settings->height};
    if (!settings->crops)
        return image_resize(picture, window.width, window.height, window, result, error);
    int64_t width = (int64_t)window.width * 256 / 224;
    int64_t height = (int64_t)window.height * 256 / 224;
    if (picture->width * height > picture->height * width)
        width = picture->width * height / picture->height;
    else
        height = picture->height * width / picture->width;
    window.left = llrint((double)(width - window.width) / 2); /* halves go to the even side */
    window.top = llrint((double)(height - window.height) / 2);
    return image_resize(picture, width, height, window, result, error);
}

sard_status preprocess(const preprocessor *settings, image *picture, float *sample,
                       sard_error *error) {
    if (settings->channels == 1)
        image_make_grey(picture);
    image fitted;
    TRY(fit(settings, picture, &fitted, error));
    size_t channels = (size_t)settings->channels;
    size_t area = (size_t)settings->width * (size_t)settings->height;
    for (size_t pixel = 0; pixel < area; pixel++)
        for (size_t channel = 0; channel < channels; channel++) {
            size_t source = pixel * channels + channel;
            float value = fitted.pixels[source];
            if (settings->type != SARD_UINT8)
                value = (value / 255 - settings->mean[channel]) / settings->deviation[channel];
            sample[settings->is_channels_last ? source : channel * area + pixel] = value;
        }
    image_free(&fitted);
    return SARD_OK;
}

sard_status preprocessor_feed(const preprocessor *settings, float *samples, size_t count,
                              session *loaded, sard_error *error) {
    tensor_shape shape = settings->shape;
    if (!settings->is_batch_fixed)
        shape.sizes[0] = (int64_t)count;
    size_t size = preprocessor_sample_size(settings);
    for (size_t i = count; settings->is_batch_fixed && i < settings->batch_size; i++)
        memcpy(samples + i * size, samples, size * sizeof *samples);
    sard_tensor **input = &loaded->inputs[settings->input_index];
    sard_tensor_release(*input);
    *input = NULL;
    sard_tensor *floats = NULL;
    TRY(sard_tensor_wrap(SARD_FLOAT32, shape.rank, shape.sizes, NULL, samples, &floats, error));
    sard_status status = sard_tensor_convert(floats, settings->type, input, error);
    sard_tensor_release(floats);
    return status;
}
