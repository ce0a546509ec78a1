/* How the matmuls on tensor cores bring their factors into shared memory.
 *
 * A stage holds a tile of A and then one of B, as lines of 16-byte chunks. A's lines are its rows.
 * B's are its columns, or with `b_by_rows` its rows. The threads take the chunks in order, so each
 * has the same chunk of several lines. */
#ifndef GPU_CUDA_KERNELS_MATMUL_LOADS_CUH
#define GPU_CUDA_KERNELS_MATMUL_LOADS_CUH

#include "gpu/cuda/kernels/instructions.cuh"
#include "gpu/cuda/kernels/matmul_arguments.h"

#include <type_traits>

/* `bits` is unsigned short for 16-bit floats, and unsigned char for integers. */
template <int least_architecture, typename bits, int tile_rows, int tile_columns, bool async>
struct tile_shape {
    using element = bits;
    static constexpr bool is_integer = sizeof(element) == 1, is_async = async;
    static constexpr int architecture = least_architecture;
    static constexpr int rows = tile_rows, columns = tile_columns;
    static constexpr int line_chunks = MMA_LINE_BYTES(rows, columns) / 16;
    static constexpr int chunk_elements = 16 / sizeof(element);
    static constexpr int depth = line_chunks * chunk_elements; /* of a stage */
    static constexpr int a_chunks = rows * line_chunks, b_chunks = columns * line_chunks;
    static constexpr int a_passes = a_chunks / MMA_THREADS, b_passes = b_chunks / MMA_THREADS;
    static constexpr int stage_bytes = MMA_STAGE_BYTES(rows, columns);
    static constexpr int stages = MMA_SHARED_BYTES(rows, columns, async) / stage_bytes;
    /* A warp's sums, in the fragments of 16 by 8 that `mma` takes. */
    static constexpr int down = rows / 32, across = columns / 16;
    using sum = std::conditional_t<is_integer, int, float>;
    using sums = sum[down][across][4];
};

/* One thread block's share of the work. */
struct block_work {
    int row, column, batch; /* of the tile */
    int tile, part;
    int begin, end; /* of the depth */
};

FUNCTION unsigned divide(unsigned n, mma_divisor by) {
    return (unsigned)((unsigned_wide)n * by.multiplier >> by.shift);
}

template <typename shape> FUNCTION block_work work_of_block(const mma_arguments &p) {
    int tile = divide(GROUP, p.by_parts), part = GROUP - tile * p.matmul.parts;
    int batch = divide(tile, p.by_tiles), in_batch = tile - batch * p.tiles_down * p.tiles_across;
    int top = divide(in_batch, p.by_band) * MMA_BAND;
    unsigned in_band = in_batch - top * p.tiles_across, height = min(MMA_BAND, p.tiles_down - top);
    int across = height == MMA_BAND ? in_band / MMA_BAND : in_band / height;
    int down = top + in_band - across * height, begin = part * p.matmul.part_depth;
    int end = begin + min(p.matmul.part_depth, p.matmul.depth - begin);
    return {down * shape::rows, across * shape::columns, batch, tile, part, begin, end};
}

/* Where a chunk lies in its tile, in bytes. The same chunk of eight lines falls in eight different
 * groups of banks, and so do eight chunks in a row. */
FUNCTION unsigned swizzle(unsigned line, unsigned chunk, unsigned line_chunks) {
    return 16 * (line * line_chunks + (chunk ^ (line_chunks == 4 ? line / 2 % 4 : line % 8)));
}

FUNCTION uint4 *shared_chunk(unsigned offset) {
    return (uint4 *)((char *)dynamic_shared_memory() + offset);
}

FUNCTION mma_place place_of(const mma_axes &axes, unsigned index) {
    mma_place place = {};
    UNROLL
    for (int i = 0; i < 4; i++) {
        place.offset += index * axes.steps[i].offset;
        place.position += index * axes.steps[i].position;
        index = i < 3 ? divide(index, axes.divisors[i]) : 0;
    }
    return place;
}

/* A ------------------------------------------------------------------------------------------- */

template <typename shape> struct a_reader {
    const char *data;
    mma_place rows[shape::a_passes];
    int first, end; /* the thread's depth within a stage, and the end of the depth */
    unsigned target;
    unsigned padding; /* four bytes: the zero point of integers, repeated, or else 0 */
};

