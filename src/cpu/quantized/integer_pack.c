#include "cpu/quantized/integer_pack.h"

#include <string.h>

integer_source integer_source_of(const provider *cpu, const tensor *weights,
                                 const tensor *zero_points, int64_t groups) {
    integer_source source = {
        .kernels = KERNELS(integer_gemm, cpu), .weights = weights, .zero_points = zero_points};
    int rank = weights->rank;
    if (groups == 0) {
        source.matrices = tensor_span(weights, 0, rank - 2);
        source.taps = source.column_stride = 1;
        source.depth = weights->shape[rank - 2];
        source.columns = source.depth_stride = weights->shape[rank - 1];
        return source;
    }
    source.is_depthwise = groups > 1 && weights->shape[0] == groups && weights->shape[1] == 1;
    source.matrices = source.is_depthwise ? 1 : groups;
    source.taps = source.depth_stride = tensor_span(weights, 2, rank);
    source.depth = weights->shape[1];
    source.columns = weights->shape[0] / source.matrices;
    source.column_stride = source.taps * source.depth;
    return source;
}

static int64_t column_bytes(const integer_source *source) {
    int64_t rows = source->taps * source->depth;
    return source->is_depthwise ? divide_up(rows, 2) * 4
                                : round_up(rows, source->kernels->depth_unit);
}

int64_t integer_packed_bytes(const integer_source *source) {
    int64_t padded = round_up(source->columns, source->kernels->lanes);
    return round_up(padded * (2 * (int64_t)sizeof(int32_t) + column_bytes(source)), 64);
}

int64_t integer_pack_parts(const integer_source *source) {
    return source->matrices * divide_up(source->columns, source->kernels->panel);
}

static int32_t as_signed(const integer_source *source, uint8_t byte) {
    return (byte ^ byte_flip(source->weights->type)) - 128;
}

static int32_t zero_point_at(const integer_source *source, int64_t index) {
    const tensor *zeros = source->zero_points;
    return as_signed(source, zeros ? ((uint8_t *)zeros->data)[index % tensor_count(zeros)] : 0);
}

bool integer_has_zero_points(const integer_source *source) {
    int64_t count = source->zero_points ? tensor_count(source->zero_points) : 1;
    for (int64_t i = 0; i < count; i++)
        if (zero_point_at(source, i) != 0)
            return true;
    return false;
}

/* Row i goes to to[i / group * stride + i % group]. Returns the sum. */
static uint32_t pack_column(const integer_source *shared, const uint8_t *from, int8_t *to,
                            int64_t stride) {
    const integer_source source = *shared;
    int64_t group = source.kernels->group, place = 0;
    int32_t flip = byte_flip(source.weights->type);
    uint32_t sum = 0;
    for (int64_t tap = 0; tap < source.taps; tap++) {
        for (int64_t k = 0; k < source.depth; k++) {
            int32_t weight = (from[tap + k * source.depth_stride] ^ flip) - 128;
            sum += (uint32_t)weight;
            if (place == group) {
                place = 0;
                to += stride;
            }
            to[place++] = (int8_t)weight;
        }
    }
    return sum;
}

static uint32_t pack_channel(const integer_source *source, const uint8_t *from, int32_t zero,
                             uint32_t *to, int64_t stride) {
    uint32_t sum = 0;
    for (int64_t tap = 0; tap < source->taps; tap++) {
        uint32_t bits = (uint16_t)(as_signed(source, from[tap]) - zero);
        to[tap / 2 * stride] |= bits << tap % 2 * 16;
        sum += (uint32_t)as_signed(source, from[tap]);
    }
    return sum;
}

void integer_pack(const integer_source *source, int64_t part, uint8_t *packed) {
    const struct integer_gemm_kernels *kernels = source->kernels;
    int64_t panels = divide_up(source->columns, kernels->panel), matrix = part / panels;
    int64_t first = part % panels * kernels->panel, rows = source->taps * source->depth;
    int64_t padded = round_up(source->columns, kernels->lanes);
    int64_t width = min_i64(kernels->panel, padded - first);
    int32_t *sums = (int32_t *)(packed + matrix * integer_packed_bytes(source));
    int32_t *zeros = sums + padded, *body = zeros + padded;
    int8_t *panel = (int8_t *)body + first * column_bytes(source);
    for (int64_t list = 0; list < 2 + (source->is_depthwise ? divide_up(rows, 2) : 0); list++)
        memset(sums + list * padded + first, 0, (size_t)width * sizeof *sums);
    if (!source->is_depthwise)
        memset(panel, 0, (size_t)(width * column_bytes(source)));
    const uint8_t *from = (uint8_t *)source->weights->data + matrix * rows * source->columns;
    for (int64_t n = first; n < min_i64(first + width, source->columns); n++) {
        const uint8_t *column = from + n * source->column_stride;
        zeros[n] = zero_point_at(source, matrix * source->columns + n);
        uint32_t sum = source->is_depthwise
                           ? pack_channel(source, column, zeros[n], (uint32_t *)body + n, padded)
                           : pack_column(source, column, panel + (n - first) * kernels->group,
                                         width * kernels->group);
        sums[n] = (int32_t)(sum - (uint32_t)rows * (uint32_t)zeros[n]);
    }
}
