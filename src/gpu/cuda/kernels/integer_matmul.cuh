/* MatMulInteger and ConvInteger on tensor cores. The main loop multiplies the codes as they are,
 * with A's zero point as its padding. The epilogue then takes the zero points out:
 *
 *     sum (a - za) (b - zb) = sum a b - za sum b - zb sum (a - za)
 *
 * In a shallow layer it takes longer than the products do, so it works on a whole slab at a time.
 */
#ifndef GPU_CUDA_KERNELS_INTEGER_MATMUL_CUH
#define GPU_CUDA_KERNELS_INTEGER_MATMUL_CUH

#include "gpu/cuda/kernels/matmul_epilogue.cuh"
#include "gpu/cuda/kernels/quantized_arguments.h"

#include "gpu/kernels/quantized/bytes.cl"
#include "gpu/kernels/quantized/integer_sums.cl"

/* What a lane's eight columns need in every row. Each slab loads it again, from the cache, since
 * the large tile has no registers to keep it in. */
struct lane_columns {
    int first, last; /* among the weights' columns; `last` is the batch's */
    unsigned offsets[8];
    float scales[8];
};

template <typename shape>
FUNCTION lane_columns columns_of_lane(const integer_arguments &p, const gpu_pointers &pointers,
                                      const block_work &own, const slab<shape> &at, int a_zero) {
    const matmul_arguments &m = p.product;
    int column = at.column - (at.column_end - m.columns); /* within the batch */
    int start = offset_in(&m.batches, m.b_batch_strides, own.batch) / m.b_column_stride;
    lane_columns lane = {start + column, start + m.columns - 1};
    const int *sums = column_sums_of(&p, POINTER(2));
    UNROLL
    for (int half = 0; half < 8; half += 4) {
        result_columns four = columns_of(&p, OPERANDS, own.batch, column + half);
        const float scales[] = {four.scales.x, four.scales.y, four.scales.z, four.scales.w};
        UNROLL
        for (int e = 0; e < 4; e++) {
            unsigned sum = sums[min(lane.first + half + e, lane.last)];
            lane.offsets[half + e] = four.biases[e] - (unsigned)a_zero * sum;
            lane.scales[half + e] = scales[e];
        }
    }
    return lane;
}

template <typename shape>
FUNCTION void remove_zero_points_of_b(const integer_mma_arguments &p, const gpu_pointers &pointers,
                                      const block_work &own, const lane_columns &lane,
                                      const slab<shape> &at, int (&x)[slab<shape>::lane_rows][8]) {
    const int *zeros = column_sums_of(&p.integer, POINTER(2)) + p.integer.weights.columns;
    auto row_sums = (const unsigned *)pick_operand(OPERANDS, p.row_sums_operand);
    int groups = p.integer.is_convolution ? p.mma.matmul.batches.count : 1;
    UNROLL
    for (int i = 0; i < at.lane_rows; i++) {
        int row = min(at.row + i * at.row_step, at.row_end - 1);
        unsigned sum = row_sums[row * groups + (groups > 1 ? own.batch : 0)];
        UNROLL
        for (int e = 0; e < 8; e++)
            x[i][e] = (int)(x[i][e] - sum * zeros[min(lane.first + e, lane.last)]);
    }
}

/* Gives what round_to_codes does, for a scale that is an ordinary positive number. One correction
 * of a product with the reciprocal is how the card divides too, after checks that this clamp makes
 * needless. */
template <int rows> FUNCTION void round_slab(gpu_quantization to, float (&x)[rows][8]) {
    float lowest = (to.type == GPU_INT8 ? -128 : 0) - to.zero, reciprocal = 1 / to.scale;
    float low = lowest * to.scale, high = (lowest + 255) * to.scale;
    for_each_element<rows>([&](int i, int e) { x[i][e] = fminf(fmaxf(x[i][e], low), high); });
    if (to.scale != 1)
        for_each_element<rows>([&](int i, int e) {
            float quotient = exact_product(x[i][e], reciprocal);
            x[i][e] = fmaf(fmaf(-quotient, to.scale, x[i][e]), reciprocal, quotient);
        });
    for_each_element<rows>([&](int i, int e) { x[i][e] += ROUNDER; });
}

