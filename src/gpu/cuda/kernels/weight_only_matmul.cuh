/* Weight-only products on tensor cores. The weights are read as they are packed, and widened to 16
 * bits on their way from registers to shared memory. Beside bfloat16, A may be float32. */
#ifndef GPU_CUDA_KERNELS_WEIGHT_ONLY_MATMUL_CUH
#define GPU_CUDA_KERNELS_WEIGHT_ONLY_MATMUL_CUH

#include "gpu/cuda/kernels/matmul_epilogue.cuh"
#include "gpu/cuda/kernels/quantized_arguments.h"

#include "gpu/kernels/quantized/bytes.cl"
#include "gpu/kernels/quantized/weights.cl"

/* Eight weights on their way. Codes of 4 bits take only the first word. */
struct loose_weights {
    uint2 codes;
    block_factors block;
};

/* Takes the place of a b_reader. The columns past the last repeat it. */
struct weights_reader {
    const gpu_weights &layout;
    const char *packed;
    int column, last_column; /* the first is the thread's first */
    int depth, end;          /* the first is the thread's in the next stage */
    unsigned target;
};

template <typename shape>
FUNCTION void start_stage(const mma_arguments &, weights_reader &b,
                          loose_weights (&chunks)[shape::b_passes], unsigned) {
    UNROLL
    for (int i = 0; i < shape::b_passes && b.depth < b.end; i++) {
        int column = min(b.column + i * lines_in_pass<shape>(false), b.last_column);
        const char *start = column_in(&b.layout, b.packed, column);
        const unsigned *words = word_at(&b.layout, start, b.depth);
        if (b.layout.type == GPU_UINT4)
            chunks[i].codes.x = __ldg(words);
        else
            chunks[i].codes = __ldg((const uint2 *)words);
        chunks[i].block = factors_at(&b.layout, start, column, b.depth);
    }
    b.depth += shape::depth;
}

/* Past the end of the depth, the scale is 0. */
FUNCTION uint4 widen_chunk(const mma_arguments &p, const weights_reader &b, loose_weights chunk) {
    float4 low, high;
    if (b.layout.type == GPU_UINT4) {
        low = widen_weights(&b.layout, chunk.codes.x, chunk.block);
        high = widen_weights(&b.layout, chunk.codes.x >> 16, chunk.block);
    } else {
        low = widen_weights(&b.layout, chunk.codes.x, chunk.block);
        high = widen_weights(&b.layout, chunk.codes.y, chunk.block);
    }
    const float x[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    return p.matmul.b_type == GPU_FLOAT16 ? round_eight(GPU_FLOAT16, x)
                                          : round_eight(GPU_BFLOAT16, x);
}

template <typename shape>
FUNCTION void end_stage(const mma_arguments &p, const weights_reader &b,
                        const loose_weights (&chunks)[shape::b_passes], unsigned stage) {
    UNROLL
    for (int i = 0; i < shape::b_passes; i++)
        shared_chunk(stage + b.target)[i * MMA_THREADS] = widen_chunk(p, b, chunks[i]);
}

template <int architecture, int rows, int columns>
FUNCTION void weight_only_matmul(const weight_only_mma_arguments &given,
                                 const gpu_pointers &pointers) {
    using shape = tile_shape<architecture, unsigned short, rows, columns, false>;
    const mma_arguments &p = given.mma;
    block_work own = work_of_block<shape>(p);
    typename shape::sums sums = {};
    a_reader<shape> a = start_a<shape>(p, POINTER(1), own, 0);
    weights_reader b = {given.weights,
                        POINTER(2),
                        own.column + THREAD / shape::line_chunks,
                        p.matmul.columns - 1,
                        own.begin + a.first,
                        own.end,
                        16 * shape::a_chunks + a.target};
    prefetch_operands<shape>(p, pointers, own);
    sum_staged<shape, loose_weights>(p, a, b, own, sums,
                                     architecture >= 80 && p.matmul.a_type == GPU_FLOAT32);
    finish_floats<shape>(p, pointers, own, sums);
}

#endif
