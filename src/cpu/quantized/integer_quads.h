/* Exact tiles for AVX2, whose product of bytes saturates at 16 bits. See integer_tile.h.
 *
 * The fastest way adds four products in 16 bits. That is exact, whatever the weights, if the four
 * inputs are small enough together, and most activations lie close to their zero point:
 *
 *   near 0      Unsigned inputs whose sum is at most 256, by signed weights.
 *   otherwise   Inputs less their zero point, whose positive parts add up to at most 127 and whose
 *               negative ones do too, by weights plus 128, which the row's sum takes off again.
 *
 * An octet is eight inputs, and so two such quads. One that is too large becomes zeros, and is
 * added by itself afterwards. With too many of those, all inputs are widened to 16 bits instead. */
#ifndef CPU_QUANTIZED_INTEGER_QUADS_H
#define CPU_QUANTIZED_INTEGER_QUADS_H

#include "cpu/quantized/integer_tile.h"

enum {
    OCTET = 2 * DOT_GROUP,
    DEPTH_UNIT = OCTET,
    QUAD_ROWS = 4,
    LEAST_CENTRE = 32, /* a zero point from which it leaves more room to subtract it */
    /* Beside a few to start with, at most one octet in this many may be large. */
    LARGE_SHARE = 8,
    FIRST_LARGE = 16
};

typedef enum input_form {
    INPUTS_UNSIGNED,
    INPUTS_CENTRED,
    INPUTS_WIDE
} input_form;

typedef struct large_octet {
    int16_t inputs[OCTET]; /* as store_even_and_odd orders them */
    int64_t step;
    int32_t row;
    uint32_t surplus; /* its share of what the row's sum takes off */
} large_octet;

typedef struct left_rows {
    const dot_input *a;
    int64_t stride; /* in bytes */
    int32_t offset, tallest;
    input_form form;
    const large_octet *large, *end; /* by row */
} left_rows;

ALWAYS_INLINE void multiply_quads(const tile_job *job, int rows, int vectors, bool is_centred) {
    vec_bits sums[QUAD_ROWS][VECTORS];
    EACH_SUM sums[r][v] = (vec_bits){0} - (is_centred ? 128 * job->row_sums[r] : 0);
    const dot_input *a = job->a;
    const uint8_t *b = job->b;
    int64_t a_stride = job->a_stride;
    uintptr_t ahead = job->ahead, ahead_step = 2 * job->ahead_step;
    for (int64_t left = job->steps; left > 0; left -= 2, a += OCTET) {
        vec_int weights[2 * VECTORS];
        UNROLL
        for (int64_t v = 0; v < 2 * (int64_t)vectors; v++, b += STEP_BYTES)
            weights[v] = vec_load_int(b) ^ (is_centred ? (int32_t)0x80808080 : 0);
        __builtin_prefetch((const void *)ahead, 0, 2);
        ahead += ahead_step;
        EACH_SUM {
            vec_int first = dot_broadcast(a + r * a_stride);
            vec_int second = dot_broadcast(a + r * a_stride + DOT_GROUP);
            sums[r][v] =
                is_centred
                    ? dot_add_nibbles(sums[r][v], weights[v], first, weights[vectors + v], second)
                    : dot_add_nibbles(sums[r][v], first, weights[v], second, weights[vectors + v]);
        }
    }
    float *out = job->sums;
    EACH_SUM vec_store(out + r * PANEL + v * VEC_LANES, (vec)sums[r][v]);
}

ALWAYS_INLINE void unsigned_quads_tile(const tile_job *job, int rows, int vectors) {
    multiply_quads(job, rows, vectors, false);
}

ALWAYS_INLINE void centred_quads_tile(const tile_job *job, int rows, int vectors) {
    multiply_quads(job, rows, vectors, true);
}

ALWAYS_INLINE vec_int half_of(const uint8_t *weights, int half) {
    return (vec_int)(half ? odd_bytes(vec_load_int(weights)) : even_bytes(vec_load_int(weights)));
}

