/* Turns a block of raw sums into the step's result. See cpu/quantized/integer_epilogue.h. */
#ifndef CPU_QUANTIZED_INTEGER_SUMS_H
#define CPU_QUANTIZED_INTEGER_SUMS_H

#include "cpu/elementwise/epilogue_vector.h"
#include "cpu/quantized/integer_gemm_kernels.h"
#include "cpu/quantized/quantize_vector.h"
#include "cpu/simd/dot.h"

#define VECTORS (VEC_REGISTERS / 8)
#define PANEL ((int64_t)VECTORS * VEC_LANES)

typedef struct sum_block {
    float *sums; /* PANEL for each row; int32 at first */
    int64_t rows, columns, row, column;
    const int32_t *column_sums;
    int32_t a_zero;
} sum_block;

/* `absent` is the bits of the number that changes nothing. */
ALWAYS_INLINE vec load_columns(const column_operand *operand, int64_t column, int64_t lanes,
                               int32_t absent) {
    if (!operand->numbers)
        return (vec)vec_broadcast_int(absent);
    return operand->varies ? vec_load_some((const float *)operand->numbers->data + column, lanes)
                           : (vec)dot_broadcast(operand->numbers->data);
}

/* What one vector of columns adds to its sums, and multiplies them by. */
typedef struct column_factors {
    vec_bits offsets;
    vec scales;
} column_factors;

ALWAYS_INLINE column_factors column_factors_of(const integer_epilogue *bound,
                                               const sum_block *block, int64_t column) {
    int64_t lanes = block->columns - column;
    return (column_factors){(vec_bits)load_columns(&bound->bias, block->column + column, lanes, 0) -
                                (vec_bits)vec_load_int(block->column_sums + column) *
                                    (uint32_t)block->a_zero,
                            load_columns(&bound->scale, block->column + column, lanes, 0x3f800000)};
}

typedef double vec_double __attribute__((vector_size(VEC_LANES * sizeof(double))));

/* Replaces the sums with the floats nearest to their totals with an int64 bias, times the scale. A
 * double holds those totals exactly. */
static void add_wide_bias(const integer_epilogue *bound, const sum_block *block) {
    const int64_t *biases = bound->wide_bias.numbers->data;
    for (int64_t column = 0; column < block->columns; column += VEC_LANES) {
        column_factors factors = column_factors_of(bound, block, column);
        vec_double bias = {0};
        for (int64_t i = 0; i < min_i64(VEC_LANES, block->columns - column); i++)
            bias[i] = (double)biases[bound->wide_bias.varies ? block->column + column + i : 0];
        float *sums = block->sums + column;
        for (int64_t rows = block->rows; rows > 0; rows--, sums += PANEL) {
            vec_int sum = (vec_int)((vec_bits)vec_load(sums) + factors.offsets);
            vec_double total = __builtin_convertvector(sum, vec_double) + bias;
            vec_store(sums, __builtin_convertvector(total, vec) * factors.scales);
        }
    }
}

ALWAYS_INLINE vec scaled_sums(const column_factors *factors, const float *sums) {
    return vec_from_int((vec_int)((vec_bits)vec_load(sums) + factors->offsets)) * factors->scales;
}

/* Stores 32-bit numbers: in the result, or over the sums if the result is bytes. */
static void store_wide(const integer_epilogue *bound, const sum_block *shared) {
    const sum_block block = *shared;
    int64_t columns = bound->columns, first = block.row * columns + block.column;
    bool is_final = type_size(bound->y->type) == sizeof(float),
         is_integer = bound->y->type == SARD_INT32, is_scaled = bound->wide_bias.numbers;
    float *y = is_final ? (float *)bound->y->data + first : block.sums;
    int64_t stride = is_final ? columns : PANEL;
    for (int64_t column = 0; column < block.columns; column += VEC_LANES) {
        int64_t lanes = block.columns - column;
        column_factors factors = column_factors_of(bound, &block, column);
        vec_epilogue floats = vec_epilogue_start(&bound->floats, block.column + column, lanes);
        for (int64_t r = 0; r < block.rows; r++) {
            const float *sums = block.sums + r * PANEL + column;
            vec x = vec_load(sums);
            if (!is_scaled)
                x = scaled_sums(&factors, sums);
            x += floats.bias;
            if (floats.residual)
                x += vec_load_some(floats.residual + first + r * columns + column, lanes);
            x = is_integer ? (vec)((vec_bits)vec_load(sums) + factors.offsets)
                           : vec_clamp(x, floats.low, floats.high);
            vec_store_some(y + r * stride + column, x, lanes);
        }
    }
    epilogue_apply_rest(&bound->floats, y, stride, block.row, block.column, block.rows,
                        block.columns);
}

