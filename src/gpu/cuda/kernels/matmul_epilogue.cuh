/* The epilogue of the matmuls on tensor cores. Each warp passes its sums through shared memory, a
 * slab at a time, after which a lane has eight neighbouring columns in each of up to four rows.
 * Each operation is decoded once for all of those. */
#ifndef GPU_CUDA_KERNELS_MATMUL_EPILOGUE_CUH
#define GPU_CUDA_KERNELS_MATMUL_EPILOGUE_CUH

#include "gpu/cuda/kernels/matmul_sums.cuh"

#include "gpu/kernels/epilogue.cl"

template <typename shape> struct slab {
    static constexpr int columns = shape::columns / 2, row_lanes = columns / 8;
    static constexpr int rows = 1024 / columns < shape::rows / 2 ? 1024 / columns : shape::rows / 2;
    static constexpr int row_step = 32 / row_lanes, lane_rows = rows / row_step;
    using floats = float[lane_rows][8];

    int top, left;           /* in Y as one matrix */
    int row, column;         /* of the lane's first element */
    int row_end, column_end; /* of the batch */
};

/* Where half of a group of eight sums lies in the warp's shared memory. Neither the fragments'
 * stores nor the lanes' loads have bank conflicts. */
FUNCTION uint4 *slab_chunk(unsigned group, unsigned half) {
    return dynamic_shared_memory() + threadIdx.x / 32 * 256 + half * 128 +
           (group ^ (group / 8 * 2 + half) % 8);
}

/* Stores the fragments of slab `number`. The sums can only be indexed by constants. */
template <typename shape> FUNCTION void put_slab(const typename shape::sums &sums, int number) {
    struct alignas(8) pair {
        typename shape::sum left, right;
    };
    const int down = slab<shape>::rows / 16;
    unsigned lane = threadIdx.x % 32;
    UNROLL
    for (int i = 0; i < shape::down; i++) {
        if (i / down != number)
            continue;
        UNROLL
        for (int n = 0; n < 2 * shape::across; n++) {
            unsigned j = n / 2, row = i % down * 16 + n % 2 * 8 + lane / 4;
            ((pair *)slab_chunk(row * shape::across + j, lane / 2 % 2))[lane % 2] = {
                sums[i][j][n % 2 * 2], sums[i][j][n % 2 * 2 + 1]};
        }
    }
}

/* Calls `finish` with each slab that has part of the result, and with the lane's sums in it. */
template <typename shape, typename function>
FUNCTION void for_each_slab(const mma_arguments &p, const block_work &own,
                            const typename shape::sums &sums, function finish) {
    using place = slab<shape>;
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    int first_row = own.batch * p.batch_rows, first_column = own.batch * p.batch_columns;
    place at = {};
    at.top = first_row + own.row + warp / 2 * (shape::rows / 2);
    at.left = first_column + own.column + warp % 2 * place::columns;
    at.column = at.left + lane % place::row_lanes * 8;
    at.row_end = first_row + p.matmul.rows;
    at.column_end = first_column + p.matmul.columns;
    /* The first slab is stored ahead of the loop, which then has its registers. */
    put_slab<shape>(sums, 0);
    NO_UNROLL
    for (int next = 1; next <= shape::rows / 2 / place::rows; next++, at.top += place::rows) {
        if (at.top >= at.row_end || at.left >= at.column_end)
            break;
        at.row = at.top + lane / place::row_lanes;
        __syncwarp();
        typename shape::sum x[place::lane_rows][8];
        UNROLL
        for (int i = 0; i < 2 * place::lane_rows; i++) {
            auto four = *(four_sums<typename shape::sum> *)slab_chunk(lane + i / 2 * 32, i % 2);
            UNROLL
            for (int e = 0; e < 4; e++)
                x[i / 2][i % 2 * 4 + e] = four.x[e];
        }
        finish(at, x);
        __syncwarp();
        put_slab<shape>(sums, next);
    }
}

/* Operands ------------------------------------------------------------------------------------ */

