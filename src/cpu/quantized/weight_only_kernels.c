#include "cpu/quantized/weight_only_panel.h"

/* As many rows as leave half of the registers for sums. */
#define SHARED_ROWS (VEC_LANES == 16 ? 4 : 1)
/* Without scales there is room for more, which hide the stores of widening better. */
#define MOST_ROWS (VEC_LANES == 16 ? 6 : 1)

#define EACH_VECTOR                                                                                \
    UNROLL                                                                                         \
    for (int64_t v = 0; v < PANEL_VECTORS; v++)

typedef struct panel_job {
    const weight_only_block *block;
    const float *a[MOST_ROWS];
    float *sums;
    /* For widening: where each vector of the first row goes, and the floats between its rows. */
    float *targets[PANEL_VECTORS];
    int64_t strides[PANEL_VECTORS];
} panel_job;

/* One vector of a row, before scaling. For nibbles, `row` is its place among eight. */
ALWAYS_INLINE vec load_codes(const weight_only_layout *layout, weight_only_format format,
                             const uint8_t *rows, int row, int64_t column) {
    switch (format) {
    case WEIGHT_ONLY_FLOAT16:
        return vec_load_halves(rows + 2 * column);
    case WEIGHT_ONLY_BFLOAT16:
        return vec_load_bfloat16(rows + 2 * column);
    case WEIGHT_ONLY_FLOAT8:
        return vec_load_float8(rows + column, layout->shift, layout->mask);
    case WEIGHT_ONLY_BYTES:
        return vec_from_int(vec_load_unsigned(rows + column));
    default:
        return vec_from_nibbles((vec_bits)vec_load_int(rows + 4 * column) >>
                                (row % 4 * 8 + row / 4 * 4));
    }
}

ALWAYS_INLINE int rows_in_step(weight_only_format format) {
    return format == WEIGHT_ONLY_NIBBLES ? 8 : 1;
}

ALWAYS_INLINE int64_t row_bytes(weight_only_format format) {
    return WEIGHT_ONLY_PANEL *
           (format == WEIGHT_ONLY_NIBBLES ? 1
            : format < WEIGHT_ONLY_FLOAT8 ? 4
                                          : 2) /
           2;
}

/* What a stream reads before the next has its turn. Short turns draw more from memory, but each
 * loads the scales again. */
ALWAYS_INLINE int64_t rows_in_turn(weight_only_format format) {
    return (format < WEIGHT_ONLY_FLOAT8 ? 256 : 512) / row_bytes(format);
}

ALWAYS_INLINE int rows_at_once(weight_only_format format, bool stores) {
    return stores && format < WEIGHT_ONLY_FLOAT8 ? MOST_ROWS : SHARED_ROWS;
}

/* Rows `k` up to `end` of one block of a panel. */
typedef struct panel_slice {
    const uint8_t *header, *codes;
    int64_t k, end, lead;
} panel_slice;

ALWAYS_INLINE void walk_slice(const panel_job *job, const weight_only_layout *layout, panel_slice s,
                              vec sums[][PANEL_VECTORS], weight_only_format format, int rows,
                              bool stores) {
    const int step = rows_in_step(format);
    vec scales[PANEL_VECTORS], shifts[PANEL_VECTORS];
    if (format >= WEIGHT_ONLY_FLOAT8) {
        fetch_ahead(s.header, s.lead, 5 * (int64_t)WEIGHT_ONLY_PANEL);
        EACH_VECTOR {
            scales[v] = block_scales(s.header, v * VEC_LANES);
            shifts[v] = -(block_zero_points(layout, s.header, v * VEC_LANES) * scales[v]);
        }
    }
    for (int64_t k = s.k; k < s.end; k += step, s.codes += step * row_bytes(format)) {
        fetch_ahead(s.codes, s.lead, step * row_bytes(format));
        _Pragma("GCC unroll 8") for (int row = 0; row < step; row++) EACH_VECTOR {
            vec weights = load_codes(layout, format, s.codes, row, v * VEC_LANES);
            if (format >= WEIGHT_ONLY_FLOAT8)
                weights = vec_fma(weights, scales[v], shifts[v]);
            if (stores)
                vec_store(job->targets[v] + (k + row) * job->strides[v], weights);
            UNROLL
            for (int r = 0; r < rows; r++)
                sums[r][v] = vec_fma(vec_broadcast(job->a[r][k + row]), weights, sums[r][v]);
        }
    }
}

