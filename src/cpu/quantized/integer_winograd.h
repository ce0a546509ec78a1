/* Exact 3x3 convolution of bytes on AVX2, by Winograd's F(4x4, 3x3) in integers.
 *
 * With the fractions moved to the output transform, transformed inputs and weights fit 16 bits, and
 * a tile yields 576 times its sums, modulo 2^32. 576 is 64 times an odd number, which has an
 * inverse, so that gives the low 26 bits of each sum. The channels go in chunks whose sums are
 * within that. The weights are transformed as they are needed, from their usual packed form. */
#ifndef CPU_QUANTIZED_INTEGER_WINOGRAD_H
#define CPU_QUANTIZED_INTEGER_WINOGRAD_H

#include "cpu/quantized/integer_chains.h"

#define SIDE ((int64_t)6) /* of a tile's inputs, and of its points */
#define POINTS (SIDE * SIDE)
#define CHUNK ((int64_t)128)            /* channels */
#define SHORTS (2 * (int64_t)VEC_LANES) /* in a vector */
#define INVERSE_OF_9 0x38e38e39U
/* Without a cache line between them, the points' data would meet in one set of the cache. */
#define GAP ((int64_t)64)
#define POINT_WEIGHT_BYTES (CHUNK * PANEL * 2 + GAP)

_Static_assert(CHUNK * 9 * 128 * 128 < 1 << 25, "a chunk's sums fit 26 bits");
_Static_assert(WINOGRAD_UNIT == PANEL && WINOGRAD_UNIT == SHORTS, "no vector is partial");

/* The parts of the scratch memory, in bytes from its start. */
typedef struct winograd_layout {
    int64_t input_stride, product_stride; /* from point to point; from four points to the next */
    int64_t weights, products, sums, padding, size;
} winograd_layout;

static winograd_layout winograd_layout_of(int64_t tiles, int64_t channels) {
    winograd_layout l = {.input_stride = round_up(tiles * channels * 2, GAP) + GAP,
                         .product_stride = tiles * STRIP * 4 + GAP};
    l.weights = POINTS * l.input_stride;
    l.products = l.weights + SIDE * POINT_WEIGHT_BYTES;
    l.sums = l.products + POINTS * PANEL / STRIP * l.product_stride;
    l.padding = l.sums + tiles * WINOGRAD_SIDE * WINOGRAD_SIDE * STRIP * 4;
    l.size = l.padding + channels;
    return l;
}

static int64_t winograd_scratch_bytes(int64_t tiles, int64_t channels) {
    return winograd_layout_of(tiles, channels).size;
}

/* The first output pixel of a tile. Tiles start anew in each sample. */
static pixel corner_of(const conv_geometry *g, int64_t tile) {
    int64_t across = divide_up(g->width.output, WINOGRAD_SIDE);
    int64_t down = divide_up(g->height.output, WINOGRAD_SIDE);
    return (pixel){.sample = tile / across / down,
                   .down = tile / across % down * WINOGRAD_SIDE,
                   .across = tile % across * WINOGRAD_SIDE};
}

ALWAYS_INLINE void transform_six_inputs(vec_shorts *d, int64_t step) {
    vec_shorts a = d[4 * step] - d[2 * step] * 4, b = d[3 * step] - d[step] * 4;
    vec_shorts c = d[4 * step] - d[2 * step], e = (d[3 * step] - d[step]) * 2;
    d[0] = (d[0] - d[2 * step]) * 4 + c;
    d[5 * step] = d[5 * step] - d[3 * step] - e * 2;
    d[step] = a + b;
    d[2 * step] = a - b;
    d[3 * step] = c + e;
    d[4 * step] = c - e;
}

