#include "cpu/reduce/reduction_vector.h"

ALWAYS_INLINE void reduction_vector(reduction_code code, const reduction_block *block,
                                    int64_t column, int64_t lanes) {
    vec partials[REDUCTION_PARTS];
    vec center = block->centers ? vec_load_some(block->centers + column, lanes) : vec_zero();
    UNROLL
    for (int p = 0; p < REDUCTION_PARTS; p++)
        partials[p] = reduction_identity(code);
    int64_t offset = column, stride = block->stride;
    for (int64_t left = block->length; left > 0; left -= REDUCTION_PARTS) {
        UNROLL
        for (int p = 0; p < REDUCTION_PARTS; p++, offset += stride)
            if (p < left)
                partials[p] = reduction_add(code, partials[p],
                                            vec_load_some(block->x + offset, lanes), center);
    }
    vec_store_some(block->y + column, reduction_halves(code, partials, REDUCTION_PARTS), lanes);
}

ALWAYS_INLINE void reduction_all(reduction_code code, const reduction_block *block, bool by_rows) {
    int64_t i = 0;
    if (by_rows) {
        for (; i < block->count; i++)
            block->y[i] = reduction_row(code, block->x + i * block->stride, block->length,
                                        block->centers ? block->centers[i] : 0);
        return;
    }
    for (; i + VEC_LANES <= block->count; i += VEC_LANES)
        reduction_vector(code, block, i, VEC_LANES);
    if (i < block->count)
        reduction_vector(code, block, i, (block->count - i) % VEC_LANES);
}

ALWAYS_INLINE void reduction_any(const reduction_block *block, bool by_rows) {
    switch (block->code) {
    case REDUCTION_SUM:
        reduction_all(REDUCTION_SUM, block, by_rows);
        break;
    case REDUCTION_SUM_ABS:
        reduction_all(REDUCTION_SUM_ABS, block, by_rows);
        break;
    case REDUCTION_SUM_SQUARE:
        reduction_all(REDUCTION_SUM_SQUARE, block, by_rows);
        break;
    case REDUCTION_MAX:
        reduction_all(REDUCTION_MAX, block, by_rows);
        break;
    case REDUCTION_MIN:
        reduction_all(REDUCTION_MIN, block, by_rows);
        break;
    }
}

static void reduction_rows(const reduction_block *block) {
    reduction_any(block, true);
}

static void reduction_columns(const reduction_block *block) {
    reduction_any(block, false);
}

/* 1 in the lanes that match, and 0 in the others. */
ALWAYS_INLINE vec matches(vec x, vec wanted) {
    vec one = vec_broadcast(1);
    return vec_select(vec_equal(x, x), vec_select(vec_equal(x, wanted), one, vec_zero()), one);
}

static int64_t find_in_row(const float *x, int64_t length, float wanted, bool takes_last) {
    int64_t step = takes_last ? -1 : 1, place = takes_last ? length - 1 : 0;
    for (; length > VEC_LANES; length -= VEC_LANES, place += step * VEC_LANES) {
        vec some = vec_load(x + (takes_last ? place + 1 - VEC_LANES : place));
        if (vec_total(matches(some, vec_broadcast(wanted))) > 0)
            break;
    }
    for (; length > 1 && x[place] != wanted && !isnan(x[place]); length--)
        place += step;
    return place;
}

static void find(const reduction_block *block, bool takes_last, int64_t *places) {
    if (block->stride == 1) {
        *places = find_in_row(block->x, block->length, *block->y, takes_last);
        return;
    }
    for (int64_t column = 0; column < block->count; column += VEC_LANES) {
        int64_t lanes = min_i64(VEC_LANES, block->count - column);
        vec wanted = vec_load_some(block->y + column, lanes);
        vec_int found = {0};
        for (int64_t i = 0; i < block->length; i++) {
            int32_t place = (int32_t)(takes_last ? i : block->length - 1 - i);
            vec x = vec_load_some(block->x + place * block->stride + column, lanes);
            vec_int here = (vec_int){0} + place;
            found = (vec_int)vec_select(vec_less(vec_zero(), matches(x, wanted)), (vec)here,
                                        (vec)found);
        }
        for (int64_t i = 0; i < lanes; i++)
            places[column + i] = found[i];
    }
}

DEFINE_KERNELS(reduction) = {.rows = reduction_rows, .columns = reduction_columns, .find = find};
