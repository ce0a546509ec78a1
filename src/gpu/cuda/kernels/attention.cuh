/* Flash attention on tensor cores, for 16-bit queries, keys and values with heads of up to `size`
 * elements. A thread block takes 64 queries, 16 for each warp, and goes through the keys 64 at a
 * time. Scores and weights stay in registers: a lane holds parts of two rows, eight apart. The next
 * keys arrive while the weights multiply the values, and the values while the scores are made. */
#include "gpu/cuda/kernels/instructions.cuh"

#include "gpu/kernels/attention/arguments.h"
#include "gpu/kernels/attention/keys.cl"
#include "gpu/kernels/epilogue.cl"

#define LANE (THREAD % 32)
#define WARP (THREAD / 32)

/* Fragments of 16 by 8, side by side. */
typedef float block_scores[FLASH_SIDE / 8][4];

FUNCTION float exponential(float x) {
    return fast_exp2(x * 1.44269504F);
}

/* Weights are from 0 to 1, so they cannot overflow. */
template <int type> FUNCTION unsigned pack_weights(float low, float high) {
    return type == GPU_FLOAT16 ? pack_halves(low, high) : pack_bfloats(low, high);
}

/* A tile has 64 lines of `size` elements in chunks of eight. The chunks are permuted so that eight
 * lines fall in different banks. */
template <int size> FUNCTION uint4 *chunk_at(uint4 *tile, int line, int chunk) {
    return tile + line * (size / 8) + (chunk ^ line % 8);
}

/* The queries, the keys or the values of one head, each of `length` elements. */
struct head_lines {
    const unsigned short *first;
    int line_stride, step, count, length;
};

FUNCTION head_lines lines_of(const char *data, const gpu_matrices *m, int batch, bool are_columns,
                             int count, int length) {
    return {(const unsigned short *)data + offset_in(&m->batches, m->batch_strides, batch),
            are_columns ? m->column_stride : m->row_stride,
            are_columns ? m->row_stride : m->column_stride, count, length};
}

/* Starts to copy the lines from `first` on into a tile, with zeros beyond their ends. */
template <int architecture, int size>
FUNCTION void fetch_tile(uint4 *tile, head_lines lines, int first) {
    const int chunks = size / 8, lines_at_once = FLASH_THREADS / chunks;
    if (lines.step == 1 && (lines.line_stride | lines.length) % 8 == 0 &&
        (size_t)lines.first % sizeof(uint4) == 0) {
        int chunk = THREAD % chunks;
        UNROLL_BY_FOUR
        for (int i = 0; i < FLASH_SIDE; i += lines_at_once) {
            int line = i + THREAD / chunks;
            bool is_inside = first + line < lines.count && 8 * chunk < lines.length;
            const unsigned short *from =
                lines.first + (is_inside ? (first + line) * lines.line_stride + 8 * chunk : 0);
            uint4 *to = chunk_at<size>(tile, line, chunk);
            if constexpr (architecture >= 80)
                copy_async(to, from, is_inside ? sizeof(uint4) : 0);
            else
                *to = is_inside ? *(const uint4 *)from : make_uint4(0, 0, 0, 0);
        }
    } else {
        NO_UNROLL
        for (int item = THREAD; item < FLASH_SIDE * size; item += FLASH_THREADS) {
            int line = lines.step == 1 ? item / size : item % FLASH_SIDE;
            int at = lines.step == 1 ? item % size : item / FLASH_SIDE;
            ((unsigned short *)chunk_at<size>(tile, line, at / 8))[at % 8] =
                first + line < lines.count && at < lines.length
                    ? lines.first[(first + line) * lines.line_stride + at * lines.step]
                    : 0;
        }
    }
    if constexpr (architecture >= 80)
        commit_copies();
}

/* After this the fetched tiles are whole, and no warp still reads the other one. */
template <int architecture> FUNCTION void wait_for_tiles() {
    if constexpr (architecture >= 80)
        wait_for_copies<0>();
    BARRIER();
}

/* Which scores a lane holds. Those past the ends read the operands of the last query or key. */
struct score_place {
    int batch, rows[2], key, last_key;
};

