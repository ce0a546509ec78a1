/* Turns blocks of sums into the step's result. See cpu/quantized/integer_epilogue.h. */
#ifndef CPU_QUANTIZED_INTEGER_SUMS_H
#define CPU_QUANTIZED_INTEGER_SUMS_H

#include "cpu/elementwise/epilogue_vector.h"
#include "cpu/quantized/integer_gemm_kernels.h"
#include "cpu/quantized/quantize_vector.h"
#include "cpu/simd/dot.h"

#define VECTORS (VEC_REGISTERS / 8)
#define PANEL ((int64_t)VECTORS * VEC_LANES)

/* The sums of this many columns and rows go through the epilogue together. A row of a strip fills
 * a cache line of the result. */
#define STRIP ((int64_t)64)
#define BAND ((int64_t)48)

/* The scales on the way from a sum to a byte. Without a residual, `last` is `quantized`. */
typedef struct level_scales {
    vec_scale quantized, others, last;
    vec own_scale;
} level_scales;

typedef struct sum_strip {
    level_scales levels;
    int32_t offsets[STRIP]; /* every sum starts from these: the bias, less A's zero point's share */
    float scales[STRIP];
    const integer_epilogue *epilogue;
    int64_t column, columns; /* in the result */
    int64_t largest_bias;    /* that cannot overflow a sum */
    uint32_t wide_vectors;   /* a bit for each vector whose bias is not in its offsets */
    bool divides;            /* QuantizeLinear's scale is not 1 */
    bool has_floats;         /* the result is of 32 bits, or more happens than a multiplication */
    bool has_small_scales;   /* all are below 1, so a scaled sum fits an int32 */
} sum_strip;

typedef struct sum_band {
    float *sums; /* STRIP for each row; int32 at first */
    int64_t row, rows;
} sum_band;

static void start_strips(sum_strip *strip, const integer_block *block) {
    const integer_epilogue *bound = block->epilogue;
    const bound_epilogue *floats = &bound->floats;
    level_scales *s = &strip->levels;
    s->last = s->others = s->quantized = vec_scale_of(byte_scale_of(&bound->quantized));
    s->own_scale = vec_broadcast(byte_scale_of(&bound->dequantized).scale);
    if (bound->other) {
        s->others = vec_scale_of(byte_scale_of(&bound->other_scale));
        s->last = vec_scale_of(byte_scale_of(&bound->requantized));
        s->last.lowest = vec_bound(&s->last, vec_broadcast(bound->low) / s->last.scale);
        s->last.highest = vec_bound(&s->last, vec_broadcast(bound->high) / s->last.scale);
    }
    strip->epilogue = bound;
    strip->largest_bias = INT32_MAX - block->depth * 255 * 255;
    strip->divides = s->quantized.scale[0] != 1;
    strip->has_floats = !bound->quantized.scale || floats->bias || floats->residual ||
                        floats->clamps || floats->rest_count;
}

/* `absent` is the bits of the number that changes nothing. */
ALWAYS_INLINE vec load_columns(const column_operand *operand, int64_t column, int64_t lanes,
                               int32_t absent) {
    if (!operand->numbers)
        return (vec)vec_broadcast_int(absent);
    return operand->varies ? vec_load_some((const float *)operand->numbers->data + column, lanes)
                           : (vec)dot_broadcast(operand->numbers->data);
}

ALWAYS_INLINE int64_t wide_bias_at(const sum_strip *strip, int64_t column) {
    const column_operand *bias = &strip->epilogue->wide_bias;
    return ((const int64_t *)bias->numbers->data)[bias->varies ? strip->column + column : 0];
}

/* A layer has an int64 bias if any column needs one, but few columns do. */
static void narrow_biases(sum_strip *strip) {
    for (int64_t n = 0; n < strip->columns; n++)
        if (wide_bias_at(strip, n) > strip->largest_bias ||
            wide_bias_at(strip, n) < -strip->largest_bias)
            strip->wide_vectors |= 1U << n / VEC_LANES;
    for (int64_t n = 0; n < strip->columns; n++)
        if (!(strip->wide_vectors >> n / VEC_LANES & 1))
            strip->offsets[n] =
                (int32_t)((uint32_t)strip->offsets[n] + (uint32_t)wide_bias_at(strip, n));
}

/* Moves to the strip that starts at this column of the block. The kernel multiplies each byte of A
 * less `a_offset`. */
static void move_strip(sum_strip *strip, const integer_block *block, int64_t column,
                       int32_t a_offset) {
    const integer_epilogue *bound = block->epilogue;
    const int32_t *column_sums = (const int32_t *)block->b + block->b_column + column;
    uint32_t a_zero = (uint32_t)(block->a_scale.zero - a_offset);
    int64_t first = block->column + column, columns = min_i64(STRIP, block->columns - column);
    vec largest = vec_zero(), one = vec_broadcast(1);
    for (int64_t n = 0; n < columns; n += VEC_LANES) {
        vec_bits bias = (vec_bits)load_columns(&bound->bias, first + n, columns - n, 0);
        vec_store((float *)strip->offsets + n,
                  (vec)(bias - (vec_bits)vec_load_int(column_sums + n) * a_zero));
        vec scales = load_columns(&bound->scale, first + n, columns - n, 0x3f800000);
        vec_store(strip->scales + n, scales);
        largest = vec_max(largest, vec_min(vec_abs(scales), one)); /* NaN counts as 1 */
    }
    strip->has_small_scales = vec_largest(largest) < 1;
    strip->column = first;
    strip->columns = columns;
    strip->wide_vectors = 0;
    if (bound->wide_bias.numbers)
        narrow_biases(strip);
}