ALWAYS_INLINE void walk_panel(const panel_job *shared, weight_only_format format, bool stores) {
    const panel_job job = *shared;
    const weight_only_layout layout = *job.block->layout;
    const int rows = rows_at_once(format, stores);
    vec sums[MOST_ROWS][PANEL_VECTORS] = {0};
    for (panel_slice s = {.header = job.block->panel, .lead = LONE_STREAM_LEAD}; s.k < layout.depth;
         s.k = s.end) {
        s.codes = s.header + weight_only_header_bytes(&layout);
        s.end = min_i64(s.k + layout.block_size, layout.depth);
        walk_slice(&job, &layout, s, sums, format, rows, stores);
        s.header = s.codes + (s.end - s.k) * row_bytes(format);
    }
    UNROLL
    for (int64_t r = 0; r < rows; r++)
        EACH_VECTOR vec_store(job.sums + r * WEIGHT_ONLY_PANEL + v * VEC_LANES, sums[r][v]);
}

/* Multiplies one row of A. The panels take turns, and their sums wait in memory. */
ALWAYS_INLINE void walk_streams(const panel_job *shared, weight_only_format format) {
    const panel_job job = *shared;
    const weight_only_block block = *job.block;
    const weight_only_layout layout = *block.layout;
    const int64_t panel_bytes = weight_only_panel_bytes(&layout);
    for (int64_t k = 0, offset = 0; k < layout.depth;) {
        int64_t header = offset, block_end = min_i64(k + layout.block_size, layout.depth);
        for (offset += weight_only_header_bytes(&layout); k < block_end;) {
            panel_slice s = {.k = k,
                             .end = min_i64(k + rows_in_turn(format), block_end),
                             .lead = lead_at(&block, panel_bytes, offset)};
            const uint8_t *panel = block.panel;
            for (float *kept = job.sums; kept < job.sums + block.columns;
                 kept += WEIGHT_ONLY_PANEL) {
                vec sums[1][PANEL_VECTORS];
                EACH_VECTOR sums[0][v] = vec_load(kept + v * VEC_LANES);
                s.header = panel + header;
                s.codes = panel + offset;
                walk_slice(&job, &layout, s, sums, format, 1, false);
                EACH_VECTOR vec_store(kept + v * VEC_LANES, sums[0][v]);
                panel += panel_bytes;
            }
            offset += (s.end - k) * row_bytes(format);
            k = s.end;
        }
    }
}

/* walk_streams for formats without scales, whose sums all fit in registers. A turn is one row. */
ALWAYS_INLINE void walk_streams_in_registers(const panel_job *job, weight_only_format format) {
    const weight_only_block block = *job->block;
    const int64_t depth = block.layout->depth, panel_bytes = depth * row_bytes(format);
    const int64_t panels = divide_up(block.columns, WEIGHT_ONLY_PANEL);
    vec sums[WEIGHT_ONLY_STREAMS][PANEL_VECTORS] = {0};
    for (int64_t k = 0; k < depth; k++) {
        int64_t offset = k * row_bytes(format), lead = lead_at(&block, panel_bytes, offset);
        vec x = vec_broadcast(block.a[k]);
        UNROLL
        for (int64_t s = 0; s < WEIGHT_ONLY_STREAMS; s++) {
            if (s >= panels)
                continue;
            const uint8_t *row = block.panel + s * panel_bytes + offset;
            fetch_ahead(row, lead, row_bytes(format));
            EACH_VECTOR sums[s][v] =
                vec_fma(x, load_codes(block.layout, format, row, 0, v * VEC_LANES), sums[s][v]);
        }
    }
    UNROLL
    for (int64_t s = 0; s < WEIGHT_ONLY_STREAMS; s++)
        EACH_VECTOR vec_store(job->sums + s * WEIGHT_ONLY_PANEL + v * VEC_LANES, sums[s][v]);
}