/* Finds a matrix's elements for the four scores of fragment `j`. */
struct fragment_offsets {
    int starts[2], key, last_key, stride;

    __device__ fragment_offsets(const gpu_matrices *m, score_place own)
        : key(own.key), last_key(own.last_key), stride(m->column_stride) {
        int start = offset_in(&m->batches, m->batch_strides, own.batch);
        starts[0] = start + own.rows[0] * m->row_stride;
        starts[1] = start + own.rows[1] * m->row_stride;
    }

    __device__ int operator()(int j, int i) const {
        return starts[i / 2] + min(key + 8 * j + i % 2, last_key) * stride;
    }
};

template <int type>
FUNCTION void add_mask(block_scores &scores, const char *mask, fragment_offsets at) {
    UNROLL
    for (int i = 0; i < FLASH_SIDE / 2; i++)
        scores[i / 4][i % 4] += load_float(mask, at(i / 4, i % 4), type);
}

/* The fragments rotate through one copy of the code, which keeps them in registers. */
FUNCTION void apply_any_op(const attention_arguments *p, const gpu_score_op *score,
                           const gpu_pointers &pointers, score_place own, block_scores &scores) {
    const gpu_matrices *operand = &p->matrices[max(score->op.operand, 0)];
    fragment_offsets operand_at(operand, own);
    fragment_offsets condition_at(&p->matrices[max(score->condition, 0)], own);
    const char *operands = pick_operand(OPERANDS, score->op.operand - FIRST_OPERAND);
    const char *conditions = pick_operand(OPERANDS, score->condition - FIRST_OPERAND);
    NO_UNROLL
    for (int j = 0; j < FLASH_SIDE / 8; j++) {
        float x[4], y[4];
        UNROLL
        for (int i = 0; i < 4; i++) {
            x[i] = scores[0][i];
            y[i] = score->op.operand < 0 ? score->op.alpha
                                         : load_float(operands, operand_at(j, i), operand->type);
            if (score->condition >= 0 && (conditions[condition_at(j, i)] != 0) != score->keeps_if)
                x[i] = y[i];
        }
        float4 four = make_float4(x[0], x[1], x[2], x[3]);
        if (score->condition < 0)
            four = apply_op_to_four(&score->op, four, make_float4(y[0], y[1], y[2], y[3]));
        UNROLL
        for (int i = 4; i < FLASH_SIDE / 2; i++)
            scores[i / 4 - 1][i % 4] = scores[i / 4][i % 4];
        float(&last)[4] = scores[FLASH_SIDE / 8 - 1];
        last[0] = four.x, last[1] = four.y, last[2] = four.z, last[3] = four.w;
    }
}

FUNCTION void apply_score_ops(const attention_arguments *p, const gpu_pointers &pointers,
                              score_place own, block_scores &scores) {
    NO_UNROLL
    for (int t = 0; t < p->score_op_count; t++) {
        const gpu_score_op *score = &p->score_ops[t];
        if (score->condition >= 0 || score->op.code != EPILOGUE_ADD || score->op.operand < 0) {
            apply_any_op(p, score, pointers, own, scores);
            continue;
        }
        const gpu_matrices *m = &p->matrices[score->op.operand];
        const char *mask = pick_operand(OPERANDS, score->op.operand - FIRST_OPERAND);
        fragment_offsets at(m, own);
        if (m->type == GPU_FLOAT32)
            add_mask<GPU_FLOAT32>(scores, mask, at);
        else if (m->type == GPU_FLOAT16)
            add_mask<GPU_FLOAT16>(scores, mask, at);
        else
            add_mask<GPU_BFLOAT16>(scores, mask, at);
    }
}

/* `row` and `key` are those of the lane's first score. */
FUNCTION void hide_unseen(const attention_arguments *p, sample_keys seen, int row, int key,
                          block_scores &scores) {
    UNROLL
    for (int half = 0; half < 2; half++) {
        int from = first_key(p, seen, row + 8 * half) - key;
        int to = end_key(p, seen, row + 8 * half) - key;
        UNROLL
        for (int i = 0; i < FLASH_SIDE / 4; i++)
            if (i / 2 * 8 + i % 2 < from || i / 2 * 8 + i % 2 >= to)
                scores[i / 2][2 * half + i % 2] = -INFINITY;
    }
}

