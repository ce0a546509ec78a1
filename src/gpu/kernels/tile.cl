/* Multiplies tiles in local memory. A tile is TILE_DEPTH slices of 64 lines for each of its
 * `blocks`, which is a constant, 1 or 2. A line is a row of A or a column of B. The threads form a
 * grid of 16 by 16, and each sums 4 by 4 results for each pair of blocks. */

#define TILE_DEPTH 16
#define BLOCK_LINES 64
/* The pitch counts float4s. The spare one spreads the writes of a transposition over the banks. */
#define PITCH(blocks) (16 * (blocks) + 1)
#define THREAD_ROW (THREAD / 16)
#define THREAD_COLUMN (THREAD % 16)

typedef struct strided_lines {
    int start; /* of the tile's first line, at depth 0 */
    int count; /* the lines from that one on */
    int line_stride, depth_stride;
} strided_lines;

/* This thread's four elements of one block, from the depths `depth` up to `end`; zeros beyond. They
 * run along the axis that is contiguous in memory. */
FUNCTION float4 fetch_lines(GLOBAL const char *data, strided_lines lines, int block, int depth,
                            int end, int type) {
    int along_depth = lines.depth_stride == 1;
    int line = block * BLOCK_LINES + (along_depth ? THREAD / 4 : THREAD_COLUMN * 4);
    depth += along_depth ? THREAD % 4 * 4 : THREAD_ROW;
    if (line >= lines.count || depth >= end)
        return splat(0);
    return load_four(data, lines.start + line * lines.line_stride + depth * lines.depth_stride,
                     along_depth ? 1 : lines.line_stride,
                     along_depth ? end - depth : lines.count - line, type);
}

FUNCTION void put_in_tile(LOCAL float4 *tile, int blocks, int block, int along_depth, float4 x) {
    if (along_depth) {
        int pitch = 4 * PITCH(blocks);
        LOCAL float *place =
            (LOCAL float *)tile + THREAD % 4 * 4 * pitch + block * BLOCK_LINES + THREAD / 4;
        place[0] = x.x;
        place[pitch] = x.y;
        place[2 * pitch] = x.z;
        place[3 * pitch] = x.w;
    } else {
        tile[THREAD_ROW * PITCH(blocks) + block * 16 + THREAD_COLUMN] = x;
    }
}

/* sums[(4 * i + r) * blocks + j] is row r of this thread's part of blocks i and j. */
FUNCTION void multiply_tiles(LOCAL const float4 *a_tile, LOCAL const float4 *b_tile, int blocks,
                             float4 *sums) {
    UNROLL_BY_FOUR
    for (int k = 0; k < TILE_DEPTH; k++) {
        UNROLL
        for (int i = 0; i < blocks; i++) {
            float4 a = a_tile[k * PITCH(blocks) + i * 16 + THREAD_ROW];
            UNROLL
            for (int j = 0; j < blocks; j++) {
                float4 b = b_tile[k * PITCH(blocks) + j * 16 + THREAD_COLUMN];
                float4 *sum = sums + 4 * i * blocks + j;
                sum[0] = multiply_add(splat(a.x), b, sum[0]);
                sum[blocks] = multiply_add(splat(a.y), b, sum[blocks]);
                sum[2 * blocks] = multiply_add(splat(a.z), b, sum[2 * blocks]);
                sum[3 * blocks] = multiply_add(splat(a.w), b, sum[3 * blocks]);
            }
        }
    }
}

/* A work-group's way along its part of the depth. In each trip, a kernel fetches its elements at
 * `depth` into `a` and `b`, with zeros from `end` on, and then calls end_trip. */
typedef struct tile_loop {
    int begin, end, depth;
    float4 a[2], b[2]; /* for each block */
} tile_loop;

FUNCTION tile_loop start_tile_loop(const matmul_arguments *p, output_tile own, int blocks,
                                   float4 *sums) {
    UNROLL
    for (int i = 0; i < 4 * blocks * blocks; i++)
        sums[i] = splat(0);
    tile_loop loop;
    loop.depth = loop.begin = own.part * p->part_depth;
    loop.end = min(loop.begin + p->part_depth, p->depth);
    return loop;
}

FUNCTION int has_trip(const tile_loop *loop) {
    return loop->depth < loop->end + TILE_DEPTH;
}

/* Multiplies the tiles of the trip before while this one's loads arrive, and then replaces them.
 * `tiles` holds that of A and then that of B. */
FUNCTION void end_trip(tile_loop *loop, LOCAL float4 *tiles, int blocks, int a_along_depth,
                       int b_along_depth, float4 *sums) {
    LOCAL float4 *b_tile = tiles + TILE_DEPTH * PITCH(blocks);
    if (loop->depth > loop->begin)
        multiply_tiles(tiles, b_tile, blocks, sums);
    BARRIER();
    UNROLL
    for (int i = 0; i < blocks; i++) {
        put_in_tile(tiles, blocks, i, a_along_depth, loop->a[i]);
        put_in_tile(b_tile, blocks, i, b_along_depth, loop->b[i]);
    }
    BARRIER();
    loop->depth += TILE_DEPTH;
}

/* Moves the sums down by `step`. A loop that is not unrolled takes them from the front this way,
 * since an index that varies would put the array in memory. */
FUNCTION void shift_down(float4 *sums, int count, int step) {
    UNROLL
    for (int i = 0; i + step < count; i++)
        sums[i] = sums[i + step];
}
