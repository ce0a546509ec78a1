#include "cpu/matmul/gemm_kernels.h"

#include "cpu/simd/vector.h"

#include <math.h>

#define ROWS 6
#define VECTORS (VEC_REGISTERS / 8)
#define PANEL ((int64_t)VECTORS * VEC_LANES)

enum {
    LINE = 64,
    /* The rows of a panel that every tile is multiplied by before the next ones. They stay in the
     * second-level cache, since starting a tile again costs more than reading them from there. */
    DEPTH_BLOCK = (32 << 10) / PANEL,
    FETCH_DEPTH = 8, /* steps of the depth between fetching two rows of a cold result */
    /* A panel's rows are short, so the rest of an epilogue waits for the panels beside it. */
    MOST_WAITING_FLOATS = 256 << 10
};

/* Some tiles of one height, each below the last, times a slice of a panel's rows. Each tile
 * advances the job. It stays in memory, since the inner loop needs nearly every register. */
typedef struct tile_job {
    int64_t tiles;
    const float *const *a_runs; /* as in gemm_block, from the tile's first row; or NULL */
    const float *a, *b, *zeros;
    int64_t a_stride, run_stride, taps, depth_end, depth;
    float *c;
    int64_t c_stride, last_lanes;
    bool resumes; /* C holds the sums so far */
    /* The epilogue, which is set only for the panel's last slice. */
    bool finishes;
    float low, high;
    vec bias[VECTORS];
    const float *residual;
    /* The tiles share the fetching of the weights that come next. */
    uintptr_t ahead, ahead_step, ahead_gap;
    /* For a result that is not in cache: how many rows are prefetched, from the tile's first.
     * Otherwise it is at least ALL_FETCHED. */
    int64_t fetched_rows;
} tile_job;

#define ALL_FETCHED (INT64_MAX / 2)

#define EACH_SUM                                                                                   \
    UNROLL                                                                                         \
    for (int r = 0; r < rows; r++)                                                                 \
        UNROLL                                                                                     \
    for (int64_t v = 0; v < vectors; v++)

/* EACH_SUM with `row` at each row of a tile of the result. */
#define EACH_SUM_AT(tile)                                                                          \
    const float *row = (tile);                                                                     \
    UNROLL                                                                                         \
    for (int r = 0; r < rows; r++, row = walk_on(row, job->c_stride))                              \
        UNROLL                                                                                     \
    for (int64_t v = 0; v < vectors; v++)

/* Makes the compiler read the job again, rather than keep its fields in vector registers, from
 * where they would come back only after every multiplication before them. */
#define FORGET(job) __asm__ volatile("" : "+r"(job) : : "memory")

ALWAYS_INLINE const float *walk_on(const float *row, int64_t floats) {
    uintptr_t next = (uintptr_t)row + (uintptr_t)floats * sizeof *row;
    KEEP_WALKING(next);
    return (const float *)next;
}

/* The next weights come faster in two streams, but a tall tile of a small panel has no instruction
 * to spare for the second. */
ALWAYS_INLINE int64_t streams_for(int64_t tile_rows) {
    return PANEL >= 64 || tile_rows <= 4 ? 2 : 1;
}

ALWAYS_INLINE void fetch_row(const float *tile, int64_t row, int vectors) {
    UNROLL
    for (int64_t offset = 0; offset < vectors * (int64_t)VEC_LANES; offset += LINE / sizeof *tile)
        fetch_element(tile, row + offset);
}

/* Points `a` past the end of each row's slice. Returns false when all of them are padding. */
ALWAYS_INLINE bool find_rows(const tile_job *job, int64_t tap, int rows, const float **a) {
    if (!job->a_runs) {
        a[0] = job->a + job->depth_end;
        UNROLL
        for (int r = 1; r < rows; r++)
            a[r] = walk_on(a[r - 1], job->a_stride);
        return true;
    }
    const float *const *runs = job->a_runs + tap * job->run_stride;
    int padding = 0;
    while (padding < rows && runs[padding] == job->zeros)
        padding++;
    UNROLL
    for (int r = 0; r < rows; r++)
        a[r] = walk_on(runs[r], job->depth_end);
    return padding < rows;
}