template <int architecture, int type, int size>
FUNCTION void multiply_keys(const unsigned (&queries)[size / 16][4], uint4 *keys, int depth,
                            block_scores &scores) {
    UNROLL
    for (int k = 0; k < size / 16; k++) {
        if (2 * k >= size / 16 && 16 * k >= depth)
            break;
        UNROLL
        for (int j = 0; j < FLASH_SIDE / 16; j++) {
            unsigned b[4];
            load_matrices(
                b, chunk_at<size>(keys, 16 * j + LANE / 16 * 8 + LANE % 8, 2 * k + LANE / 8 % 2),
                false);
            mma<architecture, type>(scores[2 * j], queries[k], b[0], b[1]);
            mma<architecture, type>(scores[2 * j + 1], queries[k], b[2], b[3]);
        }
    }
}

template <int architecture, int type, int size>
FUNCTION void multiply_values(const block_scores &weights, uint4 *values, int value_size,
                              float (&sums)[size / 8][4]) {
    unsigned a[FLASH_SIDE / 16][4];
    UNROLL
    for (int i = 0; i < FLASH_SIDE / 4; i++)
        a[i / 4][i % 4] =
            pack_weights<type>(weights[i / 2][i % 2 * 2], weights[i / 2][i % 2 * 2 + 1]);
    UNROLL
    for (int j = 0; j < size / 16; j++) {
        if (2 * j >= size / 16 && 16 * j >= value_size)
            break;
        UNROLL
        for (int k = 0; k < FLASH_SIDE / 16; k++) {
            unsigned b[4];
            load_matrices(b, chunk_at<size>(values, 16 * k + LANE % 16, 2 * j + LANE / 16), true);
            mma<architecture, type>(sums[2 * j], a[k], b[0], b[1]);
            mma<architecture, type>(sums[2 * j + 1], a[k], b[2], b[3]);
        }
    }
}

/* The running softmax of a lane's two rows. Four lanes share a row, and each sums its own part. */
template <int size> struct running_softmax {
    float largest[2], totals[2], sums[size / 8][4];

    /* Turns scores into weights. A NaN is never the largest, but it reaches the total. */
    __device__ __forceinline__ void weigh(block_scores &scores) {
        UNROLL
        for (int row = 0; row < 2; row++) {
            float best = largest[row];
            UNROLL
            for (int j = 0; j < FLASH_SIDE / 8; j++)
                best = fmaxf(best, fmaxf(scores[j][2 * row], scores[j][2 * row + 1]));
            best = fmaxf(best, __shfl_xor_sync(~0U, best, 1));
            best = fmaxf(best, __shfl_xor_sync(~0U, best, 2));
            float base = softmax_base(best);
            float correction = exponential(largest[row] - base);
            largest[row] = best;
            totals[row] *= correction;
            UNROLL
            for (int i = 0; i < FLASH_SIDE / 4; i++) {
                float &score = scores[i / 2][2 * row + i % 2];
                score = exponential(score - base);
                totals[row] += score;
            }
            UNROLL
            for (int i = 0; i < size / 4; i++)
                sums[i / 2][2 * row + i % 2] *= correction;
        }
    }
};

