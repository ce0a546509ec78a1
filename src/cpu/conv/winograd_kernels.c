#include "cpu/conv/winograd_kernels.h"

#include "cpu/elementwise/epilogue_vector.h"

#define SMALL WINOGRAD_SMALL
#define LARGE (2 * SMALL)
#define SIDE WINOGRAD_SIDE

ALWAYS_INLINE vec scale_add(float scale, vec x, vec y) {
    return vec_fma(vec_broadcast(scale), x, y);
}

/* Every other tap from `first` on, as a polynomial in a point's square. */
ALWAYS_INLINE vec alternate_taps(int taps, const vec *g, int first, float square) {
    int i = first + (taps - 1 - first) / 2 * 2;
    vec sum = g[i];
    UNROLL
    for (i -= 2; i >= first; i -= 2)
        sum = scale_add(square, sum, g[i]);
    return sum;
}

/* weight_line, input_line and output_line each transform one row or column of a tile. */
ALWAYS_INLINE void weight_line(int side, int taps, const vec *g, vec *out) {
    out[0] = g[0];
    out[side - 1] = g[taps - 1];
    if (side == 4) {
        out[1] = (g[0] + g[2] + g[1]) * 0.5F;
        out[2] = (g[0] + g[2] - g[1]) * 0.5F;
        return;
    }
    vec near_even = alternate_taps(taps, g, 0, 0.5F), near_odd = alternate_taps(taps, g, 1, 0.5F);
    vec far_even = alternate_taps(taps, g, 0, 2), far_odd = alternate_taps(taps, g, 1, 2);
    out[1] = scale_add(SMALL, near_odd, near_even) * WINOGRAD_NEAR_SCALE;
    out[2] = scale_add(-SMALL, near_odd, near_even) * WINOGRAD_NEAR_SCALE;
    out[3] = scale_add(LARGE, far_odd, far_even) * WINOGRAD_FAR_SCALE;
    out[4] = scale_add(-LARGE, far_odd, far_even) * WINOGRAD_FAR_SCALE;
}

ALWAYS_INLINE void input_line(int side, const vec *d, vec *out) {
    if (side == 4) {
        out[0] = d[0] - d[2];
        out[1] = d[2] + d[1];
        out[2] = d[2] - d[1];
        out[3] = d[3] - d[1];
        return;
    }
    vec near_even = scale_add(-2, d[2], d[4]), near_odd = scale_add(-2, d[1], d[3]);
    vec far_even = scale_add(-0.5F, d[2], d[4]), far_odd = scale_add(-0.5F, d[1], d[3]);
    out[0] = scale_add(-2.5F, d[2], d[0] + d[4]);
    out[1] = scale_add(SMALL, near_odd, near_even);
    out[2] = scale_add(-SMALL, near_odd, near_even);
    out[3] = scale_add(LARGE, far_odd, far_even);
    out[4] = scale_add(-LARGE, far_odd, far_even);
    out[5] = scale_add(-2.5F, d[3], d[1] + d[5]);
}

/* The point at infinity belongs to the last of the `size` outputs. */
ALWAYS_INLINE void output_line(int side, int size, const vec *m, vec *out) {
    vec near_sum = m[1] + m[2], near_gap = m[1] - m[2];
    if (side == 4) {
        out[0] = m[0] + near_sum;
        out[1] = near_gap + m[3];
        return;
    }
    vec far_sum = m[3] + m[4], far_gap = m[3] - m[4];
    out[0] = m[0] + near_sum + far_sum;
    out[1] = scale_add(LARGE, far_gap, near_gap * SMALL);
    out[2] = scale_add(2, far_sum, near_sum * 0.5F);
    out[3] = scale_add(2 * LARGE, far_gap, near_gap * (SMALL / 2));
    out[size - 1] += m[5];
}

ALWAYS_INLINE void transform_weights(int side, int taps, const float *from, float *points,
                                     int64_t point_stride, int64_t count) {
    for (int64_t i = 0; i < count; i += VEC_LANES) {
        vec half[SIDE][SIDE], line[SIDE], out[SIDE];
        UNROLL
        for (int x = 0; x < taps; x++) {
            UNROLL
            for (int y = 0; y < taps; y++)
                line[y] = vec_load(from + (y * taps + x) * count + i);
            weight_line(side, taps, line, half[x]);
        }
        for (int y = 0; y < side; y++) {
            UNROLL
            for (int x = 0; x < taps; x++)
                line[x] = half[x][y];
            weight_line(side, taps, line, out);
            UNROLL
            for (int x = 0; x < side; x++)
                vec_store(points + (y * side + x) * point_stride + i, out[x]);
        }
    }
}

/* Bit i of `rows` and of `columns` says that this row or column of the tile is in the image. */
ALWAYS_INLINE void input_vector(int side, const winograd_tile *tile, int64_t origin, unsigned rows,
                                unsigned columns, float *points, int64_t point_stride,
                                int64_t lanes) {
    const float *image = tile->image;
    int64_t channels = tile->channels, row_stride = tile->width * channels;
    vec half[SIDE][SIDE], line[SIDE], out[SIDE];
    UNROLL
    for (int x = 0; x < side; x++, origin += channels) {
        int64_t offset = origin;
        UNROLL
        for (int y = 0; y < side; y++, offset += row_stride) {
            KEEP_WALKING(offset);
            if (x >= 2 && y >= 2) /* what the next tile is the first to read */
                fetch_element(image, offset + (side - 2) * channels);
            line[y] = rows >> y & 1 && columns >> x & 1 ? vec_load_some(image + offset, lanes)
                                                        : vec_zero();
        }
        input_line(side, line, half[x]);
    }
    int64_t offset = 0;
    UNROLL
    for (int y = 0; y < side; y++) {
        UNROLL
        for (int x = 0; x < side; x++)
            line[x] = half[x][y];
        input_line(side, line, out);
        UNROLL
        for (int x = 0; x < side; x++, offset += point_stride) {
            KEEP_WALKING(offset);
            vec_store(points + offset, out[x]);
        }
    }
}