/* The lowest field of a position is one bit, which is clear for a row past the end. */
template <typename shape>
FUNCTION a_reader<shape> start_a(const mma_arguments &p, const char *data, const block_work &own,
                                 unsigned padding) {
    unsigned line = threadIdx.x / shape::line_chunks, chunk = threadIdx.x % shape::line_chunks;
    a_reader<shape> a = {data,
                         {},
                         (int)chunk * shape::chunk_elements,
                         own.end,
                         swizzle(line, chunk, shape::line_chunks),
                         padding};
    unsigned start =
        p.origin.offset + offset_in(&p.matmul.batches, p.matmul.a_batch_strides, own.batch);
    UNROLL
    for (int i = 0; i < shape::a_passes; i++) {
        int row = own.row + line + i * (MMA_THREADS / shape::line_chunks);
        mma_place place = place_of(p.row_axes, row);
        a.rows[i] = {start + place.offset,
                     row < p.matmul.rows ? p.origin.position + place.position : 0};
    }
    return a;
}

/* One depth of A. `beyond` is its position less the image's size. Past the end of the depth it is
 * the position itself, so that no element passes both tests. */
struct a_depth {
    unsigned offset, position, beyond;
};

FUNCTION a_depth depth_of_a(const mma_arguments &p, int depth, int end) {
    mma_place place = place_of(p.depth_axes, depth);
    return {place.offset, place.position, place.position - (depth < end ? p.image_size : 0)};
}

/* Whether every coordinate is at least 0, and would be negative less the image's size. */
FUNCTION bool is_inside(const mma_arguments &p, mma_place row, a_depth at) {
    return ((~(row.position + at.position) | (row.position + at.beyond)) & p.top_bits) == 0;
}

template <typename element> FUNCTION const element *element_at(const char *data, unsigned offset) {
    return (const element *)data + (int)offset;
}

template <typename stored, typename loaded>
FUNCTION loaded load_or(const stored *from, bool is_there, loaded otherwise) {
    if (is_there)
        otherwise = __ldg(from);
    return otherwise;
}

template <typename shape> FUNCTION uint4 padding_chunk(const a_reader<shape> &a) {
    return make_uint4(a.padding, a.padding, a.padding, a.padding);
}

/* B ------------------------------------------------------------------------------------------- */

/* The thread's chunks of B in the next stage. */
struct b_reader {
    const char *data;
    unsigned offset, target;
    int lines, elements; /* that are left, from the thread's first line and from its chunk on */
};

template <typename shape> FUNCTION bool is_by_rows(const mma_arguments &p) {
    return !shape::is_integer && p.b_by_rows;
}

template <typename shape> FUNCTION int lines_in_pass(bool by_rows) {
    return by_rows ? MMA_THREADS / (shape::columns / 8) : MMA_THREADS / shape::line_chunks;
}

template <typename shape>
FUNCTION b_reader start_b(const mma_arguments &p, const char *data, const block_work &own) {
    const matmul_arguments &m = p.matmul;
    unsigned start = offset_in(&m.batches, m.b_batch_strides, own.batch);
    auto start_as = [&](bool by_rows, unsigned line_chunks) -> b_reader {
        int line = threadIdx.x / line_chunks, chunk = threadIdx.x % line_chunks;
        int column = own.column + (by_rows ? chunk * shape::chunk_elements : line);
        int depth = own.begin + (by_rows ? line : chunk * shape::chunk_elements);
        return {data,
                start + column * (unsigned)m.b_column_stride + depth * (unsigned)m.b_depth_stride,
                16 * shape::a_chunks + swizzle(line, chunk, line_chunks),
                by_rows ? own.end - depth : m.columns - column,
                by_rows ? m.columns - column : own.end - depth};
    };
    return is_by_rows<shape>(p) ? start_as(true, shape::columns / 8)
                                : start_as(false, shape::line_chunks);
}

template <typename shape>
FUNCTION void advance_b(const mma_arguments &p, b_reader &b, bool by_rows) {
    b.offset += shape::depth * (unsigned)p.matmul.b_depth_stride;
    b.lines -= by_rows ? shape::depth : 0;
    b.elements -= by_rows ? 0 : shape::depth;
}

