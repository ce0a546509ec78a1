/* The operators that look each element up in a list of categories. */
#include "ops/index/positions.h"
#include "ops/ml/scores.h"

#include <string.h>

#define TYPES_CATEGORY (TYPES_FEATURE | TYPE(INT16) | TYPE(STRING))

enum {
    CHUNK = 256 /* elements that are looked up at once */
};

typedef struct translation {
    lookup keys;
    column values; /* the default lies before them, at place -1 */
} translation;

typedef struct encoder_parameters {
    int_list keys_int64s, values_int64s, cats_int64s;
    float_list keys_floats, values_floats;
    string_list keys_strings, values_strings, cats_strings, classes_strings;
    const tensor *keys_tensor, *values_tensor, *default_tensor;
    int64_t default_int64, zeros;
    float default_float;
    sard_string default_string;
    /* With two, the first is for strings and the second for numbers. */
    translation ways[2];
    bool is_two_way;
} encoder_parameters;

static sard_status add_way(encoder_parameters *encoder, int index, column keys, column values,
                           arena *memory, sard_error *error) {
    translation *way = &encoder->ways[index];
    if (keys.count != values.count || !type_in(values.type, TYPES_CATEGORY))
        return fail(error, SARD_INVALID_MODEL,
                    "it has %" PRId64 " keys, but %" PRId64 " values of type %s", keys.count,
                    values.count, sard_type_name(values.type));
    column otherwise = column_of_tensor(encoder->default_tensor);
    if (encoder->default_tensor && (otherwise.type != values.type || otherwise.count != 1))
        return fail(error, SARD_INVALID_MODEL, "default_tensor must be a single %s",
                    sard_type_name(values.type));
    size_t size = type_size(values.type);
    char *items = arena_array(memory, (size_t)values.count + 1, size);
    if (!items)
        return fail_memory(error);
    if (encoder->default_tensor || values.type == SARD_STRING)
        memcpy(items, encoder->default_tensor ? otherwise.data : &encoder->default_string, size);
    else if (type_is_float(values.type))
        elements_convert(values.type, items, SARD_FLOAT32, &encoder->default_float, 1);
    else
        elements_convert(values.type, items, SARD_INT64, &encoder->default_int64, 1);
    elements_convert(values.type, items + size, values.type, values.data, values.count);
    way->values = (column){.type = values.type, .data = items + size, .count = values.count};
    return lookup_build(&way->keys, keys, memory, error);
}

static sard_status add_both_ways(encoder_parameters *encoder, string_list strings, int_list numbers,
                                 arena *memory, sard_error *error) {
    encoder->is_two_way = true;
    TRY(add_way(encoder, 0, column_of_strings(strings), column_of_ints(numbers), memory, error));
    return add_way(encoder, 1, column_of_ints(numbers), column_of_strings(strings), memory, error);
}

static const translation *way_of(const op_call *call) {
    const encoder_parameters *encoder = call->parameters;
    return &encoder->ways[encoder->is_two_way && call->inputs[0]->type != SARD_STRING];
}

static sard_status translate_infer(const op_call *call) {
    const encoder_parameters *encoder = call->parameters;
    if (!encoder->is_two_way || call->inputs[0]->type != SARD_TYPE_UNKNOWN)
        call->outputs[0]->type = way_of(call)->values.type;
    TRY(lookup_expect(call, &way_of(call)->keys, call->inputs[0]));
    return op_infer_same(call);
}

static void translate_range(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const translation *way = way_of(call);
    int64_t size = (int64_t)type_size(way->values.type), places[CHUNK];
    for (int64_t count; begin < end; begin += count) {
        count = min_i64(CHUNK, end - begin);
        lookup_find_all(&way->keys, call->inputs[0], begin, count, places);
        copy_positions((char *)call->outputs[0]->data + begin * size, way->values.data, places,
                       count, size);
    }
}

static sard_status translate_compute(const op_call *call) {
    parallel_ranges(call->runtime->pool, tensor_count(call->inputs[0]), 2048, translate_range,
                    call);
    return SARD_OK;
}

static const attribute_rule label_encoder_attributes[] = {
    RULE(encoder_parameters, classes_strings, STRINGS),
    RULE(encoder_parameters, default_float, FLOAT, .real = -0.0F),
    RULE(encoder_parameters, default_int64, INT, .integer = -1),
    RULE(encoder_parameters, default_string, STRING, .string = "_Unused"),
    RULE(encoder_parameters, default_tensor, TENSOR),
    RULE(encoder_parameters, keys_floats, FLOATS),
    RULE(encoder_parameters, keys_int64s, INTS),
    RULE(encoder_parameters, keys_strings, STRINGS),
    RULE(encoder_parameters, keys_tensor, TENSOR),
    RULE(encoder_parameters, values_floats, FLOATS),
    RULE(encoder_parameters, values_int64s, INTS),
    RULE(encoder_parameters, values_strings, STRINGS),
    RULE(encoder_parameters, values_tensor, TENSOR),
    {0},
};