static unsigned inside_bits(int side, int64_t first, int64_t limit) {
    int64_t low = clamp_i64(-first, 0, side), high = clamp_i64(limit - first, low, side);
    return (1U << high) - (1U << low);
}

ALWAYS_INLINE void transform_input(int side, const winograd_tile *tile, float *points,
                                   int64_t point_stride, int64_t vector_stride) {
    unsigned rows = inside_bits(side, tile->top, tile->height), all = (1U << side) - 1;
    unsigned columns = inside_bits(side, tile->left, tile->width);
    int64_t origin = (tile->top * tile->width + tile->left) * tile->channels, c = 0;
    if (rows == all && columns == all)
        for (; c + VEC_LANES <= tile->channels; c += VEC_LANES, points += vector_stride)
            input_vector(side, tile, origin + c, all, all, points, point_stride, VEC_LANES);
    for (; c + VEC_LANES <= tile->channels; c += VEC_LANES, points += vector_stride)
        input_vector(side, tile, origin + c, rows, columns, points, point_stride, VEC_LANES);
    if (c < tile->channels)
        input_vector(side, tile, origin + c, rows, columns, points, point_stride,
                     tile->channels - c);
}

ALWAYS_INLINE void output_vector(int side, int size, const winograd_tile *tile, int64_t pixel,
                                 int64_t channel, int64_t rows, int64_t columns,
                                 const float *points, int64_t point_stride,
                                 const bound_epilogue *bound, int64_t lanes) {
    vec half[SIDE][SIDE], line[SIDE], out[SIDE];
    int64_t offset = 0;
    UNROLL
    for (int y = 0; y < side; y++) {
        UNROLL
        for (int x = 0; x < side; x++, offset += point_stride) {
            KEEP_WALKING(offset);
            line[x] = vec_load(points + offset);
        }
        output_line(side, size, line, half[y]);
    }
    vec_epilogue epilogue = vec_epilogue_start(bound, channel, lanes);
    float *image = tile->image;
    int64_t channels = tile->channels, row_stride = tile->width * channels;
    int64_t origin = pixel * channels + channel;
    UNROLL
    for (int x = 0; x < size; x++, origin += channels) {
        UNROLL
        for (int y = 0; y < side; y++)
            line[y] = half[y][x];
        output_line(side, size, line, out);
        offset = origin;
        UNROLL
        for (int y = 0; y < size; y++, offset += row_stride) {
            KEEP_WALKING(offset);
            fetch_element(image, offset + size * channels); /* for the next tile */
            if (epilogue.residual)
                fetch_element(epilogue.residual, offset + size * channels);
            if (y < rows && x < columns)
                vec_epilogue_store(&epilogue, out[y], image, offset, lanes);
        }
    }
}

ALWAYS_INLINE void transform_output(int side, int size, const winograd_tile *tile,
                                    int64_t first_pixel, int64_t channel, int64_t count,
                                    const float *points, int64_t point_stride,
                                    const bound_epilogue *bound) {
    int64_t rows = min_i64(size, tile->height - tile->top);
    int64_t columns = min_i64(size, tile->width - tile->left);
    int64_t pixel = first_pixel + tile->top * tile->width + tile->left, c = 0;
    for (; c + VEC_LANES <= count; c += VEC_LANES)
        output_vector(side, size, tile, pixel, channel + c, rows, columns, points + c, point_stride,
                      bound, VEC_LANES);
    if (c < count)
        output_vector(side, size, tile, pixel, channel + c, rows, columns, points + c, point_stride,
                      bound, count - c);
    for (int64_t y = 0; bound->rest_count && y < rows; y++, pixel += tile->width)
        epilogue_apply_rest(bound, tile->image + pixel * tile->channels + channel, tile->channels,
                            pixel, channel, columns, count);
}

#define INPUT_TRANSFORM(side)                                                                      \
    static void winograd_input_##side(const winograd_tile *tile, float *points,                    \
                                      int64_t point_stride, int64_t vector_stride) {               \
        transform_input(side, tile, points, point_stride, vector_stride);                          \
    }
#define WEIGHTS_AND_OUTPUT(side, taps)                                                             \
    static void winograd_weights_##side##_##taps(const float *from, float *points,                 \
                                                 int64_t point_stride, int64_t count) {            \
        transform_weights(side, taps, from, points, point_stride, count);                          \
    }                                                                                              \
    static void winograd_output_##side##_##taps(                                                   \
        const winograd_tile *tile, int64_t first_pixel, int64_t channel, int64_t count,            \
        const float *points, int64_t point_stride, const bound_epilogue *bound) {                  \
        transform_output(side, (side) + 1 - (taps), tile, first_pixel, channel, count, points,     \
                         point_stride, bound);                                                     \
    }
#define FORM(side, taps)                                                                           \
    {                                                                                              \
        side, taps, winograd_weights_##side##_##taps, winograd_input_##side,                       \
            winograd_output_##side##_##taps                                                        \
    }

INPUT_TRANSFORM(4)
INPUT_TRANSFORM(6)
WEIGHTS_AND_OUTPUT(4, 3)
WEIGHTS_AND_OUTPUT(6, 3)
WEIGHTS_AND_OUTPUT(6, 4)
WEIGHTS_AND_OUTPUT(6, 5)

DEFINE_KERNELS(winograd) = {{FORM(4, 3), FORM(6, 3), FORM(6, 4), FORM(6, 5)}};
