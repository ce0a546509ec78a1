/* A depthwise 3x3 window of bytes on AVX2, which slides along a line with 16 channels.
 *
 * Each input column is widened once, and an output's nine products take five multiplications of
 * pairs: the top two rows pair with each other, and the bottom row with the column before it. The
 * bytes are widened as integer_windows.h describes. */
#ifndef CPU_QUANTIZED_INTEGER_WINDOW_3X3_H
#define CPU_QUANTIZED_INTEGER_WINDOW_3X3_H

#include "cpu/quantized/integer_tile.h"

#define SLICE ((int64_t)2 * VEC_LANES) /* channels */
#define LONGEST_RUN ((int64_t)28)      /* pixels */

#define EACH_HALF                                                                                  \
    UNROLL                                                                                         \
    for (int64_t h = 0; h < 2; h++)

typedef struct slice_weights {
    vec_int upper[3][2];       /* by column */
    vec_int first[2], last[2]; /* of the bottom row: its first weight, and the two others */
} slice_weights;

/* Some pixels of one line. */
typedef struct line_job {
    const slice_weights *weights;
    const int32_t *offsets;
    const uint8_t *lines[3]; /* each at the first column inside the input */
    int64_t steps[3];        /* 0 for a line of padding */
    const uint8_t *padding;
    int64_t start, width; /* the first input column, which may be negative, and the input's width */
    int64_t pixels, channels;
    float *sums;
} line_job;

/* One tap's weights, in the low halves of the lanes. */
ALWAYS_INLINE vec_bits load_tap(const int32_t *packed, int64_t stride, int64_t tap) {
    return (vec_bits)vec_load_int(packed + tap / 2 * stride) >> tap % 2 * 16 & 0xffff;
}

static void pair_slice(slice_weights *to, const int32_t *packed, int64_t stride) {
    EACH_HALF {
        const int32_t *half = packed + h * VEC_LANES;
        UNROLL
        for (int k = 0; k < 3; k++)
            to->upper[k][h] =
                (vec_int)(load_tap(half, stride, k) | load_tap(half, stride, 3 + k) << 16);
        to->first[h] = (vec_int)(load_tap(half, stride, 6) << 16);
        to->last[h] = (vec_int)(load_tap(half, stride, 7) | load_tap(half, stride, 8) << 16);
    }
}

/* The latest input column, and where the next one is. */
typedef struct input_column {
    __m256i upper[2], lower[2]; /* pairs */
    __m256i bottom;
    const uint8_t *next[3];
    int64_t index;
} input_column;

/* Channels 0 to 3 and 8 to 11 go to the low lane, so that interleaving puts them in order. */
ALWAYS_INLINE __m256i widen_slice(const uint8_t *x, bool is_signed) {
    vec_short_bits order = {0, 1, 2, 3, 8, 9, 10, 11, 4, 5, 6, 7, 12, 13, 14, 15};
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_128(x)),
                               (__m256i)(is_signed ? order << 8 | 0x80 : order | 0x8000));
}

ALWAYS_INLINE void next_column(input_column *c, const line_job *job, bool is_signed) {
    __m256i rows[3];
    if (__builtin_expect((uint64_t)c->index++ < (uint64_t)job->width, 1)) {
        UNROLL
        for (int r = 0; r < 3; r++) {
            rows[r] = widen_slice(c->next[r], is_signed);
            c->next[r] += job->steps[r];
        }
    } else {
        rows[0] = rows[1] = rows[2] = widen_slice(job->padding, is_signed);
    }
    c->upper[0] = _mm256_unpacklo_epi16(rows[0], rows[1]);
    c->upper[1] = _mm256_unpackhi_epi16(rows[0], rows[1]);
    c->lower[0] = _mm256_unpacklo_epi16(c->bottom, rows[2]);
    c->lower[1] = _mm256_unpackhi_epi16(c->bottom, rows[2]);
    c->bottom = rows[2];
}

ALWAYS_INLINE vec_int times(__m256i pairs, vec_int weights) {
    return (vec_int)_mm256_madd_epi16(pairs, (__m256i)weights);
}

/* The sums of the output whose window starts at this column. */
ALWAYS_INLINE vec_int open_window(const input_column *c, const slice_weights *w, int64_t h) {
    return times(c->upper[h], w->upper[0][h]) + times(c->lower[h], w->first[h]);
}

