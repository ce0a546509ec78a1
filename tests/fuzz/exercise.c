#include "exercise.h"

#include "base/checked.h"
#include "engine/checksum.h"
#include "session/model.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

enum {
    LARGEST_INPUT = 1 << 15
}; /* elements */

int64_t draw_integer(uint64_t *state, int64_t previous) {
    static const int bits[] = {4,  5,  6,  7,  8,  10, 16, 20, 24, 30,
                               31, 31, 32, 32, 40, 47, 48, 62, 63, 63};
    uint64_t nudge = draw(state, 3) - 1;
    switch (draw(state, 8)) {
    case 0:
    case 1:
        return (int64_t)((uint64_t)previous + draw(state, 5) - 2);
    case 2:
    case 3:
        return (int64_t)draw(state, 4);
    case 4:
        return (int64_t)draw(state, 48) - 14;
    case 5:
        return (int64_t)(nudge - ((uint64_t)1 << DRAW_FROM(state, bits)));
    default:
        return (int64_t)(nudge + ((uint64_t)1 << DRAW_FROM(state, bits)));
    }
}

double draw_real(uint64_t *state, double previous) {
    static const double special[] = {0,   1,    0.5,    1e-45, 1e-30,    1e-6,
                                     1e4, 1e30, 3.4e38, 1e300, INFINITY, NAN};
    if (draw(state, 2))
        return DRAW_FROM(state, special) * (draw(state, 3) ? 1 : -1);
    return draw(state, 4) ? (double)draw_integer(state, 0)
                          : previous * ((double)draw(state, 9) - 3) / 2;
}

static void fill(sard_tensor *input, uint64_t *state) {
    bool is_wild = draw(state, 4) == 0;
    int64_t count = type_in(input->type, TYPES_REAL) ? tensor_count(input) : 0;
    int64_t period = min_i64(count, 61);
    double reals[61];
    int64_t integers[61];
    for (int64_t i = 0; i < period; i++) {
        bool is_odd = is_wild && draw(state, 4) == 0;
        reals[i] = is_odd ? draw_real(state, 1) : (double)draw(state, 64) / 16 - 2;
        integers[i] = is_odd ? draw_integer(state, 0) : (int64_t)draw(state, 2);
    }
    for (int64_t first = 0; first < count; first += period) {
        int64_t length = min_i64(period, count - first);
        if (type_is_float(input->type))
            elements_write_float64(input->type, input->data, first, length, reals);
        else
            elements_write_int64(input->type, input->data, first, length, integers);
    }
}

/* The seeds name an axis that varies after the size that it was fed with. */
static int64_t choose_size(const sard_port *port, int axis, int64_t change) {
    if (port->shape[axis] >= 0)
        return port->shape[axis];
    const char *name = port->axis_names[axis];
    int64_t size = name && *name >= '0' && *name <= '9' ? strtoll(name, NULL, 10) % 4096 : 2;
    return axis == 1 ? size : max_i64(size + change, 0);
}

static sard_tensor *make_tensor(const sard_port *port, int64_t change, uint64_t *state) {
    int64_t shape[MAX_RANK] = {2, 3, 1, 2};
    int rank = port->rank < 0 ? (int)draw(state, 5) : port->rank;
    double count = 1;
    for (int axis = 0; axis < port->rank; axis++) {
        shape[axis] = choose_size(port, axis, change);
        count *= (double)shape[axis];
    }
    sard_tensor *input = NULL;
    if (port->kind == SARD_KIND_MAP)
        rank = 1;
    /* One element can stand for any number of them, as it does after Expand. */
    static const int64_t strides[MAX_RANK], element[2];
    if (count > LARGEST_INPUT && port->kind == SARD_KIND_TENSOR)
        sard_tensor_wrap(port->type, rank, shape, strides, (void *)element, &input, NULL);
    else if (count <= LARGEST_INPUT &&
             sard_tensor_create(port->type, rank, shape, NULL, &input, NULL) == SARD_OK)
        fill(input, state);
    return input;
}

static sard_tensor *make_input(const sard_port *port, int64_t change, uint64_t *state) {
    if (port->has_default || (port->is_optional && draw(state, 2)))
        return NULL;
    sard_tensor *first = make_tensor(port, change, state), *container = NULL;
    if (port->kind == SARD_KIND_TENSOR || !first)
        return first;

    sard_port other = *port;
    if (port->kind == SARD_KIND_MAP)
        other.type = strstr(port->type_text, "map(string") ? SARD_STRING : SARD_INT64;
    sard_tensor *second = make_tensor(&other, change, state);
    if (second && port->kind == SARD_KIND_MAP)
        sard_tensor_create_map(second, first, &container, NULL);
    else if (second)
        sard_tensor_create_sequence(port->type, (const sard_tensor *[]){first, second},
                                    draw(state, 3), &container, NULL);
    sard_tensor_release(first);
    sard_tensor_release(second);
    return container;
}

/* Every failure must say why. */
static bool succeeds(sard_status status, sard_error *error) {
    EXPECT(status == SARD_OK || error->message[0]);
    error->message[0] = 0;
    return status == SARD_OK;
}

static int count_down(void *polls_left) {
    return --*(int64_t *)polls_left == 0;
}