/* Takes the steps of the depth from `k` up to `end`, of which there is at least one. Returns the
 * weights that follow. */
ALWAYS_INLINE const float *add_steps(tile_job *job, int rows, int vectors, const float *const *a,
                                     const float *b, int64_t k, int64_t end,
                                     vec sums[ROWS][VECTORS]) {
    uintptr_t ahead = job->ahead, ahead_step = job->ahead_step, ahead_gap = job->ahead_gap;
    do {
        vec weights[VECTORS];
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            weights[v] = vec_load(b + v * VEC_LANES);
        b += (int64_t)vectors * VEC_LANES;
        __builtin_prefetch((const void *)ahead, 0, 2);
        if (streams_for(rows) == 2)
            __builtin_prefetch((const void *)(ahead + ahead_gap), 0, 2);
        ahead += ahead_step;
        KEEP_WALKING(b);
        KEEP_WALKING(ahead);
        EACH_SUM sums[r][v] = vec_fma(vec_broadcast(a[r][k]), weights[v], sums[r][v]);
    } while (++k != end);
    job->ahead = ahead;
    return b;
}

ALWAYS_INLINE void add_products(tile_job *job, int rows, int vectors, vec sums[ROWS][VECTORS]) {
    const float *b = job->b;
    for (int64_t tap = 0; tap < job->taps; tap++) {
        const float *a[ROWS];
        if (!find_rows(job, tap, rows, a)) {
            b += job->depth * vectors * VEC_LANES;
            continue;
        }
        for (int64_t k = -job->depth, end; k < 0; k = end) {
            end = 0;
            if (job->fetched_rows < 2 * (int64_t)rows) {
                int64_t offset = job->fetched_rows++ * job->c_stride;
                fetch_row(job->c, offset, vectors);
                if (job->residual)
                    fetch_row(job->residual, offset, vectors);
                end = min_i64(k + FETCH_DEPTH, 0);
            }
            b = add_steps(job, rows, vectors, a, b, k, end, sums);
            FORGET(job);
        }
    }
}

/* Each sum goes all the way to memory in turn, so that the next tile can start meanwhile. */
ALWAYS_INLINE void store_sums(tile_job *job, int rows, int vectors, const int64_t *lanes,
                              vec sums[ROWS][VECTORS], bool finishes, bool adds_residual) {
    vec low = vec_broadcast(job->low), high = vec_broadcast(job->high);
    const float *residual = job->residual;
    int64_t stride = job->c_stride;
    float *c = job->c;
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            vec sum = sums[r][v];
            if (finishes)
                sum += job->bias[v];
            if (adds_residual)
                sum += vec_load_some(residual + v * VEC_LANES, lanes[v]);
            vec_store_some(c + v * VEC_LANES, finishes ? vec_clamp(sum, low, high) : sum, lanes[v]);
        }
        c = (float *)walk_on(c, stride);
        if (adds_residual)
            residual = walk_on(residual, stride);
    }
    job->c = c;
    if (adds_residual)
        job->residual = residual;
}

