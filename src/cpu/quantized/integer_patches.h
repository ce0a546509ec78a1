/* Finds the patches of a convolution's output pixels, and copies them out as rows of A. */
#ifndef CPU_QUANTIZED_INTEGER_PATCHES_H
#define CPU_QUANTIZED_INTEGER_PATCHES_H

#include "cpu/quantized/integer_gemm_kernels.h"
#include "cpu/simd/dot.h"

typedef struct pixel {
    int64_t sample, deep, down, across;
} pixel;

static inline pixel pixel_at(const conv_geometry *v, int64_t index) {
    int64_t line = index / v->width.output, plane = line / v->height.output;
    return (pixel){.sample = plane / v->depth.output,
                   .deep = plane % v->depth.output,
                   .down = line % v->height.output,
                   .across = index % v->width.output};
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
typedef struct stretch {
    pixel start;
    int64_t count;
    overlap depth, height, width; /* of the first */
    bool has_padding;
} stretch;

/* The stretch of at most `most` pixels that starts at `*p`, which moves past it. */
static stretch next_stretch(const conv_geometry *v, pixel *p, int64_t most) {
    const window_axis *width = &v->width;
    stretch s = {.start = *p,
                 .count = 1,
                 .depth = overlap_of(&v->depth, p->deep),
                 .height = overlap_of(&v->height, p->down),
                 .width = overlap_of(width, p->across)};
    s.has_padding = s.width.end - s.width.first < width->kernel;
    if (!s.has_padding) {
        int64_t room = width->input - 1 - s.width.start - (width->kernel - 1) * width->dilation;
        s.count = min_i64(1 + room / width->stride, min_i64(most, width->output - p->across));
    }
    s.has_padding |= s.depth.end - s.depth.first < v->depth.kernel ||
                     s.height.end - s.height.first < v->height.kernel;
    if ((p->across += s.count) < width->output)
        return s;
    p->across = 0;
    if (++p->down < v->height.output)
        return s;
    p->down = 0;
    if (++p->deep == v->depth.output)
        *p = (pixel){.sample = p->sample + 1};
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
/* The compiler makes a vector of a run of a fixed length. The last may overlap another. */
ALWAYS_INLINE void copy_runs(dot_input *restrict to, const uint8_t *restrict from, int64_t count,
                             int32_t flip, int run) {
    for (int64_t done = 0; done < count; done += run) {
        int64_t first = min_i64(done, count - run);
        for (int64_t i = 0; i < run; i++)
            to[first + i] = (dot_input)(from[first + i] ^ (uint8_t)(flip ^ DOT_OFFSET));
    }
}

ALWAYS_INLINE void copy_inputs(dot_input *to, const uint8_t *from, int64_t count, int32_t flip) {
    if (count >= 4 * (int64_t)VEC_LANES)
        copy_runs(to, from, count, flip, 4 * VEC_LANES);
    else if (count >= 8)
        copy_runs(to, from, count, flip, 8);
    else
        copy_runs(to, from, count, flip, 1);
}
#endif

/* With `pointers`, notes where each kernel position's bytes are. Without, copies them to `rows`.
 * Either has `stride` elements for each pixel, and the padding's are left as they are. */
ALWAYS_INLINE void visit_patches(const integer_block *block, const stretch *shared, dot_input *rows,
                                 const uint8_t **pointers, int64_t stride) {
    const conv_geometry v = *block->v;
    const stretch s = *shared;
    int64_t channels = block->channels, step = min_i64(v.width.stride, v.width.input) * v.channels;
    int32_t flip = block->a_scale.flip;
    bool is_one_run = !pointers && v.width.dilation == 1 && channels == v.channels;
    int64_t run = is_one_run ? s.width.end - s.width.first : 1;
    for (int64_t d = s.depth.first; d < s.depth.end; d++) {
        int64_t plane = s.start.sample * v.depth.input + s.depth.start + d * v.depth.dilation;
        for (int64_t h = s.height.first; h < s.height.end; h++) {
            int64_t line = plane * v.height.input + s.height.start + h * v.height.dilation;
            for (int64_t w = s.width.first; w < s.width.end; w += run) {
                int64_t place = line * v.width.input + s.width.start + w * v.width.dilation;
                int64_t tap = (d * v.height.kernel + h) * v.width.kernel + w;
                const uint8_t *from = block->a + place * v.channels;
                for (int64_t i = 0; pointers && i < s.count; i++)
                    pointers[i * stride + tap] = from + i * step;
                for (int64_t i = 0; !pointers && i < s.count; i++)
                    copy_inputs(rows + i * stride + tap * channels, from + i * step, run * channels,
                                flip);
            }
        }
    }
}

/* What lies past the depth may be anything. */
static void pack_patches(const integer_block *block, dot_input *rows, int64_t stride) {
    pixel p = pixel_at(block->v, block->first_row);
    for (int64_t done = 0; done < block->rows;) {
        stretch s = next_stretch(block->v, &p, block->rows - done);
        if (s.has_padding)
            memset(rows + done * stride, block->a_scale.zero - DOT_OFFSET,
                   (size_t)(s.count * stride));
        visit_patches(block, &s, rows + done * stride, NULL, stride);
        done += s.count;
    }
}

#endif
