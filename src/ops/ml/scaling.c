/* The operators that change each feature's number and keep the shape. */
#include "ops/elementwise/blocks.h"
#include "ops/ml/scores.h"

#include <math.h>

static int64_t last_size(const tensor *x) {
    return x->rank ? x->shape[x->rank - 1] : 1;
}

typedef struct scaler_parameters {
    float_list offset, scale;
} scaler_parameters;

static const attribute_rule scaler_attributes[] = {
    RULE(scaler_parameters, offset, FLOATS),
    RULE(scaler_parameters, scale, FLOATS),
    {0},
};

static sard_status scaler_infer(const op_call *call) {
    const scaler_parameters *scaler = call->parameters;
    dim width = last_size(call->inputs[0]);
    for (int i = 0; i < 2; i++) {
        int64_t count = i ? scaler->scale.count : scaler->offset.count;
        if (count > 1 && dim_differs(count, width))
            return op_fail(call, "the input has shape %s, but %s has %" PRId64 " items",
                           SHAPE_OF(call->inputs[0]), i ? "scale" : "offset", count);
    }
    return op_infer_same(call);
}

static float item_for(float_list list, int64_t feature, float otherwise) {
    return list.count ? list.items[list.count > 1 ? feature : 0] : otherwise;
}

static void scale_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const scaler_parameters *scaler = call->parameters;
    const tensor *x = call->inputs[0];
    int64_t width = last_size(x);
    bool is_whole = scaler->offset.count == width && scaler->scale.count == width;
    for (int64_t row = begin; row < end; row++) {
        float *y = (float *)call->outputs[0]->data + row * width;
        int64_t i = 0;
        for (; x->type == SARD_FLOAT32 && is_whole && i + 4 <= width; i += 4)
            *(float_quad *)(y + i) =
                (*(const float_quad *)((const float *)x->data + row * width + i) -
                 *(const float_quad *)(scaler->offset.items + i)) *
                *(const float_quad *)(scaler->scale.items + i);
        for (; i < width; i++) {
            float offset = item_for(scaler->offset, i, 0), scale = item_for(scaler->scale, i, 1);
            int64_t at = row * width + i;
            if (x->type == SARD_FLOAT32)
                y[i] = (((const float *)x->data)[at] - offset) * scale;
            else if (x->type == SARD_FLOAT64)
                y[i] = (float)((((const double *)x->data)[at] - offset) * scale);
            else
                y[i] = ((float)element_int64(x->type, x->data, at) - offset) * scale;
        }
    }
}

static sard_status scaler_compute(const op_call *call) {
    int64_t width = last_size(call->inputs[0]);
    parallel_ranges(call->runtime->pool, tensor_count(call->inputs[0]) / width,
                    divide_up(1 << 15, width), scale_rows, call);
    return SARD_OK;
}

const op_definition op_scaler = {
    .name = "Scaler",
    ML_UNARY_FIELDS,
    .input_types = {TYPES_FEATURE},
    .output_types = {TYPE(FLOAT32)},
    .rows = ROWS_SAMPLES,
    .attributes = scaler_attributes,
    .infer = scaler_infer,
    .compute = scaler_compute,
};

enum {
    NORM_MAX,
    NORM_L1,
    NORM_L2
};

typedef struct normalizer_parameters {
    int norm;
} normalizer_parameters;

static const attribute_rule normalizer_attributes[] = {
    RULE(normalizer_parameters, norm, STRING, .choices = "MAX|L1|L2"),
    {0},
};

static sard_status normalizer_infer(const op_call *call) {
    TRY(op_expect_rank(call, 0, 1, 2));
    return op_infer_same(call);
}

static float norm_of(const float *x, int64_t width, int norm) {
    double total = norm == NORM_MAX ? -INFINITY : 0;
    if (norm == NORM_L2) {
        rows_dot(x, x, 1, width, &total);
        return (float)sqrt(total);
    }
    for (int64_t i = 0; i < width; i++)
        total = norm == NORM_L1 ? total + fabsf(x[i]) : x[i] > total ? x[i] : total;
    return (float)total;
}

typedef struct normalizing {
    const float *x;
    float *y;
    int64_t width;
    int norm;
} normalizing;

static void normalize_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const normalizing *job = arguments;
    for (int64_t row = begin; row < end; row++) {
        const float *x = job->x + row * job->width;
        float *y = job->y + row * job->width, divisor = norm_of(x, job->width, job->norm);
        if (divisor == 0)
            divisor = 1;
        int64_t i = 0;
        for (; i + 4 <= job->width; i += 4)
            *(float_quad *)(y + i) = *(const float_quad *)(x + i) / divisor;
        for (; i < job->width; i++)
            y[i] = x[i] / divisor;
    }
}

static sard_status normalizer_compute(const op_call *call) {
    normalizing job = {.x = features_as(call, SARD_FLOAT32),
                       .y = call->outputs[0]->data,
                       .width = last_size(call->inputs[0]),
                       .norm = ((const normalizer_parameters *)call->parameters)->norm};
    if (!job.x)
        return fail_memory(call->error);
    parallel_ranges(call->runtime->pool, tensor_count(call->inputs[0]) / job.width,
                    divide_up(1 << 15, job.width), normalize_rows, &job);
    return SARD_OK;
}

const op_definition op_normalizer = {
    .name = "Normalizer",
    ML_UNARY_FIELDS,
    .input_types = {TYPES_FEATURE},
    .output_types = {TYPE(FLOAT32)},
    .rows = ROWS_SAMPLES,
    .attributes = normalizer_attributes,
    .infer = normalizer_infer,
    .compute = normalizer_compute,
};

