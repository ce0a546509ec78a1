/* float16 GEMM and convolution on tensor cores, with float32 sums and only the instructions of
 * sm_75. As in matmul.cl, a thread block computes one tile of the result, `side` by `side`. Its
 * eight warps lie two down and four across. A's depth stride is 1, and so is one of B's strides. */
#include "gpu/cuda/kernels/instructions.cuh"

#include "gpu/kernels/epilogue.cl"
#include "gpu/kernels/output_tile.cl"

/* A tile is stored in chunks of eight elements. Each line has one spare chunk, so that eight lines
 * fall in different banks. */
#define MMA_DEPTH 32
#define LINE_CHUNKS (MMA_DEPTH / 8 + 1)

/* Shifts an element in at the top. */
FUNCTION uint4 append_element(uint4 x, unsigned bits) {
    return make_uint4(x.x >> 16 | x.y << 16, x.y >> 16 | x.z << 16, x.z >> 16 | x.w << 16,
                      x.w >> 16 | bits << 16);
}

/* Eight neighbours, with zeros after the first `count`. */
FUNCTION uint4 load_eight(const char *data, int at, int count) {
    const unsigned short *first = (const unsigned short *)data + at;
    if (count >= 8 && (size_t)first % sizeof(uint4) == 0)
        return *(const uint4 *)first;
    uint4 x = make_uint4(0, 0, 0, 0);
    NO_UNROLL
    for (int i = 0; i < 8 && count > 0; i++)
        x = append_element(x, i < count ? first[i] : 0);
    return x;
}

FUNCTION uint4 load_window_eight(const char *image, const gpu_window *w, window_corner corner,
                                 int channels, int depth, int end) {
    if (channels % 8 == 0) {
        int at = depth < end ? place_in_image(w, corner, channels, depth) : -1;
        return load_eight(image, at, at < 0 ? 0 : 8);
    }
    uint4 x = make_uint4(0, 0, 0, 0);
    NO_UNROLL
    for (int i = depth; i < depth + 8; i++) {
        int at = i < end ? place_in_image(w, corner, channels, i) : -1;
        x = append_element(x, at < 0 ? 0 : ((const unsigned short *)image)[at]);
    }
    return x;
}

template <int side> using warp_sums = float[side / 32][side / 32][4];

/* A's lines are its rows. B's are its columns, or with `b_by_rows` its rows. Either way, matrix i
 * of a load has the second eight rows or columns if i is odd, and the second eight depths from 2
 * on. */
template <int side>
FUNCTION void mma_tiles(const uint4 *a_tile, const uint4 *b_tile, bool b_by_rows,
                        warp_sums<side> &sums) {
    int lane = THREAD % 32, warp = THREAD / 32;
    int first_row = warp / 4 * (side / 2), first_column = warp % 4 * (side / 4);
    UNROLL
    for (int chunk = 0; chunk < MMA_DEPTH / 8; chunk += 2) {
        unsigned b[side / 64][4];
        UNROLL
        for (int j = 0; j < side / 64; j++) {
            int column = first_column + 16 * j, own_chunk = chunk + lane / 16;
            int at = b_by_rows
                         ? (8 * own_chunk + lane % 8) * (side / 8 + 1) + column / 8 + lane / 8 % 2
                         : (column + lane % 16) * LINE_CHUNKS + own_chunk;
            load_matrices(b[j], b_tile + at, b_by_rows);
        }
        UNROLL
        for (int i = 0; i < side / 32; i++) {
            unsigned a[4];
            load_matrices(
                a, a_tile + (first_row + 16 * i + lane % 16) * LINE_CHUNKS + chunk + lane / 16,
                false);
            UNROLL
            for (int j = 0; j < side / 32; j++)
                mma<75, GPU_FLOAT16>(sums[i][j], a, b[j / 2][j % 2], b[j / 2][2 + j % 2]);
        }
    }
}

/* Each trip fetches a pair of tiles into registers, multiplies the pair before, and then stores the
 * new pair in the other half of `tiles`. */