/* Past the edges of the result, a lane reads the last row and columns again. */
template <typename shape>
FUNCTION void add_bytes(const gpu_epilogue_op &op, const char *data, bool is_in_vectors,
                        const slab<shape> &at, typename slab<shape>::floats &x) {
    const int rows = slab<shape>::lane_rows;
    uint2 codes[rows];
    UNROLL
    for (int i = 0; i < rows; i++) {
        int start = min(at.row + i * at.row_step, at.row_end - 1) * op.row_stride;
        unsigned_wide bits = 0;
        if (is_in_vectors) {
            codes[i] = *(const uint2 *)(data + start + min(at.column, at.column_end - 8));
            continue;
        }
        NO_UNROLL
        for (int e = 0; e < min(8, at.column_end - at.column); e++)
            bits |=
                (unsigned_wide)byte_at(data, start + (at.column + e) * op.column_stride, GPU_UINT8)
                << 8 * e;
        codes[i] = make_uint2((unsigned)bits, (unsigned)(bits >> 32));
    }
    unsigned flip = op.type == GPU_INT8 ? 0x80808080 : 0;
    float zero = ROUNDER + op.beta + (op.type == GPU_INT8 ? 128 : 0);
    for_each_element<rows>([&](int i, int e) {
        unsigned word = (e < 4 ? codes[i].x : codes[i].y) ^ flip;
        float code = float_from_bits(float_bits(ROUNDER) | (word >> e % 4 * 8 & 0xff));
        x[i][e] += exact_product(code - zero, op.alpha);
    });
}

/* The numbers are from round_slab. */
template <typename shape>
FUNCTION void store_codes(const mma_arguments &p, char *y, float zero, const slab<shape> &at,
                          const typename slab<shape>::floats &x) {
    UNROLL
    for (int i = 0; i < at.lane_rows; i++) {
        int row = at.row + i * at.row_step, count = at.column_end - at.column;
        if (row >= at.row_end || count <= 0)
            continue;
        unsigned words[2] = {};
        UNROLL
        for (int e = 0; e < 8; e++)
            words[e / 4] |= (float_bits(x[i][e] + zero) & 0xff) << e % 4 * 8;
        char *first = y + (row * p.y_row_stride + at.column);
        if (p.y_in_vectors) {
            *(uint2 *)first = make_uint2(words[0], words[1]);
            continue;
        }
        NO_UNROLL
        for (int e = 0; e < min(8, count); e++)
            first[e] = (char)((e < 4 ? words[0] : words[1]) >> e % 4 * 8);
    }
}

template <typename shape>
FUNCTION void finish_slab(const integer_mma_arguments &p, const gpu_pointers &pointers,
                          const lane_columns &lane, const slab<shape> &at,
                          const int (&sums)[slab<shape>::lane_rows][8]) {
    const integer_arguments &given = p.integer;
    const int rows = slab<shape>::lane_rows;
    typename slab<shape>::floats x;
    auto total = [&](int i, int e) { return sums[i][e] + lane.offsets[e]; };
    if (given.gives_sums) { /* which are stored as the bits of floats */
        for_each_element<rows>([&](int i, int e) { x[i][e] = float_from_bits(total(i, e)); });
    } else if (given.bias.size == 8) {
        auto biases = (const wide *)pick_operand(OPERANDS, given.bias.operand);
        for_each_element<rows>([&](int i, int e) {
            wide bias = biases[min(at.column + e, at.column_end - 1) * given.bias.step];
            x[i][e] = exact_product((float)(bias + (int)total(i, e)), lane.scales[e]);
        });
    } else {
        for_each_element<rows>([&](int i, int e) {
            x[i][e] = exact_product((float)(int)total(i, e), lane.scales[e]);
        });
    }
    apply_epilogue(p.mma, pointers, at, x, [&](const gpu_epilogue_op &op, bool is_in_vectors) {
        if (op.code == EPILOGUE_QUANTIZE) {
            round_slab(quantization_of(op.type, op.alpha, op.beta), x);
            for_each_element<rows>([&](int i, int e) { x[i][e] -= ROUNDER; });
        } else if (is_byte_type(op.type)) {
            add_bytes(op, pick_operand(OPERANDS, op.operand), is_in_vectors, at, x);
        }
        return is_byte_type(op.type);
    });
    if (is_byte_type(given.y.type)) {
        round_slab(given.y, x);
        store_codes(p.mma, POINTER(0), given.y.zero, at, x);
    } else {
        store_slab(p.mma, POINTER(0), at, x);
    }
}

template <int architecture, int rows, int columns, bool is_async>
FUNCTION void integer_matmul(const integer_mma_arguments &p, const gpu_pointers &pointers) {
    using shape = tile_shape<architecture, unsigned char, rows, columns, is_async>;
    block_work own = work_of_block<shape>(p.mma);
    typename shape::sums sums = {};
    int a_zero = zero_point_of_a(&p.integer, OPERANDS);
    sum_block<shape>(
        p.mma, pointers, own, sums, [&] { prefetch_operands<shape>(p.mma, pointers, own); },
        (a_zero & 0xff) * 0x01010101U);
    if (!join_parts<shape>(p.mma, pointers, own, sums))
        return;
    for_each_slab<shape>(
        p.mma, own, sums, [&](const slab<shape> &at, int(&x)[slab<shape>::lane_rows][8]) {
            lane_columns lane = columns_of_lane(p.integer, pointers, own, at, a_zero);
            if (p.integer.has_zero_points)
                remove_zero_points_of_b(p, pointers, own, lane, at, x);
            finish_slab(p, pointers, lane, at, x);
        });
}

#endif