/* Each warp's rows pass through shared memory, so that they are stored whole. */
template <int size>
FUNCTION void store_rows(const attention_arguments *p, const gpu_pointers &pointers, int batch,
                         int first_row, float4 *passing, const running_softmax<size> &softmax) {
    const int fours = size / 4;
    passing += 16 * WARP * fours;
    UNROLL
    for (int half = 0; half < 2; half++) {
        float total = softmax.totals[half];
        total += __shfl_xor_sync(~0U, total, 1);
        total += __shfl_xor_sync(~0U, total, 2);
        bool is_zero = gives_zeros(p, total);
        float factor = 1 / total;
        int row = LANE / 4 + 8 * half;
        UNROLL
        for (int j = 0; j < size / 8; j++)
            ((float2 *)&passing[row * fours + ((2 * j + LANE % 4 / 2) ^ row % 4 * 2)])[LANE % 2] =
                is_zero ? make_float2(0, 0)
                        : make_float2(softmax.sums[j][2 * half] * factor,
                                      softmax.sums[j][2 * half + 1] * factor);
    }
    __syncwarp();
    const gpu_matrices *y = &p->matrices[0];
    int start = offset_in(&y->batches, y->batch_strides, batch), column = LANE % fours * 4;
    NO_UNROLL
    for (int row = LANE / fours; row < min(16, p->queries - first_row); row += 32 / fours)
        if (column < p->value_size)
            store_four(POINTER(0), start + (first_row + row) * y->row_stride + column,
                       p->value_size - column, y->type,
                       passing[row * fours + (column / 4 ^ row % 4 * 2)]);
}

template <int architecture, int type, int size>
FUNCTION void flash_attention(const attention_arguments *p, const gpu_pointers &pointers) {
    SHARED uint4 tiles[2 * FLASH_SIDE * size / 8];
    uint4 *key_tile = tiles, *value_tile = tiles + FLASH_SIDE * size / 8;
    /* Under a causal mask the last queries have the most work, so they start first. */
    int down = pieces_of(p->queries, FLASH_SIDE), batch = GROUP / down;
    int first_row = (down - 1 - GROUP % down) * FLASH_SIDE, own_row = first_row + 16 * WARP;
    sample_keys seen = keys_of(p, POINTER(SPANS_POINTER), batch);
    int begin = first_key(p, seen, first_row);
    int end = seen.count = end_key(p, seen, first_row + FLASH_SIDE - 1);
    head_lines keys = lines_of(POINTER(2), &p->matrices[2], batch, true, end, p->depth);
    head_lines values = lines_of(POINTER(3), &p->matrices[3], batch, false, end, p->value_size);

    fetch_tile<architecture, size>(
        value_tile, lines_of(POINTER(1), &p->matrices[1], batch, false, p->queries, p->depth),
        first_row);
    fetch_tile<architecture, size>(key_tile, keys, begin);
    wait_for_tiles<architecture>();
    unsigned queries[size / 16][4];
    UNROLL
    for (int k = 0; k < size / 16; k++)
        load_matrices(queries[k],
                      chunk_at<size>(value_tile, 16 * WARP + LANE % 16, 2 * k + LANE / 16), false);

    int row = own_row + LANE / 4;
    score_place own = {
        batch, {min(row, p->queries - 1), min(row + 8, p->queries - 1)}, 0, p->keys - 1};
    float sink = sink_of(p, POINTER(SINKS_POINTER), batch), total = p->has_sinks && LANE % 4 == 0;
    running_softmax<size> softmax = {{sink, sink}, {total, total}, {}};
    NO_UNROLL
    for (int key = begin; key < end; key += FLASH_SIDE) {
        wait_for_tiles<architecture>();
        fetch_tile<architecture, size>(value_tile, values, key);
        block_scores scores = {};
        multiply_keys<architecture, type, size>(queries, key_tile, p->depth, scores);
        UNROLL
        for (int i = 0; i < FLASH_SIDE / 2; i++)
            scores[i / 4][i % 4] *= p->scale;
        own.key = key + LANE % 4 * 2;
        apply_score_ops(p, pointers, own, scores);
        if (key + FLASH_SIDE > end_key(p, seen, own_row) || key < first_key(p, seen, own_row + 15))
            hide_unseen(p, seen, row, own.key, scores);
        wait_for_tiles<architecture>();
        if (key + FLASH_SIDE < end)
            fetch_tile<architecture, size>(key_tile, keys, key + FLASH_SIDE);
        softmax.weigh(scores);
        multiply_values<architecture, type, size>(scores, value_tile, p->value_size, softmax.sums);
    }
    BARRIER();
    store_rows<size>(p, pointers, batch, own_row, (float4 *)tiles, softmax);
}
