#include "ops/image/roi_align.h"

#include "base/walk.h"
#include "ops/core/builder.h"
#include "ops/image/sampling.h"

enum {
    BIN_AVERAGE,
    BIN_MAX
};
enum {
    HALF_PIXEL,
    OUTPUT_HALF_PIXEL
};

typedef struct roi_align_parameters {
    int mode, coordinate_transformation_mode;
    int64_t output_height, output_width, sampling_ratio;
    float spatial_scale;
} roi_align_parameters;

static const attribute_rule roi_align_attributes[] = {
    RULE(roi_align_parameters, mode, STRING, .choices = "avg|max"),
    RULE(roi_align_parameters, coordinate_transformation_mode, STRING,
         .choices = "half_pixel|output_half_pixel"),
    RULE(roi_align_parameters, output_height, INT, .integer = 1),
    RULE(roi_align_parameters, output_width, INT, .integer = 1),
    RULE(roi_align_parameters, sampling_ratio, INT),
    RULE(roi_align_parameters, spatial_scale, FLOAT, .real = 1),
    {0},
};

static sard_status roi_align_upgrade(builder *b, node *n) {
    attribute old = SET_TEXT("coordinate_transformation_mode", "output_half_pixel");
    if (n->opset < 16 && !node_attribute(n, old.name) && !node_set_attribute(n, old))
        return fail_memory(b->error);
    return SARD_OK;
}

static sard_status roi_align_infer(const op_call *call) {
    const roi_align_parameters *parameters = call->parameters;
    if (parameters->output_height < 1 || parameters->output_width < 1)
        return op_fail(call, "output_height and output_width must be positive");
    if (parameters->sampling_ratio < 0 || parameters->sampling_ratio > 65536)
        return op_fail(call, "sampling_ratio is %" PRId64 ", but must be from 0 to 65536",
                       parameters->sampling_ratio);
    TRY(op_expect_rank(call, 0, 4, 4));
    TRY(op_expect_rank(call, 2, 1, 1));
    dim count = call->inputs[2]->shape[0];
    TRY(op_expect_shape(call, 1, 2, (dim[]){count, 4}));
    tensor_set_shape(call->outputs[0], 4,
                     (dim[]){count, call->inputs[0]->shape[1], parameters->output_height,
                             parameters->output_width});
    return SARD_OK;
}

/* One bin's samples along one axis. Only those from `first` up to `end` can touch the image. */
typedef struct bin_axis {
    double start, step;
    int64_t size, count, first, end;
} bin_axis;

/* `axis` is 0 for height and 1 for width. */
static bin_axis measure_bin(const op_call *call, int64_t roi, int axis, int64_t bin) {
    const roi_align_parameters *parameters = call->parameters;
    const tensor *rois = call->inputs[1];
    double edges[2], shift = parameters->coordinate_transformation_mode == HALF_PIXEL ? 0.5 : 0;
    for (int i = 0; i < 2; i++)
        edges[i] = real_at(rois, roi * 4 + 2 * i + 1 - axis) * parameters->spatial_scale - shift;
    double extent = shift == 0 ? fmax(edges[1] - edges[0], 1) : edges[1] - edges[0];
    double width = extent / (double)call->outputs[0]->shape[2 + axis];
    bin_axis result = {.size = call->inputs[0]->shape[2 + axis],
                       .count = parameters->sampling_ratio};
    if (result.count == 0)
        result.count = clamp_real(ceil((double)(float)width), 0, INT64_MAX);
    result.step = width / (double)max_i64(result.count, 1);
    result.start = edges[0] + (double)bin * width + result.step / 2;
    result.end = result.count;
    if (result.step > 0) {
        result.first = clamp_real((-1 - result.start) / result.step - 1, 0, result.count);
        result.end =
            clamp_real(((double)result.size - result.start) / result.step + 2, 0, result.count);
    }
    return result;
}

/* The two pixels around a sample, and their weights. False if it lies outside the image. */
static bool locate(const bin_axis *axis, int64_t sample, int64_t *pixels, double *weights) {
    double at = axis->start + (double)sample * axis->step;
    if (!(at >= -1 && at <= (double)axis->size) || axis->size == 0)
        return false;
    pixels[0] = clamp_real(at, 0, axis->size - 1);
    pixels[1] = min_i64(pixels[0] + 1, axis->size - 1);
    weights[1] = at > 0 && pixels[1] > pixels[0] ? at - (double)pixels[0] : 0;
    weights[0] = 1 - weights[1];
    return true;
}

