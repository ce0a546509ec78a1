#include "cpu/recurrent/byte_gates_kernels.h"

#include "cpu/simd/convert.h"

#define RUN ((int64_t)512) /* products of 16 bits by 8 that fit an int32 */
#define VECTORS (BYTE_GATES_PANEL / VEC_LANES)

typedef int16_t vec_levels __attribute__((vector_size(VEC_LANES * sizeof(int16_t))));

typedef struct rounded_run {
    int16_t levels[RUN];
    float scale, sum;
} rounded_run;

/* The largest magnitude becomes 32,767. The levels are followed by zeros, up to a whole vector. */
static void round_run(const float *x, int64_t count, rounded_run *to) {
    vec peaks = vec_zero(), sums = vec_zero();
    for (int64_t i = 0; i < count; i += VEC_LANES)
        peaks = vec_max(vec_abs(vec_load_some(x + i, count - i)), peaks);
    float peak = vec_largest(peaks), inverse = peak > 0x1p-110F ? INT16_MAX / peak : 0;
    for (int64_t i = 0; i < count; i += VEC_LANES) {
        vec levels = vec_round(vec_load_some(x + i, count - i) * inverse);
        sums += levels;
        /* NaN must not reach the conversion. It spoils the result through the sum. */
        vec_levels narrow = __builtin_convertvector(
            vec_nearest(vec_max(levels, vec_broadcast(-INT16_MAX))), vec_levels);
        memcpy(to->levels + i, &narrow, sizeof narrow);
    }
    to->scale = peak / INT16_MAX;
    to->sum = vec_total(sums);
}

#if defined(SIMD_AVX2)
ALWAYS_INLINE void add_two_rows(vec_int *sums, const int16_t *levels, const int8_t *codes) {
    int32_t both;
    memcpy(&both, levels, sizeof both);
    UNROLL
    for (int64_t v = 0; v < VECTORS; v++) {
        __m256i products = _mm256_madd_epi16(_mm256_cvtepi8_epi16(load_128(codes + 16 * v)),
                                             _mm256_set1_epi32(both));
        /* Left alone, the compiler takes more products ahead than there are registers. */
        __asm__ volatile("vpaddd %1, %0, %0" : "+x"(sums[v]) : "x"(products));
    }
}
#elif defined(SIMD_NEON)
ALWAYS_INLINE void add_two_rows(vec_int *sums, const int16_t *levels, const int8_t *codes) {
    UNROLL
    for (int64_t v = 0; v < VECTORS; v += 2) {
        int8x8x2_t rows = vld2_s8(codes + 8 * v);
        UNROLL
        for (int r = 0; r < 2; r++) {
            int16x8_t wide = vmovl_s8(rows.val[r]);
            sums[v] = (vec_int)vmlal_n_s16((int32x4_t)sums[v], vget_low_s16(wide), levels[r]);
            sums[v + 1] = (vec_int)vmlal_high_n_s16((int32x4_t)sums[v + 1], wide, levels[r]);
        }
    }
}
#else
ALWAYS_INLINE void add_two_rows(vec_int *sums, const int16_t *levels, const int8_t *codes) {
    for (int64_t v = 0; v < VECTORS; v++) {
        vec_bits pairs = (vec_bits)vec_load_shorts(codes + 2 * v * VEC_LANES);
        sums[v] += ((vec_int)(pairs << 24) >> 24) * (int32_t)levels[0] +
                   ((vec_int)(pairs << 16) >> 24) * (int32_t)levels[1];
    }
}
#endif

/* Adds the products of the run that starts at row `first` to those of the runs before it. */
static void multiply_panel(const byte_gates_row *row, const rounded_run *run, int64_t first,
                           int64_t column) {
    const uint8_t *panel =
        row->panels + column / BYTE_GATES_PANEL * byte_gates_panel_bytes(row->depth);
    const int8_t *codes = (const int8_t *)panel + BYTE_GATES_HEADER + first * BYTE_GATES_PANEL;
    vec_int sums[VECTORS] = {0};
    for (int64_t k = 0, count = min_i64(RUN, row->depth - first); k < count; k += 2)
        add_two_rows(sums, run->levels + k, codes + k * BYTE_GATES_PANEL);
    const float *scales = (const float *)panel, *zeros = scales + BYTE_GATES_PANEL;
    const float *before = first > 0 ? row->gates : row->bias;
    UNROLL
    for (int64_t v = 0; v < VECTORS; v++) {
        int64_t n = v * VEC_LANES, lanes = row->columns - column - n;
        if (lanes <= 0)
            break;
        vec x = (vec_from_int(sums[v]) - vec_load(zeros + n) * run->sum) * run->scale *
                vec_load(scales + n);
        if (before)
            x += vec_load_some(before + column + n, lanes);
        vec_store_some(row->gates + column + n, x, lanes);
    }
}

static void multiply(const byte_gates_row *row) {
    for (int64_t first = 0; first < row->depth; first += RUN) {
        rounded_run run;
        round_run(row->state + first, min_i64(RUN, row->depth - first), &run);
        for (int64_t column = 0; column < row->columns; column += BYTE_GATES_PANEL)
            multiply_panel(row, &run, first, column);
    }
}

DEFINE_KERNELS(byte_gates) = {.multiply = multiply};
