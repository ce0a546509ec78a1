/* A vec_double here holds either reals or the bits of integers. */
#include "cpu/reduce/wide_kernels.h"

#include "cpu/simd/doubles.h"

#define ROW_VECTORS 4
#define COLUMN_VECTORS 8

typedef enum traversal {
    ROWS,
    COLUMNS,
    SCAN
} traversal;

ALWAYS_INLINE bool is_real(sard_type type) {
    return type == SARD_FLOAT32 || type == SARD_FLOAT64;
}

ALWAYS_INLINE vec_double of_integer(int64_t number) {
    return (vec_double)((vec_long){0} + number);
}

/* A whole vector, or with `is_single` one element in every lane. */
ALWAYS_INLINE vec_double load(sard_type type, const void *x, int64_t at, bool is_single) {
    if (type == SARD_FLOAT32)
        return is_single ? doubles_broadcast(((const float *)x)[at])
                         : doubles_load_floats((const float *)x + at);
    if (type == SARD_INT32)
        return is_single ? of_integer(((const int32_t *)x)[at])
                         : (vec_double)longs_load_ints((const int32_t *)x + at);
    if (!is_single)
        return doubles_load((const int64_t *)x + at);
    int64_t bits;
    memcpy(&bits, (const int64_t *)x + at, sizeof bits);
    return of_integer(bits);
}

ALWAYS_INLINE void store(sard_type type, void *y, int64_t at, vec_double v, bool is_single) {
    if (type == SARD_FLOAT32 && is_single)
        ((float *)y)[at] = (float)v[0];
    else if (type == SARD_FLOAT32)
        doubles_store_floats((float *)y + at, v);
    else if (type == SARD_INT32 && is_single)
        ((int32_t *)y)[at] = (int32_t)((vec_long)v)[0];
    else if (type == SARD_INT32)
        longs_store_ints((int32_t *)y + at, (vec_long)v);
    else if (is_single)
        memcpy((int64_t *)y + at, &(int64_t){((vec_long)v)[0]}, sizeof(int64_t));
    else
        doubles_store((int64_t *)y + at, v);
}

ALWAYS_INLINE vec_double identity(sard_type type, wide_code code) {
    if (code == WIDE_MAX)
        return is_real(type) ? doubles_broadcast(-INFINITY) : of_integer(INT64_MIN);
    if (code == WIDE_MIN)
        return is_real(type) ? doubles_broadcast(INFINITY) : of_integer(INT64_MAX);
    int number = code == WIDE_PRODUCT;
    return is_real(type) ? doubles_broadcast(number) : of_integer(number);
}

ALWAYS_INLINE vec_double combine(sard_type type, wide_code code, vec_double a, vec_double b) {
    if (code == WIDE_MAX || code == WIDE_MIN) {
        vec_long p = (vec_long)a, q = (vec_long)b;
        if (!is_real(type))
            return SELECT_LANES(code == WIDE_MAX ? q > p : q < p, b, a);
        /* A mask of all ones is a NaN, which no later element beats. */
        vec_double extreme = code == WIDE_MAX ? doubles_max(b, a) : doubles_min(b, a);
        return (vec_double)((vec_long)extreme | doubles_are_nan(b));
    }
    if (is_real(type))
        return code == WIDE_PRODUCT ? a * b : a + b;
    vec_long_bits p = (vec_long_bits)a, q = (vec_long_bits)b;
    return (vec_double)(code == WIDE_PRODUCT ? p * q : p + q);
}

ALWAYS_INLINE vec_double take(sard_type type, wide_code code, vec_double partial, vec_double x,
                              vec_double center) {
    if (code == WIDE_SUM_SQUARE)
        x = (x - center) * (x - center);
    return combine(type, code, partial, code == WIDE_SUM_ABS ? doubles_abs(x) : x);
}

ALWAYS_INLINE vec_double center_of(const wide_block *block, int64_t lane, bool is_single) {
    return block->centers ? load(SARD_FLOAT64, block->centers, lane, is_single) : (vec_double){0};
}

ALWAYS_INLINE void reduce_row(sard_type type, wide_code code, const wide_block *block,
                              int64_t row) {
    vec_double partials[ROW_VECTORS], center = center_of(block, row, true);
    int64_t at = row * block->stride, end = at + block->length;
    vec_double total = identity(type, code);
    if (block->length >= ROW_VECTORS * DOUBLE_LANES) {
        UNROLL
        for (int v = 0; v < ROW_VECTORS; v++)
            partials[v] = total;
        while (at + ROW_VECTORS * DOUBLE_LANES <= end) {
            UNROLL
            for (int v = 0; v < ROW_VECTORS; v++, at += DOUBLE_LANES)
                partials[v] =
                    take(type, code, partials[v], load(type, block->x, at, false), center);
        }
        vec_long lanes =
            (vec_long)combine(type, code, combine(type, code, partials[0], partials[1]),
                              combine(type, code, partials[2], partials[3]));
        for (int i = 0; i < DOUBLE_LANES; i++)
            total = combine(type, code, total, of_integer(lanes[i]));
    }
    for (; at < end; at++)
        total = take(type, code, total, load(type, block->x, at, true), center);
    store(SARD_INT64, block->results, row, total, true);
}

