#include "cpu/simd/dot.h"

#if defined(DOT_SATURATES)
#include "cpu/quantized/integer_chains.h"
#include "cpu/quantized/integer_winograd.h"
#else
#include "cpu/quantized/integer_dot.h"
#endif

#if defined(SIMD_AVX2)
#include "cpu/quantized/integer_windows.h"
#endif

#define DEPTHWISE_ROWS 4

#define LEFT_BYTES round_up(sizeof(left_rows), 64)

/* The scratch memory holds a left_rows, the rows of A, their form for the tiles, and their sums.
 * For a depthwise convolution, it holds the pointers of a band and a pixel of padding. */
static int64_t scratch_bytes(int64_t rows, int64_t depth, int64_t depthwise_channels) {
    if (depthwise_channels)
        return BAND * depth * (int64_t)sizeof(void *) + depthwise_channels;
    return LEFT_BYTES + rows * (row_stride(depth) + (int64_t)sizeof(uint32_t)) +
           spare_bytes(rows, depth);
}

static void take_off_zero_points(sum_band band, const int32_t *zero_points, int64_t columns,
                                 const uint32_t *row_sums) {
    for (int64_t column = 0; column < columns; column += VEC_LANES) {
        vec_bits zeros = (vec_bits)vec_load_int(zero_points + column);
        for (int64_t r = 0; r < band.rows; r++) {
            float *sums = band.sums + r * STRIP + column;
            vec_store(sums, (vec)((vec_bits)vec_load(sums) - zeros * row_sums[r]));
        }
    }
}

/* Rows of the result and of its residual that skip cache lines are hard for the processor to
 * foresee. */
ALWAYS_INLINE void fetch_results(const sum_strip *strip, int64_t row, int64_t end) {
    const integer_epilogue *bound = strip->epilogue;
    const tensor *residual = bound->other ? bound->other : bound->floats.residual;
    int64_t size = bound->quantized.scale ? 1 : (int64_t)sizeof(float);
    int64_t stride = bound->columns * size, bytes = strip->columns * size;
    if (stride <= 64)
        return;
    uintptr_t y = (uintptr_t)bound->y->data, other = residual ? (uintptr_t)residual->data : 0;
    for (int64_t line = 0; line < bytes; line += 64) {
        int64_t first = strip->column * size + line;
        for (int64_t place = first + row * stride; place < first + end * stride; place += stride) {
            __builtin_prefetch((const void *)(y + (uintptr_t)place), 1, 3);
            if (other)
                __builtin_prefetch((const void *)(other + (uintptr_t)place), 0, 3);
        }
    }
}

/* `column` counts from the block's first. */
static void multiply_strip(const integer_block *block, sum_strip *strip, int64_t column,
                           left_rows left, const uint32_t *row_sums) {
    _Alignas(64) float sums[BAND * STRIP];
    int64_t padded = round_up(block->b_columns, VEC_LANES), b_column = block->b_column + column;
    int64_t depth = round_up(block->depth, DEPTH_UNIT), panels = divide_up(strip->columns, PANEL);
    const int32_t *zero_points = (const int32_t *)block->b + padded + b_column;
    const uint8_t *b = block->b + 2 * padded * (int64_t)sizeof(int32_t) + b_column * depth;
    tile_job job = {.a_stride = left.stride,
                    .steps = depth / DOT_GROUP,
                    .ahead =
                        (uintptr_t)b + (uintptr_t)(round_up(strip->columns, VEC_LANES) * depth),
                    .ahead_step = (uintptr_t)min_i64(
                        64, divide_up(PANEL * DOT_GROUP, divide_up(block->rows, left.tallest)))};
    int64_t column_bytes = ready_strip(&left, strip, depth, &b);
    int64_t height = round_up(divide_up(block->rows, divide_up(block->rows, BAND)), left.tallest);
    for (int64_t first = 0; first < block->rows; first += height) {
        sum_band band = {
            .sums = sums, .row = block->row + first, .rows = min_i64(height, block->rows - first)};
        int64_t fetched = band.row, share = divide_up(band.rows, panels);
        for (int64_t n = 0; n < strip->columns; n += PANEL, fetched += share) {
            fetch_results(strip, fetched, min_i64(fetched + share, band.row + band.rows));
            job.a = left.a + first * left.stride;
            job.b = b + n * column_bytes;
            job.offsets = strip->offsets + n;
            job.sums = sums + n;
            job.row_sums = row_sums + first;
            multiply_band(&left, &job, band.rows,
                          divide_up(min_i64(PANEL, strip->columns - n), VEC_LANES));
        }
        finish_band(&left, b, depth, strip->columns,
                    (sum_band){.sums = sums, .row = first, .rows = band.rows});
        if (block->b_has_zero_points)
            take_off_zero_points(band, zero_points, strip->columns, row_sums + first);
        store_sums(strip, band.sums, band.row, band.rows);
    }
}