typedef struct binarizer_parameters {
    float threshold;
} binarizer_parameters;

static const attribute_rule binarizer_attributes[] = {
    RULE(binarizer_parameters, threshold, FLOAT),
    {0},
};

static sard_status binarizer_compute(const op_call *call) {
    double threshold = ((const binarizer_parameters *)call->parameters)->threshold;
    const tensor *x = call->inputs[0];
    double numbers[256];
    for (int64_t first = 0, total = tensor_count(x); first < total; first += COUNT_OF(numbers)) {
        int64_t count = min_i64(COUNT_OF(numbers), total - first);
        elements_read_float64(x->type, x->data, first, count, numbers);
        for (int64_t i = 0; i < count; i++)
            numbers[i] = numbers[i] > threshold;
        elements_write_float64(x->type, call->outputs[0]->data, first, count, numbers);
    }
    return SARD_OK;
}

const op_definition op_binarizer = {
    .name = "Binarizer",
    ML_UNARY_FIELDS,
    .input_types = {TYPES_FEATURE},
    .rows = ROWS_EACH_ELEMENT,
    .attributes = binarizer_attributes,
    .infer = op_infer_same,
    .compute = binarizer_compute,
};

typedef struct imputer_parameters {
    float_list imputed_value_floats;
    int_list imputed_value_int64s;
    float replaced_value_float;
    int64_t replaced_value_int64;
} imputer_parameters;

static const attribute_rule imputer_attributes[] = {
    RULE(imputer_parameters, imputed_value_floats, FLOATS),
    RULE(imputer_parameters, imputed_value_int64s, INTS),
    RULE(imputer_parameters, replaced_value_float, FLOAT),
    RULE(imputer_parameters, replaced_value_int64, INT),
    {0},
};

static sard_status imputer_infer(const op_call *call) {
    const imputer_parameters *imputer = call->parameters;
    const tensor *x = call->inputs[0];
    bool is_float = type_is_float(x->type);
    int64_t count =
        is_float ? imputer->imputed_value_floats.count : imputer->imputed_value_int64s.count;
    if (count == 0 || (count > 1 && dim_differs(count, last_size(x))))
        return op_fail(call, "the input has shape %s, but imputed_value_%s has %" PRId64 " items",
                       SHAPE_OF(x), is_float ? "floats" : "int64s", count);
    return op_infer_same(call);
}

/* Imputes the elements from `first` on that take `count` consecutive fills, or all one fill. */
static void impute_run(const op_call *call, int64_t first, int64_t count, int64_t fill) {
    const imputer_parameters *imputer = call->parameters;
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    lanes run;
    if (type_is_float(x->type)) {
        float_list fills = imputer->imputed_value_floats;
        double replaced = imputer->replaced_value_float;
        bool replaces_nan = isnan(replaced);
        elements_read_float64(x->type, x->data, first, count, run.real);
        for (int64_t i = 0; i < count; i++)
            if (replaces_nan ? isnan(run.real[i]) : run.real[i] == replaced)
                run.real[i] = fills.items[fills.count > 1 ? fill + i : 0];
        elements_write_float64(y->type, y->data, first, count, run.real);
        return;
    }
    int_list fills = imputer->imputed_value_int64s;
    int64_t replaced = imputer->replaced_value_int64, step = fills.count > 1;
    elements_read_int64(x->type, x->data, first, count, run.integer);
    for (int64_t i = 0; i < count; i++) {
        int64_t number = run.integer[i], other = fills.items[(fill + i) * step];
        run.integer[i] = number ^ ((number ^ other) & -(int64_t)(number == replaced));
    }
    elements_write_int64(y->type, y->data, first, count, run.integer);
}

/* The usual case, in a loop that the compiler vectorises. */
static void impute_row(const float *restrict x, float *restrict y, const float *restrict fills,
                       int64_t width, float replaced) {
    bool replaces_nan = isnan(replaced);
    for (int64_t i = 0; i < width; i++) {
        float number = x[i], fill = fills[i];
        y[i] = (number == replaced) | (replaces_nan & (isnan(number) != 0)) ? fill : number;
    }
}

static void impute_rows(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const op_call *call = arguments;
    const imputer_parameters *imputer = call->parameters;
    const tensor *x = call->inputs[0];
    int64_t width = last_size(x);
    for (int64_t first = begin * width; first < end * width; first += width) {
        if (x->type == SARD_FLOAT32 && imputer->imputed_value_floats.count == width)
            impute_row((float *)x->data + first, (float *)call->outputs[0]->data + first,
                       imputer->imputed_value_floats.items, width, imputer->replaced_value_float);
        else
            for (int64_t i = 0; i < width; i += BLOCK_LENGTH)
                impute_run(call, first + i, min_i64(BLOCK_LENGTH, width - i), i);
    }
}

static sard_status imputer_compute(const op_call *call) {
    int64_t width = last_size(call->inputs[0]);
    parallel_ranges(call->runtime->pool, tensor_count(call->inputs[0]) / width,
                    divide_up(1 << 15, width), impute_rows, call);
    return SARD_OK;
}

const op_definition op_imputer = {
    .name = "Imputer",
    ML_UNARY_FIELDS,
    .input_types = {TYPES_FEATURE},
    .rows = ROWS_SAMPLES,
    .attributes = imputer_attributes,
    .infer = imputer_infer,
    .compute = imputer_compute,
};