ALWAYS_INLINE void multiply_tile(tile_job *job, int rows, int vectors, bool is_ragged) {
    vec sums[ROWS][VECTORS];
    int64_t lanes[VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        lanes[v] = is_ragged && v == vectors - 1 ? job->last_lanes : VEC_LANES;
    if (job->resumes) {
        EACH_SUM_AT(job->c) sums[r][v] = vec_load_some(row + v * VEC_LANES, lanes[v]);
    } else {
        EACH_SUM sums[r][v] = vec_zero();
    }
    add_products(job, rows, vectors, sums);
    if (job->residual)
        store_sums(job, rows, vectors, lanes, sums, true, true);
    else if (job->finishes)
        store_sums(job, rows, vectors, lanes, sums, true, false);
    else
        store_sums(job, rows, vectors, lanes, sums, false, false);
}

/* Tiles that need no table, earlier sums or fetching of the result. Asking about those in each tile
 * costs a tenth of a shallow product. */
ALWAYS_INLINE void multiply_simple_tiles(tile_job *job, int rows, int vectors, bool finishes,
                                         bool adds_residual) {
    static const int64_t lanes[] = {VEC_LANES, VEC_LANES, VEC_LANES, VEC_LANES};
    const float *next = job->a + job->depth_end;
    for (int64_t tiles = job->tiles; tiles > 0; tiles--) {
        vec sums[ROWS][VECTORS];
        const float *a[ROWS];
        EACH_SUM sums[r][v] = vec_zero();
        UNROLL
        for (int r = 0; r < rows; r++, next = walk_on(next, job->a_stride))
            a[r] = next;
        add_steps(job, rows, vectors, a, job->b, -job->depth, 0, sums);
        FORGET(job);
        store_sums(job, rows, vectors, lanes, sums, finishes, adds_residual);
    }
    job->a = next - job->depth_end;
}

ALWAYS_INLINE void multiply_tiles(tile_job *job, int rows, int vectors, bool is_ragged) {
    bool is_simple = !is_ragged && rows >= ROWS - 1 && !job->a_runs && !job->resumes &&
                     job->depth > 0 && job->fetched_rows >= ALL_FETCHED;
    if (is_simple && job->residual)
        multiply_simple_tiles(job, rows, vectors, true, true);
    else if (is_simple && job->finishes)
        multiply_simple_tiles(job, rows, vectors, true, false);
    else if (is_simple)
        multiply_simple_tiles(job, rows, vectors, false, false);
    for (; !is_simple && job->tiles > 0; job->tiles--) {
        FORGET(job);
        multiply_tile(job, rows, vectors, is_ragged);
        if (job->a_runs)
            job->a_runs += rows;
        else
            job->a = walk_on(job->a, rows * job->a_stride);
        job->fetched_rows = max_i64(job->fetched_rows - rows, rows);
    }
}

typedef void tile_function(tile_job *job);

#define TILE(rows, vectors)                                                                        \
    static void gemm_##rows##x##vectors(tile_job *job) {                                           \
        multiply_tiles(job, rows, vectors, false);                                                 \
    }                                                                                              \
    static void gemm_##rows##x##vectors##_ragged(tile_job *job) {                                  \
        multiply_tiles(job, rows, vectors, true);                                                  \
    }
#define TILES(v) TILE(1, v) TILE(2, v) TILE(3, v) TILE(4, v) TILE(5, v) TILE(6, v)
#define NAMES(v, end)                                                                              \
    {                                                                                              \
        gemm_1x##v##end, gemm_2x##v##end, gemm_3x##v##end, gemm_4x##v##end, gemm_5x##v##end,       \
            gemm_6x##v##end                                                                        \
    }

TILES(1)
TILES(2)
#if VECTORS == 4
TILES(3)
TILES(4)
#endif

static tile_function *const tile_functions[VECTORS][2][ROWS] = {
    {NAMES(1, ), NAMES(1, _ragged)},
    {NAMES(2, ), NAMES(2, _ragged)},
#if VECTORS == 4
    {NAMES(3, ), NAMES(3, _ragged)},
    {NAMES(4, ), NAMES(4, _ragged)},
#endif
};

/* Adding -0 and clamping to the infinities change nothing, so neither needs a branch. */
static void start_epilogue(tile_job *job, const bound_epilogue *bound, const gemm_block *block,
                           int64_t column, int64_t columns) {
    column += block->column;
    job->finishes = bound && (bound->bias || bound->residual || bound->clamps);
    job->residual = bound && bound->residual
                        ? (float *)bound->residual->data + block->row * block->c_stride + column
                        : NULL;
    if (!job->finishes)
        return;
    for (int64_t i = 0; i < columns; i += VEC_LANES)
        job->bias[i / VEC_LANES] =
            bound->bias ? vec_load_some((float *)bound->bias->data + column + i, columns - i)
                        : -vec_zero();
    job->low = bound->clamps ? bound->low : -INFINITY;
    job->high = bound->clamps ? bound->high : INFINITY;
}

