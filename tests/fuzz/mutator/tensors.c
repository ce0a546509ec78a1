/* Changes to constants and to the types of inputs. A constant's data is kept in step with both. */
#include "base/checked.h"
#include "base/tensor.h"
#include "mutator/mutator.h"

#include <string.h>

enum {
    LARGEST_CONSTANT = 8192
}; /* elements */

static sard_type type_of(const part *constant) {
    const part *type = find_field(constant, TENSOR_TYPE);
    return type && type_is_valid(type->integer) ? (sard_type)type->integer : SARD_TYPE_UNKNOWN;
}

static int64_t count_held(const part *raw, sard_type type) {
    return raw && type_in(type, TYPES_REAL) ? (int64_t)raw->bytes.size * 8 / sard_type_bits(type)
                                            : 0;
}

/* Repeats or cuts the elements, which were of type `before`, to suit the shape and type. */
static void refit(tree *model, part *constant, sard_type before) {
    double wanted = 1;
    for (const part *size = constant->first; size; size = size->next)
        wanted *= size->number == TENSOR_DIMS ? (double)size->integer : 1;
    sard_type type = type_of(constant);
    if (!(wanted >= 0 && wanted <= LARGEST_CONSTANT) || type == SARD_TYPE_UNKNOWN)
        return;
    int64_t count = (int64_t)wanted;
    part *raw = find_field(constant, TENSOR_RAW);
    if (type == SARD_STRING) {
        remove_field(raw);
        for (part *string = constant->first; string; string = string->next)
            if (string->number == TENSOR_STRINGS && --count < 0)
                remove_field(string);
        for (count = min_i64(count, 64); count > 0; count--)
            add_bytes(model, constant, TENSOR_STRINGS, span_of("1 a"));
        return;
    }
    int64_t held = type_in(type, TYPES_REAL) ? count_held(raw, before) : 0;
    void *old = held ? arena_copy(&model->memory, raw->bytes.data, raw->bytes.size) : NULL;
    uint8_t *fresh = arena_allocate(&model->memory, type_bytes(type, count));
    for (int64_t i = 0; held && i < count; i++) {
        if (type_is_float(type) || type_is_float(before))
            elements_write_float64(type, fresh, i, 1,
                                   &(double){element_float64(before, old, i % held)});
        else
            elements_write_int64(type, fresh, i, 1,
                                 &(int64_t){element_int64(before, old, i % held)});
    }
    remove_field(raw);
    add_bytes(model, constant, TENSOR_RAW, (span){fresh, type_bytes(type, count)});
}

bool change_element(tree *model) {
    part *constant = any_message(model, A_TENSOR), *raw = find_field(constant, TENSOR_RAW);
    sard_type type = type_of(constant);
    part *string = any_field(model, constant, TENSOR_STRINGS);
    if (string) {
        string->bytes = change_bytes(model, string->bytes);
        return true;
    }
    int64_t count = count_held(raw, type);
    /* The large ones are weights, whose values decide little. */
    if (count == 0 || (count > 64 && type_is_float(type) && draw(&model->state, 4)))
        return false;
    void *data = arena_copy(&model->memory, raw->bytes.data, raw->bytes.size);
    raw->bytes.data = data;
    int64_t index = (int64_t)draw(&model->state, (uint64_t)count);
    double real = draw_real(&model->state, element_float64(type, data, index));
    int64_t integer = draw_integer(&model->state, element_int64(type, data, index));
    for (int64_t end = draw(&model->state, 6) ? index + 1 : count; index < end; index++) {
        if (type_is_float(type))
            elements_write_float64(type, data, index, 1, &real);
        else
            elements_write_int64(type, data, index, 1, &integer);
    }
    return true;
}

/* Mostly one that leaves the model small enough to run. */
static int64_t draw_size(tree *model, int64_t previous) {
    static const int64_t sizes[] = {0, 0, 1, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65};
    return draw(&model->state, 4) ? DRAW_FROM(&model->state, sizes)
                                  : draw_integer(&model->state, previous);
}

/* An axis that varies is named after its size: see exercise.c. */
static int64_t size_of_axis(tree *model, const part *axis) {
    const part *size = find_field(axis, DECLARED_AXIS_SIZE);
    return size ? size->integer : strtoll(text_of(model, axis->first), NULL, 10);
}

