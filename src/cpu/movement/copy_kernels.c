#include "cpu/movement/copy_kernels.h"

#include "cpu/simd/vector.h"

#include <math.h>
#include <string.h>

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
    for (int64_t c = 0; c < columns; c += VEC_LANES) {
        for (int64_t r = 0; r < rows; r += VEC_LANES) {
            float *target = to + c * to_stride + r;
            const float *source = from + r * from_stride + c;
            if (r + VEC_LANES <= rows && c + VEC_LANES <= columns)
                transpose_square(target, to_stride, source, from_stride, VEC_LANES, VEC_LANES);
            else
                transpose_square(target, to_stride, source, from_stride, rows - r, columns - c);
        }
    }
}

static void drop_tiny(float *x, int64_t count, float tiny, float ordinary) {
    int64_t first = 0;
    while (first < count && !(fabsf(x[first]) > ordinary))
        first++;
    for (int64_t i = 0; first < count && i < count; i += VEC_LANES) {
        vec v = vec_load_some(x + i, count - i);
        vec_store_some(
            x + i,
            vec_select(vec_less(vec_abs(v), vec_broadcast(tiny)), vec_with_sign(vec_zero(), v), v),
            count - i);
    }
}

DEFINE_KERNELS(copy) = {.transpose = transpose, .drop_tiny = drop_tiny};
