/* Finds the patches of a convolution's output pixels, and copies them out as rows of A. */
#ifndef CPU_QUANTIZED_INTEGER_PATCHES_H
#define CPU_QUANTIZED_INTEGER_PATCHES_H

#include "cpu/quantized/integer_gemm_kernels.h"
#include "cpu/simd/dot.h"

typedef struct pixel {
    int64_t sample, deep, down, across;
} pixel;

static inline pixel pixel_at(const conv_geometry *g, int64_t index) {
    int64_t line = index / g->width.output, plane = line / g->height.output;
    return (pixel){.sample = plane / g->depth.output,
                   .deep = plane % g->depth.output,
                   .down = line % g->height.output,
                   .across = index % g->width.output};
}

/* Moves on by `count` pixels, which reach at most to the end of the line. */
ALWAYS_INLINE void move_pixel(const conv_geometry *g, pixel *p, int64_t count) {
    if ((p->across += count) < g->width.output)
        return;
    p->across = 0;
    if (++p->down < g->height.output)
        return;
    p->down = 0;
    if (++p->deep == g->depth.output)
        *p = (pixel){.sample = p->sample + 1};
}

/* The kernel positions from `first` up to `end` lie inside; position 0 reads input `start`. */
typedef struct overlap {
    int64_t start, first, end;
} overlap;

ALWAYS_INLINE overlap overlap_of(const window_axis *axis, int64_t position) {
    overlap o = {.start = position * axis->stride - axis->pad_begin, .end = axis->kernel};
    if (o.start < 0 || o.start + (o.end - 1) * axis->dilation >= axis->input)
        window_overlap(axis, position, &o.first, &o.end);
    return o;
}

/* Output pixels that follow one another on a line, and overlap the input alike. */
typedef struct pixel_run {
    pixel start;
    int64_t count;
    overlap depth, height, width; /* of the first */
    bool has_padding;
} pixel_run;

/* The run of at most `most` pixels that starts at `*p`, which moves past it. */
static pixel_run next_pixel_run(const conv_geometry *g, pixel *p, int64_t most) {
    const window_axis *width = &g->width;
    pixel_run s = {.start = *p,
                   .count = 1,
                   .depth = overlap_of(&g->depth, p->deep),
                   .height = overlap_of(&g->height, p->down),
                   .width = overlap_of(width, p->across)};
    s.has_padding = s.width.end - s.width.first < width->kernel;
    if (!s.has_padding) {
        int64_t room = width->input - 1 - s.width.start - (width->kernel - 1) * width->dilation;
        s.count = min_i64(1 + room / width->stride, min_i64(most, width->output - p->across));
    }
    s.has_padding |= s.depth.end - s.depth.first < g->depth.kernel ||
                     s.height.end - s.height.first < g->height.kernel;
    move_pixel(g, p, s.count);
    return s;
}

#if defined(SIMD_AVX512)
ALWAYS_INLINE void copy_inputs(dot_input *to, const uint8_t *from, int64_t count, int32_t flip) {
    __m512i flips = _mm512_set1_epi8((char)flip);
    for (; count > 64; count -= 64, from += 64, to += 64)
        _mm512_storeu_si512(to, _mm512_loadu_si512(from) ^ flips);
    __mmask64 last = UINT64_MAX >> (64 - count);
    _mm512_mask_storeu_epi8(to, last, _mm512_maskz_loadu_epi8(last, from) ^ flips);
}
#else
/* In runs of a fixed length, of which the last may overlap another. */
ALWAYS_INLINE void copy_inputs(dot_input *to, const uint8_t *from, int64_t count, int32_t flip) {
    uint64_t flips = (uint64_t)(flip ^ DOT_OFFSET) * 0x0101010101010101U;
    if (count >= 4 * (int64_t)VEC_LANES) {
        for (int64_t done = 0; done < count; done += 4 * (int64_t)VEC_LANES) {
            int64_t first = min_i64(done, count - 4 * (int64_t)VEC_LANES);
            vec_int run;
            memcpy(&run, from + first, sizeof run);
            run ^= (int32_t)flips;
            memcpy(to + first, &run, sizeof run);
        }
    } else if (count >= 8) {
        UNROLL
        for (int64_t done = 0; done < 4 * (int64_t)VEC_LANES; done += 8) {
            int64_t first = min_i64(done, count - 8);
            uint64_t run;
            memcpy(&run, from + first, sizeof run);
            run ^= flips;
            if (done < count)
                memcpy(to + first, &run, sizeof run);
        }
    } else {
        for (int64_t i = 0; i < count; i++)
            to[i] = (dot_input)(from[i] ^ (uint8_t)flips);
    }
}
#endif

/* The first loop is for the short runs of a network's first layer. It is the same as the second,
 * but the compiler knows which of copy_inputs' branches it takes. */
ALWAYS_INLINE void copy_runs(dot_input *to, int64_t stride, const uint8_t *from, int64_t step,
                             int64_t runs, int64_t count, int32_t flip) {
    int64_t i = 0;
    for (; count > 8 && count < 16 && i < runs; i++)
        copy_inputs(to + i * stride, from + i * step, count, flip);
    for (; i < runs; i++)
        copy_inputs(to + i * stride, from + i * step, count, flip);
}

/* With `pointers`, notes where each kernel position's bytes are. Without, copies them to `rows`.
 * Either has `stride` elements for each pixel, and the padding's are left as they are. */
ALWAYS_INLINE void visit_patches(const integer_block *block, const pixel_run *shared,
                                 dot_input *rows, const uint8_t **pointers, int64_t stride) {
    const conv_geometry g = *block->geometry;
    const pixel_run s = *shared;
    int64_t channels = block->channels, step = min_i64(g.width.stride, g.width.input) * g.channels;
    int32_t flip = block->a_scale.flip;
    bool is_one_run = !pointers && g.width.dilation == 1 && channels == g.channels;
    int64_t run = is_one_run ? s.width.end - s.width.first : 1;
    for (int64_t d = s.depth.first; d < s.depth.end; d++) {
        int64_t plane = s.start.sample * g.depth.input + s.depth.start + d * g.depth.dilation;
        for (int64_t h = s.height.first; h < s.height.end; h++) {
            int64_t line = plane * g.height.input + s.height.start + h * g.height.dilation;
            for (int64_t w = s.width.first; w < s.width.end; w += run) {
                int64_t place = line * g.width.input + s.width.start + w * g.width.dilation;
                int64_t tap = (d * g.height.kernel + h) * g.width.kernel + w;
                const uint8_t *from = block->a + place * g.channels;
                for (int64_t i = 0; pointers && i < s.count; i++)
                    pointers[i * stride + tap] = from + i * step;
                if (!pointers)
                    copy_runs(rows + tap * channels, stride, from, step, s.count, run * channels,
                              flip);
            }
        }
    }
}

/* What lies past the depth may be anything. */
static void pack_patches(const integer_block *block, dot_input *rows, int64_t stride) {
    pixel p = pixel_at(block->geometry, block->first_row);
    for (int64_t done = 0; done < block->rows;) {
        pixel_run s = next_pixel_run(block->geometry, &p, block->rows - done);
        if (s.has_padding)
            memset(rows + done * stride, block->a_scale.zero - DOT_OFFSET,
                   (size_t)(s.count * stride));
        visit_patches(block, &s, rows + done * stride, NULL, stride);
        done += s.count;
    }
}

#endif
