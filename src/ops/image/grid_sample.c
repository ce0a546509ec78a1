#include "ops/image/grid_sample.h"

#include "base/walk.h"
#include "ops/core/compose.h"
#include "ops/image/sampling.h"

#include <string.h>

enum {
    OUTSIDE_ZEROS,
    OUTSIDE_BORDER,
    OUTSIDE_REFLECTION
};

typedef struct grid_sample_parameters {
    int mode, padding_mode;
    int64_t align_corners;
} grid_sample_parameters;

static const attribute_rule grid_sample_attributes[] = {
    RULE(grid_sample_parameters, mode, STRING, .choices = "linear|nearest|cubic"),
    RULE(grid_sample_parameters, padding_mode, STRING, .choices = "zeros|border|reflection"),
    RULE(grid_sample_parameters, align_corners, INT),
    {0},
};

/* Before opset 20, the modes are "bilinear" and "bicubic". */
static sard_status grid_sample_upgrade(builder *b, node *n) {
    (void)b;
    attribute *mode = node_attribute(n, "mode");
    if (mode && mode->kind == ATTRIBUTE_STRING && strcmp(mode->string.data, "bilinear") == 0)
        *mode = (attribute)SET_TEXT("mode", "linear");
    if (mode && mode->kind == ATTRIBUTE_STRING && strcmp(mode->string.data, "bicubic") == 0)
        *mode = (attribute)SET_TEXT("mode", "cubic");
    return SARD_OK;
}

static sard_status grid_sample_infer(const op_call *call) {
    const tensor *x = call->inputs[0], *grid = call->inputs[1];
    tensor *y = call->outputs[0];
    if (type_in(x->type, TYPE(STRING) | TYPES_COMPLEX) &&
        ((const grid_sample_parameters *)call->parameters)->mode != SAMPLE_NEAREST)
        return op_fail(call, "the mode must be nearest for %s", sard_type_name(x->type));
    TRY(op_expect_rank(call, 0, 3, MAX_RANK));
    TRY(op_expect_rank(call, 1, x->rank, x->rank));
    tensor wanted = *grid;
    wanted.shape[0] = x->shape[0];
    wanted.shape[x->rank - 1] = x->rank - 2;
    TRY(op_expect_shape(call, 1, x->rank, wanted.shape));
    tensor_set_shape(y, x->rank, x->shape);
    for (int axis = 2; axis < x->rank; axis++)
        y->shape[axis] = grid->shape[axis - 1];
    return SARD_OK;
}

/* The input position that stands for `index`; -1 for a zero. */
static int64_t source_index(const grid_sample_parameters *parameters, int64_t index, int64_t size) {
    if (index >= 0 && index < size)
        return index;
    if (parameters->padding_mode == OUTSIDE_ZEROS || size == 0)
        return -1;
    if (parameters->padding_mode == OUTSIDE_BORDER || size == 1)
        return clamp_i64(index, 0, size - 1);
    int64_t period = parameters->align_corners ? 2 * size - 2 : 2 * size;
    index = (index % period + period) % period;
    return index < size ? index : period - index - !parameters->align_corners;
}

/* Along each spatial axis, the input positions that one output reads. */
typedef struct footprint {
    bool is_empty, is_nan;
    int64_t counts[MAX_RANK], offsets[MAX_RANK][4];
    double weights[MAX_RANK][4];
} footprint;

/* The position in pixels that a number of the grid stands for. */
static double position_of(const grid_sample_parameters *parameters, double number, int64_t size) {
    return parameters->align_corners ? (number + 1) / 2 * (double)(size - 1)
                                     : ((number + 1) * (double)size - 1) / 2;
}

static void find_footprint(const op_call *call, int64_t point, footprint *result) {
    const grid_sample_parameters *parameters = call->parameters;
    const tensor *x = call->inputs[0], *grid = call->inputs[1];
    int rank = x->rank - 2;
    int taps = parameters->mode == SAMPLE_NEAREST ? 1 : parameters->mode == SAMPLE_LINEAR ? 2 : 4;
    result->is_empty = result->is_nan = false;
    for (int axis = 0; axis < rank; axis++) {
        int64_t size = x->shape[2 + axis], count = 0;
        double at = position_of(parameters, real_at(grid, point * rank + rank - 1 - axis), size);
        result->is_nan |= isnan(at);
        at = grid->type == SARD_FLOAT64 ? at : (float)at;
        at = at > 0x1p52 ? 0x1p52 : at > -0x1p52 ? at : -0x1p52;
        int64_t first = taps == 1 ? (int64_t)nearbyint(at) : (int64_t)floor(at) - taps / 2 + 1;
        for (int i = 0; i < taps; i++) {
            int64_t index = source_index(parameters, first + i, size);
            double distance = (double)(first + i) - at;
            result->offsets[axis][count] = index * tensor_span(x, 3 + axis, x->rank);
            result->weights[axis][count] =
                taps == 4 ? cubic_weight(distance, -0.75) : 1 - fabs(distance);
            count += index >= 0;
        }
        result->counts[axis] = count;
        result->is_empty |= count == 0;
    }
}

/* Does what grid_sample_weigh does in the usual case: a linear point between four pixels of an
 * image. Returns false for any other. */
