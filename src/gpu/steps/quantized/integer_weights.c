/* Packs the weights of MatMulInteger and ConvInteger. See integer_weights. */
#include "gpu/steps/quantized/quantized.h"

#include "plan/device/constants.h"

bool gpu_measure_integer_weights(const node *n, const tensor *weights, const tensor *zero_points,
                                 pack_arguments *result) {
    bool convolves = n->op == &op_conv_integer;
    int64_t count = facts_count(weights), groups = convolves ? node_int(n, "group") : 1;
    if (count <= 0 || weights->rank < 2 + convolves || weights->rank > SPACE_RANK - convolves ||
        !type_in(weights->type, GPU_BYTES) || weights->shape[0] % groups != 0)
        return false;
    int64_t columns = weights->shape[convolves ? 0 : weights->rank - 1];
    int64_t channels = weights->shape[convolves ? 1 : weights->rank - 2];
    int64_t taps = convolves ? tensor_span(weights, 2, weights->rank) : 1, depth = taps * channels;
    int64_t zero_count = zero_points ? facts_count(zero_points) : 0;
    if (zero_points && (zero_points->type != weights->type ||
                        (zero_count != 1 && (zero_points->rank != 1 || zero_count != columns))))
        return false;
    bool is_depthwise = groups > 1 && columns == groups && channels == 1 && taps <= EXACT_DEPTH;
    int64_t padded = is_depthwise ? depth : round_up(depth, CHUNK_BYTES);
    if ((double)count / (double)depth * (double)(padded + 8) > GPU_MAX_ELEMENTS)
        return false;
    *result =
        (pack_arguments){.packed = {.columns = (int)(count / depth),
                                    .column_stride = is_depthwise ? 1 : (int)padded,
                                    .depth_stride = is_depthwise ? (int)columns : 1,
                                    .padded_depth = (int)padded,
                                    .sums_at = (int)round_up(count / depth * padded, CHUNK_BYTES)},
                         .type = gpu_type_of(weights),
                         .matrix_columns = (int)columns,
                         .taps = (int)taps,
                         .channels = (int)channels,
                         .column_stride = convolves ? (int)depth : 1,
                         .channel_stride = (int)(convolves ? taps : columns),
                         .zero_count = (int)zero_count};
    return true;
}

typedef struct packing_source {
    const pack_arguments *layout;
    const value *weights, *zero_points;
} packing_source;

static int signed_code(const packing_source *source, const value *v, int64_t index) {
    uint8_t bits = v ? ((const uint8_t *)v->facts.data)[index] : 0;
    return (source->layout->type == GPU_INT8 ? bits ^ 0x80 : bits) - 0x80;
}

static int zero_point_of(const packing_source *source, int64_t column) {
    return signed_code(source, source->zero_points, source->layout->zero_count > 1 ? column : 0);
}

static void pack(const void *given, void *block) {
    const packing_source *source = given;
    const pack_arguments *from = source->layout;
    const integer_weights *to = &from->packed;
    int32_t *sums = (int32_t *)((char *)block + to->sums_at);
    for (int64_t index = 0; index < to->columns; index++) {
        int64_t column = index % from->matrix_columns;
        int64_t start =
            (index - column) * from->taps * from->channels + column * from->column_stride;
        int64_t at = index * to->column_stride, sum = 0;
        for (int64_t tap = 0; tap < from->taps; tap++) {
            for (int64_t channel = 0; channel < from->channels; channel++, at += to->depth_stride) {
                int code = signed_code(source, source->weights,
                                       start + channel * from->channel_stride + tap);
                ((int8_t *)block)[at] = (int8_t)code;
                sum += code;
            }
        }
        sums[index] = (int32_t)sum;
        sums[to->columns + index] = zero_point_of(source, column);
    }
}

sard_status gpu_place_integer_weights(preparer *p, const node *n, const pack_arguments *packing,
                                      const tensor **result, bool *has_zero_points) {
    value *weights = n->inputs[1], *zero_points = node_input(n, 3);
    packing_source source = {.layout = packing, .weights = weights, .zero_points = zero_points};
    struct {
        pack_arguments layout;
        int64_t digest;
    } form = {.layout = *packing};
    _Static_assert(sizeof form == sizeof *packing + sizeof form.digest, "a form has no padding");
    TRY(preparer_digest(p, zero_points, &form.digest));
    *has_zero_points = false;
    for (int64_t column = 0; column < max_i64(packing->zero_count, 1); column++)
        *has_zero_points |= zero_point_of(&source, column) != 0;
    device_packing block = {.form = &form,
                            .form_size = sizeof form,
                            .size = gpu_integer_weights_size(&packing->packed),
                            .pack = pack,
                            .source = &source};
    TRY(preparer_place_packed(p, weights, &block, result));
    preparer_spend(p, weights);
    if (zero_points)
        preparer_spend(p, zero_points);
    return SARD_OK;
}
