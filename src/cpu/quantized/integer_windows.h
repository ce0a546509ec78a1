/* Depthwise convolution of bytes on AVX2, with a window that slides along a line. Two rows of the
 * window are interleaved once for all the outputs that read them.
 *
 * An unsigned byte becomes the low half of 16 bits. A signed one becomes the high half, which keeps
 * its sign, and the sums are shifted back. */
#ifndef CPU_QUANTIZED_INTEGER_WINDOWS_H
#define CPU_QUANTIZED_INTEGER_WINDOWS_H

#include "cpu/quantized/integer_window_3x3.h"

enum {
    WINDOW_PIXELS = 7, /* outputs side by side; common image widths are multiples of it */
    WIDEST_WINDOW = 7,
    TALLEST_WINDOW = 8
};

typedef struct window_job {
    /* By vector of channels, pair of rows, and column. */
    vec_int weights[STRIP / VEC_LANES * TALLEST_WINDOW / 2 * WIDEST_WINDOW];
    vec_int order, padding; /* the shuffle that widens two rows, and its result outside the input */
    __m128i shift;
    const sum_strip *strip;
    const uint8_t *lines[TALLEST_WINDOW]; /* each at the tile's first column inside the input */
    int64_t kernel_rows, step;
    float *sums;
} window_job;

static bool can_slide(const conv_geometry *g) {
    const window_axis *width = &g->width;
    return is_flat(g) && g->height.kernel <= TALLEST_WINDOW && width->dilation == 1 &&
           g->channels % VEC_LANES == 0 &&
           (width->kernel == 3 || width->kernel == 5 ? width->stride <= 2
                                                     : width->kernel == 7 && width->stride == 1);
}

/* The packed weights pair taps along a row, and the tiles pair them down a column. */
static void pair_rows(window_job *job, const integer_block *block) {
    int64_t width = block->geometry->width.kernel, stride = block->b_columns;
    vec_int *to = job->weights;
    int64_t vector_size = divide_up(job->kernel_rows, 2) * width, columns = job->strip->columns;
    const int32_t *packed = (const int32_t *)block->b + 2 * stride + job->strip->column;
    for (int64_t r = 0; r < job->kernel_rows; r += 2) {
        for (int64_t tap = r * width; tap < (r + 1) * width; tap++, to++) {
            for (int64_t n = 0; n < columns; n += VEC_LANES) {
                vec_bits pair = load_tap(packed + n, stride, tap);
                if (r + 1 < job->kernel_rows)
                    pair |= load_tap(packed + n, stride, tap + width) << 16;
                to[n / VEC_LANES * vector_size] = (vec_int)pair;
            }
        }
    }
}

typedef struct window_form {
    int kernel, stride;
    uint32_t inside; /* bit i says that the tile's input column i exists */
} window_form;

ALWAYS_INLINE void add_window_rows(const window_job *job, window_form form, int64_t row,
                                   bool is_pair, int64_t place, const vec_int *weights,
                                   vec_bits *sums) {
    const uint8_t *first = job->lines[row], *second = job->lines[row + is_pair];
    int64_t step = job->step;
    KEEP_WALKING(step);
    _Pragma("GCC unroll 32") for (int i = 0; i < (WINDOW_PIXELS - 1) * form.stride + form.kernel;
                                  i++) {
        vec_int x = job->padding;
        if (__builtin_expect(form.inside >> i & 1, 1)) {
            __m256i both = _mm256_broadcastq_epi64(load_64(first + place));
            if (is_pair)
                both = _mm256_blend_epi32(both, _mm256_broadcastq_epi64(load_64(second + place)),
                                          0xcc);
            x = (vec_int)_mm256_shuffle_epi8(both, (__m256i)job->order);
            place += step;
            KEEP_WALKING(place);
        }
        UNROLL
        for (int k = 0; k < form.kernel; k++) {
            int pixel = (i - k) / form.stride;
            if (i >= k && (i - k) % form.stride == 0 && pixel < WINDOW_PIXELS)
                sums[pixel] = dot_add_short(sums[pixel], x, weights[k]);
        }
    }
}

ALWAYS_INLINE void window_tile(const window_job *job, window_form form) {
    const vec_int *weights = job->weights;
    for (int64_t n = 0; n < job->strip->columns; n += VEC_LANES) {
        vec_bits sums[WINDOW_PIXELS] = {0};
        int64_t row = 0;
        for (; row + 2 <= job->kernel_rows; row += 2, weights += form.kernel)
            add_window_rows(job, form, row, true, n, weights, sums);
        if (row < job->kernel_rows) {
            add_window_rows(job, form, row, false, n, weights, sums);
            weights += form.kernel;
        }
        vec_bits offsets = (vec_bits)vec_load_int(job->strip->offsets + n);
        __m128i shift = job->shift;
        float *out = job->sums + n;
        UNROLL
        for (int64_t p = 0; p < WINDOW_PIXELS; p++)
            vec_store(out + p * STRIP,
                      (vec)((vec_bits)_mm256_sra_epi32((__m256i)sums[p], shift) + offsets));
    }
}

