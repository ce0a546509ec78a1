#include "cpu/quantized/weight_only_panel.h"
#include "cpu/simd/dot.h"

#define ROWS 4
#define VECTORS (VEC_REGISTERS / 8)

/* A block's largest magnitude becomes 127. A NaN or an infinity in it makes its products NaN. */
static void quantize_row(const weight_only_layout *layout, const float *a, int8_t *codes,
                         block_factors *factors) {
    for (int64_t first = 0; first < layout->depth; first += layout->block_size, factors++) {
        int64_t end = min_i64(first + layout->block_size, layout->depth);
        vec peaks = vec_zero(), poison = vec_zero(), sums = vec_zero();
        for (int64_t k = first; k < end; k += VEC_LANES) {
            vec x = vec_load_some(a + k, end - k);
            peaks = vec_max(vec_abs(x), peaks);
            poison += x * 0;
        }
        float peak = vec_largest(peaks);
        vec inverse = vec_broadcast(peak > 0x1p-120F ? 127 / peak : 0), limit = vec_broadcast(127);
        for (int64_t k = first; k < end; k += VEC_LANES) {
            vec levels = vec_round(vec_max(vec_load_some(a + k, end - k) * inverse, -limit));
            sums += levels;
            vec_store_some_bytes((uint8_t *)codes + k, vec_nearest(levels), end - k);
        }
        *factors = (block_factors){.scale = peak / 127 + vec_total(poison), .sum = vec_total(sums)};
    }
}

#define EACH_SUM                                                                                   \
    UNROLL                                                                                         \
    for (int64_t v = 0; v < vectors; v++)                                                          \
        UNROLL                                                                                     \
    for (int64_t r = 0; r < rows; r++)

/* The rows of A that a tile takes. Those past the block's last repeat it. */
typedef struct tile_rows {
    const int8_t *codes[ROWS];
    const block_factors *factors[ROWS];
} tile_rows;

ALWAYS_INLINE tile_rows rows_from(const weight_only_block *block, int64_t first, int rows) {
    const weight_only_layout *layout = block->layout;
    tile_rows a;
    UNROLL
    for (int r = 0; r < rows; r++) {
        int64_t row = min_i64(first + r, block->rows - 1);
        a.codes[r] = block->a_codes + row * layout->depth;
        a.factors[r] = block->a_factors + row * divide_up(layout->depth, layout->block_size);
    }
    return a;
}

ALWAYS_INLINE int64_t block_bytes(const weight_only_layout *layout) {
    return weight_only_header_bytes(layout) + layout->block_size * WEIGHT_ONLY_PANEL / 2;
}

/* Adds to `totals` the products of `vectors` vectors, from `column` on, of a panel's block number
 * `index`. With a `lead`, it fetches ahead. */
ALWAYS_INLINE void multiply_block(const weight_only_layout *layout, const tile_rows *a,
                                  const uint8_t *panel, int64_t index, int64_t column, int64_t lead,
                                  float *totals, int rows, int vectors) {
    const uint8_t *header = panel + index * block_bytes(layout);
    const uint8_t *next = header + weight_only_header_bytes(layout);
    if (lead)
        fetch_ahead(header, lead, 5 * (int64_t)WEIGHT_ONLY_PANEL);
    vec_bits sums[ROWS][PANEL_VECTORS];
    EACH_SUM sums[r][v] = (vec_bits){0};
    int64_t k = index * layout->block_size;
    for (int64_t end = min_i64(k + layout->block_size, layout->depth); k < end; k += 8) {
        if (lead)
            fetch_ahead(next, lead, 4 * (int64_t)WEIGHT_ONLY_PANEL);
        EACH_SUM {
            vec_bits codes = (vec_bits)vec_load_int(next + 4 * (column + v * VEC_LANES));
            sums[r][v] = dot_add_nibbles(
                sums[r][v], (vec_int)(codes & 0x0f0f0f0f), dot_broadcast(a->codes[r] + k),
                (vec_int)(codes >> 4 & 0x0f0f0f0f), dot_broadcast(a->codes[r] + k + 4));
        }
        next += 4 * (int64_t)WEIGHT_ONLY_PANEL;
    }
    UNROLL
    for (int64_t v = 0; v < vectors; v++) {
        int64_t place = column + v * VEC_LANES;
        vec zeros = -block_zero_points(layout, header, place);
        vec scales = block_scales(header, place);
        UNROLL
        for (int64_t r = 0; r < rows; r++) {
            block_factors row = a->factors[r][index];
            float *total = totals + r * WEIGHT_ONLY_PANEL + place;
            vec sum = vec_fma(zeros, vec_broadcast(row.sum), vec_from_int((vec_int)sums[r][v]));
            vec_store(total, vec_fma(sum, scales * row.scale, vec_load(total)));
        }
    }
}

/* The panels take turns, a block at a time. */
static void multiply_row(const weight_only_block *block) {
    _Alignas(64) float totals[WEIGHT_ONLY_STREAMS * WEIGHT_ONLY_PANEL] = {0};
    const weight_only_layout layout = *block->layout;
    const tile_rows a = rows_from(block, 0, 1);
    int64_t panel_bytes = weight_only_panel_bytes(&layout),
            panels = divide_up(block->columns, WEIGHT_ONLY_PANEL);
    for (int64_t index = 0; index * layout.block_size < layout.depth; index++) {
        int64_t lead = lead_at(block, panel_bytes, index * block_bytes(&layout));
        for (int64_t p = 0; p < panels; p++)
            multiply_block(&layout, &a, block->panel + p * panel_bytes, index, 0, lead,
                           totals + p * WEIGHT_ONLY_PANEL, 1, PANEL_VECTORS);
    }
    store_panel_sums(block, totals, 0, 1);
}

static void multiply_rows(const weight_only_block *block, int64_t first) {
    _Alignas(64) float totals[ROWS * WEIGHT_ONLY_PANEL] = {0};
    const weight_only_layout layout = *block->layout;
    const tile_rows a = rows_from(block, first, ROWS);
    for (int64_t column = 0; column < block->columns; column += (int64_t)VECTORS * VEC_LANES) {
        int64_t lead = first == 0 && column == 0 ? LONE_STREAM_LEAD : 0;
        for (int64_t index = 0; index * layout.block_size < layout.depth; index++)
            multiply_block(&layout, &a, block->panel, index, column, lead, totals, ROWS, VECTORS);
    }
    store_panel_sums(block, totals, first, min_i64(ROWS, block->rows - first));
}

static void multiply(const weight_only_block *block) {
    if (block->rows == 1)
        multiply_row(block);
    for (int64_t first = 0; block->rows > 1 && first < block->rows; first += ROWS)
        multiply_rows(block, first);
}

DEFINE_KERNELS(weight_only_int8) = {.quantize_row = quantize_row, .multiply = multiply};