static void set_axis(tree *model, part *axis, int64_t size, bool varies) {
    axis->first = NULL;
    if (varies)
        add_bytes(model, axis, DECLARED_AXIS_NAME,
                  span_of(arena_format(&model->memory, "%lld", (long long)size)));
    else
        add_integer(model, axis, DECLARED_AXIS_SIZE, size);
}

bool change_shape(tree *model) {
    part *shape = any_message(model, draw(&model->state, 2) ? A_SHAPE : A_TENSOR);
    if (!shape)
        return false;
    bool is_constant = shape->kind == A_TENSOR;
    part *axis = any_field(model, shape, is_constant ? TENSOR_DIMS : DECLARED_AXIS);
    uint64_t choice = draw(&model->state, 8);
    if (!axis || choice == 0)
        axis = is_constant ? add_integer(model, shape, TENSOR_DIMS, 1)
                           : add_field(model, shape, DECLARED_AXIS, WIRE_BYTES);
    if (choice == 1)
        remove_field(axis);
    else if (is_constant)
        axis->integer = draw_size(model, axis->integer);
    else if (choice == 2)
        set_axis(model, axis, size_of_axis(model, axis), find_field(axis, DECLARED_AXIS_SIZE));
    else if (choice == 3)
        remove_field(shape);
    else
        set_axis(model, axis, draw_size(model, size_of_axis(model, axis)),
                 draw(&model->state, 4) == 0);
    if (is_constant)
        refit(model, shape, type_of(shape));
    return true;
}

static void replace_size(tree *model, part *constant, int64_t before, int64_t after) {
    bool has_changed = false;
    for (part *size = constant->first; size; size = size->next) {
        if (size->number == TENSOR_DIMS && size->integer == before) {
            size->integer = after;
            has_changed = true;
        }
    }
    if (has_changed)
        refit(model, constant, type_of(constant));
}

/* Sizes that had to agree still do. */
bool change_size_everywhere(tree *model) {
    const part *axis = any_message(model, AN_AXIS);
    const part *size = any_field(model, any_message(model, A_TENSOR), TENSOR_DIMS);
    if (!axis && !size)
        return false;
    int64_t before =
        !axis || (size && draw(&model->state, 3) == 0) ? size->integer : size_of_axis(model, axis);
    int64_t after = draw_size(model, before);
    bool with_attributes = draw(&model->state, 3) == 0;
    for (part *field = model->made; field; field = field->next_made) {
        if (field->kind == A_TENSOR)
            replace_size(model, field, before, after);
        else if (field->kind == AN_AXIS && size_of_axis(model, field) == before)
            set_axis(model, field, after, !find_field(field, DECLARED_AXIS_SIZE));
        else if (with_attributes && field->parent && field->parent->kind == A_SETTING &&
                 (field->number == SETTING_INT || field->number == SETTING_INTS) &&
                 field->integer == before)
            field->integer = after;
    }
    return true;
}

static part *type_field(const part *message) {
    if (message && message->kind == A_TENSOR)
        return find_field(message, TENSOR_TYPE);
    return message && message->kind == A_TENSOR_TYPE ? find_field(message, DECLARED_ELEMENT) : NULL;
}

static void set_type(tree *model, part *type, int64_t after) {
    sard_type before = type_of(type->parent);
    type->integer = after;
    if (type->parent->kind == A_TENSOR)
        refit(model, type->parent, before);
}

static int64_t draw_type(tree *model) {
    static const sard_type usual[] = {SARD_FLOAT32, SARD_FLOAT16, SARD_FLOAT64, SARD_BFLOAT16,
                                      SARD_INT64,   SARD_INT32,   SARD_INT8,    SARD_UINT8};
    return draw(&model->state, 2) ? DRAW_FROM(&model->state, usual)
                                  : (int64_t)draw(&model->state, TYPE_COUNT);
}

static part *any_type(tree *model) {
    return type_field(any_message(model, draw(&model->state, 2) ? A_TENSOR : A_TENSOR_TYPE));
}