/* Goes down `vectors` vectors of columns, or with `is_single` down one column. */
ALWAYS_INLINE void descend(sard_type type, wide_code code, traversal how, bool is_exclusive,
                           wide_block block, int64_t column, int vectors, bool is_single) {
    vec_double totals[COLUMN_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        totals[v] = identity(type, code);
    for (int64_t i = 0; i < block.length; i++) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            int64_t lane = column + v * DOUBLE_LANES, at = i * block.stride + lane;
            vec_double before = totals[v];
            totals[v] = take(type, code, before, load(type, block.x, at, is_single),
                             center_of(&block, lane, is_single));
            if (how == SCAN)
                store(type, block.y, at, is_exclusive ? before : totals[v], is_single);
        }
    }
    UNROLL
    for (int v = 0; v < vectors; v++)
        if (how != SCAN)
            store(SARD_INT64, block.results, column + v * DOUBLE_LANES, totals[v], is_single);
}

ALWAYS_INLINE void traverse(sard_type type, wide_code code, traversal how, bool is_exclusive,
                            const wide_block *block) {
    int64_t i = 0, strip = COLUMN_VECTORS * DOUBLE_LANES;
    if (how == ROWS) {
        for (; i < block->count; i++)
            reduce_row(type, code, block, i);
        return;
    }
    for (; i + strip <= block->count; i += strip)
        descend(type, code, how, is_exclusive, *block, i, COLUMN_VECTORS, false);
    for (; i + DOUBLE_LANES <= block->count; i += DOUBLE_LANES)
        descend(type, code, how, is_exclusive, *block, i, 1, false);
    for (; i < block->count; i++)
        descend(type, code, how, is_exclusive, *block, i, 1, true);
}

ALWAYS_INLINE void traverse_type(sard_type type, traversal how, bool is_exclusive,
                                 const wide_block *block) {
    wide_code code = block->code;
    if (how != ROWS && code == WIDE_PRODUCT)
        traverse(type, WIDE_PRODUCT, how, is_exclusive, block);
    else if (how == SCAN || code == WIDE_SUM)
        traverse(type, WIDE_SUM, how, is_exclusive, block);
    else if (is_real(type) && code == WIDE_SUM_ABS)
        traverse(type, WIDE_SUM_ABS, how, false, block);
    else if (is_real(type) && code == WIDE_SUM_SQUARE)
        traverse(type, WIDE_SUM_SQUARE, how, false, block);
    else if (code == WIDE_MAX)
        traverse(type, WIDE_MAX, how, false, block);
    else
        traverse(type, WIDE_MIN, how, false, block);
}

ALWAYS_INLINE void traverse_any(traversal how, bool is_exclusive, const wide_block *block) {
    if (block->type == SARD_FLOAT32)
        traverse_type(SARD_FLOAT32, how, is_exclusive, block);
    else if (block->type == SARD_FLOAT64)
        traverse_type(SARD_FLOAT64, how, is_exclusive, block);
    else if (block->type == SARD_INT32)
        traverse_type(SARD_INT32, how, is_exclusive, block);
    else
        traverse_type(SARD_INT64, how, is_exclusive, block);
}

static void wide_rows(const wide_block *block) {
    traverse_any(ROWS, false, block);
}

static void wide_columns(const wide_block *block) {
    traverse_any(COLUMNS, false, block);
}

static void wide_scan(const wide_block *block, bool is_exclusive) {
    traverse_any(SCAN, is_exclusive, block);
}

ALWAYS_INLINE void rescale_lines(wide_block block, bool by_rows) {
    int64_t lines = by_rows ? block.count : block.length;
    int64_t width = by_rows ? block.length : block.count;
    for (int64_t line = 0; line < lines; line++) {
        for (int64_t i = 0; i < width;) {
            int64_t lane = by_rows ? line : i, at = line * block.stride + i;
            bool is_single = i + DOUBLE_LANES > width, shares = by_rows || is_single;
            vec_double x = load(SARD_FLOAT32, block.x, at, is_single);
            x = (x - center_of(&block, lane, shares)) *
                load(SARD_FLOAT64, block.results, lane, shares);
            store(SARD_FLOAT32, block.y, at, x, is_single);
            i += is_single ? 1 : DOUBLE_LANES;
        }
    }
}

static void rescale(const wide_block *block, bool by_rows) {
    if (by_rows)
        rescale_lines(*block, true);
    else
        rescale_lines(*block, false);
}

static void accumulate(double *sums, int64_t step, const float *x, int64_t count) {
    int64_t i = 0;
    for (; step == 1 && i + DOUBLE_LANES <= count; i += DOUBLE_LANES)
        doubles_store(sums + i, doubles_load(sums + i) + doubles_load_floats(x + i));
    for (; i < count; i++)
        sums[i * step] += x[i];
}

DEFINE_KERNELS(wide) = {.rows = wide_rows,
                        .columns = wide_columns,
                        .scan = wide_scan,
                        .rescale = rescale,
                        .accumulate = accumulate};