/* Asks the L2 cache for the tile's part of each operand, which the epilogue would wait for. */
template <typename shape>
FUNCTION void prefetch_operands(const mma_arguments &p, const gpu_pointers &pointers,
                                const block_work &own) {
    const matmul_arguments &m = p.matmul;
    int row = own.batch * p.batch_rows + own.row + THREAD;
    int column = own.batch * p.batch_columns + own.column;
    if (own.part > 0 || THREAD >= min(shape::rows, m.rows - own.row))
        return;
    NO_UNROLL
    for (int i = 0; i < m.epilogue.count; i++) {
        const gpu_epilogue_op &op = m.epilogue.ops[i];
        if (!(p.operands_in_vectors >> i & 1) || (op.row_stride == 0 && THREAD > 0))
            continue;
        int size = op.type == GPU_FLOAT32 ? 4 : op.type < GPU_INT8 ? 2 : 1;
        const char *first =
            pick_operand(OPERANDS, op.operand) + (wide)(row * op.row_stride + column) * size;
        NO_UNROLL
        for (int at = 0; at < min(shape::columns, m.columns - own.column) * size; at += 128)
            prefetch(first + at);
    }
}

template <int rows, typename function> FUNCTION void for_each_element(function body) {
    UNROLL
    for (int i = 0; i < rows * 8; i++)
        body(i / 8, i % 8);
}

/* Past the edges of the result, a lane reads the last row and columns again. */
template <typename shape>
FUNCTION void load_operand(const gpu_epilogue_op &op, const char *data, bool is_in_vectors,
                           const slab<shape> &at, typename slab<shape>::floats &y) {
    const int rows = slab<shape>::lane_rows;
    int starts[rows], column = min(at.column, at.column_end - 8);
    UNROLL
    for (int i = 0; i < rows; i++)
        starts[i] = min(at.row + i * at.row_step, at.row_end - 1) * op.row_stride;
    auto offset = [&](int i, int e) {
        return starts[i] + min(at.column + e, at.column_end - 1) * op.column_stride;
    };
    if (op.type == GPU_FLOAT32 && is_in_vectors) {
        UNROLL
        for (int i = 0; i < 2 * rows; i++) {
            float4 four = ((const float4 *)element_at<float>(data, starts[i / 2] + column))[i % 2];
            float *to = y[i / 2] + i % 2 * 4;
            to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
        }
        return;
    }
    if (op.type == GPU_FLOAT32)
        return for_each_element<rows>(
            [&](int i, int e) { y[i][e] = *element_at<float>(data, offset(i, e)); });
    unsigned pairs[rows][4] = {};
    if (is_in_vectors) {
        UNROLL
        for (int i = 0; i < rows; i++)
            set_words(pairs[i], *(const uint4 *)element_at<short>(data, starts[i] + column));
    } else {
        for_each_element<rows>([&](int i, int e) {
            pairs[i][e / 2] |= (unsigned)*element_at<unsigned short>(data, offset(i, e))
                               << e % 2 * 16;
        });
    }
    if (op.type == GPU_FLOAT16)
        for_each_element<rows>(
            [&](int i, int e) { y[i][e] = from_half(pairs[i][e / 2] >> e % 2 * 16); });
    else
        for_each_element<rows>(
            [&](int i, int e) { y[i][e] = float_from_bits(pairs[i][e / 2] >> e % 2 * 16 << 16); });
}

/* Operations ---------------------------------------------------------------------------------- */

/* These two are within about 1e-6 of the exact function, far below the factors' own rounding. */
FUNCTION float fast_sigmoid(float x) {
    return fast_reciprocal(1 + fast_exp2(-1.44269504F * x));
}

/* The normal distribution's tail is formula 26.2.17 of Abramowitz and Stegun. */
FUNCTION float fast_gelu(float x) {
    float t = fast_reciprocal(fmaf(0.2316419F, fabsf(x), 1));
    float series = fmaf(fmaf(0.530702715F, t, -0.726576014F), t, 0.710706871F);
    series = fmaf(fmaf(series, t, -0.142248368F), t, 0.127414796F);
    float tail = series * t * fast_exp2(-0.721347520F * x * x);
    return x * (x > 0 ? 1 - tail : tail);
}