/* Most tiles lack at most their outermost columns, and need no branch for the others. */
ALWAYS_INLINE void narrow_window_tile(const window_job *job, int stride, uint32_t inside) {
    uint32_t middle = (1U << ((WINDOW_PIXELS - 1) * stride + 2)) - 2;
    if ((inside & middle) == middle)
        window_tile(job, (window_form){.kernel = 3, .stride = stride, .inside = inside | middle});
    else
        window_tile(job, (window_form){.kernel = 3, .stride = stride, .inside = inside});
}

static void window_3x1(const window_job *job, uint32_t inside) {
    narrow_window_tile(job, 1, inside);
}

static void window_3x2(const window_job *job, uint32_t inside) {
    narrow_window_tile(job, 2, inside);
}

static void window_5x1(const window_job *job, uint32_t inside) {
    window_tile(job, (window_form){.kernel = 5, .stride = 1, .inside = inside});
}

static void window_5x2(const window_job *job, uint32_t inside) {
    window_tile(job, (window_form){.kernel = 5, .stride = 2, .inside = inside});
}

static void window_7x1(const window_job *job, uint32_t inside) {
    window_tile(job, (window_form){.kernel = 7, .stride = 1, .inside = inside});
}

/* By half the width, and by stride. */
static void (*const window_functions[WIDEST_WINDOW / 2][2])(const window_job *, uint32_t) = {
    {window_3x1, window_3x2}, {window_5x1, window_5x2}, {window_7x1}};

/* Sums the tile that starts at this output pixel. */
ALWAYS_INLINE void slide_tile(window_job *job, const integer_block *block, pixel p) {
    const window_axis *height = &block->geometry->height, *width = &block->geometry->width;
    int64_t span = (WINDOW_PIXELS - 1) * width->stride + width->kernel;
    int64_t start = p.across * width->stride - width->pad_begin;
    int64_t low = clamp_i64(-start, 0, span), high = clamp_i64(width->input - start, low, span);
    for (int64_t r = 0; r < job->kernel_rows; r++) {
        int64_t line = p.down * height->stride - height->pad_begin + r * height->dilation;
        job->lines[r] = block->scratch;
        if (line >= 0 && line < height->input && low < high)
            job->lines[r] =
                block->a + job->strip->column +
                ((p.sample * height->input + line) * width->input + start + low) * job->step;
    }
    window_functions[width->kernel / 2 - 1][width->stride - 1](job, (1U << high) - (1U << low));
}

static void slide_strip(window_job *job, const integer_block *block) {
    _Alignas(64) float sums[(BAND + WINDOW_PIXELS) * STRIP];
    const conv_geometry *g = block->geometry;
    sum_band band = {.sums = sums, .row = block->row};
    pixel p = pixel_at(g, block->first_row);
    for (int64_t left = block->rows, count; left > 0; left -= count) {
        count = min_i64(WINDOW_PIXELS, min_i64(left, g->width.output - p.across));
        job->sums = sums + band.rows * STRIP;
        slide_tile(job, block, p);
        move_pixel(g, &p, count);
        band.rows += count;
        if (band.rows >= BAND || count == left) {
            store_sums(job->strip, sums, band.row, band.rows);
            band.row += band.rows;
            band.rows = 0;
        }
    }
}

static void slide(const integer_block *block) {
    int32_t flip = block->a_scale.flip, padding = block->a_scale.zero ^ flip, shift = flip ? 8 : 0;
    memset(block->scratch, padding, (size_t)(SLIDE_PADDING_PIXELS * block->columns));
    sum_strip strip;
    start_strips(&strip, block);
    vec_bits lanes = {0, 1, 2, 3, 4, 5, 6, 7};
    window_job job;
    job.order = (vec_int)(flip ? lanes * 0x1000100 + 0x08800080 : lanes * 0x10001 + 0x80088000);
    job.padding = vec_broadcast_int((int32_t)((uint32_t)padding * 0x10001 << shift));
    job.shift = _mm_cvtsi32_si128(shift);
    job.strip = &strip;
    job.kernel_rows = block->geometry->height.kernel;
    job.step = block->columns;
    for (int64_t column = 0; column < block->columns; column += STRIP) {
        move_strip(&strip, block, column, flip);
        if (can_slide_3x3(block->geometry, &strip)) {
            slide_3x3(block, &strip);
        } else {
            pair_rows(&job, block);
            slide_strip(&job, block);
        }
    }
}

#endif
