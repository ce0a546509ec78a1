/* The operators that make or take maps. A map is a tensor of keys and a tensor of values. */
#include "base/text.h"
#include "ops/ml/scores.h"

#include <stdlib.h>
#include <string.h>

typedef struct zip_map_parameters {
    int_list classlabels_int64s;
    string_list classlabels_strings;
    column labels;
} zip_map_parameters;

static const attribute_rule zip_map_attributes[] = {
    RULE(zip_map_parameters, classlabels_int64s, INTS),
    RULE(zip_map_parameters, classlabels_strings, STRINGS),
    {0},
};

static sard_status zip_map_setup(const node *n, void *parameters, arena *memory,
                                 sard_error *error) {
    (void)n, (void)memory;
    zip_map_parameters *zip = parameters;
    return labels_choose(&zip->labels, zip->classlabels_int64s, zip->classlabels_strings, error);
}

static sard_status zip_map_infer(const op_call *call) {
    const tensor *x = call->inputs[0];
    int64_t count = ((const zip_map_parameters *)call->parameters)->labels.count;
    call->outputs[0]->kind = SARD_KIND_SEQUENCE;
    TRY(op_expect_rank(call, 0, 1, 2));
    if (x->rank > 0 && dim_differs(x->shape[x->rank - 1], count))
        return op_fail(call, "the input has shape %s, but there are %" PRId64 " labels",
                       SHAPE_OF(x), count);
    return SARD_OK;
}

/* All the maps share one tensor of keys, and one buffer, `pairs`, for their two items. */
static sard_status zip_rows(const op_call *call, tensor *keys, tensor *pairs) {
    column labels = ((const zip_map_parameters *)call->parameters)->labels;
    const tensor *x = call->inputs[0];
    allocator *account = call->runtime->account;
    size_t rows = (size_t)tensor_span(x, 0, x->rank - 1);
    tensor row = {.type = labels.type,
                  .rank = 1,
                  .data = (void *)labels.data,
                  .shape = {labels.count},
                  .strides = {1}};
    TRY(tensor_clone(keys, &row, account, call->error));
    TRY(tensor_allocate_items(pairs, SARD_KIND_MAP, 2 * rows, account, call->error));
    TRY(tensor_allocate_items(call->outputs[0], SARD_KIND_SEQUENCE, rows, account, call->error));
    row.type = pairs->type = SARD_FLOAT32;
    row.buffer = x->buffer;
    pairs->shape[0] = 2;
    for (size_t i = 0; i < rows; i++) {
        tensor *map = &tensor_items(call->outputs[0])[i];
        *map = tensor_share(pairs);
        map->data = tensor_items(pairs) + 2 * i;
        row.data = (float *)x->data + i * (size_t)labels.count;
        tensor_items(map)[0] = tensor_share(keys);
        tensor_items(map)[1] = tensor_share(&row);
    }
    return SARD_OK;
}

static sard_status zip_map_compute(const op_call *call) {
    tensor keys = {0}, pairs = {0};
    sard_status status = zip_rows(call, &keys, &pairs);
    tensor_release(&keys);
    tensor_release(&pairs);
    return status;
}

const op_definition op_zip_map = {
    .name = "ZipMap",
    ML_UNARY_FIELDS,
    .input_types = {TYPE(FLOAT32)},
    .output_types = {TYPE(FLOAT32)},
    .flags = OP_DYNAMIC | OP_ANY_RANK,
    .rows = ROWS_SAMPLES,
    .attributes = zip_map_attributes,
    .setup = zip_map_setup,
    .infer = zip_map_infer,
    .compute = zip_map_compute,
};

static sard_status allocate_zeros(const op_call *call) {
    const tensor *y = call->outputs[0];
    TRY(op_allocate(call, 0));
    memset(y->data, 0, tensor_bytes(y));
    for (int64_t i = 0; y->type == SARD_STRING && i < y->shape[1]; i++)
        ((sard_string *)y->data)[i].data = "";
    return SARD_OK;
}

typedef struct dict_parameters {
    int_list int64_vocabulary;
    string_list string_vocabulary;
    lookup vocabulary;
} dict_parameters;

static const attribute_rule dict_attributes[] = {
    RULE(dict_parameters, int64_vocabulary, INTS),
    RULE(dict_parameters, string_vocabulary, STRINGS),
    {0},
};

static sard_status dict_setup(const node *n, void *parameters, arena *memory, sard_error *error) {
    (void)n;
    dict_parameters *given = parameters;
    return lookup_build(&given->vocabulary,
                        column_or(column_of_ints(given->int64_vocabulary),
                                  column_of_strings(given->string_vocabulary)),
                        memory, error);
}

static sard_status dict_infer(const op_call *call) {
    int64_t count = ((const dict_parameters *)call->parameters)->vocabulary.keys.count;
    sard_type type = call->inputs[0]->type;
    if (type != SARD_TYPE_UNKNOWN && !type_in(type, TYPES_NUMERIC | TYPE(STRING)))
        return op_fail(call, "the map's values are %s", sard_type_name(type));
    tensor_set_shape(call->outputs[0], 2, (const dim[]){1, count});
    return SARD_OK;
}

