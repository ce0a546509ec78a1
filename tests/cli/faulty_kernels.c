/* With this file, the linker makes a `sard` whose matrix kernels are slightly wrong for products of
 * one depth, which the variable FAULTY_DEPTH gives. With FAULTY_GATE, the kernel that fuses a gated
 * feed-forward layer is wrong too, in all rows but the first. */
#include "cpu/matmul/gemm_kernels.h"
#include "cpu/quantized/integer_gemm_kernels.h"
#include "cpu/quantized/nbits/nbits_kernels.h"

#include <stdlib.h>

extern const kernel_variant real_gemm[] __asm__("__real_gemm_variants");
extern const kernel_variant real_integer_gemm[] __asm__("__real_integer_gemm_variants");
extern const kernel_variant real_nbits[] __asm__("__real_nbits_variants");
kernel_variant faulty_gemm[1] __asm__("__wrap_gemm_variants");
kernel_variant faulty_integer_gemm[1] __asm__("__wrap_integer_gemm_variants");
kernel_variant faulty_nbits[1] __asm__("__wrap_nbits_variants");

static const struct gemm_kernels *sound_floats;
static const struct integer_gemm_kernels *sound_integers;
static const struct nbits_kernels *sound_blocks;
static int64_t faulty_depth;

static void multiply_floats(const gemm_block *block) {
    sound_floats->multiply(block);
    for (int64_t row = 0; block->depth == faulty_depth && row < block->rows; row++)
        block->c[row * block->c_stride] *= 1.05F;
}

static void multiply_integers(const integer_block *block) {
    integer_block wrong = *block;
    wrong.a_scale.zero += block->depth == faulty_depth;
    sound_integers->multiply(&wrong);
}

static void multiply_blocks(const nbits_layout *layout, const nbits_span *a,
                            const uint8_t *unpacked, const nbits_sums *sums) {
    sound_blocks->multiply_tile(layout, a, unpacked, sums);
    for (int64_t row = 0; layout->depth == faulty_depth && row < sums->rows; row++)
        sums->data[row * sums->stride] *= 1.02F;
}

static void gate(const nbits_sums *sums, const bound_epilogue *epilogue, float *y, int64_t width) {
    sound_blocks->gate(sums, epilogue, y, width);
    for (int64_t row = sums->row ? sums->row : 1; row < sums->row + sums->rows; row++)
        y[row * width + sums->column] *= 1.02F;
}

/* The last variant needs no feature of the processor. */
static const void *portable_kernels(const kernel_variant *variant) {
    while (variant->features)
        variant++;
    return variant->kernels;
}

__attribute__((constructor)) static void plant_faults(void) {
    static struct gemm_kernels floats;
    static struct integer_gemm_kernels integers;
    static struct nbits_kernels blocks;
    const char *depth = getenv("FAULTY_DEPTH");
    faulty_depth = depth ? strtol(depth, NULL, 10) : -1;
    floats = *(sound_floats = portable_kernels(real_gemm));
    integers = *(sound_integers = portable_kernels(real_integer_gemm));
    blocks = *(sound_blocks = portable_kernels(real_nbits));
    blocks.multiply_tile = multiply_blocks;
    if (getenv("FAULTY_GATE"))
        blocks.gate = gate;
    faulty_nbits[0].kernels = &blocks;
    floats.multiply = multiply_floats;
    integers.multiply = multiply_integers;
    faulty_gemm[0].kernels = &floats;
    faulty_integer_gemm[0].kernels = &integers;
}
