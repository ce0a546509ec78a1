#include "cpu/quantized/integer_patches.h"

#if defined(DOT_SATURATES)
#include "cpu/quantized/integer_quads.h"
#else
#include "cpu/quantized/integer_dot.h"
#endif

/* The rows whose sums go through the epilogue together. */
#define BAND (ROWS * (256 / PANEL))
#define DEPTHWISE_ROWS 4

/* The scratch memory holds the rows of A, their form for the tiles, and their sums. For a depthwise
 * convolution, it holds the pointers of a band and a pixel of padding. */
static int64_t scratch_bytes(int64_t rows, int64_t depth, int64_t depthwise_channels) {
    if (depthwise_channels)
        return BAND * depth * (int64_t)sizeof(void *) + depthwise_channels;
    return rows * (row_stride(depth) + (int64_t)sizeof(uint32_t)) + spare_bytes(rows, depth);
}

static void take_off_zero_points(const sum_block *band, const int32_t *zero_points,
                                 const uint32_t *row_sums) {
    for (int64_t column = 0; column < band->columns; column += VEC_LANES) {
        vec_bits zeros = (vec_bits)vec_load_int(zero_points + column);
        for (int64_t r = 0; r < band->rows; r++) {
            float *sums = band->sums + r * PANEL + column;
            vec_store(sums, (vec)((vec_bits)vec_load(sums) - zeros * row_sums[r]));
        }
    }
}

/* The rows of the result and of its residual are too far apart for the processor to foresee. */
ALWAYS_INLINE void fetch_results(const integer_epilogue *bound, int64_t row, int64_t column,
                                 int64_t rows) {
    int64_t first = row * bound->columns + column;
    const tensor *residual = bound->other ? bound->other : bound->floats.residual;
    int64_t size = bound->quantized.scale ? 1 : (int64_t)sizeof(float);
    if (PANEL * size < 64 && column * size % 64 >= PANEL * size) /* an earlier panel did */
        return;
    uintptr_t y = (uintptr_t)bound->y->data, other = residual ? (uintptr_t)residual->data : y;
    for (int64_t r = 0; r < rows; r++, first += bound->columns) {
        for (int64_t line = 0; line < PANEL * size; line += 64) {
            __builtin_prefetch((const void *)(y + (uintptr_t)(first * size + line)), 1, 3);
            __builtin_prefetch((const void *)(other + (uintptr_t)(first * size + line)), 0, 3);
        }
    }
}

/* The tiles are of nearly equal height, since a short one cannot keep the multipliers busy. */
static void multiply_panel(const integer_block *block, int64_t column, left_rows left,
                           const uint32_t *row_sums) {
    _Alignas(64) float sums[BAND * PANEL];
    int64_t padded = round_up(block->b_columns, VEC_LANES), b_column = block->b_column + column;
    sum_block band = {.sums = sums,
                      .columns = min_i64(PANEL, block->columns - column),
                      .row = block->row,
                      .column = block->column + column,
                      .column_sums = (const int32_t *)block->b + b_column,
                      .a_zero = block->a_scale.zero - left.offset};
    int64_t vectors = divide_up(band.columns, VEC_LANES),
            tiles = divide_up(block->rows, left.tallest);
    int64_t step_bytes = vectors * STEP_BYTES;
    tile_job job = {.steps = round_up(block->depth, DEPTH_UNIT) / DOT_GROUP};
    job.b = block->b + 2 * padded * (int64_t)sizeof(int32_t) + b_column * job.steps * DOT_GROUP;
    job.ahead = (uintptr_t)job.b + (uintptr_t)(job.steps * step_bytes);
    job.ahead_step = (uintptr_t)min_i64(64, divide_up(step_bytes, tiles));
    int64_t height = block->rows / tiles, taller = block->rows % tiles;
    for (int64_t tile = 0, first = 0; tile < tiles; tile++) {
        int64_t rows = height + (tile < taller);
        fetch_results(block->epilogue, band.row + band.rows, band.column, rows);
        job.sums = sums + band.rows * PANEL;
        job.row_sums = row_sums + first;
        multiply_rows(&left, &job, first, rows, vectors);
        first += rows;
        job.ahead += (uintptr_t)job.steps * job.ahead_step;
        band.rows += rows;
        if (band.rows + ROWS <= BAND && tile + 1 < tiles)
            continue;
        if (block->b_has_zero_points)
            take_off_zero_points(&band, band.column_sums + padded,
                                 row_sums + band.row - block->row);
        store_sums(block->epilogue, &band);
        band.row += band.rows;
        band.rows = 0;
    }
}