ALWAYS_INLINE vec scaled_sums(const sum_strip *strip, const float *row, int64_t column) {
    return vec_from_int(vec_load_int(row + column)) * vec_load(strip->scales + column);
}

typedef double vec_double __attribute__((vector_size(VEC_LANES * sizeof(double))));

/* Replaces the sums with the floats nearest to their totals with an int64 bias, times the scale. A
 * double holds those totals exactly. */
static void add_wide_bias(const sum_strip *strip, sum_band band) {
    float *end = band.sums + band.rows * STRIP;
    for (int64_t column = 0; column < strip->columns; column += VEC_LANES) {
        if (!(strip->wide_vectors >> column / VEC_LANES & 1)) {
            for (float *row = band.sums; row < end; row += STRIP)
                vec_store(row + column, scaled_sums(strip, row, column));
            continue;
        }
        vec_double bias = {0};
        for (int64_t i = 0; i < min_i64(VEC_LANES, strip->columns - column); i++)
            bias[i] = (double)wide_bias_at(strip, column + i);
        vec scales = vec_load(strip->scales + column);
        for (float *row = band.sums; row < end; row += STRIP) {
            vec_double total = __builtin_convertvector(vec_load_int(row + column), vec_double);
            vec_store(row + column, __builtin_convertvector(total + bias, vec) * scales);
        }
    }
}

/* Stores 32-bit numbers: in the result, or over the sums if the result is bytes. */
ALWAYS_INLINE void store_words(const sum_strip *strip, sum_band band, int64_t columns,
                               bool is_scaled) {
    const integer_epilogue *bound = strip->epilogue;
    int64_t first = band.row * bound->columns + strip->column, y_stride = bound->columns;
    bool is_final = !bound->quantized.scale, is_integer = bound->y->type == SARD_INT32;
    float *y = is_final ? (float *)bound->y->data + first : band.sums;
    int64_t stride = is_final ? y_stride : STRIP;
    vec biases[STRIP / VEC_LANES];
    for (int64_t n = 0; n < columns; n += VEC_LANES)
        biases[n / VEC_LANES] =
            vec_epilogue_start(&bound->floats, strip->column + n, columns - n).bias;
    vec_epilogue floats = vec_epilogue_start(&bound->floats, strip->column, columns);
    for (int64_t r = 0; r < band.rows; r++, first += y_stride) {
        const float *row = band.sums + r * STRIP;
        UNROLL
        for (int64_t n = 0; n < columns; n += VEC_LANES) {
            vec x = is_scaled ? vec_load(row + n) : scaled_sums(strip, row, n);
            x += biases[n / VEC_LANES];
            if (floats.residual)
                x += vec_load_some(floats.residual + first + n, columns - n);
            x = is_integer ? vec_load(row + n) : vec_clamp(x, floats.low, floats.high);
            vec_store_some(y + r * stride + n, x, columns - n);
        }
    }
    epilogue_apply_rest(&bound->floats, y, stride, band.row, strip->column, band.rows, columns);
}

/* The residual's sum, ready to be rounded. */
ALWAYS_INLINE vec add_residual(const level_scales *s, vec x, const uint8_t *other, int64_t lanes) {
    vec own = vec_round(vec_bound(&s->quantized, x)) * s->own_scale;
    return vec_max((own + vec_dequantize(&s->others, other, lanes)) / s->last.scale,
                   s->last.lowest);
}

/* Unless `from_sums`, the band holds floats already. */
ALWAYS_INLINE vec unrounded_levels(const sum_strip *strip, const float *row, int64_t column,
                                   bool from_sums) {
    if (from_sums)
        return scaled_sums(strip, row, column);
    vec x = vec_load(row + column);
    if (strip->divides)
        x /= strip->levels.quantized.scale;
    return x;
}