static column any_of(float_list floats, int_list integers, string_list strings, const tensor *t) {
    return column_or(column_or(column_of_floats(floats), column_of_ints(integers)),
                     column_or(column_of_strings(strings), column_of_tensor(t)));
}

static sard_status label_encoder_setup(const node *n, void *parameters, arena *memory,
                                       sard_error *error) {
    (void)n;
    encoder_parameters *given = parameters;
    string_list classes = given->classes_strings;
    if (!classes.items)
        return add_way(
            given, 0,
            any_of(given->keys_floats, given->keys_int64s, given->keys_strings, given->keys_tensor),
            any_of(given->values_floats, given->values_int64s, given->values_strings,
                   given->values_tensor),
            memory, error);
    /* Opset 1 goes between strings and their places in the list. */
    int64_t *places = arena_array(memory, (size_t)classes.count, sizeof *places);
    if (!places)
        return fail_memory(error);
    for (int64_t i = 0; i < classes.count; i++)
        places[i] = i;
    return add_both_ways(given, classes, (int_list){places, classes.count}, memory, error);
}

const op_definition op_label_encoder = {
    .name = "LabelEncoder",
    ML_UNARY_FIELDS,
    .input_types = {TYPES_CATEGORY},
    .output_types = {TYPES_CATEGORY},
    .flags = OP_ANY_RANK,
    .rows = ROWS_EACH_ELEMENT,
    .attributes = label_encoder_attributes,
    .setup = label_encoder_setup,
    .infer = translate_infer,
    .compute = translate_compute,
};

static const attribute_rule category_mapper_attributes[] = {
    RULE(encoder_parameters, cats_int64s, INTS, .is_required = true),
    RULE(encoder_parameters, cats_strings, STRINGS, .is_required = true),
    RULE(encoder_parameters, default_int64, INT, .integer = -1),
    RULE(encoder_parameters, default_string, STRING, .string = "_Unused"),
    {0},
};

static sard_status category_mapper_setup(const node *n, void *parameters, arena *memory,
                                         sard_error *error) {
    (void)n;
    encoder_parameters *given = parameters;
    return add_both_ways(given, given->cats_strings, given->cats_int64s, memory, error);
}

const op_definition op_category_mapper = {
    .name = "CategoryMapper",
    ML_UNARY_FIELDS,
    .input_types = {TYPES_LABEL},
    .output_types = {TYPES_LABEL},
    .flags = OP_ANY_RANK,
    .rows = ROWS_EACH_ELEMENT,
    .attributes = category_mapper_attributes,
    .setup = category_mapper_setup,
    .infer = translate_infer,
    .compute = translate_compute,
};

static const attribute_rule one_hot_attributes[] = {
    RULE(encoder_parameters, cats_int64s, INTS),
    RULE(encoder_parameters, cats_strings, STRINGS),
    RULE(encoder_parameters, zeros, INT, .integer = 1),
    {0},
};

static sard_status one_hot_setup(const node *n, void *parameters, arena *memory,
                                 sard_error *error) {
    (void)n;
    encoder_parameters *given = parameters;
    column categories =
        column_or(column_of_ints(given->cats_int64s), column_of_strings(given->cats_strings));
    return lookup_build(&given->ways[0].keys, categories, memory, error);
}

static sard_status one_hot_infer(const op_call *call) {
    const lookup *categories = &way_of(call)->keys;
    tensor *y = call->outputs[0];
    TRY(op_expect_rank(call, 0, 0, MAX_RANK - 1));
    TRY(op_infer_same(call));
    y->shape[y->rank++] = categories->keys.count;
    return lookup_expect(call, categories, call->inputs[0]);
}

static sard_status one_hot_compute(const op_call *call) {
    const lookup *categories = &way_of(call)->keys;
    float *y = memset(call->outputs[0]->data, 0, tensor_bytes(call->outputs[0]));
    int64_t places[CHUNK] = {0};
    for (int64_t i = 0, count = tensor_count(call->inputs[0]); i < count; i++) {
        if (i % CHUNK == 0)
            lookup_find_all(categories, call->inputs[0], i, min_i64(CHUNK, count - i), places);
        int64_t found = places[i % CHUNK];
        if (found >= 0)
            y[i * categories->keys.count + found] = 1;
        else if (!((const encoder_parameters *)call->parameters)->zeros)
            return op_fail(call, "element %" PRId64 " is none of the categories", i);
    }
    return SARD_OK;
}

const op_definition op_one_hot_encoder = {
    .name = "OneHotEncoder",
    ML_UNARY_FIELDS,
    .input_types = {TYPES_FEATURE | TYPE(STRING)},
    .output_types = {TYPE(FLOAT32)},
    .rows = ROWS_EACH_ELEMENT,
    .attributes = one_hot_attributes,
    .setup = one_hot_setup,
    .infer = one_hot_infer,
    .compute = one_hot_compute,
};