static void multiply(const integer_block *block) {
    left_rows *left = block->scratch;
    dot_input *rows = (dot_input *)block->scratch + LEFT_BYTES;
    dot_input *spare = rows + block->rows * row_stride(block->depth);
    uint32_t *row_sums = (uint32_t *)(spare + spare_bytes(block->rows, block->depth));
    if (!block->has_rows)
        *left = ready_rows(block, rows, spare, row_sums);
    sum_strip strip;
    start_strips(&strip, block);
    for (int64_t column = 0; column < block->columns; column += STRIP) {
        move_strip(&strip, block, column, left->offset);
        multiply_strip(block, &strip, column, *left, row_sums);
    }
}

/* Sums some channels of DEPTHWISE_ROWS pixels, from row `first` of the band on. */
ALWAYS_INLINE void convolve_channels(const integer_block *block, const sum_strip *strip, float *out,
                                     int64_t first, int64_t column, int vectors, int64_t lanes,
                                     int32_t flip) {
    int64_t padded = round_up(block->b_columns, VEC_LANES), taps = block->depth;
    int64_t channel = strip->column + column, rows = DEPTHWISE_ROWS;
    const uint8_t *const *pointers = (const uint8_t *const *)block->scratch + first * taps;
    const int32_t *weights = (const int32_t *)block->b + 2 * padded + channel;
    vec_bits sums[DEPTHWISE_ROWS][VECTORS];
    EACH_SUM sums[r][v] = (vec_bits)vec_load_int(strip->offsets + column + v * VEC_LANES);
    for (int64_t tap = 0; tap < taps; tap += 2, weights += padded) {
        int64_t other = min_i64(tap + 1, taps - 1);
        EACH_SUM sums[r][v] =
            dot_add_taps(sums[r][v], pointers[r * taps + tap] + channel + v * VEC_LANES,
                         pointers[r * taps + other] + channel + v * VEC_LANES, lanes, flip,
                         vec_load_int(weights + v * VEC_LANES));
    }
    EACH_SUM vec_store(out + (first + r) * STRIP + column + v * VEC_LANES, (vec)sums[r][v]);
}

static void convolve_band(const integer_block *block, sum_strip *strip, sum_band band) {
    int64_t pair = 2 * (int64_t)VEC_LANES;
    int32_t flip = block->a_scale.flip;
    for (int64_t channel = 0; channel < block->columns; channel += STRIP) {
        move_strip(strip, block, channel, 0);
        for (int64_t first = 0; first < band.rows; first += DEPTHWISE_ROWS) {
            int64_t n = 0;
            for (; !flip && n + pair <= strip->columns; n += pair)
                convolve_channels(block, strip, band.sums, first, n, 2, VEC_LANES, 0);
            for (; n + pair <= strip->columns; n += pair)
                convolve_channels(block, strip, band.sums, first, n, 2, VEC_LANES, flip);
            for (; n < strip->columns; n += VEC_LANES)
                convolve_channels(block, strip, band.sums, first, n, 1, strip->columns - n, flip);
        }
        store_sums(strip, band.sums, band.row, band.rows);
    }
}

static void point_at_padding(const uint8_t **pointers, int64_t count, const uint8_t *padding) {
    for (int64_t i = 0; i < count; i++)
        pointers[i] = padding;
}

static void depthwise(const integer_block *block) {
    _Alignas(64) float sums[BAND * STRIP];
    sum_strip strip;
    start_strips(&strip, block);
    int64_t taps = block->depth;
    const uint8_t **pointers = block->scratch;
    const uint8_t *padding =
        memset((void *)(pointers + BAND * taps), block->a_scale.zero ^ block->a_scale.flip,
               (size_t)block->columns);
    pixel p = pixel_at(block->geometry, block->first_row);
    for (int64_t first = 0; first < block->rows; first += BAND) {
        sum_band band = {.sums = sums, .row = block->row + first};
        for (int64_t rows = min_i64(BAND, block->rows - first); band.rows < rows;) {
            pixel_run s = next_pixel_run(block->geometry, &p, rows - band.rows);
            if (s.has_padding)
                point_at_padding(pointers + band.rows * taps, s.count * taps, padding);
            visit_patches(block, &s, NULL, pointers + band.rows * taps, taps);
            band.rows += s.count;
        }
        point_at_padding(pointers + band.rows * taps,
                         (round_up(band.rows, DEPTHWISE_ROWS) - band.rows) * taps, padding);
        convolve_band(block, &strip, band);
    }
}

DEFINE_KERNELS(integer_gemm) = {.lanes = VEC_LANES,
                                .panel = PANEL,
                                .group = PACKED_GROUP,
                                .depth_unit = DEPTH_UNIT,
                                .scratch_bytes = scratch_bytes,
                                .multiply = multiply,
#if defined(SIMD_AVX2)
                                .can_slide = can_slide,
                                .slide = slide,
#endif
#if defined(DOT_SATURATES)
                                .winograd_scratch_bytes = winograd_scratch_bytes,
                                .winograd = winograd,
#endif
                                .depthwise = depthwise};