/* The scales on the way from a sum to a byte. Without a residual, `last` is `quantized`. */
typedef struct level_scales {
    vec_scale quantized, others, last;
    vec own_scale;
} level_scales;

ALWAYS_INLINE level_scales level_scales_of(const integer_epilogue *bound, bool adds) {
    level_scales s = {.quantized = vec_scale_of(byte_scale_of(&bound->quantized))};
    s.last = s.quantized;
    if (adds) {
        s.own_scale = vec_broadcast(byte_scale_of(&bound->dequantized).scale);
        s.others = vec_scale_of(byte_scale_of(&bound->other_scale));
        s.last = vec_scale_of(byte_scale_of(&bound->requantized));
        s.last.lowest = vec_bound(&s.last, vec_broadcast(bound->low) / s.last.scale);
        s.last.highest = vec_bound(&s.last, vec_broadcast(bound->high) / s.last.scale);
    }
    return s;
}

/* Without `factors`, the sums are floats already. `other` is read if it `adds`. */
ALWAYS_INLINE vec_int levels_of(const level_scales *s, const column_factors *factors,
                                const float *sums, bool adds, const uint8_t *other, int64_t lanes) {
    vec x = vec_load(sums) / s->quantized.scale;
    if (factors)
        x = scaled_sums(factors, sums);
    if (adds)
        x = (vec_round(vec_bound(&s->quantized, x)) * s->own_scale +
             vec_dequantize(&s->others, other, lanes)) /
            s->last.scale;
    return vec_nearest(vec_bound(&s->last, x));
}

ALWAYS_INLINE void store_levels(const integer_epilogue *bound, const sum_block *shared,
                                bool from_sums, bool adds) {
    const sum_block block = *shared;
    const level_scales s = level_scales_of(bound, adds);
    int64_t stride = bound->columns, first = block.row * stride + block.column, column = 0;
    uint8_t *y = (uint8_t *)bound->y->data + first;
    const uint8_t *other = adds ? (uint8_t *)bound->other->data + first : y;
    for (; column + 2 * (int64_t)VEC_LANES <= block.columns; column += 2 * (int64_t)VEC_LANES) {
        const column_factors factors[2] = {column_factors_of(bound, &block, column),
                                           column_factors_of(bound, &block, column + VEC_LANES)};
        for (int64_t r = 0; r < block.rows; r++) {
            vec_int levels[2];
            UNROLL
            for (int64_t v = 0; v < 2; v++)
                levels[v] = levels_of(&s, from_sums ? &factors[v] : NULL,
                                      block.sums + r * PANEL + column + v * VEC_LANES, adds,
                                      other + r * stride + column + v * VEC_LANES, VEC_LANES);
            vec_store_two_of_bytes(y + r * stride + column, levels[0], levels[1],
                                   s.last.stored_zero);
        }
    }
    for (; column < block.columns; column += VEC_LANES) {
        int64_t lanes = block.columns - column;
        const column_factors factors = column_factors_of(bound, &block, column);
        for (int64_t r = 0; r < block.rows; r++) {
            vec_int levels =
                levels_of(&s, from_sums ? &factors : NULL, block.sums + r * PANEL + column, adds,
                          other + r * stride + column, lanes);
            vec_store_some_bytes(y + r * stride + column, levels + s.last.stored_zero, lanes);
        }
    }
}

static void store_sums(const integer_epilogue *bound, const sum_block *block) {
    const bound_epilogue *floats = &bound->floats;
    bool is_direct = bound->quantized.scale && byte_scale_of(&bound->quantized).scale == 1 &&
                     !floats->bias && !floats->residual && !floats->clamps && !floats->rest_count;
    if (bound->wide_bias.numbers)
        add_wide_bias(bound, block);
    if (!is_direct)
        store_wide(bound, block);
    bool from_sums = is_direct && !bound->wide_bias.numbers;
    if (from_sums && bound->other)
        store_levels(bound, block, true, true);
    else if (from_sums)
        store_levels(bound, block, true, false);
    else if (bound->other)
        store_levels(bound, block, false, true);
    else if (bound->quantized.scale)
        store_levels(bound, block, false, false);
}

#endif