static void run(const sard_model *model, sard_context *context, int64_t change, bool feeds_defaults,
                uint64_t *state) {
    size_t input_count = sard_model_input_count(model),
           output_count = sard_model_output_count(model);
    sard_tensor **owned = calloc(input_count + output_count + 1, sizeof(sard_tensor *));
    const sard_tensor **inputs = calloc(input_count + 1, sizeof(sard_tensor *));
    sard_tensor **outputs = owned + input_count;
    for (size_t i = 0; i < input_count; i++) {
        const sard_port *port = sard_model_input(model, i);
        owned[i] = make_input(port, change, state);
        inputs[i] = feeds_defaults && port->has_default ? &model->defaults[i] : owned[i];
    }
    sard_error error = {""};
    int64_t polls_left = draw(state, 6) ? INT64_MAX : 1 + (int64_t)draw(state, 8);
    sard_context_set_cancel(context, count_down, &polls_left);
    bool has_run =
        succeeds(sard_run(context, inputs, input_count, outputs, output_count, &error), &error);
    EXPECT(!has_run || polls_left > 0); /* what a stopped kernel left is never a result */
    for (size_t i = 0; i < output_count; i++) {
        EXPECT(has_run == (outputs[i] != NULL));
        /* Copying reads every byte that the caller may. */
        tensor copy;
        if (has_run && tensor_clone(&copy, outputs[i], NULL, NULL) == SARD_OK)
            tensor_release(&copy);
    }
    for (size_t i = 0; i < input_count + output_count; i++)
        sard_tensor_release(owned[i]);
    free(owned);
    free(inputs);
}

static bool has_varying_size(const sard_model *model) {
    const sard_port *port;
    for (size_t i = 0; (port = sard_model_input(model, i)); i++)
        for (int axis = 0; axis < port->rank; axis++)
            if (port->shape[axis] < 0)
                return true;
    return false;
}

static void load_and_run(const sard_source *source, const sard_options *options, uint64_t *state) {
    sard_model *model = NULL;
    sard_context *context = NULL;
    sard_graph *drawn = NULL;
    sard_error error = {""};
    char *json = NULL;
    if (succeeds(sard_model_load(source, options, &model, &error), &error) &&
        succeeds(sard_context_create(model, &context, &error), &error)) {
        run(model, context, 0, false, state);
        if (model->open)
            run(model, context, 0, true, state);
        /* A context learns from the shapes that it has seen, and must outlive a run that failed. */
        for (int left = draw(state, has_varying_size(model) ? 2 : 8) ? 0 : 3; left > 0; left--)
            run(model, context, (int64_t)draw(state, 7) - 3, draw(state, 4) == 0, state);
        if (draw(state, 16) == 0)
            succeeds(sard_model_describe(model, &json, &error), &error);
        if (draw(state, 8) == 0)
            succeeds(sard_context_graph(context, NULL, &drawn, &error), &error);
    }
    if (draw(state, 8) == 0 && !drawn)
        succeeds(sard_source_graph(source, options, NULL, &drawn, &error), &error);
    sard_graph_release(drawn);
    sard_text_free(json);
    sard_context_release(context);
    sard_model_release(model);
}

static void set(sard_options *options, const char *name, const char *setting) {
    EXPECT(sard_options_set(options, name, setting, NULL) == SARD_OK);
}

static void convert_and_run(const sard_source *source, sard_options *options, uint64_t *state) {
    static const char *const precisions[] = {"fp32", "fp32", "fp16", "bf16", "fp8", "int8", "int4"};
    const char *folder = getenv("TMPDIR");
    char path[4096];
    snprintf(path, sizeof path, "%s/sard-fuzz-%d", folder ? folder : "/tmp", (int)getpid());
    set(options, "format", draw(state, 2) ? "engine" : "onnx");
    set(options, "precision", DRAW_FROM(state, precisions));
    sard_error error = {""};
    if (!succeeds(sard_build(source, options, path, &error), &error))
        return;
    set(options, "precision", "fp32");
    load_and_run(&(sard_source){path}, options, state);
    unlink(path);
}

static sard_options *choose_options(bool as_built, uint64_t *state) {
    static const char *const levels[] = {"all", "all", "all", "all", "basic", "none"};
    static const char *const caps[] = {"", "", "portable", "avx2"};
    sard_options *options = NULL;
    EXPECT(sard_options_create(&options, NULL) == SARD_OK);
    set(options, "provider", "cpu");
    set(options, "threads", "1");
    set(options, "memory_limit", "8MB");
    set(options, "timeout", "0.05");
    set(options, "grow_caches", draw(state, 4) ? "0" : "1");
    if (!as_built) {
        set(options, "optimize", DRAW_FROM(state, levels));
        setenv("SARD_ISA", DRAW_FROM(state, caps), 1);
    }
    return options;
}

void exercise(const uint8_t *data, size_t size, bool as_built) {
    size_t blocks = memory_live_blocks();
    uint64_t state = checksum(data, size, &(thread_pool){.threads = 1});
    sard_source source = {.data = data, .size = size};
    sard_options *options = choose_options(as_built, &state);
    load_and_run(&source, options, &state);
    char *json = NULL;
    sard_error error = {""};
    if (draw(&state, 16) == 0)
        succeeds(sard_inspect(&source, options, &json, &error), &error);
    else if (draw(&state, 24) == 0)
        convert_and_run(&source, options, &state);
    sard_text_free(json);
    sard_options_release(options);
    EXPECT(memory_live_blocks() == blocks);
}