ALWAYS_INLINE void walk_row(const panel_job *job, weight_only_format format) {
    if (format < WEIGHT_ONLY_FLOAT8 && WEIGHT_ONLY_STREAMS * PANEL_VECTORS < VEC_REGISTERS)
        walk_streams_in_registers(job, format);
    else
        walk_streams(job, format);
}

typedef struct walks {
    void (*widen)(const panel_job *job), (*row)(const panel_job *job),
        (*rows)(const panel_job *job);
} walks;

#define WALKS(name, format)                                                                        \
    static void widen_##name(const panel_job *job) {                                               \
        walk_panel(job, format, true);                                                             \
    }                                                                                              \
    static void multiply_row_##name(const panel_job *job) {                                        \
        walk_row(job, format);                                                                     \
    }                                                                                              \
    static void multiply_rows_##name(const panel_job *job) {                                       \
        walk_panel(job, format, false);                                                            \
    }
#define NAMES(name)                                                                                \
    { widen_##name, multiply_row_##name, multiply_rows_##name }

WALKS(float16, WEIGHT_ONLY_FLOAT16)
WALKS(bfloat16, WEIGHT_ONLY_BFLOAT16)
WALKS(float8, WEIGHT_ONLY_FLOAT8)
WALKS(bytes, WEIGHT_ONLY_BYTES)
WALKS(nibbles, WEIGHT_ONLY_NIBBLES)

static const walks walks_by_format[WEIGHT_ONLY_FORMATS] = {
    NAMES(float16), NAMES(bfloat16), NAMES(float8), NAMES(bytes), NAMES(nibbles)};

/* Multiplies some rows from `first` on, and returns how many. */
static int64_t multiply_some(panel_job *job, int64_t first) {
    const weight_only_block *block = job->block;
    const walks *own = &walks_by_format[block->layout->format];
    int64_t rows = min_i64(rows_at_once((weight_only_format)block->layout->format, job->targets[0]),
                           block->rows - first);
    for (int64_t r = 0; r < MOST_ROWS; r++)
        job->a[r] = block->a + (first + min_i64(r, rows - 1)) * block->layout->depth;
    (job->targets[0] ? own->widen : own->rows)(job);
    store_panel_sums(block, job->sums, first, rows);
    return rows;
}

static void multiply_row(const weight_only_block *block) {
    _Alignas(64) float sums[WEIGHT_ONLY_STREAMS * WEIGHT_ONLY_PANEL] = {0};
    walks_by_format[block->layout->format].row(
        &(panel_job){.block = block, .a = {block->a}, .sums = sums});
    store_panel_sums(block, sums, 0, 1);
}

static void multiply(const weight_only_block *block) {
    float sums[MOST_ROWS * WEIGHT_ONLY_PANEL];
    panel_job job = {.block = block, .sums = sums};
    if (block->rows == 1)
        multiply_row(block);
    for (int64_t first = 0; block->rows > 1 && first < block->rows;)
        first += multiply_some(&job, first);
}

static int64_t widen(const weight_only_block *block, int64_t panel, float *packed) {
    float sums[MOST_ROWS * WEIGHT_ONLY_PANEL], unused[VEC_LANES];
    panel_job job = {.block = block, .sums = sums};
    for (int64_t column = 0; column < WEIGHT_ONLY_PANEL; column += VEC_LANES) {
        int64_t first = column - column % panel, v = column / VEC_LANES;
        job.targets[v] = unused;
        if (column < block->columns) {
            job.targets[v] = packed + first * block->layout->depth + column % panel;
            job.strides[v] = min_i64(panel, round_up(block->columns - first, VEC_LANES));
        }
    }
    return multiply_some(&job, 0);
}

DEFINE_KERNELS(weight_only) = {.few_rows = 2 * SHARED_ROWS, .multiply = multiply, .widen = widen};
