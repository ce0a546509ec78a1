#include "cpu/movement/copy_kernels.h"

#include "base/walk.h"
#include "cpu/simd/vector.h"

#include <string.h>

#define CLOSE_ROWS 64

ALWAYS_INLINE void transpose_square(float *to, int64_t to_stride, const float *from,
                                    int64_t from_stride, int64_t rows, int64_t columns) {
    vec square[VEC_LANES];
    UNROLL
    for (int r = 0; r < VEC_LANES; r++)
        square[r] = r < rows ? vec_load_some(from + r * from_stride, columns) : vec_zero();
    vec_transpose(square);
    UNROLL
    for (int c = 0; c < VEC_LANES; c++)
        if (c < columns)
            vec_store_some(to + c * to_stride, square[c], rows);
}

static void transpose(float *to, int64_t to_stride, const float *from, int64_t from_stride,
                      int64_t rows, int64_t columns) {
    /* The colours of a picture would leave a square nearly empty. */
    if (rows == 3) {
        for (int64_t c = 0; c < columns; c++) {
            UNROLL
            for (int r = 0; r < 3; r++)
                memcpy(to + c * to_stride + r, from + r * from_stride + c, sizeof *to);
        }
        return;
    }
    /* Rows that lie far apart compete for a few places in the cache, so the squares go along them.
     * Those are the target's rows, unless they are close together. */
    bool follows_source = to_stride <= CLOSE_ROWS;
    for (int64_t i = 0; i < (follows_source ? rows : columns); i += VEC_LANES) {
        for (int64_t j = 0; j < (follows_source ? columns : rows); j += VEC_LANES) {
            int64_t r = follows_source ? i : j, c = follows_source ? j : i;
            float *target = to + c * to_stride + r;
            const float *source = from + r * from_stride + c;
            if (r + VEC_LANES <= rows && c + VEC_LANES <= columns)
                transpose_square(target, to_stride, source, from_stride, VEC_LANES, VEC_LANES);
            else
                transpose_square(target, to_stride, source, from_stride, rows - r, columns - c);
        }
    }
}

#define SQUARE_BYTES 16
#define PICTURE_RUN 32

#ifndef SIMD_PORTABLE

typedef uint8_t square_row __attribute__((vector_size(SQUARE_BYTES)));

/* Interleaves the elements of the first or the second halves of two rows. */
ALWAYS_INLINE square_row interleave(square_row a, square_row b, int half, int size) {
#if defined(SIMD_AVX2) || defined(SIMD_AVX512)
    __m128i p = (__m128i)a, q = (__m128i)b;
    if (size == 1)
        return (square_row)(half ? _mm_unpackhi_epi8(p, q) : _mm_unpacklo_epi8(p, q));
    return (square_row)(half ? _mm_unpackhi_epi16(p, q) : _mm_unpacklo_epi16(p, q));
#else
    uint16x8_t p = (uint16x8_t)a, q = (uint16x8_t)b;
    if (size == 1)
        return half ? vzip2q_u8(a, b) : vzip1q_u8(a, b);
    return (square_row)(half ? vzip2q_u16(p, q) : vzip1q_u16(p, q));
#endif
}

/* Each round moves one bit of an element's row number into its column number, and the reverse. */
ALWAYS_INLINE void transpose_small_square(uint8_t *to, int64_t to_stride, const uint8_t *from,
                                          int64_t from_stride, int size) {
    const int side = SQUARE_BYTES / size;
    square_row rounds[5][SQUARE_BYTES];
    UNROLL
    for (int64_t r = 0; r < side; r++)
        memcpy(&rounds[0][r], from + r * from_stride * size, SQUARE_BYTES);
    const int last = __builtin_ctz((unsigned)side);
    UNROLL
    for (int round = 0; round < last; round++) {
        UNROLL
        for (int r = 0; r < side; r++)
            rounds[round + 1][r] =
                interleave(rounds[round][r / 2], rounds[round][r / 2 + side / 2], r % 2, size);
    }
    UNROLL
    for (int64_t c = 0; c < side; c++)
        memcpy(to + c * to_stride * size, &rounds[last][c], SQUARE_BYTES);
}

#endif

/* Gives each colour of some pixels its own plane. The compiler makes shuffles of this loop. */
static void split_colours(uint8_t *restrict first, uint8_t *restrict second,
                          uint8_t *restrict third, const uint8_t *restrict pixels) {
    for (int64_t i = 0; i < PICTURE_RUN; i++) {
        first[i] = pixels[3 * i];
        second[i] = pixels[3 * i + 1];
        third[i] = pixels[3 * i + 2];
    }
}

static void join_colours(uint8_t *restrict pixels, const uint8_t *restrict first,
                         const uint8_t *restrict second, const uint8_t *restrict third) {
    for (int64_t i = 0; i < PICTURE_RUN; i++) {
        pixels[3 * i] = first[i];
        pixels[3 * i + 1] = second[i];
        pixels[3 * i + 2] = third[i];
    }
}

static void transpose_small(void *target, int64_t to_stride, const void *source,
                            int64_t from_stride, int64_t rows, int64_t columns, int64_t size) {
    uint8_t *to = target;
    const uint8_t *from = source;
    int64_t done_rows = 0;
    if (size == 1 && rows == 3 && to_stride == 3) {
        for (; columns >= PICTURE_RUN; columns -= PICTURE_RUN, from += PICTURE_RUN) {
            join_colours(to, from, from + from_stride, from + 2 * from_stride);
            to += 3 * (int64_t)PICTURE_RUN;
        }
    }
    if (size == 1 && columns == 3 && from_stride == 3) {
        for (; done_rows + PICTURE_RUN <= rows; done_rows += PICTURE_RUN)
            split_colours(to + done_rows, to + to_stride + done_rows,
                          to + 2 * to_stride + done_rows, from + 3 * done_rows);
    }
#ifndef SIMD_PORTABLE
    int64_t side = SQUARE_BYTES / size;
    if (rows >= side && columns >= side) {
        /* The last square of a row or a column may overlap the one before it. */
        for (int64_t column = 0; column < columns; column += side) {
            for (int64_t row = 0; row < rows; row += side) {
                int64_t r = min_i64(row, rows - side), c = min_i64(column, columns - side);
                uint8_t *corner = to + (c * to_stride + r) * size;
                const uint8_t *start = from + (r * from_stride + c) * size;
                if (size == 1)
                    transpose_small_square(corner, to_stride, start, from_stride, 1);
                else
                    transpose_small_square(corner, to_stride, start, from_stride, 2);
            }
        }
        return;
    }
#endif
    for (int64_t c = 0; done_rows < rows && c < columns; c++)
        copy_strided(to + (c * to_stride + done_rows) * size, 1,
                     from + (done_rows * from_stride + c) * size, from_stride, rows - done_rows,
                     (size_t)size);
}

static void drop_tiny(float *x, int64_t count, float tiny) {
    for (int64_t i = 0; i < count; i += VEC_LANES) {
        vec v = vec_load_some(x + i, count - i);
        vec_store_some(
            x + i,
            vec_select(vec_less(vec_abs(v), vec_broadcast(tiny)), vec_with_sign(vec_zero(), v), v),
            count - i);
    }
}

DEFINE_KERNELS(copy) = {
    .transpose = transpose, .transpose_small = transpose_small, .drop_tiny = drop_tiny};