template <typename shape>
FUNCTION const typename shape::element *chunk_of_b(const mma_arguments &p, const b_reader &b,
                                                   bool by_rows, int pass) {
    unsigned stride = by_rows ? p.matmul.b_depth_stride : p.matmul.b_column_stride;
    return element_at<typename shape::element>(
        b.data, b.offset + pass * lines_in_pass<shape>(by_rows) * stride);
}

template <typename shape> FUNCTION bool b_has_chunk(const b_reader &b, bool by_rows, int pass) {
    return (pass * lines_in_pass<shape>(by_rows) < b.lines) & (b.elements > 0);
}

/* Asynchronous copies, for factors that are both in vectors and of one size -------------------- */

template <typename shape>
FUNCTION void copy_b(const mma_arguments &p, const b_reader &b, bool by_rows, unsigned stage) {
    UNROLL
    for (int i = 0; i < shape::b_passes; i++)
        copy_async_or_zero(shared_chunk(stage + b.target) + i * MMA_THREADS,
                           chunk_of_b<shape>(p, b, by_rows, i), b_has_chunk<shape>(b, by_rows, i));
}

template <typename shape>
FUNCTION void copy_stage(const mma_arguments &p, const a_reader<shape> &a, b_reader &b, int depth,
                         bool b_by_rows, unsigned stage) {
    using element = typename shape::element;
    a_depth at = depth_of_a(p, depth + a.first, a.end);
    UNROLL
    for (int i = 0; i < shape::a_passes; i++) {
        uint4 *to = shared_chunk(stage + a.target) + i * MMA_THREADS;
        bool is_there = is_inside(p, a.rows[i], at);
        if (shape::is_integer && !is_there)
            *to = padding_chunk(a);
        else
            copy_async_or_zero(to, element_at<element>(a.data, a.rows[i].offset + at.offset),
                               is_there);
    }
    copy_b<shape>(p, b, b_by_rows, stage);
    advance_b<shape>(p, b, b_by_rows);
}

/* Copies through registers, for any factors ---------------------------------------------------- */

/* A chunk of A on its way. Nothing reads it until it is stored, so its loads overlap the products.
 * A vector of the factor's type fills the first half. Otherwise each word gives two bytes. */
struct loose_chunk {
    unsigned words[8];
};

FUNCTION void set_words(unsigned *words, uint4 x) {
    words[0] = x.x, words[1] = x.y, words[2] = x.z, words[3] = x.w;
}

template <typename shape, typename stored>
FUNCTION void fetch_a_as(const mma_arguments &p, const a_reader<shape> &a, int depth,
                         loose_chunk (&chunks)[shape::a_passes]) {
    const uint4 padding = padding_chunk(a);
    if (p.a_in_vectors) {
        a_depth at = depth_of_a(p, depth + a.first, a.end);
        UNROLL
        for (int i = 0; i < shape::a_passes; i++) {
            auto from = (const uint4 *)element_at<stored>(a.data, a.rows[i].offset + at.offset);
            UNROLL
            for (int half = 0; half < (sizeof(stored) == 4 ? 2 : 1); half++)
                set_words(chunks[i].words + 4 * half,
                          load_or(from + half, is_inside(p, a.rows[i], at), padding));
        }
        return;
    }
    UNROLL
    for (int e = 0; e < shape::chunk_elements; e++) {
        a_depth at = depth_of_a(p, depth + a.first + e, a.end);
        UNROLL
        for (int i = 0; i < shape::a_passes; i++) {
            unsigned x = load_or(element_at<stored>(a.data, a.rows[i].offset + at.offset),
                                 is_inside(p, a.rows[i], at), padding.x & 0xff);
            unsigned &word = chunks[i].words[e * 8 / shape::chunk_elements];
            word = shape::is_integer && e % 2 ? word | x << 8 : x;
        }
    }
}

/* With `rounds`, A is float32, and put_a rounds it to bfloat16. */
template <typename shape>
FUNCTION void fetch_a(const mma_arguments &p, const a_reader<shape> &a, int depth, bool rounds,
                      loose_chunk (&chunks)[shape::a_passes]) {
    if (rounds)
        fetch_a_as<shape, unsigned>(p, a, depth, chunks);
    else
        fetch_a_as<shape, typename shape::element>(p, a, depth, chunks);
}