/* Two rows at once hide the latency of the conversions. An odd row is done twice. */
ALWAYS_INLINE void store_levels(const sum_strip *strip, sum_band band, bool from_sums, bool adds) {
    const integer_epilogue *bound = strip->epilogue;
    const level_scales s = strip->levels;
    int64_t stride = bound->columns, first = band.row * stride + strip->column;
    int64_t columns = strip->columns, whole = columns - columns % FOUR_VECTORS;
    uint8_t *y = (uint8_t *)bound->y->data + first;
    const uint8_t *other = adds ? (uint8_t *)bound->other->data + first : y;
    for (int64_t r = 0; r < band.rows && whole > 0; r += 2) {
        int64_t rows[2] = {r, min_i64(r + 1, band.rows - 1)};
        for (int64_t n = 0; n < whole; n += FOUR_VECTORS) {
            vec x[8];
            UNROLL
            for (int64_t v = 0; v < 8; v++) {
                int64_t row = rows[v / 4], column = n + v % 4 * VEC_LANES;
                x[v] = unrounded_levels(strip, band.sums + row * STRIP, column, from_sums);
                if (adds)
                    x[v] = add_residual(&s, x[v], other + row * stride + column, VEC_LANES);
            }
            vec_store_four_bounded(&s.last, y + rows[0] * stride + n, x);
            vec_store_four_bounded(&s.last, y + rows[1] * stride + n, x + 4);
        }
    }
    for (int64_t n = whole; n < columns; n += VEC_LANES) {
        for (int64_t r = 0; r < band.rows; r++) {
            vec x = unrounded_levels(strip, band.sums + r * STRIP, n, from_sums);
            if (adds)
                x = add_residual(&s, x, other + r * stride + n, columns - n);
            vec_store_bounded(&s.last, y + r * stride + n, x, columns - n);
        }
    }
}

#if defined(SIMD_AVX2)
/* Four vectors of sums with small scales, as bytes in the order of the sums. Packing saturates
 * them. `is_plain` says that the result is unsigned, with a zero point of 0. */
ALWAYS_INLINE __m256i saturated_bytes(const vec_scale *s, const float *first, const float *second,
                                      const vec *scales, bool is_plain) {
    __m256i levels[4], halves[2];
    UNROLL
    for (int64_t v = 0; v < 4; v++)
        levels[v] = (__m256i)vec_nearest(
            vec_from_int(vec_load_int((v < 2 ? first : second) + v % 2 * VEC_LANES)) * scales[v]);
    UNROLL
    for (int64_t i = 0; i < 2; i++) {
        halves[i] = _mm256_packs_epi32(levels[2 * i], levels[2 * i + 1]);
        if (!is_plain)
            halves[i] = _mm256_adds_epi16(halves[i], _mm256_set1_epi16((short)s->zero[0]));
    }
    __m256i bytes = _mm256_packus_epi16(halves[0], halves[1]);
    if (!is_plain)
        bytes ^= _mm256_set1_epi8((char)s->flip[0]);
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

/* store_levels from sums with small scales, for a multiple of two vectors of columns. */
ALWAYS_INLINE void store_saturated(const sum_strip *strip, sum_band band, bool is_plain) {
    const vec_scale s = strip->levels.last;
    const int64_t stride = strip->epilogue->columns, pair = 2 * (int64_t)VEC_LANES;
    uint8_t *y = (uint8_t *)strip->epilogue->y->data + band.row * stride + strip->column;
    for (int64_t n = 0, columns = strip->columns; n < columns; n += FOUR_VECTORS) {
        bool is_whole = columns - n >= FOUR_VECTORS;
        vec scales[4];
        UNROLL
        for (int64_t v = 0; v < 4; v++)
            scales[v] = vec_load(strip->scales + n + (is_whole ? v : v % 2) * VEC_LANES);
        const float *sums = band.sums + n;
        for (int64_t r = 0; is_whole && r < band.rows; r++)
            _mm256_storeu_si256(
                (void *)(y + r * stride + n),
                saturated_bytes(&s, sums + r * STRIP, sums + r * STRIP + pair, scales, is_plain));
        for (int64_t r = 0; !is_whole && r < band.rows; r += 2) {
            int64_t next = min_i64(r + 1, band.rows - 1);
            __m256i bytes =
                saturated_bytes(&s, sums + r * STRIP, sums + next * STRIP, scales, is_plain);
            _mm_storeu_si128((void *)(y + r * stride + n), _mm256_castsi256_si128(bytes));
            _mm_storeu_si128((void *)(y + next * stride + n), _mm256_extracti128_si256(bytes, 1));
        }
    }
}
#endif

static void store_sums(const sum_strip *strip, float *sums, int64_t row, int64_t rows) {
    sum_band band = {.sums = sums, .row = row, .rows = rows};
    const integer_epilogue *bound = strip->epilogue;
    bool is_wide = strip->wide_vectors != 0;
    bool from_sums = !is_wide && !strip->has_floats && !strip->divides;
#if defined(SIMD_AVX2)
    if (from_sums && !bound->other && strip->has_small_scales &&
        strip->columns % (2 * (int64_t)VEC_LANES) == 0) {
        if (strip->levels.last.zero[0] == 0 && strip->levels.last.flip[0] == 0)
            store_saturated(strip, band, true);
        else
            store_saturated(strip, band, false);
        return;
    }
#endif
    if (is_wide)
        add_wide_bias(strip, band);
    if (!from_sums && !is_wide && strip->columns == STRIP)
        store_words(strip, band, STRIP, false);
    else if (is_wide ? strip->has_floats : !from_sums)
        store_words(strip, band, strip->columns, is_wide);
    if (from_sums && bound->other)
        store_levels(strip, band, true, true);
    else if (from_sums)
        store_levels(strip, band, true, false);
    else if (bound->other)
        store_levels(strip, band, false, true);
    else if (bound->quantized.scale)
        store_levels(strip, band, false, false);
}

#endif
