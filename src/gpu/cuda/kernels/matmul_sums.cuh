/* The main loops of the matmuls on tensor cores. They count the depth in bytes, so they serve
 * 16-bit floats and 8-bit integers alike. */
#ifndef GPU_CUDA_KERNELS_MATMUL_SUMS_CUH
#define GPU_CUDA_KERNELS_MATMUL_SUMS_CUH

#include "gpu/cuda/kernels/matmul_loads.cuh"

/* A warp's factors for one step, which is 32 bytes of the depth. Each of `b` serves 16 columns. */
template <typename shape> struct fragments { unsigned a[shape::down][4], b[shape::across / 2][4]; };

/* A step's chunks differ from the first step's in bits that the swizzle only flips. */
template <typename shape, bool b_by_rows>
FUNCTION void load_fragments(fragments<shape> &x, unsigned stage, int step) {
    const int n = shape::line_chunks, row_chunks = shape::columns / 8;
    unsigned lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    unsigned row = warp / 2 * (shape::rows / 2), column = warp % 2 * (shape::columns / 2);
    unsigned a = swizzle(row + lane % 16, lane / 16, n) ^ 32 * step;
    unsigned b = b_by_rows ? swizzle(lane % 16, column / 8 + lane / 16, row_chunks)
                           : swizzle(column + lane / 16 * 8 + lane % 8, lane / 8 % 2, n);
    UNROLL
    for (int i = 0; i < shape::down; i++)
        load_matrices(x.a[i], shared_chunk(stage + a) + 16 * i * n, false);
    UNROLL
    for (int j = 0; j < shape::across / 2; j++)
        load_matrices(x.b[j],
                      shared_chunk(stage + (b ^ 32 * (b_by_rows ? j : step))) + shape::a_chunks +
                          16 * (b_by_rows ? step * row_chunks : j * n),
                      b_by_rows);
}

/* The order snakes, so that each instruction shares a factor with the one before. */
template <typename shape, int type>
FUNCTION void multiply_fragments(typename shape::sums &sums, const fragments<shape> &x) {
    UNROLL
    for (int j = 0; j < shape::across; j++) {
        const unsigned *b = x.b[j / 2] + j % 2 * 2;
        UNROLL
        for (int n = 0; n < shape::down; n++) {
            int i = j % 2 ? shape::down - 1 - n : n;
            mma<shape::architecture, type>(sums[i][j], x.a[i], b[0], b[1]);
        }
    }
}

/* Calls `body` with two constants: the type that `mma` takes, and whether B is read by rows. The
 * forms share one kernel, since its epilogue is far more code than they are. */
template <typename shape, typename function>
FUNCTION void with_form(const mma_arguments &p, function body) {
    auto with_type = [&](auto type) {
        if constexpr (!shape::is_integer)
            if (p.b_by_rows)
                return body(type, std::true_type());
        body(type, std::false_type());
    };
    if constexpr (shape::is_integer) {
        if (p.matmul.a_type == GPU_INT8)
            with_type(std::integral_constant<int, GPU_INT8>());
        else
            with_type(std::integral_constant<int, GPU_UINT8>());
    } else if (shape::architecture < 80 || p.matmul.b_type == GPU_FLOAT16) {
        with_type(std::integral_constant<int, GPU_FLOAT16>());
    } else if constexpr (shape::architecture >= 80) {
        with_type(std::integral_constant<int, GPU_BFLOAT16>());
    }
}

/* Each step loads the next one's fragments before it multiplies its own. So a stage is all in
 * registers when its last step starts, and one barrier both frees it and admits the next. */
template <typename shape, int type, bool b_by_rows>
FUNCTION void run_pipeline(const mma_arguments &p, const a_reader<shape> &a, b_reader &b,
                           const block_work &own, typename shape::sums &sums) {
    const int steps = shape::line_chunks / 2, last_stage = (shape::stages - 1) * shape::stage_bytes;
    fragments<shape> x[2];
    unsigned stage = 0;
    load_fragments<shape, b_by_rows>(x[0], stage, 0);
    NO_UNROLL
    for (int depth = own.begin; depth < own.end; depth += shape::depth) {
        UNROLL
        for (int step = 0; step < steps - 1; step++) {
            load_fragments<shape, b_by_rows>(x[(step + 1) % 2], stage, step + 1);
            multiply_fragments<shape, type>(sums, x[step % 2]);
        }
        wait_for_copies<shape::stages - 2>();
        BARRIER();
        unsigned freed = stage;
        stage = stage == last_stage ? 0 : stage + shape::stage_bytes;
        load_fragments<shape, b_by_rows>(x[0], stage, 0);
        copy_stage(p, a, b, depth + shape::stages * shape::depth, b_by_rows, freed);
        commit_copies();
        multiply_fragments<shape, type>(sums, x[1]);
    }
}

