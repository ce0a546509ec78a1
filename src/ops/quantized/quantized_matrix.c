#include "ops/quantized/quantized_matrix.h"

#include "ops/quantized/mat_mul_nbits.h"

#include <math.h>

quantized_matrix matrix_of_weight(const compressed_weight *weight, bool flips) {
    const tensor *codes = &weight->codes->facts;
    quantized_matrix m = {.codes = weight->codes,
                          .scales = weight->scales,
                          .zero_points = weight->zero_points,
                          .depth = codes->shape[flips],
                          .columns = codes->shape[!flips],
                          .block_size = codes->shape[flips],
                          .count = 1,
                          .bits = (int)sard_type_bits(codes->type),
                          .depth_stride = codes->strides[flips],
                          .column_stride = codes->strides[!flips],
                          .channel_stride = weight->axis >= 0};
    if (type_in(codes->type, TYPE(INT8) | TYPE(INT4) | TYPE(INT2)))
        m.offset = 1 << (m.bits - 1);
    if (weight->block_size) {
        m.block_size = weight->block_size;
        m.block_stride = weight->scales->facts.strides[flips];
        m.channel_stride = weight->scales->facts.strides[!flips];
    }
    return m;
}

quantized_matrix matrix_of_nbits(const node *n) {
    const nbits_parameters *given = n->parameters;
    return (quantized_matrix){.codes = n->inputs[NBITS_WEIGHTS],
                              .scales = n->inputs[NBITS_SCALES],
                              .zero_points = node_input(n, NBITS_ZERO_POINTS),
                              .depth = given->K,
                              .columns = given->N,
                              .block_size = given->block_size,
                              .count = 1,
                              .bits = (int)given->bits,
                              .depth_stride = 1,
                              .column_stride = given->blocks * given->block_size,
                              .block_stride = 1,
                              .channel_stride = given->blocks,
                              .is_nbits = true};
}

static float number_at(const quantized_matrix *m, const value *v, int64_t block, int64_t column) {
    return (float)element_float64(v->facts.type, v->facts.data,
                                  block * m->block_stride + column * m->channel_stride);
}

float matrix_scale(const quantized_matrix *m, int64_t block, int64_t column) {
    return m->scales ? number_at(m, m->scales, block, column) : 1;
}

float matrix_nbits_zero_point(const quantized_matrix *m, const tensor *zero_points, int64_t block,
                              int64_t column) {
    if (m->packs_zeros_by_column)
        return nbits_zero_point(zero_points, m->bits, m->columns, column / m->columns,
                                column % m->columns);
    return nbits_zero_point(zero_points, m->bits, m->channel_stride, column, block);
}

float matrix_zero_point(const quantized_matrix *m, int64_t block, int64_t column) {
    const value *v = m->zero_points;
    if (m->is_nbits)
        return matrix_nbits_zero_point(m, v ? &v->facts : NULL, block, column);
    return (float)m->offset + (v ? number_at(m, v, block, column) : 0);
}

int matrix_zero_size(const quantized_matrix *m) {
    float first = matrix_zero_point(m, 0, 0);
    bool differ = false, are_bytes = true;
    int64_t blocks = m->zero_points ? divide_up(m->depth, m->block_size) : 0;
    for (int64_t column = 0; column < m->count * m->columns; column++) {
        for (int64_t block = 0; block < blocks; block++) {
            float zero = matrix_zero_point(m, block, column);
            differ |= zero != first;
            are_bytes &= zero >= 0 && zero <= 255 && zero == rintf(zero);
        }
    }
    return !are_bytes ? (int)sizeof(float) : differ;
}