bool change_type(tree *model) {
    part *type = any_type(model);
    if (type)
        set_type(model, type, draw_type(model));
    return type != NULL;
}

bool change_type_everywhere(tree *model) {
    const part *chosen = any_type(model);
    if (!chosen)
        return false;
    int64_t before = chosen->integer, after = draw_type(model);
    for (part *message = model->made; message; message = message->next_made) {
        part *type = type_field(message);
        if (type && type->integer == before)
            set_type(model, type, after);
    }
    return true;
}

static part *find_input(tree *model, const part *graph_message, const char *name) {
    for (part *port = graph_message->first; port; port = port->next)
        if (port->number == GRAPH_INPUT &&
            strcmp(text_of(model, find_field(port, VALUE_INFO_NAME)), name) == 0)
            return port;
    return NULL;
}

static bool open_constant(tree *model, part *graph_message) {
    part *constant = any_field(model, graph_message, GRAPH_INITIALIZER);
    const char *name = text_of(model, find_field(constant, TENSOR_NAME));
    if (!constant)
        return false;
    part *port = find_input(model, graph_message, name);
    if (port) {
        remove_field(draw(&model->state, 2) ? port : constant);
        return true;
    }
    port = add_field(model, graph_message, GRAPH_INPUT, WIRE_BYTES);
    add_bytes(model, port, VALUE_INFO_NAME, span_of(name));
    part *type = add_field(model, port, VALUE_INFO_TYPE, WIRE_BYTES);
    add_integer(model, add_field(model, type, DECLARED_TENSOR, WIRE_BYTES), DECLARED_ELEMENT,
                type_of(constant));
    return true;
}

static bool fix_input(tree *model, part *graph_message) {
    part *port = any_field(model, graph_message, GRAPH_INPUT),
         *name = find_field(port, VALUE_INFO_NAME);
    const part *declared = find_field(find_field(port, VALUE_INFO_TYPE), DECLARED_TENSOR);
    const part *type = type_field(declared), *shape = find_field(declared, DECLARED_SHAPE);
    if (!name || !type || !shape)
        return false;
    static const int8_t pattern[] = {1, 0, 2, 1, 3};
    part *constant = add_field(model, graph_message, GRAPH_INITIALIZER, WIRE_BYTES);
    add_bytes(model, constant, TENSOR_NAME, name->bytes);
    add_integer(model, constant, TENSOR_TYPE, type->integer);
    for (const part *axis = shape->first; axis; axis = axis->next)
        add_integer(model, constant, TENSOR_DIMS, size_of_axis(model, axis));
    add_bytes(model, constant, TENSOR_RAW, (span){(const unsigned char *)pattern, sizeof pattern});
    refit(model, constant, SARD_INT8);
    remove_field(port);
    return true;
}

/* Turns an input into a constant, or the other way round. */
bool change_constancy(tree *model) {
    part *graph_message = find_field(model->root, MODEL_GRAPH);
    return draw(&model->state, 2) ? open_constant(model, graph_message)
                                  : fix_input(model, graph_message);
}

span add_small_tensor(tree *model, part *graph_message) {
    static const sard_type types[] = {SARD_INT64,   SARD_INT64, SARD_INT64, SARD_FLOAT32,
                                      SARD_FLOAT32, SARD_INT32, SARD_BOOL};
    span name = span_of(arena_format(&model->memory, "c%d", (int)draw(&model->state, 100000)));
    int64_t *numbers = arena_array(&model->memory, 8, sizeof *numbers);
    for (int i = 0; i < 8; i++)
        numbers[i] = draw_size(model, 0);
    part *constant = add_field(model, graph_message, GRAPH_INITIALIZER, WIRE_BYTES);
    add_bytes(model, constant, TENSOR_NAME, name);
    add_integer(model, constant, TENSOR_TYPE, DRAW_FROM(&model->state, types));
    if (draw(&model->state, 3))
        add_integer(model, constant, TENSOR_DIMS, 1 + (int64_t)draw(&model->state, 4));
    add_bytes(model, constant, TENSOR_RAW,
              (span){(const unsigned char *)numbers, 8 * sizeof *numbers});
    refit(model, constant, SARD_INT64);
    return name;
}