ALWAYS_INLINE void wide_inputs_tile(const tile_job *job, int rows, int vectors) {
    vec_bits sums[ROWS][VECTORS];
    EACH_SUM sums[r][v] = (vec_bits){0};
    const dot_input *a = job->a;
    const uint8_t *b = job->b;
    int64_t a_stride = job->a_stride;
    uintptr_t ahead = job->ahead, ahead_step = job->ahead_step;
    for (int64_t left = job->steps; left > 0; left--, b += vectors * STEP_BYTES) {
        __builtin_prefetch((const void *)ahead, 0, 2);
        ahead += ahead_step;
        UNROLL
        for (int half = 0; half < 2; half++, a += DOT_GROUP) {
            vec_int weights[VECTORS];
            KEEP_WALKING(b);
            UNROLL
            for (int64_t v = 0; v < vectors; v++)
                weights[v] = half_of(b + v * STEP_BYTES, half);
            EACH_SUM sums[r][v] =
                dot_add_short(sums[r][v], dot_broadcast(a + r * a_stride), weights[v]);
        }
    }
    float *out = job->sums;
    EACH_SUM vec_store(out + r * PANEL + v * VEC_LANES, (vec)sums[r][v]);
}

FOUR_TILES(unsigned_quads, 1)
FOUR_TILES(unsigned_quads, 2)
FOUR_TILES(centred_quads, 1)
FOUR_TILES(centred_quads, 2)
SIX_TILES(wide_inputs, 1)
SIX_TILES(wide_inputs, 2)

static tile_function *const tile_functions[][VECTORS][ROWS] = {
    [INPUTS_UNSIGNED] = {{FOUR_NAMES(unsigned_quads, 1)}, {FOUR_NAMES(unsigned_quads, 2)}},
    [INPUTS_CENTRED] = {{FOUR_NAMES(centred_quads, 1)}, {FOUR_NAMES(centred_quads, 2)}},
    [INPUTS_WIDE] = {{SIX_NAMES(wide_inputs, 1)}, {SIX_NAMES(wide_inputs, 2)}}};

static void add_large_octet(const large_octet *large, const uint8_t *panel, int64_t vectors,
                            float *row) {
    for (int64_t v = 0; v < vectors; v++) {
        vec_bits sums = (vec_bits)vec_load(row + v * VEC_LANES) + large->surplus;
        UNROLL
        for (int64_t part = 0; part < 4; part++) {
            const uint8_t *weights = panel + ((large->step + part / 2) * vectors + v) * STEP_BYTES;
            sums = dot_add_short(sums, dot_broadcast(large->inputs + 2 * part),
                                 half_of(weights, part % 2 != 0));
        }
        vec_store(row + v * VEC_LANES, (vec)sums);
    }
}

ALWAYS_INLINE void multiply_rows(left_rows *left, tile_job *job, int64_t first, int64_t rows,
                                 int64_t vectors) {
    job->a = left->a + first * left->stride;
    job->a_stride = left->stride;
    tile_functions[left->form][vectors - 1][rows - 1](job);
    for (; left->large < left->end && left->large->row < first + rows; left->large++)
        add_large_octet(left->large, job->b, vectors,
                        job->sums + (left->large->row - first) * PANEL);
}

/* The spare memory holds either rows of 16 bits, or rows of bytes and their large octets. */
static int64_t spare_bytes(int64_t rows, int64_t depth) {
    _Static_assert(sizeof(large_octet) <= (size_t)LARGE_SHARE * OCTET,
                   "they fit in the second half");
    return 2 * rows * row_stride(depth) + FIRST_LARGE * (int64_t)sizeof(large_octet);
}

/* With `centre` in each byte from `count` on. */
ALWAYS_INLINE vec_int load_inputs(const dot_input *x, int64_t count, vec_int centre) {
    static const uint8_t kept[2 * STEP_BYTES] = {[0 ... STEP_BYTES - 1] = 0xff};
    if (count >= STEP_BYTES)
        return vec_load_int(x);
    vec_int mask = vec_load_int(kept + STEP_BYTES - count);
    return (vec_load_int(x) & mask) | (centre & ~mask);
}

ALWAYS_INLINE vec_shorts pair_sums(vec_int bytes) {
    return dot_pairs(bytes, vec_broadcast_int(0x01010101));
}

ALWAYS_INLINE vec_shorts quad_sums(vec_shorts pairs) {
    return pairs + (vec_shorts)lanes_swap_pairs(pairs);
}

ALWAYS_INLINE uint32_t total_of(vec_bits sums) {
    sums += (vec_bits)lanes_swap_pairs(sums);
    return sums[0] + sums[2] + sums[4] + sums[6];
}