int64_t roi_align_weigh(const op_call *call, int64_t roi, int axis, int64_t bin, int64_t *pixels,
                        double *weights) {
    bin_axis samples = measure_bin(call, roi, axis, bin);
    int64_t count = 0, near[2];
    double shares[2];
    for (int64_t sample = samples.first; sample < samples.end; sample++) {
        if (!locate(&samples, sample, near, shares))
            continue;
        for (int i = 0; i < 2; i++) {
            int64_t place = count - 1;
            while (place >= 0 && pixels[place] != near[i])
                place--;
            if (place < 0) {
                place = count++;
                pixels[place] = near[i];
                weights[place] = 0;
            }
            weights[place] += shares[i] / (double)samples.count;
        }
    }
    return count;
}

/* The maximum is over the weighted corners of each sample, as in ONNX's own cases. */
static bool add_sample(const op_call *call, const bin_axis *axes, const int64_t *sample,
                       int64_t plane, int64_t channels, double *results) {
    bool takes_max = ((const roi_align_parameters *)call->parameters)->mode == BIN_MAX;
    int64_t pixels[2][2], plane_size = axes[0].size * axes[1].size;
    double weights[2][2];
    if (!locate(&axes[0], sample[0], pixels[0], weights[0]) ||
        !locate(&axes[1], sample[1], pixels[1], weights[1]))
        return false;
    for (int corner = 0; corner < 4; corner++) {
        int64_t at =
            plane * plane_size + pixels[0][corner / 2] * axes[1].size + pixels[1][corner % 2];
        double weight = weights[0][corner / 2] * weights[1][corner % 2];
        for (int64_t c = 0; c < channels; c++) {
            double term = weight * real_at(call->inputs[0], at + c * plane_size);
            if (!takes_max)
                results[c] += term;
            else if (term > results[c] || isnan(term))
                results[c] = term;
        }
    }
    return true;
}

static void align_bin(const void *arguments, int64_t index, int worker) {
    const op_call *call = arguments;
    const tensor *y = call->outputs[0];
    bool takes_max = ((const roi_align_parameters *)call->parameters)->mode == BIN_MAX;
    int64_t shape[] = {y->shape[0], divide_up(y->shape[1], CHANNEL_BLOCK), y->shape[2],
                       y->shape[3]};
    int64_t place[4], sample[2];
    index_split(4, shape, index, place);
    int64_t roi = place[0], channel = place[1] * CHANNEL_BLOCK;
    int64_t channels = min_i64(CHANNEL_BLOCK, y->shape[1] - channel);
    int64_t plane = ((const int64_t *)call->inputs[2]->data)[roi] * y->shape[1] + channel;
    bin_axis axes[] = {measure_bin(call, roi, 0, place[2]), measure_bin(call, roi, 1, place[3])};
    double results[CHANNEL_BLOCK], inside = 0,
                                   total = (double)axes[0].count * (double)axes[1].count;
    for (int64_t c = 0; c < channels; c++)
        results[c] = takes_max ? -INFINITY : 0;
    for (sample[0] = axes[0].first; sample[0] < axes[0].end; sample[0]++) {
        if (axes[1].count > 64 && task_should_stop(call->runtime->pool, worker))
            return;
        for (sample[1] = axes[1].first; sample[1] < axes[1].end; sample[1]++)
            inside += add_sample(call, axes, sample, plane, channels, results);
    }
    for (int64_t c = 0; c < channels; c++) {
        /* A sample outside the image counts as 0. */
        if (takes_max && results[c] < 0 && inside < fmax(total, 1))
            results[c] = 0;
        int64_t row = (roi * y->shape[1] + channel + c) * y->shape[2] + place[2];
        set_real(y, row * y->shape[3] + place[3],
                 takes_max ? results[c] : results[c] / fmax(total, 1));
    }
}

sard_status roi_align_check_indices(const op_call *call) {
    const tensor *y = call->outputs[0], *indices = call->inputs[2];
    int64_t batch = call->inputs[0]->shape[0];
    for (int64_t roi = 0; roi < y->shape[0]; roi++) {
        int64_t index = element_int64(indices->type, indices->data, roi);
        if (index < 0 || index >= batch)
            return op_fail(call, "batch_indices holds %" PRId64 ", but the batch size is %" PRId64,
                           index, batch);
    }
    return SARD_OK;
}

static sard_status roi_align_compute(const op_call *call) {
    const tensor *y = call->outputs[0];
    TRY(roi_align_check_indices(call));
    parallel_for(call->runtime->pool,
                 y->shape[0] * divide_up(y->shape[1], CHANNEL_BLOCK) * tensor_span(y, 2, 4),
                 align_bin, call);
    return SARD_OK;
}

const op_definition op_roi_align = {
    .name = "RoiAlign",
    .since = 10,
    .inputs = {3, 3},
    .outputs = {1, 1},
    .input_types = {TYPES_FLOAT, LIKE(0), TYPE(INT64)},
    .attributes = roi_align_attributes,
    .upgrade = roi_align_upgrade,
    .infer = roi_align_infer,
    .work = op_work_unbounded,
    .compute = roi_align_compute,
};