/* The points are those of the unsigned bytes less 128, in the order of store_even_and_odd. */
static void transform_inputs(const integer_block *block, const winograd_layout *l, int64_t tile) {
    const conv_geometry *g = block->geometry;
    pixel corner = corner_of(g, block->first_row + tile);
    const uint8_t *pixels[POINTS];
    for (int64_t i = 0; i < POINTS; i++) {
        int64_t line = corner.down - g->height.pad_begin + i / SIDE;
        int64_t column = corner.across - g->width.pad_begin + i % SIDE;
        pixels[i] = (uint8_t *)block->scratch + l->padding;
        if (line >= 0 && line < g->height.input && column >= 0 && column < g->width.input)
            pixels[i] =
                block->a +
                ((corner.sample * g->height.input + line) * g->width.input + column) * g->channels;
    }
    vec_bits order = (vec_bits){0, 1, 4, 5, 8, 9, 12, 13} * 0x10001 + 0x80028000;
    int64_t channels = block->channels, stride = l->input_stride;
    int16_t flip = (int16_t)block->a_scale.flip;
    char *first = (char *)block->scratch + tile * channels * 2;
    for (int64_t k = 0; k < channels; k += SHORTS) {
        vec_shorts d[POINTS];
        for (int64_t column = 0; column < SIDE; column++) {
            UNROLL
            for (int64_t i = 0; i < POINTS; i += SIDE) {
                __m256i bytes = _mm256_broadcastsi128_si256(load_128(pixels[i + column] + k));
                d[i + column] =
                    ((vec_shorts)_mm256_shuffle_epi8(bytes, (__m256i)order) ^ flip) - 128;
            }
            transform_six_inputs(d + column, SIDE);
        }
        char *to = first + k * 2;
        for (int64_t i = 0; i < POINTS; i += SIDE) {
            vec_shorts row[SIDE] = {d[i], d[i + 1], d[i + 2], d[i + 3], d[i + 4], d[i + 5]};
            transform_six_inputs(row, 1);
            UNROLL
            for (int64_t j = 0; j < SIDE; j++, to += stride)
                vec_store((float *)to, (vec)row[j]);
        }
    }
}

ALWAYS_INLINE vec_shorts weight_point(int64_t point, const vec_shorts g[3]) {
    switch (point) {
    case 0:
        return g[0];
    case 1:
        return g[0] + g[2] + g[1];
    case 2:
        return g[0] + g[2] - g[1];
    case 3:
        return g[0] + g[2] * 4 + g[1] * 2;
    case 4:
        return g[0] + g[2] * 4 - g[1] * 2;
    default:
        return g[2];
    }
}

/* Makes one row of points from `steps` steps of each tap of a panel. */
ALWAYS_INLINE void derive_row(int64_t row, const uint8_t *from, int64_t tap_bytes, int64_t steps,
                              char *to) {
    for (int64_t i = 0; i < steps * VECTORS; i++, from += STEP_BYTES) {
        vec_shorts columns[2][3];
        UNROLL
        for (int64_t column = 0; column < 3; column++) {
            UNROLL
            for (int64_t half = 0; half < 2; half++) {
                vec_shorts taps[3];
                UNROLL
                for (int64_t r = 0; r < 3; r++)
                    taps[r] = (vec_shorts)half_of(from + (3 * r + column) * tap_bytes, half);
                columns[half][column] = weight_point(row, taps);
            }
        }
        UNROLL
        for (int64_t k = 0; k < 2 * SIDE; k++)
            vec_store((float *)(to + k / 2 * POINT_WEIGHT_BYTES + (2 * i + k % 2) * STEP_BYTES),
                      (vec)weight_point(k / 2, columns[k % 2]));
    }
}

static void derive_any_row(int64_t row, const uint8_t *from, int64_t tap_bytes, int64_t steps,
                           char *to) {
    UNROLL
    for (int64_t known = 0; known < SIDE; known++)
        if (row == known)
            derive_row(known, from, tap_bytes, steps, to);
}

ALWAYS_INLINE void points_tile(tile_job *job, int rows, int vectors) {
    multiply_wide(job, rows, vectors, 2);
}

SIX_TILES(points, 2)

/* Where the products of a point lie, for the first tile. Four points share a row of a strip. */
ALWAYS_INLINE int64_t product_place(const winograd_layout *l, int64_t point) {
    return point / (STRIP / PANEL) * l->product_stride + point % (STRIP / PANEL) * PANEL * 4;
}

static void multiply_points(const integer_block *block, const winograd_layout *l,
                            const uint8_t *panel, int64_t channel, tile_job *job) {
    static tile_function *const by_height[ROWS] = {SIX_NAMES(points, 2)};
    char *scratch = block->scratch;
    job->steps = min_i64(CHUNK, block->channels - channel) / DOT_GROUP;
    for (int64_t point = 0; point < POINTS; point++) {
        if (point % SIDE == 0)
            derive_any_row(point / SIDE, panel + channel * PANEL, block->channels * PANEL,
                           job->steps, scratch + l->weights);
        job->a = (dot_input *)scratch + point * l->input_stride + channel * 2;
        job->b = (uint8_t *)scratch + l->weights + point % SIDE * POINT_WEIGHT_BYTES;
        job->sums = (float *)(scratch + l->products + product_place(l, point));
        job->row_sums = (const uint32_t *)scratch; /* not read */
        run_tiles(by_height, ROWS, job, block->rows);
    }
}