/* The octet that starts `place` bytes into `x`. */
ALWAYS_INLINE void widen_octet(large_octet *large, vec_int x, int place, int32_t centre) {
    int16_t wide[STEP_BYTES];
    store_even_and_odd(wide, x);
    int32_t sum = 0;
    for (int i = 0; i < OCTET; i++)
        sum += large->inputs[i] = (int16_t)(wide[place + i] - centre);
    large->surplus = centre ? 128 * (uint32_t)sum : 0;
}

/* Copies the rows and lists their large octets apart. Returns the list's end, or NULL if full. */
ALWAYS_INLINE large_octet *split_rows(const integer_block *block, const dot_input *rows,
                                      int32_t centre, dot_input *to, large_octet *first,
                                      uint32_t *row_sums) {
    int64_t depth = block->depth, stride = row_stride(depth), count = block->rows;
    vec_int centres = vec_broadcast_int((int32_t)((uint32_t)centre * 0x01010101U));
    /* Finding a large octet costs about as much as adding it to three panels. */
    int64_t panels = divide_up(block->columns, PANEL);
    int64_t allowance = (depth << 8) / OCTET / (LARGE_SHARE + 3 * (int64_t)LARGE_SHARE / panels);
    large_octet *next = first;
    for (int64_t r = 0; r < count; r++, rows += stride, to += stride) {
        const large_octet *limit = first + FIRST_LARGE + ((r + 1) * allowance >> 8);
        vec_bits sums = {0};
        for (int64_t k = 0; k < depth; k += STEP_BYTES) {
            vec_int x = load_inputs(rows + k, depth - k, centres);
            vec_shorts above = pair_sums(centre ? bytes_above(x, centres) : x);
            vec_shorts below = centre ? pair_sums(bytes_above(centres, x)) : (vec_shorts){0};
            uint32_t is_large = bytes_signs(centre ? (quad_sums(above) | quad_sums(below)) > 127
                                                   : quad_sums(above) > 256);
            sums = dot_add_short(sums, (vec_int)(above - below), vec_broadcast_int(0x10001));
            vec_store((float *)(to + k), (vec)bytes_subtract(x, centres));
            while (is_large) {
                int place = __builtin_ctz(is_large) / OCTET * OCTET;
                if (next == limit)
                    return NULL;
                widen_octet(next, x, place, centre);
                next->step = (k + place) / DOT_GROUP;
                next++->row = (int32_t)r;
                memset(to + k + place, 0, OCTET);
                is_large &= ~(0xffU << place);
            }
        }
        if (centre || block->b_has_zero_points)
            row_sums[r] = total_of(sums);
    }
    return next;
}

static void widen_rows(const integer_block *block, const dot_input *rows, int16_t *to,
                       uint32_t *row_sums) {
    int64_t depth = block->depth, stride = row_stride(depth), count = block->rows;
    for (int64_t r = 0; r < count; r++, rows += stride, to += stride) {
        vec_bits sums = {0};
        for (int64_t k = 0; k < depth; k += STEP_BYTES) {
            vec_int x = load_inputs(rows + k, depth - k, (vec_int){0});
            sums = dot_add_short(sums, (vec_int)pair_sums(x), vec_broadcast_int(0x10001));
            store_even_and_odd(to + k, x);
        }
        if (block->b_has_zero_points)
            row_sums[r] = total_of(sums);
    }
}

static left_rows ready_rows(const integer_block *block, const dot_input *rows, void *spare,
                            uint32_t *row_sums) {
    int64_t stride = row_stride(block->depth);
    int32_t zero = block->a_scale.zero;
    large_octet *large = (large_octet *)((char *)spare + block->rows * stride);
    left_rows left = {.a = spare,
                      .stride = stride,
                      .tallest = QUAD_ROWS,
                      .form = INPUTS_UNSIGNED,
                      .large = large};
    if (zero < LEAST_CENTRE) {
        left.end = split_rows(block, rows, 0, spare, large, row_sums);
    } else {
        left.end = split_rows(block, rows, left.offset = zero, spare, large, row_sums);
        left.form = INPUTS_CENTRED;
    }
    if (left.end)
        return left;
    widen_rows(block, rows, spare, row_sums);
    return (left_rows){.a = spare,
                       .stride = 2 * stride,
                       .tallest = ROWS,
                       .form = INPUTS_WIDE,
                       .large = large,
                       .end = large};
}

#endif