ALWAYS_INLINE void slide_slice(const line_job *job, int64_t channel, int stride, bool is_signed) {
    const slice_weights *w = &job->weights[channel / SLICE];
    const int32_t *offsets = job->offsets + channel;
    input_column c = {
        .next = {job->lines[0] + channel, job->lines[1] + channel, job->lines[2] + channel},
        .index = job->start};
    vec_int opened[2], sums[2];
    next_column(&c, job, is_signed);
    EACH_HALF opened[h] = open_window(&c, w, h);
    if (stride == 1) {
        next_column(&c, job, is_signed);
        EACH_HALF sums[h] = opened[h] + times(c.upper[h], w->upper[1][h]);
        EACH_HALF opened[h] = open_window(&c, w, h);
    }
    for (float *out = job->sums + channel, *end = out + job->pixels * STRIP; out < end;
         out += STRIP) {
        if (stride == 2) {
            next_column(&c, job, is_signed);
            EACH_HALF sums[h] = opened[h] + times(c.upper[h], w->upper[1][h]);
        }
        next_column(&c, job, is_signed);
        EACH_HALF {
            vec_int total =
                sums[h] + times(c.upper[h], w->upper[2][h]) + times(c.lower[h], w->last[h]);
            vec_store(out + h * VEC_LANES, (vec)((vec_bits)(is_signed ? total >> 8 : total) +
                                                 (vec_bits)vec_load_int(offsets + h * VEC_LANES)));
            if (stride == 1)
                sums[h] = opened[h] + times(c.upper[h], w->upper[1][h]);
            opened[h] = open_window(&c, w, h);
        }
    }
}

#define SLIDE_LINE(name, stride, is_signed)                                                        \
    static void name(const line_job *shared) {                                                     \
        const line_job job = *shared;                                                              \
        for (int64_t channel = 0; channel < job.channels; channel += SLICE)                        \
            slide_slice(&job, channel, stride, is_signed);                                         \
    }
SLIDE_LINE(window_3x3_unsigned, 1, false)
SLIDE_LINE(window_3x3_signed, 1, true)
SLIDE_LINE(window_3x3_strided_unsigned, 2, false)
SLIDE_LINE(window_3x3_strided_signed, 2, true)

/* By stride, and by whether the input is signed. */
static void (*const line_functions[2][2])(const line_job *) = {
    {window_3x3_unsigned, window_3x3_signed},
    {window_3x3_strided_unsigned, window_3x3_strided_signed}};

/* Points the job at the input of the run that starts at this output pixel. */
ALWAYS_INLINE void find_lines(line_job *job, const conv_geometry *g, const uint8_t *x, pixel p) {
    const window_axis *height = &g->height, *width = &g->width;
    job->start = p.across * width->stride - width->pad_begin;
    for (int64_t r = 0; r < 3; r++) {
        int64_t line = p.down * height->stride - height->pad_begin + r * height->dilation;
        bool is_inside = line >= 0 && line < height->input && job->start < width->input;
        job->lines[r] = job->padding;
        job->steps[r] = is_inside ? g->channels : 0;
        if (is_inside)
            job->lines[r] =
                x + ((p.sample * height->input + line) * width->input + max_i64(job->start, 0)) *
                        g->channels;
    }
}

static bool can_slide_3x3(const conv_geometry *g, const sum_strip *strip) {
    return g->height.kernel == 3 && g->width.kernel == 3 && strip->columns % SLICE == 0;
}

/* The block's scratch memory holds a strip of padding. */
static void slide_3x3(const integer_block *block, const sum_strip *strip) {
    _Alignas(64) float sums[2 * LONGEST_RUN * STRIP];
    const conv_geometry *g = block->geometry;
    const int32_t *packed = (const int32_t *)block->b + 2 * block->b_columns + strip->column;
    slice_weights weights[STRIP / SLICE];
    for (int64_t n = 0; n < strip->columns; n += SLICE)
        pair_slice(&weights[n / SLICE], packed + n, block->b_columns);
    line_job job = {.weights = weights,
                    .offsets = strip->offsets,
                    .padding = block->scratch,
                    .width = g->width.input,
                    .channels = strip->columns};
    sum_band band = {.sums = sums, .row = block->row};
    pixel p = pixel_at(g, block->first_row);
    for (int64_t left = block->rows; left > 0; left -= job.pixels) {
        job.pixels = min_i64(LONGEST_RUN, min_i64(left, g->width.output - p.across));
        job.sums = sums + band.rows * STRIP;
        find_lines(&job, g, block->a + strip->column, p);
        line_functions[g->width.stride - 1][block->a_scale.flip != 0](&job);
        move_pixel(g, &p, job.pixels);
        band.rows += job.pixels;
        if (band.rows >= LONGEST_RUN || job.pixels == left) {
            store_sums(strip, sums, band.row, band.rows);
            band.row += band.rows;
            band.rows = 0;
        }
    }
}

#endif