template <int side, bool is_convolution>
FUNCTION void mma_sum_tile(const matmul_arguments *p, const char *a, const char *b, uint4 *tiles,
                           output_tile own, warp_sums<side> &sums) {
    const int loads = side / 64, tile_size = side * LINE_CHUNKS, row_chunks = side / 8;
    int a_start = offset_in(&p->batches, p->a_batch_strides, own.batch);
    int b_start = offset_in(&p->batches, p->b_batch_strides, own.batch);
    int channels = p->window.channels / p->batches.count;
    bool b_by_rows = !is_convolution && p->b_depth_stride != 1;
    window_corner corners[loads];
    UNROLL
    for (int i = 0; is_convolution && i < loads; i++)
        corners[i] = corner_of(p, own.row + 64 * i + THREAD / 4, own.batch * channels);

    int begin = own.part * p->part_depth, end = min(begin + p->part_depth, p->depth), half = 0;
    NO_UNROLL
    for (int depth = begin; depth < end + MMA_DEPTH; depth += MMA_DEPTH, half = !half) {
        uint4 next_a[loads], next_b[loads];
        UNROLL
        for (int i = 0; i < loads; i++) {
            int item = THREAD + i * GROUP_SIZE, own_depth = depth + item % 4 * 8;
            int row = own.row + item / 4, column = own.column + item / 4;
            next_a[i] = is_convolution
                            ? load_window_eight(a, &p->window, corners[i], channels, own_depth, end)
                            : load_eight(a, a_start + row * p->a_row_stride + own_depth,
                                         row < p->rows ? end - own_depth : 0);
            int count = column < p->columns ? end - own_depth : 0;
            if (b_by_rows) {
                own_depth = depth + item / row_chunks;
                column = own.column + item % row_chunks * 8;
                count = own_depth < end ? p->columns - column : 0;
            }
            next_b[i] = load_eight(
                b, b_start + column * p->b_column_stride + own_depth * p->b_depth_stride, count);
        }
        const uint4 *last = tiles + 2 * tile_size * !half;
        if (depth > begin)
            mma_tiles<side>(last, last + tile_size, b_by_rows, sums);
        uint4 *next = tiles + 2 * tile_size * half;
        UNROLL
        for (int i = 0; i < loads; i++) {
            int item = THREAD + i * GROUP_SIZE, at = item + item / 4;
            next[at] = next_a[i];
            next[tile_size + (b_by_rows ? item + item / row_chunks : at)] = next_b[i];
        }
        BARRIER();
    }
}

/* Half of the output tile at a time passes through shared memory, and is stored in whole rows. */
template <int side, bool is_convolution>
FUNCTION void mma_store_tile(const matmul_arguments *p, char *y, OPERAND_PARAMETERS, float *passing,
                             output_tile own, const warp_sums<side> &sums) {
    const int pitch = side + 8;
    int lane = THREAD % 32, warp = THREAD / 32;
    NO_UNROLL
    for (int half = 0; half < 2; half++) {
        if (warp / 4 == half) {
            float *corner = passing + lane / 4 * pitch + warp % 4 * (side / 4) + lane % 4 * 2;
            UNROLL
            for (int i = 0; i < side / 16; i++) {
                UNROLL
                for (int j = 0; j < side / 32; j++)
                    *(float2 *)(corner + 8 * i * pitch + 8 * j) =
                        make_float2(sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]);
            }
        }
        BARRIER();
        NO_UNROLL
        for (int item = THREAD; item < side / 2 * (side / 4); item += GROUP_SIZE) {
            int down = item / (side / 4), across = item % (side / 4) * 4;
            store_sums(p, y, SAME_OPERANDS, is_convolution, own, half * (side / 2) + down, across,
                       *(const float4 *)(passing + down * pitch + across));
        }
        BARRIER();
    }
}

template <int side, bool is_convolution>
FUNCTION void mma_matmul(const matmul_arguments *p, const gpu_pointers &pointers) {
    SHARED uint4 tiles[4 * side * LINE_CHUNKS];
    static_assert(sizeof tiles >= sizeof(float) * side / 2 * (side + 8), "half a tile must fit");
    warp_sums<side> sums = {};
    output_tile own = tile_of_group(p, side);
    mma_sum_tile<side, is_convolution>(p, POINTER(1), POINTER(2), tiles, own, sums);
    mma_store_tile<side, is_convolution>(p, POINTER(0), OPERANDS, (float *)tiles, own, sums);
}

KERNEL(mma_gemm_64, matmul_arguments) {
    mma_matmul<64, false>(&p, pointers);
}

KERNEL(mma_gemm_128, matmul_arguments) {
    mma_matmul<128, false>(&p, pointers);
}

KERNEL(mma_conv_64, matmul_arguments) {
    mma_matmul<64, true>(&p, pointers);
}

KERNEL(mma_conv_128, matmul_arguments) {
    mma_matmul<128, true>(&p, pointers);
}