/* The rarer operations rotate the elements through one copy of the shared kernels' switch. */
template <int rows>
FUNCTION void apply_rare_op(const gpu_epilogue_op &op, float (&x)[rows][8], float (&y)[rows][8]) {
    NO_UNROLL
    for (int turn = 0; turn < 2 * rows; turn++) {
        float4 done = apply_op_to_four(&op, make_float4(x[0][0], x[0][1], x[0][2], x[0][3]),
                                       make_float4(y[0][0], y[0][1], y[0][2], y[0][3]));
        UNROLL
        for (int i = 4; i < rows * 8; i++) {
            x[(i - 4) / 8][(i - 4) % 8] = x[i / 8][i % 8];
            y[(i - 4) / 8][(i - 4) % 8] = y[i / 8][i % 8];
        }
        float *last = x[rows - 1] + 4;
        last[0] = done.x, last[1] = done.y, last[2] = done.z, last[3] = done.w;
    }
}

/* EPILOGUE_CHECK_RANGE. Elements past the edges of the result may be anything. */
template <typename shape>
FUNCTION void check_slab(const char *flag, const slab<shape> &at,
                         const typename slab<shape>::floats &x) {
    bool fits = true;
    for_each_element<slab<shape>::lane_rows>([&](int i, int e) {
        fits &= fabsf(x[i][e]) < RANGE_LIMIT || at.row + i * at.row_step >= at.row_end ||
                at.column + e >= at.column_end;
    });
    if (!fits)
        *(int *)flag = 1;
}

/* Each operation is first offered to `takes`, with whether its operand is in vectors. */
template <typename shape, typename function>
FUNCTION void apply_epilogue(const mma_arguments &p, const gpu_pointers &pointers,
                             const slab<shape> &at, typename slab<shape>::floats &x,
                             function takes) {
    const int rows = slab<shape>::lane_rows;
    NO_UNROLL
    for (int n = 0; n < p.matmul.epilogue.count; n++) {
        const gpu_epilogue_op &op = p.matmul.epilogue.ops[n];
        if (takes(op, p.operands_in_vectors >> n & 1))
            continue;
        const int code = op.code;
        if (code == EPILOGUE_CHECK_RANGE)
            return check_slab(pick_operand(OPERANDS, op.operand), at, x);
        float alpha = op.alpha, beta = op.beta, y[rows][8] = {};
        auto apply = [&](auto formula) {
            for_each_element<rows>([&](int i, int e) { x[i][e] = formula(x[i][e], y[i][e]); });
        };
        if (op.operand >= 0)
            load_operand(op, pick_operand(OPERANDS, op.operand), p.operands_in_vectors >> n & 1, at,
                         y);
        if (code == EPILOGUE_ADD || code == EPILOGUE_ADD_SCALED) {
            alpha = code == EPILOGUE_ADD ? 1 : alpha;
            apply([&](float a, float b) { return fmaf(alpha, b, a); });
        } else if (code == EPILOGUE_CLAMP) {
            apply([&](float a, float) { return clamp_to(a, alpha, beta); });
        } else if (code == EPILOGUE_GELU) {
            apply([&](float a, float) { return fast_gelu(a); });
        } else if (code == EPILOGUE_SWISH || code == EPILOGUE_GELU_TANH) {
            alpha = code == EPILOGUE_SWISH ? alpha : 1.59576912F;
            beta = code == EPILOGUE_SWISH ? 0 : 0.0713548163F;
            apply([&](float a, float) { /* the limit keeps an infinite square from giving NaN */
                                        return a * fast_sigmoid(
                                                       a * fmaf(beta, fminf(a * a, 1e30F), alpha));
            });
        } else if (code == EPILOGUE_MULTIPLY) {
            apply([&](float a, float b) { return a * b; });
        } else if (code == EPILOGUE_SCALE || code == EPILOGUE_LEAKY_RELU) {
            beta = code == EPILOGUE_SCALE ? alpha : 1;
            apply([&](float a, float) { return a * (a < 0 ? alpha : beta); });
        } else if (code == EPILOGUE_HARD_SWISH) {
            apply([&](float a, float) { return a * __saturatef(fmaf(a, 1.0F / 6, 0.5F)); });
        } else {
            apply_rare_op(op, x, y);
        }
    }
}

