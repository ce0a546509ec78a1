/* Loading any model, making inputs for it, running it and comparing its results. */
#include "host.h"

#include <dirent.h>
#include <math.h>
#include <string.h>

sard_status make_options(const request *asked, sard_options **result, sard_error *error) {
    *result = NULL;
    TRY(sard_options_create(result, error));
    TRY(sard_options_set(*result, "provider", "cpu", error));
    for (char **pair = asked->settings; *pair; pair += 2)
        TRY(sard_options_set(*result, pair[0], pair[1], error));
    return SARD_OK;
}

sard_status try_load(const request *asked, const char *path, sard_model **result,
                     sard_error *error) {
    sard_options *options;
    sard_status status = make_options(asked, &options, error);
    if (status == SARD_OK)
        status = sard_model_load(&(sard_source){path}, options, result, error);
    sard_options_release(options);
    return status;
}

sard_model *load(const request *asked, const char *path) {
    sard_error error;
    sard_model *model;
    require_ok(try_load(asked, path, &model, &error));
    return model;
}

sard_context *open_context(sard_model *model) {
    sard_error error;
    sard_context *context;
    require_ok(sard_context_create(model, &context, &error));
    return context;
}

/* Eighths from 0 to 2, converted to the port's type. */
static sard_tensor *make_feed(const sard_port *port, int64_t rows, int64_t length) {
    sard_error error;
    int64_t shape[8];
    require(port->rank >= 0 && port->rank <= 8, "the input '%s' needs a rank", port->name);
    for (int axis = 0; axis < port->rank; axis++) {
        bool is_length = port->axis_names[axis] && strcmp(port->axis_names[axis], "L") == 0;
        shape[axis] = port->shape[axis] >= 0 ? port->shape[axis] : is_length ? length : rows;
    }
    sard_tensor *numbers, *feed;
    require_ok(sard_tensor_create(SARD_FLOAT32, port->rank, shape, NULL, &numbers, &error));
    float *data = sard_tensor_data(numbers);
    for (size_t i = 0, count = sard_tensor_count(numbers); i < count; i++)
        data[i] = (float)((i * i + 9) % 17) / 8;
    require_ok(sard_tensor_convert(numbers, port->type, &feed, &error));
    sard_tensor_release(numbers);
    return feed;
}

static values make_room(size_t count) {
    return (values){calloc(count + 1, sizeof(sard_tensor *)), count};
}

values make_feeds(const sard_model *model, int64_t rows, int64_t length) {
    values feeds = make_room(sard_model_input_count(model));
    for (size_t i = 0; i < feeds.count; i++)
        if (!sard_model_input(model, i)->has_default || rows % 2 == 1)
            feeds.items[i] = make_feed(sard_model_input(model, i), rows, length);
    return feeds;
}

values make_results(const sard_model *model) {
    return make_room(sard_model_output_count(model));
}

void values_clear(values *list) {
    for (size_t i = 0; i < list->count; i++) {
        sard_tensor_release(list->items[i]);
        list->items[i] = NULL;
    }
}

void values_release(values *list) {
    values_clear(list);
    free(list->items);
    *list = (values){0};
}

sard_status try_run(sard_context *context, const values *feeds, values *results,
                    sard_error *error) {
    values_clear(results);
    return sard_run(context, (const sard_tensor *const *)feeds->items, feeds->count, results->items,
                    results->count, error);
}

values answer(sard_model *model, const values *feeds) {
    sard_error error;
    sard_context *context = open_context(model);
    values results = make_results(model);
    require_ok(try_run(context, feeds, &results, &error));
    sard_context_release(context);
    return results;
}

static const char *find_element(const sard_tensor *t, size_t index) {
    int64_t offset = 0;
    for (int axis = sard_tensor_rank(t) - 1; axis >= 0; axis--) {
        size_t size = (size_t)sard_tensor_shape(t)[axis];
        offset += (int64_t)(index % size) * sard_tensor_strides(t)[axis];
        index /= size;
    }
    return (char *)sard_tensor_data(t) + offset * sard_type_bits(sard_tensor_type(t)) / 8;
}

static bool element_agrees(sard_type type, const void *a, const void *b, double tolerance) {
    if (type == SARD_FLOAT32 && tolerance > 0)
        return fabsf(*(const float *)a - *(const float *)b) <= tolerance;
    if (type != SARD_STRING)
        return memcmp(a, b, (size_t)sard_type_bits(type) / 8) == 0;
    const sard_string *x = a, *y = b;
    return x->length == y->length && (x->length == 0 || memcmp(x->data, y->data, x->length) == 0);
}

static bool tensors_agree(const sard_tensor *a, const sard_tensor *b, double tolerance) {
    if (!a || !b || sard_tensor_kind(a) != sard_tensor_kind(b) ||
        sard_tensor_type(a) != sard_tensor_type(b) || sard_tensor_count(a) != sard_tensor_count(b))
        return false;
    bool agree = true, is_tensor = sard_tensor_kind(a) == SARD_KIND_TENSOR;
    for (size_t i = 0, count = sard_tensor_count(a); agree && i < count; i++)
        agree = is_tensor
                    ? element_agrees(sard_tensor_type(a), find_element(a, i), find_element(b, i),
                                     tolerance)
                    : tensors_agree(sard_tensor_item(a, i), sard_tensor_item(b, i), tolerance);
    return agree;
}

bool values_agree(const values *a, const values *b, double tolerance) {
    bool agree = a->count == b->count;
    for (size_t i = 0; agree && i < a->count; i++)
        agree = tensors_agree(a->items[i], b->items[i], tolerance);
    return agree;
}

int count_entries(const char *folder) {
    DIR *entries = opendir(folder);
    require(entries, "cannot list %s", folder);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(entries));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(entries);
    return count;
}
