#include "cpu/matmul/float64_kernels.h"

#include "cpu/simd/doubles.h"

#define TILE_ROWS 6
#define TILE_VECTORS 2
#define PANEL (TILE_VECTORS * DOUBLE_LANES)
#define PANEL_DEPTH 128
#define DOT_VECTORS 4

typedef vec_double panel_row[TILE_VECTORS];

static void pack_panel(const float64_block *block, int64_t first, int64_t depth, int64_t column,
                       panel_row *panel) {
    float64_matrix b = block->b;
    int64_t width = min_i64(PANEL, block->columns - column);
    const double *from = b.data + first * b.row_stride + column * b.column_stride;
    if (width == PANEL && b.column_stride == 1) {
        for (int64_t k = 0; k < depth; k++)
            memcpy(panel[k], from + k * b.row_stride, sizeof *panel);
        return;
    }
    if (width < PANEL)
        memset(panel, 0, (size_t)depth * sizeof *panel);
    for (int64_t j = 0; j < width; j++)
        for (int64_t k = 0; k < depth; k++)
            memcpy((double *)panel[k] + j, from + k * b.row_stride + j * b.column_stride,
                   sizeof *from);
}

ALWAYS_INLINE void add_tile(float64_matrix a, panel_row *panel, int64_t depth, panel_row *sums,
                            int rows, bool measures_distances) {
    vec_double tile[TILE_ROWS][TILE_VECTORS];
    UNROLL
    for (int i = 0; i < rows * TILE_VECTORS; i++)
        tile[i / TILE_VECTORS][i % TILE_VECTORS] = sums[i / TILE_VECTORS][i % TILE_VECTORS];
    for (int64_t k = 0; k < depth; k++) {
        UNROLL
        for (int r = 0; r < rows; r++) {
            vec_double left = doubles_broadcast(a.data[r * a.row_stride + k * a.column_stride]);
            UNROLL
            for (int v = 0; v < TILE_VECTORS; v++) {
                vec_double right = panel[k][v], distance = left - right;
                tile[r][v] = measures_distances ? doubles_fma(distance, distance, tile[r][v])
                                                : doubles_fma(left, right, tile[r][v]);
            }
        }
    }
    UNROLL
    for (int i = 0; i < rows * TILE_VECTORS; i++)
        sums[i / TILE_VECTORS][i % TILE_VECTORS] = tile[i / TILE_VECTORS][i % TILE_VECTORS];
}

ALWAYS_INLINE void add_tiles(const float64_block *block, int64_t first, int64_t depth,
                             panel_row *panel, panel_row *sums, bool measures_distances) {
    for (int64_t row = 0, rows; row < block->rows; row += rows) {
        float64_matrix a = block->a;
        a.data += row * a.row_stride + first * a.column_stride;
        rows = row + TILE_ROWS <= block->rows ? TILE_ROWS : 1;
        if (rows == 1)
            add_tile(a, panel, depth, sums + row, 1, measures_distances);
        else
            add_tile(a, panel, depth, sums + row, TILE_ROWS, measures_distances);
    }
}

static void multiply(const float64_block *block) {
    panel_row panel[PANEL_DEPTH], sums[FLOAT64_MOST_ROWS];
    for (int64_t column = 0; column < block->columns; column += PANEL) {
        memset(sums, 0, (size_t)block->rows * sizeof *sums);
        for (int64_t first = 0; first < block->depth; first += PANEL_DEPTH) {
            int64_t depth = min_i64(PANEL_DEPTH, block->depth - first);
            pack_panel(block, first, depth, column, panel);
            if (block->measures_distances)
                add_tiles(block, first, depth, panel, sums, true);
            else
                add_tiles(block, first, depth, panel, sums, false);
        }
        size_t bytes = (size_t)min_i64(PANEL, block->columns - column) * sizeof(double);
        for (int64_t row = 0; row < block->rows; row++) {
            double *c = block->c + row * block->c_stride + column;
            if (bytes == sizeof *sums)
                memcpy(c, sums[row], sizeof *sums);
            else
                memcpy(c, sums[row], bytes);
        }
    }
}

static double dot_product(const double *a, const double *b, int64_t depth) {
    vec_double partials[DOT_VECTORS] = {0};
    int64_t k = 0;
    while (k + DOT_VECTORS * DOUBLE_LANES <= depth) {
        UNROLL
        for (int v = 0; v < DOT_VECTORS; v++, k += DOUBLE_LANES)
            partials[v] = doubles_fma(doubles_load(a + k), doubles_load(b + k), partials[v]);
    }
    vec_double lanes = (partials[0] + partials[1]) + (partials[2] + partials[3]);
    for (; k + DOUBLE_LANES <= depth; k += DOUBLE_LANES)
        lanes = doubles_fma(doubles_load(a + k), doubles_load(b + k), lanes);
    double sum = 0;
    UNROLL
    for (int i = 0; i < DOUBLE_LANES; i++)
        sum += lanes[i];
    for (; k < depth; k++)
        sum += a[k] * b[k];
    return sum;
}

static void dot(const float64_block *block) {
    for (int64_t row = 0; row < block->rows; row++)
        for (int64_t column = 0; column < block->columns; column++)
            block->c[row * block->c_stride + column] =
                dot_product(block->a.data + row * block->a.row_stride,
                            block->b.data + column * block->b.column_stride, block->depth);
}

DEFINE_KERNELS(float64) = {.multiply = multiply, .dot = dot};