/* Multiplies every row by one slice of a panel. The tiles are of nearly equal height, since a
 * short one cannot keep the multipliers busy. */
static void multiply_rows(const gemm_block *block, tile_job *job, const bound_epilogue *bound,
                          int64_t column, int64_t columns) {
    tile_function *const *functions =
        tile_functions[divide_up(columns, VEC_LANES) - 1][columns % VEC_LANES != 0];
    int64_t tiles = divide_up(block->rows, ROWS), height = divide_up(block->rows, tiles);
    int64_t tall_tiles = block->rows - tiles * (height - 1);
    start_epilogue(job, bound, block, column, columns);
    job->c = block->c + column;
    job->fetched_rows = block->is_cold && (!job->resumes || job->residual) ? 0 : INT64_MAX;
    job->tiles = tall_tiles;
    functions[height - 1](job);
    job->tiles = tiles - tall_tiles;
    if (job->tiles > 0)
        functions[height - 2](job);
}

/* Spreads the fetching of `bytes` over the tiles' next `steps` of the depth. */
static void fetch_ahead(tile_job *job, const void *start, int64_t bytes, int64_t steps,
                        int64_t streams) {
    job->ahead = (uintptr_t)start;
    job->ahead_gap = (uintptr_t)(streams == 2 ? bytes / 2 : 0);
    job->ahead_step = (uintptr_t)min_i64(LINE, divide_up(bytes / streams, max_i64(steps, 1)));
}

static void multiply(const gemm_block *block) {
    if (block->rows == 0)
        return;
    /* A slice is part of one tap, or several whole ones. */
    int64_t depth_step = divide_up(block->depth, max_i64(1, divide_up(block->depth, DEPTH_BLOCK)));
    int64_t tap_step = max_i64(1, DEPTH_BLOCK / max_i64(block->depth, 1));
    tap_step = divide_up(block->taps, divide_up(block->taps, tap_step));
    int64_t tiles = divide_up(block->rows, ROWS);
    int64_t streams = streams_for(divide_up(block->rows, tiles));
    tile_job job = {.b = block->b,
                    .zeros = block->zeros,
                    .a_stride = block->a_stride,
                    .run_stride = block->rows,
                    .c_stride = block->c_stride};
    if (block->next)
        fetch_ahead(&job, block->next, block->next_bytes,
                    tiles * divide_up(block->columns, PANEL) * block->taps * block->depth, streams);
    for (int64_t column = 0, done = 0; column < block->columns; column += PANEL) {
        int64_t columns = min_i64(PANEL, block->columns - column);
        int64_t width = round_up(columns, VEC_LANES);
        job.last_lanes = columns % VEC_LANES;
        for (int64_t tap = 0; tap < block->taps; tap += tap_step) {
            job.taps = min_i64(tap_step, block->taps - tap);
            job.depth_end = 0;
            do {
                job.resumes = tap > 0 || job.depth_end > 0;
                job.depth = min_i64(depth_step, block->depth - job.depth_end);
                job.depth_end += job.depth;
                job.a = block->a;
                job.a_runs = block->a_runs ? block->a_runs + tap * block->rows : NULL;
                const float *following = job.b + job.taps * job.depth * width;
                if (!block->next)
                    fetch_ahead(&job, following, (following - job.b) * 4,
                                tiles * job.taps * job.depth, streams);
                bool is_last = tap + job.taps == block->taps && job.depth_end == block->depth;
                multiply_rows(block, &job, is_last ? block->epilogue : NULL, column, columns);
                job.b = following;
            } while (job.depth_end < block->depth);
        }
        int64_t waiting = column + columns - done;
        if (!block->epilogue ||
            (waiting * block->rows < MOST_WAITING_FLOATS && column + columns < block->columns))
            continue;
        epilogue_apply_rest(block->epilogue, block->c + done, block->c_stride, block->row,
                            block->column + done, block->rows, waiting);
        done += waiting;
    }
}

DEFINE_KERNELS(gemm) = {
    .lanes = VEC_LANES, .panel = PANEL, .tile_rows = ROWS, .multiply = multiply};