/* Rounds two floats to a 16-bit type. Every rounding in these kernels is done here. */
FUNCTION unsigned round_pair(int type, float low, float high) {
    return type == GPU_FLOAT16 ? pack_halves(low, high) : pack_bfloats(low, high);
}

FUNCTION uint4 round_eight(int type, const float (&x)[8]) {
    return make_uint4(round_pair(type, x[0], x[1]), round_pair(type, x[2], x[3]),
                      round_pair(type, x[4], x[5]), round_pair(type, x[6], x[7]));
}

template <typename shape>
FUNCTION void put_a(const mma_arguments &p, bool rounds,
                    const loose_chunk (&chunks)[shape::a_passes], uint4 *to) {
    auto put_each = [&](auto pack) {
        UNROLL
        for (int i = 0; i < shape::a_passes; i++)
            to[i * MMA_THREADS] = pack(chunks[i].words);
    };
    if (rounds)
        put_each([](const unsigned *w) {
            float x[8];
            UNROLL
            for (int e = 0; e < 8; e++)
                x[e] = float_from_bits(w[e]);
            return round_eight(GPU_BFLOAT16, x);
        });
    else if (p.a_in_vectors)
        put_each([](const unsigned *w) { return make_uint4(w[0], w[1], w[2], w[3]); });
    else
        put_each([](const unsigned *w) {
            return make_uint4(w[0] | w[1] << 16, w[2] | w[3] << 16, w[4] | w[5] << 16,
                              w[6] | w[7] << 16);
        });
}

template <typename shape>
FUNCTION void fetch_b(const mma_arguments &p, const b_reader &b, uint4 (&chunks)[shape::b_passes]) {
    const bool by_rows = is_by_rows<shape>(p);
    if (p.b_in_vectors) {
        UNROLL
        for (int i = 0; i < shape::b_passes; i++)
            chunks[i] = load_or((const uint4 *)chunk_of_b<shape>(p, b, by_rows, i),
                                b_has_chunk<shape>(b, by_rows, i), make_uint4(0, 0, 0, 0));
        return;
    }
    UNROLL
    for (int i = 0; i < shape::b_passes; i++) {
        const int in_word = shape::chunk_elements / 4;
        const auto *first = chunk_of_b<shape>(p, b, by_rows, i);
        int count = b_has_chunk<shape>(b, by_rows, i) ? b.elements : 0;
        unsigned w[4] = {};
        UNROLL
        for (int e = 0; e < shape::chunk_elements; e++)
            w[e / in_word] |= load_or(first + e, e < count, 0U) << e % in_word * (32 / in_word);
        chunks[i] = make_uint4(w[0], w[1], w[2], w[3]);
    }
}

template <typename shape>
FUNCTION void put_b(const b_reader &b, const uint4 (&chunks)[shape::b_passes], unsigned stage) {
    UNROLL
    for (int i = 0; i < shape::b_passes; i++)
        shared_chunk(stage + b.target)[i * MMA_THREADS] = chunks[i];
}

/* From sm_80 on, B goes straight to its stage, which spares the registers that would hold it. */
template <typename shape>
FUNCTION void send_b(const mma_arguments &p, const b_reader &b, unsigned stage) {
    if (p.b_in_vectors) {
        copy_b<shape>(p, b, is_by_rows<shape>(p), stage);
        commit_copies();
    } else {
        uint4 chunks[shape::b_passes];
        fetch_b<shape>(p, b, chunks);
        put_b<shape>(b, chunks, stage);
    }
}

/* The staged loop starts and ends its loads of B with these two. Packed weights have their own. */
template <typename shape>
FUNCTION void start_stage(const mma_arguments &p, b_reader &b, uint4 (&chunks)[shape::b_passes],
                          unsigned stage) {
    if constexpr (shape::architecture >= 80)
        send_b<shape>(p, b, stage);
    else
        fetch_b<shape>(p, b, chunks);
    advance_b<shape>(p, b, is_by_rows<shape>(p));
}

template <typename shape>
FUNCTION void end_stage(const mma_arguments &, const b_reader &b,
                        const uint4 (&chunks)[shape::b_passes], unsigned stage) {
    if constexpr (shape::architecture >= 80)
        wait_for_copies<0>();
    else
        put_b<shape>(b, chunks, stage);
}

#endif