static bool weigh_inner_point(const op_call *call, int64_t point, int64_t *pixels, float *weights) {
    const grid_sample_parameters *parameters = call->parameters;
    const tensor *x = call->inputs[0], *grid = call->inputs[1];
    if (x->rank != 4 || grid->type != SARD_FLOAT32 || parameters->mode != SAMPLE_LINEAR)
        return false;
    const float *numbers = (const float *)grid->data + 2 * point;
    int64_t height = x->shape[2], width = x->shape[3];
    double across = (float)position_of(parameters, numbers[0], width);
    double down = (float)position_of(parameters, numbers[1], height);
    if (!(across >= 0 && across < (double)(width - 1) && down >= 0 && down < (double)(height - 1)))
        return false;
    int64_t column = (int64_t)across, row = (int64_t)down;
    double right = across - (double)column, lower = down - (double)row;
    pixels[0] = row * width + column;
    pixels[1] = pixels[0] + width;
    pixels[2] = pixels[0] + 1;
    pixels[3] = pixels[1] + 1;
    weights[0] = (float)((1 - lower) * (1 - right));
    weights[1] = (float)(lower * (1 - right));
    weights[2] = (float)((1 - lower) * right);
    weights[3] = (float)(lower * right);
    return true;
}

int64_t grid_sample_weigh(const op_call *call, int64_t point, int64_t *pixels, float *weights) {
    if (weigh_inner_point(call, point, pixels, weights))
        return 4;
    footprint under;
    find_footprint(call, point, &under);
    int64_t count = 1;
    pixels[0] = 0;
    weights[0] = 1;
    /* Each axis multiplies the list, in place and so from its end. */
    for (int axis = 0; axis < call->inputs[0]->rank - 2; count *= under.counts[axis++]) {
        for (int64_t tap = under.counts[axis] - 1; tap >= 0; tap--) {
            for (int64_t i = 0; i < count; i++) {
                pixels[tap * count + i] = pixels[i] + under.offsets[axis][tap];
                weights[tap * count + i] = (float)(weights[i] * under.weights[axis][tap]);
            }
        }
    }
    return under.is_nan ? -1 : count;
}

/* copy_nearest and blend each sample `count` channels, from element `from` of the input to element
 * `to` of the output. */
static void copy_nearest(const op_call *call, const footprint *under, int64_t from, int64_t to,
                         int64_t count) {
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    static const double zeros[2];
    static const sard_string empty = {"", 0};
    size_t size = type_size(x->type);
    const void *source = x->type == SARD_STRING ? (const void *)&empty : zeros;
    for (int axis = 0; axis < x->rank - 2; axis++)
        from += under->offsets[axis][0];
    if (!under->is_empty)
        source = (const char *)x->data + (size_t)from * size;
    copy_strided((char *)y->data + (size_t)to * size, tensor_span(y, 2, y->rank), source,
                 under->is_empty ? 0 : tensor_span(x, 2, x->rank), count, size);
}

static void blend(const op_call *call, const footprint *under, int64_t from, int64_t to,
                  int64_t count) {
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    int rank = x->rank - 2;
    int64_t from_step = tensor_span(x, 2, x->rank), to_step = tensor_span(y, 2, y->rank);
    int64_t tap[MAX_RANK] = {0};
    double sums[CHANNEL_BLOCK] = {0};
    for (bool more = !under->is_empty; more; more = index_next(rank, under->counts, tap)) {
        int64_t at = from;
        double weight = 1;
        for (int axis = 0; axis < rank; axis++) {
            at += under->offsets[axis][tap[axis]];
            weight *= under->weights[axis][tap[axis]];
        }
        for (int64_t c = 0; c < count; c++)
            sums[c] += weight * real_at(x, at + c * from_step);
    }
    for (int64_t c = 0; c < count; c++)
        set_real(y, to + c * to_step, under->is_nan ? NAN : sums[c]);
}

static void sample_points(const void *arguments, int64_t begin, int64_t end, int worker) {
    const op_call *call = arguments;
    const tensor *x = call->inputs[0], *y = call->outputs[0];
    bool is_nearest = ((const grid_sample_parameters *)call->parameters)->mode == SAMPLE_NEAREST;
    int64_t channels = x->shape[1], points = tensor_span(y, 2, y->rank);
    for (int64_t point = begin; point < end; point++) {
        footprint under;
        find_footprint(call, point, &under);
        for (int64_t channel = 0; channel < channels; channel += CHANNEL_BLOCK) {
            if (x->rank > 5 && task_should_stop(call->runtime->pool, worker))
                return;
            int64_t plane = point / points * channels + channel;
            (is_nearest ? copy_nearest : blend)(call, &under, plane * tensor_span(x, 2, x->rank),
                                                plane * points + point % points,
                                                min_i64(CHANNEL_BLOCK, channels - channel));
        }
    }
}

static double grid_sample_work(const op_call *call) {
    /* Up to four pixels along each spatial axis. */
    return (double)tensor_count(call->outputs[0]) * pow(4, call->inputs[0]->rank - 2);
}

static sard_status grid_sample_compute(const op_call *call) {
    const tensor *y = call->outputs[0];
    parallel_ranges(call->runtime->pool, tensor_count(y) / y->shape[1],
                    (65536 >> y->rank) / y->shape[1], sample_points, call);
    return SARD_OK;
}

const op_definition op_grid_sample = {
    .name = "GridSample",
    .since = 16,
    .inputs = {2, 2},
    .outputs = {1, 1},
    .input_types = {TYPES_NUMERIC | TYPES_COMPLEX | TYPE(BOOL) | TYPE(STRING), TYPES_FLOAT},
    .rows = ROWS_SAMPLES_OF_EACH,
    .attributes = grid_sample_attributes,
    .upgrade = grid_sample_upgrade,
    .infer = grid_sample_infer,
    .work = grid_sample_work,
    .compute = grid_sample_compute,
};

const op_definition op_microsoft_grid_sample = {
    MICROSOFT_ALIAS("GridSample", op_grid_sample, 2, 2),
    .upgrade = grid_sample_upgrade,
};
