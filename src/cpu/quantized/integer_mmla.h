/* The tile of integer_dot.h for AArch64's i8mm, whose instruction multiplies eight bytes from each
 * of two rows by eight from each of two columns. A vector of B holds those two columns. */
#ifndef CPU_QUANTIZED_INTEGER_MMLA_H
#define CPU_QUANTIZED_INTEGER_MMLA_H

#include "cpu/quantized/integer_tile.h"

/* An odd last row is paired with itself. */
ALWAYS_INLINE void integer_gemm_tile(tile_job *job, int rows, int vectors) {
    const int64_t pairs = (rows + 1) / 2, a_stride = job->a_stride;
    int32x4_t squares[ROWS / 2][2 * VECTORS] = {0};
    const dot_input *a = job->a;
    const uint8_t *b = job->b;
    uintptr_t ahead = job->ahead, ahead_step = job->ahead_step;
    for (int64_t left = job->steps; left > 0; left -= PACKED_GROUP / DOT_GROUP, a += PACKED_GROUP) {
        int8x16_t inputs[ROWS / 2];
        UNROLL
        for (int64_t p = 0; p < pairs; p++)
            inputs[p] = vcombine_s8(vld1_s8(a + 2 * p * a_stride),
                                    vld1_s8(a + min_i64(2 * p + 1, rows - 1) * a_stride));
        __builtin_prefetch((const void *)ahead, 0, 2);
        __builtin_prefetch((const void *)(ahead + ahead_step), 0, 2);
        ahead += 2 * ahead_step;
        UNROLL
        for (int64_t c = 0; c < 2 * (int64_t)vectors; c++, b += STEP_BYTES) {
            int8x16_t weights = (int8x16_t)vec_load_int(b);
            UNROLL
            for (int64_t p = 0; p < pairs; p++)
                squares[p][c] = vmmlaq_s32(squares[p][c], inputs[p], weights);
            /* Left alone, the compiler loads all of the weights first, and runs out of registers.
             */
            __asm__ volatile("" : "+r"(b) : "w"(squares[0][c]));
        }
    }
    job->ahead = ahead;
    EACH_SUM {
        int64x2_t first = (int64x2_t)squares[r / 2][2 * v];
        int64x2_t second = (int64x2_t)squares[r / 2][2 * v + 1];
        vec_bits sums = (vec_bits)(r % 2 ? vzip2q_s64(first, second) : vzip1q_s64(first, second));
        sums += (vec_bits)vec_load_int(job->offsets + v * VEC_LANES);
        vec_store(job->sums + r * STRIP + v * VEC_LANES, (vec)sums);
    }
}

#endif
