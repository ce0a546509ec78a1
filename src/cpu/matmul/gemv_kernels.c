#include "cpu/matmul/gemv_kernels.h"

#include "cpu/elementwise/epilogue_vector.h"
#include "cpu/simd/streaming.h"

#define VECTORS (VEC_REGISTERS / 8)
#define PANEL ((int64_t)VECTORS * VEC_LANES)

/* Multiplies `streams` panels that start `gap` columns apart. */
ALWAYS_INLINE void multiply_panels(const gemm_block *block, int64_t column, int64_t gap,
                                   int streams) {
    vec sums[GEMV_STREAMS][VECTORS] = {0};
    const float *b = block->b + column * block->depth;
    for (int64_t k = 0; k < block->depth; k++, b += PANEL) {
        vec x = vec_broadcast(block->a[k]);
        UNROLL
        for (int s = 0; s < streams; s++) {
            const float *row = b + s * gap * block->depth;
            fetch_ahead(row, STREAM_LEAD, PANEL * (int64_t)sizeof *row);
            UNROLL
            for (int64_t v = 0; v < VECTORS; v++)
                sums[s][v] = vec_fma(x, vec_load(row + v * VEC_LANES), sums[s][v]);
        }
    }
    UNROLL
    for (int s = 0; s < streams; s++) {
        UNROLL
        for (int64_t v = 0; v < VECTORS; v++)
            vec_store(block->c + column + s * gap + v * VEC_LANES, sums[s][v]);
    }
}

static void multiply(const gemm_block *block) {
    /* Each stream runs on through the panels of its own share. */
    int64_t column = 0;
    for (int64_t left = block->columns / PANEL; left > 0;) {
        int64_t streams = left == 6 ? 3 : min_i64(left, GEMV_STREAMS);
        int64_t gap = left / streams * PANEL;
        for (int64_t first = column; first < column + gap; first += PANEL) {
            if (streams == 4)
                multiply_panels(block, first, gap, 4);
            else if (streams == 3)
                multiply_panels(block, first, gap, 3);
            else if (streams == 2)
                multiply_panels(block, first, gap, 2);
            else
                multiply_panels(block, first, gap, 1);
        }
        column += streams * gap;
        left %= streams;
    }
    const bound_epilogue *bound = block->epilogue;
    int64_t start = block->row * block->c_stride + block->column;
    for (column = 0; column < block->columns; column += VEC_LANES) {
        vec_epilogue epilogue = vec_epilogue_start(bound, block->column + column, VEC_LANES);
        vec_epilogue_store(&epilogue, vec_load(block->c + column), block->c - start, start + column,
                           VEC_LANES);
    }
    epilogue_apply_rest(bound, block->c, block->c_stride, block->row, block->column, 1,
                        block->columns);
}

DEFINE_KERNELS(gemv) = {.multiply = multiply};
