#include "cpu/matmul/bfloat16_kernels.h"

#if !defined(SIMD_AVX512) && !defined(SIMD_NEON)

DEFINE_KERNELS(bfloat16) = {0};

#else

#include "cpu/elementwise/epilogue_vector.h"
#include "cpu/simd/convert.h"
#include "cpu/simd/streaming.h"

#define ROWS 6
#define VECTORS 4
#define PANEL ((int64_t)VECTORS * VEC_LANES)

#define EACH_SUM(rows, vectors)                                                                    \
    UNROLL                                                                                         \
    for (int64_t r = 0; r < (rows); r++)                                                           \
        UNROLL                                                                                     \
    for (int64_t v = 0; v < (vectors); v++)

#if defined(SIMD_AVX512)

#define GROUP ((int64_t)2)

ALWAYS_INLINE vec add_pairs(vec sums, vec_int inputs, vec_int weights) {
#if defined(__AVX512BF16__)
    /* Compilers disagree on the intrinsic's types, and GCC 12 copies the sums around it. */
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
#else
    return simde_mm512_dpbf16_ps(sums, (simde__m512bh)inputs, (simde__m512bh)weights);
#endif
}

ALWAYS_INLINE void sum_tile(const uint16_t *a, const uint16_t *b, int64_t depth, int64_t rows,
                            vec sums[ROWS][VECTORS]) {
    EACH_SUM(rows, VECTORS) sums[r][v] = vec_zero();
    for (int64_t k = 0; k < depth; k += GROUP, b += GROUP * PANEL) {
        fetch_ahead(b, LONE_STREAM_LEAD, GROUP * PANEL * (int64_t)sizeof *b);
        vec_int weights[VECTORS];
        EACH_SUM(1, VECTORS) weights[v] = vec_load_int(b + v * GROUP * VEC_LANES);
        EACH_SUM(rows, VECTORS) {
            int32_t pair;
            memcpy(&pair, a + r * depth + k, sizeof pair);
            sums[r][v] = add_pairs(sums[r][v], vec_broadcast_int(pair), weights[v]);
        }
    }
}

#else

#define GROUP ((int64_t)4)

/* An instruction multiplies two rows by two columns. An odd row is taken twice. */
ALWAYS_INLINE void sum_tile(const uint16_t *a, const uint16_t *b, int64_t depth, int64_t rows,
                            vec sums[ROWS][VECTORS]) {
    const int64_t pairs = (rows + 1) / 2, squares_across = PANEL / 2;
    vec squares[ROWS / 2][PANEL / 2];
    EACH_SUM(pairs, squares_across) squares[r][v] = vec_zero();
    for (int64_t k = 0; k < depth; k += GROUP, b += GROUP * PANEL) {
        fetch_ahead(b, LONE_STREAM_LEAD, GROUP * PANEL * (int64_t)sizeof *b);
        uint16x8_t inputs[ROWS / 2];
        EACH_SUM(pairs, 1)
        inputs[r] = vcombine_u16(vld1_u16(a + 2 * r * depth + k),
                                 vld1_u16(a + min_i64(2 * r + 1, rows - 1) * depth + k));
        UNROLL
        for (int64_t v = 0; v < squares_across; v++) {
            bfloat16x8_t weights = vreinterpretq_bf16_u16(vld1q_u16(b + 2 * v * GROUP));
            UNROLL
            for (int64_t r = 0; r < pairs; r++)
                squares[r][v] =
                    vbfmmlaq_f32(squares[r][v], vreinterpretq_bf16_u16(inputs[r]), weights);
        }
    }
    EACH_SUM(rows, VECTORS) {
        uint64x2_t left = (uint64x2_t)squares[r / 2][2 * v];
        uint64x2_t right = (uint64x2_t)squares[r / 2][2 * v + 1];
        sums[r][v] = (vec)(r % 2 ? vzip2q_u64(left, right) : vzip1q_u64(left, right));
    }
}

#endif

typedef uint16_t vec_halves __attribute__((vector_size(VEC_LANES * sizeof(uint16_t))));

static void round_row(const float *x, int64_t count, uint16_t *y) {
    for (int64_t i = 0; i < count; i += VEC_LANES) {
        vec numbers = vec_load_some(x + i, count - i);
        vec_bits bits = (vec_bits)numbers;
        /* Rounding could turn a NaN into an infinity or a zero. */
        bits =
            (vec_bits)vec_select(vec_equal(numbers, numbers),
                                 (vec)(bits + 0x7fff + (bits >> 16 & 1)), (vec)(bits | 0x400000));
        vec_halves halves = __builtin_convertvector(bits >> 16, vec_halves);
        if (count - i >= VEC_LANES)
            memcpy(y + i, &halves, sizeof halves);
        else
            memcpy(y + i, &halves, (size_t)round_up(count - i, GROUP) * sizeof *y);
    }
}

/* `row` and `column` count from the block's first. */
ALWAYS_INLINE void multiply_tile(const bfloat16_block *block, int64_t row, int64_t column,
                                 int64_t rows) {
    vec sums[ROWS][VECTORS];
    sum_tile(block->a + row * block->depth, block->b + column * block->depth, block->depth, rows,
             sums);
    int64_t first = (block->row + row) * block->y_stride + block->column;
    UNROLL
    for (int64_t v = 0; v < VECTORS; v++) {
        int64_t n = column + v * VEC_LANES, lanes = block->columns - n;
        if (lanes <= 0)
            break;
        vec_epilogue epilogue = vec_epilogue_start(block->epilogue, block->column + n, lanes);
        UNROLL
        for (int64_t r = 0; r < rows; r++)
            vec_epilogue_store(&epilogue, sums[r][v], block->y, first + r * block->y_stride + n,
                               lanes);
    }
}

#define TILE(rows)                                                                                 \
    static void bfloat16_tile_##rows(const bfloat16_block *block, int64_t row, int64_t column) {   \
        multiply_tile(block, row, column, rows);                                                   \
    }
TILE(1)
TILE(2)
TILE(4)
TILE(6)

static void multiply(const bfloat16_block *block) {
    for (int64_t column = 0; column < block->columns; column += PANEL) {
        for (int64_t row = 0, rows; row < block->rows; row += rows) {
            int64_t left = block->rows - row;
            rows = left >= ROWS ? ROWS : left >= 4 ? 4 : min_i64(left, 2);
            (rows == ROWS ? bfloat16_tile_6
             : rows == 4  ? bfloat16_tile_4
             : rows == 2  ? bfloat16_tile_2
                          : bfloat16_tile_1)(block, row, column);
        }
    }
    epilogue_apply_rest(block->epilogue, block->y + block->row * block->y_stride + block->column,
                        block->y_stride, block->row, block->column, block->rows, block->columns);
}

DEFINE_KERNELS(bfloat16) = {
    .panel = PANEL, .group = GROUP, .round_row = round_row, .multiply = multiply};

#endif