template <typename shape, typename function>
FUNCTION void sum_async(const mma_arguments &p, const a_reader<shape> &a, b_reader &b,
                        const block_work &own, typename shape::sums &sums, function meanwhile) {
    NO_UNROLL
    for (int i = 0; i < shape::stages; i++) {
        int depth = own.begin + i * shape::depth;
        if (depth < own.end)
            copy_stage(p, a, b, depth, is_by_rows<shape>(p), i * shape::stage_bytes);
        commit_copies();
    }
    meanwhile();
    wait_for_copies<shape::stages - 1>();
    BARRIER();
    with_form<shape>(p, [&](auto type, auto b_by_rows) {
        run_pipeline<shape, decltype(type)::value, decltype(b_by_rows)::value>(p, a, b, own, sums);
    });
    wait_for_copies<0>();
    BARRIER();
}

/* Each trip fetches a stage into registers, multiplies the stage before, and then stores the new
 * one in the other half of shared memory. */
template <typename shape, typename chunk, typename reader>
FUNCTION void sum_staged(const mma_arguments &p, const a_reader<shape> &a, reader &b,
                         const block_work &own, typename shape::sums &sums, bool rounds_a = false) {
    unsigned stage = 0;
    NO_UNROLL
    for (int depth = own.begin; depth < own.end + shape::depth; depth += shape::depth) {
        loose_chunk next_a[shape::a_passes] = {};
        chunk next_b[shape::b_passes] = {};
        if (depth < own.end) {
            fetch_a(p, a, depth, rounds_a, next_a);
            start_stage<shape>(p, b, next_b, shape::stage_bytes - stage);
        }
        if (depth > own.begin)
            with_form<shape>(p, [&](auto type, auto b_by_rows) {
                UNROLL
                for (int step = 0; step < shape::line_chunks / 2; step++) {
                    fragments<shape> x;
                    load_fragments<shape, decltype(b_by_rows)::value>(x, stage, step);
                    multiply_fragments<shape, decltype(type)::value>(sums, x);
                }
            });
        stage = shape::stage_bytes - stage;
        if (depth < own.end) {
            end_stage<shape>(p, b, next_b, stage);
            put_a<shape>(p, rounds_a, next_a, shared_chunk(stage + a.target));
        }
        BARRIER();
    }
}

/* Adds the block's products to `sums`, and leaves shared memory free. It calls `meanwhile` once,
 * early on. */
template <typename shape, typename function>
FUNCTION void sum_block(const mma_arguments &p, const gpu_pointers &pointers, const block_work &own,
                        typename shape::sums &sums, function meanwhile, unsigned padding = 0) {
    a_reader<shape> a = start_a<shape>(p, POINTER(1), own, padding);
    b_reader b = start_b<shape>(p, POINTER(2), own);
    if constexpr (shape::is_async) {
        sum_async(p, a, b, own, sums, meanwhile);
    } else {
        meanwhile();
        sum_staged<shape, uint4>(p, a, b, own, sums);
    }
}

/* How many parts of each tile have arrived. A module starts with zeros, and the last part to arrive
 * restores its zero. */
static __device__ unsigned arrivals[MMA_COUNTER_SETS][MMA_MOST_SPLIT_TILES];

template <typename sum> struct alignas(16) four_sums { sum x[4]; };

/* Where the depth is split, each block stores its sums, and the last to do so adds them all. It
 * adds them in the order of the depth, so the result does not depend on which block that is, and no
 * block waits for another. Returns whether this block now has the tile's whole sums. */
template <typename shape>
FUNCTION bool join_parts(const mma_arguments &p, const gpu_pointers &pointers,
                         const block_work &own, typename shape::sums &sums) {
    using four = four_sums<typename shape::sum>;
    const int count = shape::down * shape::across, parts = p.matmul.parts;
    if (parts == 1)
        return true;
    four *first = (four *)POINTER(MMA_PARTS_POINTER) + own.tile * parts * count * MMA_THREADS;
    UNROLL
    for (int i = 0; i < count; i++) {
        auto &x = sums[i / shape::across][i % shape::across];
        first[(own.part * count + i) * MMA_THREADS + THREAD] = {{x[0], x[1], x[2], x[3]}};
        x[0] = x[1] = x[2] = x[3] = 0;
    }
    /* This lies past the memory that the epilogue uses. */
    unsigned *earlier = (unsigned *)shared_chunk(shape::stages * shape::stage_bytes - 16);
    BARRIER();
    if (THREAD == 0) {
        __threadfence();
        *earlier = atomicInc(&arrivals[p.counter_set][own.tile], parts - 1);
        __threadfence();
    }
    BARRIER();
    if ((int)*earlier != parts - 1)
        return false;
    /* Small tiles load several parts at once, to wait for the L2 cache less often. */
    const int together = count < 16 ? 16 / count : 1;
    NO_UNROLL
    for (int part = 0; part < parts; part += together) {
        UNROLL
        for (int i = 0; i < together * count; i++) {
            four x = {};
            if (i < count || part + i / count < parts)
                x = first[(part * count + i) * MMA_THREADS + THREAD];
            UNROLL
            for (int e = 0; e < 4; e++)
                sums[i % count / shape::across][i % shape::across][e] += x.x[e];
        }
    }
    return true;
}

#endif