static sard_status dict_compute(const op_call *call) {
    const lookup *vocabulary = &((const dict_parameters *)call->parameters)->vocabulary;
    const tensor *keys = tensor_items(call->inputs[0]), *values = keys + 1;
    if (keys->shape[0] > 0)
        TRY(lookup_expect(call, vocabulary, keys));
    TRY(allocate_zeros(call));
    for (int64_t i = 0; i < keys->shape[0]; i++) {
        int64_t found = lookup_find(vocabulary, keys, i);
        if (found >= 0)
            column_copy(column_of_tensor(values), i, call->outputs[0], found);
    }
    return SARD_OK;
}

const op_definition op_dict_vectorizer = {
    .name = "DictVectorizer",
    ML_UNARY_FIELDS,
    .input_types = {KIND_MAP},
    .flags = OP_DYNAMIC | OP_ANY_RANK,
    .attributes = dict_attributes,
    .setup = dict_setup,
    .infer = dict_infer,
    .compute = dict_compute,
};

typedef struct cast_map_parameters {
    int cast_to, map_form;
    int64_t max_map;
} cast_map_parameters;

static const attribute_rule cast_map_attributes[] = {
    RULE(cast_map_parameters, cast_to, STRING, .choices = "TO_FLOAT|TO_STRING|TO_INT64"),
    RULE(cast_map_parameters, map_form, STRING, .choices = "DENSE|SPARSE"),
    RULE(cast_map_parameters, max_map, INT, .integer = 1),
    {0},
};

static sard_status cast_map_infer(const op_call *call) {
    static const sard_type types[] = {SARD_FLOAT32, SARD_STRING, SARD_INT64};
    const cast_map_parameters *cast = call->parameters;
    if (cast->map_form && cast->max_map < 1)
        return op_fail(call, "max_map is %" PRId64 ", but must be positive", cast->max_map);
    call->outputs[0]->type = types[cast->cast_to];
    tensor_set_shape(call->outputs[0], 2,
                     (const dim[]){1, cast->map_form ? cast->max_map : dim_fresh(call->dims)});
    return SARD_OK;
}

static sard_status parse_value(const op_call *call, sard_string given, int64_t place) {
    const tensor *y = call->outputs[0];
    char *terminated = arena_text(&call->runtime->scratch, given.data, given.length), *end;
    if (!terminated)
        return fail_memory(call->error);
    if (y->type == SARD_INT64)
        ((int64_t *)y->data)[place] = strtoll(terminated, &end, 10);
    else
        ((float *)y->data)[place] = (float)number_parse(terminated, &end);
    return end == terminated ? op_fail(call, "'%.40s' is not a number", terminated) : SARD_OK;
}

static sard_status cast_value(const op_call *call, const tensor *values, int64_t i, int64_t place) {
    const tensor *y = call->outputs[0];
    if (values->type == y->type) {
        column_copy(column_of_tensor(values), i, y, place);
        return SARD_OK;
    }
    if (values->type == SARD_STRING)
        return parse_value(call, ((const sard_string *)values->data)[i], place);
    double number = ((const float *)values->data)[i];
    if (y->type == SARD_INT64) {
        elements_write_float64(y->type, y->data, place, 1, &number);
        return SARD_OK;
    }
    char digits[64];
    size_t length = (size_t)number_format(digits, sizeof digits, "%f", number);
    const char *kept = arena_text(&call->runtime->strings, digits, length);
    ((sard_string *)y->data)[place] = (sard_string){kept, length};
    return kept ? SARD_OK : fail_memory(call->error);
}

/* Compares (key, index) pairs. */
static int compare_keys(const void *left, const void *right) {
    const int64_t *a = left, *b = right;
    int field = a[0] == b[0];
    return (a[field] > b[field]) - (a[field] < b[field]);
}

static sard_status cast_map_compute(const op_call *call) {
    bool is_sparse = ((const cast_map_parameters *)call->parameters)->map_form;
    const tensor *keys = tensor_items(call->inputs[0]), *values = keys + 1;
    tensor *y = call->outputs[0];
    int64_t count = keys->shape[0];
    if (keys->type != SARD_INT64 || !type_in(values->type, TYPE(FLOAT32) | TYPE(STRING)))
        return op_fail(call, "the map must be from int64 to float32 or string");
    if (!is_sparse)
        y->shape[1] = count;
    TRY(allocate_zeros(call));
    for (int64_t i = 0; y->type == SARD_STRING && i < y->shape[1]; i++)
        ((sard_string *)y->data)[i] = (sard_string){"0.f", 3};
    int64_t(*order)[2] = op_scratch(call, count, sizeof *order);
    if (!order)
        return fail_memory(call->error);
    for (int64_t i = 0; i < count; i++) {
        order[i][0] = ((const int64_t *)keys->data)[i];
        order[i][1] = i;
    }
    qsort(order, (size_t)count, sizeof *order, compare_keys);
    for (int64_t i = 0; i < count; i++) {
        int64_t place = is_sparse ? order[i][0] : i;
        if (place < 0)
            return op_fail(call, "the key %" PRId64 " is negative", place);
        if (place < y->shape[1])
            TRY(cast_value(call, values, order[i][1], place));
    }
    return SARD_OK;
}

const op_definition op_cast_map = {
    .name = "CastMap",
    ML_UNARY_FIELDS,
    .input_types = {KIND_MAP},
    .output_types = {TYPES_LABEL | TYPE(FLOAT32)},
    .flags = OP_DYNAMIC | OP_ANY_RANK,
    .attributes = cast_map_attributes,
    .infer = cast_map_infer,
    .compute = cast_map_compute,
};