/* The result ---------------------------------------------------------------------------------- */

/* Rows that are not in vectors go back through shared memory, so that the lanes store neighbours.
 */
template <typename shape>
FUNCTION void store_elements(const mma_arguments &p, char *y, const slab<shape> &at,
                             const typename slab<shape>::floats &x) {
    unsigned lane = threadIdx.x % 32;
    UNROLL
    for (int i = 0; i < 2 * at.lane_rows; i++) {
        const float *four = x[i / 2] + i % 2 * 4;
        *(float4 *)slab_chunk(lane + i / 2 * 32, i % 2) =
            make_float4(four[0], four[1], four[2], four[3]);
    }
    __syncwarp();
    NO_UNROLL
    for (unsigned i = lane; i < at.rows * at.columns; i += 32) {
        int row = at.top + i / at.columns, column = at.left + i % at.columns;
        if (row >= at.row_end || column >= at.column_end)
            continue;
        float value = ((const float *)slab_chunk(i / 8, i / 4 % 2))[i % 4];
        int offset = row * p.y_row_stride + column;
        if (p.matmul.y_type == GPU_FLOAT32)
            ((float *)y)[offset] = value;
        else
            ((unsigned short *)y)[offset] = (unsigned short)round_pair(p.matmul.y_type, value, 0);
    }
}

template <typename shape>
FUNCTION void store_slab(const mma_arguments &p, char *y, const slab<shape> &at,
                         const typename slab<shape>::floats &x) {
    auto store_as = [&](int type) {
        UNROLL
        for (int i = 0; i < at.lane_rows; i++) {
            int row = at.row + i * at.row_step;
            if (row >= at.row_end || at.column >= at.column_end)
                continue;
            int offset = row * p.y_row_stride + at.column;
            if (type == GPU_FLOAT32) {
                float4 *to = (float4 *)((float *)y + offset);
                to[0] = make_float4(x[i][0], x[i][1], x[i][2], x[i][3]);
                to[1] = make_float4(x[i][4], x[i][5], x[i][6], x[i][7]);
            } else {
                *(uint4 *)((short *)y + offset) = round_eight(type, x[i]);
            }
        }
    };
    if (!p.y_in_vectors)
        store_elements(p, y, at, x);
    else if (p.matmul.y_type == GPU_FLOAT16)
        store_as(GPU_FLOAT16);
    else if (p.matmul.y_type == GPU_BFLOAT16)
        store_as(GPU_BFLOAT16);
    else
        store_as(GPU_FLOAT32);
}

template <typename shape>
FUNCTION void finish_floats(const mma_arguments &p, const gpu_pointers &pointers,
                            const block_work &own, typename shape::sums &sums) {
    if (!join_parts<shape>(p, pointers, own, sums))
        return;
    for_each_slab<shape>(p, own, sums, [&](const slab<shape> &at, typename slab<shape>::floats &x) {
        apply_epilogue(p, pointers, at, x, [](const gpu_epilogue_op &, bool) { return false; });
        store_slab(p, POINTER(0), at, x);
    });
}

/* A whole kernel, for 16-bit floats. */
template <int architecture, int rows, int columns, bool is_async>
FUNCTION void float_matmul(const mma_arguments &p, const gpu_pointers &pointers) {
    using shape = tile_shape<architecture, unsigned short, rows, columns, is_async>;
    block_work own = work_of_block<shape>(p);
    typename shape::sums sums = {};
    sum_block<shape>(p, pointers, own, sums, [&] { prefetch_operands<shape>(p, pointers, own); });
    finish_floats<shape>(p, pointers, own, sums);
}

#endif