static void multiply(const integer_block *block) {
    dot_input *rows = block->scratch;
    int64_t stride = row_stride(block->depth);
    dot_input *spare = rows + block->rows * stride;
    uint32_t *row_sums = (uint32_t *)(spare + spare_bytes(block->rows, block->depth));
    pack_patches(block, rows, stride);
    left_rows left = ready_rows(block, rows, spare, row_sums);
    for (int64_t column = 0; column < block->columns; column += PANEL)
        multiply_panel(block, column, left, row_sums);
}

/* Sums some channels of DEPTHWISE_ROWS pixels, from row `first` of the band on. */
ALWAYS_INLINE void convolve_channels(const integer_block *block, const sum_block *band,
                                     int64_t first, int64_t column, int vectors, int64_t lanes,
                                     int32_t flip) {
    int64_t padded = round_up(block->b_columns, VEC_LANES), taps = block->depth;
    int64_t channel = band->column + column, rows = DEPTHWISE_ROWS;
    const uint8_t *const *pointers = (const uint8_t *const *)block->scratch + first * taps;
    const int32_t *weights = (const int32_t *)block->b + 2 * padded + channel;
    vec_bits sums[DEPTHWISE_ROWS][VECTORS];
    EACH_SUM sums[r][v] = (vec_bits){0};
    for (int64_t tap = 0; tap < taps; tap += 2, weights += padded) {
        int64_t other = min_i64(tap + 1, taps - 1);
        EACH_SUM sums[r][v] =
            dot_add_taps(sums[r][v], pointers[r * taps + tap] + channel + v * VEC_LANES,
                         pointers[r * taps + other] + channel + v * VEC_LANES, lanes, flip,
                         vec_load_int(weights + v * VEC_LANES));
    }
    float *out = band->sums + first * PANEL + column;
    EACH_SUM vec_store(out + r * PANEL + v * VEC_LANES, (vec)sums[r][v]);
}

static void convolve_band(const integer_block *block, sum_block *band) {
    int64_t pair = 2 * (int64_t)VEC_LANES;
    int32_t flip = block->a_scale.flip;
    for (band->column = 0; band->column < block->columns; band->column += PANEL) {
        band->columns = min_i64(PANEL, block->columns - band->column);
        band->column_sums = (const int32_t *)block->b + band->column;
        for (int64_t first = 0; first < band->rows; first += DEPTHWISE_ROWS) {
            int64_t column = 0;
            for (; !flip && column + pair <= band->columns; column += pair)
                convolve_channels(block, band, first, column, 2, VEC_LANES, 0);
            for (; column + pair <= band->columns; column += pair)
                convolve_channels(block, band, first, column, 2, VEC_LANES, flip);
            for (; column < band->columns; column += VEC_LANES)
                convolve_channels(block, band, first, column, 1, band->columns - column, flip);
        }
        store_sums(block->epilogue, band);
    }
}

static void point_at_padding(const uint8_t **pointers, int64_t count, const uint8_t *padding) {
    for (int64_t i = 0; i < count; i++)
        pointers[i] = padding;
}

static void depthwise(const integer_block *block) {
    _Alignas(64) float sums[BAND * PANEL];
    int64_t taps = block->depth;
    const uint8_t **pointers = block->scratch;
    const uint8_t *padding =
        memset((void *)(pointers + BAND * taps), block->a_scale.zero ^ block->a_scale.flip,
               (size_t)block->columns);
    pixel p = pixel_at(block->geometry, block->first_row);
    for (int64_t first = 0; first < block->rows; first += BAND) {
        sum_block band = {.sums = sums, .row = block->row + first, .a_zero = block->a_scale.zero};
        for (int64_t rows = min_i64(BAND, block->rows - first); band.rows < rows;) {
            pixel_run s = next_pixel_run(block->geometry, &p, rows - band.rows);
            if (s.has_padding)
                point_at_padding(pointers + band.rows * taps, s.count * taps, padding);
            visit_patches(block, &s, NULL, pointers + band.rows * taps, taps);
            band.rows += s.count;
        }
        point_at_padding(pointers + band.rows * taps,
                         (round_up(band.rows, DEPTHWISE_ROWS) - band.rows) * taps, padding);
        convolve_band(block, &band);
    }
}

DEFINE_KERNELS(integer_gemm) = {.lanes = VEC_LANES,
                                .panel = PANEL,
                                .group = DOT_GROUP,
                                .depth_unit = DEPTH_UNIT,
                                .scratch_bytes = scratch_bytes,
                                .multiply = multiply,
                                .depthwise = depthwise};