/* Leaves 24 times the four outputs in place of the first four points. */
ALWAYS_INLINE void transform_six_products(vec_bits *m) {
    vec_bits a = (m[1] + m[2]) * 4, b = (m[1] - m[2]) * 4, c = m[3] + m[4], d = m[3] - m[4];
    m[0] = m[0] * 6 + c - a;
    m[1] = d * 2 - b;
    m[2] = c * 4 - a;
    m[3] = (d + m[5] * 3) * 8 - b;
}

/* Adds one vector of a tile's outputs to `sums`, or to `offsets` unless that is NULL. */
ALWAYS_INLINE void transform_products(const winograd_layout *l, const char *products,
                                      const int32_t *offsets, float *sums, int64_t line_stride) {
    vec_bits rows[SIDE][SIDE];
    UNROLL
    for (int64_t i = 0; i < SIDE; i++) {
        UNROLL
        for (int64_t j = 0; j < SIDE; j++)
            rows[i][j] = (vec_bits)vec_load_int(products + product_place(l, i * SIDE + j));
        transform_six_products(rows[i]);
    }
    UNROLL
    for (int64_t j = 0; j < WINOGRAD_SIDE; j++) {
        vec_bits m[SIDE] = {rows[0][j], rows[1][j], rows[2][j], rows[3][j], rows[4][j], rows[5][j]};
        transform_six_products(m);
        UNROLL
        for (int64_t i = 0; i < WINOGRAD_SIDE; i++) {
            float *to = sums + i * line_stride + j * STRIP;
            vec_bits before = (vec_bits)vec_load_int(offsets ? (const void *)offsets : to);
            vec_store(to, (vec)(before + (vec_bits)((vec_int)(m[i] * INVERSE_OF_9) >> 6)));
        }
    }
}

/* The sums lie by a tile's line, by tile, and by pixel, so the tiles of a row make four bands. */
static void store_tiles(const integer_block *block, const sum_strip *strip, float *sums) {
    const conv_geometry *g = block->geometry;
    for (int64_t tile = 0, count; tile < block->rows; tile += count) {
        pixel p = corner_of(g, block->first_row + tile);
        int64_t pixels = min_i64(g->width.output - p.across, (block->rows - tile) * WINOGRAD_SIDE);
        count = divide_up(pixels, WINOGRAD_SIDE);
        for (int64_t i = 0; i < WINOGRAD_SIDE && p.down + i < g->height.output; i++)
            store_sums(strip, sums + (i * block->rows + tile) * WINOGRAD_SIDE * STRIP,
                       (p.sample * g->height.output + p.down + i) * g->width.output + p.across,
                       pixels);
    }
}

static void winograd(const integer_block *block) {
    const winograd_layout l = winograd_layout_of(block->rows, block->channels);
    char *scratch = block->scratch;
    memset(scratch + l.padding, block->a_scale.zero ^ block->a_scale.flip, (size_t)block->channels);
    for (int64_t tile = 0; tile < block->rows; tile++)
        transform_inputs(block, &l, tile);
    const uint8_t *panel =
        block->b + 2 * block->b_columns * (int64_t)sizeof(int32_t) + block->b_column * block->depth;
    float *sums = (float *)(scratch + l.sums);
    static const int32_t zeros[PANEL];
    tile_job job = {.a_stride = block->channels * 2,
                    .offsets = zeros,
                    .ahead_step = (uintptr_t)divide_up(PANEL, divide_up(block->rows, ROWS))};
    sum_strip strip;
    start_strips(&strip, block);
    for (int64_t column = 0; column < block->columns; column += STRIP) {
        move_strip(&strip, block, column, 128);
        for (int64_t n = 0; n < strip.columns; n += PANEL, panel += PANEL * block->depth) {
            job.ahead = (uintptr_t)panel + (uintptr_t)(PANEL * block->depth);
            for (int64_t channel = 0; channel < block->channels; channel += CHUNK) {
                multiply_points(block, &l, panel, channel, &job);
                for (int64_t i = 0; i < block->rows * VECTORS; i++) {
                    int64_t tile = i / VECTORS, lane = i % VECTORS * VEC_LANES;
                    transform_products(&l, scratch + l.products + (tile * STRIP + lane) * 4,
                                       channel == 0 ? strip.offsets + n + lane : NULL,
                                       sums + tile * WINOGRAD_SIDE * STRIP + n + lane,
                                       block->rows * WINOGRAD_SIDE * STRIP);
                }
            }
        }
        store_tiles(block, &strip, sums);
    }
}

#endif
