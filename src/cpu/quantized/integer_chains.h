/* Exact tiles for AVX2, on the inputs that integer_octets.h prepares. See integer_tile.h.
 *
 * The registers hold the 16-bit sums of a chain, which are then added to 32-bit sums in memory. */
#ifndef CPU_QUANTIZED_INTEGER_CHAINS_H
#define CPU_QUANTIZED_INTEGER_CHAINS_H

#include "cpu/quantized/integer_octets.h"

/* The statements are volatile because a Zen 3 is fastest with a row's products before their sums,
 * and because the compiler would take more products ahead than there are registers. */
#define IN_ORDER(instruction, result, left, right)                                                 \
    __asm__ volatile(instruction " %2, %1, %0" : "=x"(result) : "x"(left), "x"(right))
#define ADD_IN_ORDER(instruction, sums, addend)                                                    \
    __asm__ volatile(instruction " %1, %0, %0" : "+x"(sums) : "x"(addend))

typedef struct tile_shape {
    int64_t rows, vectors;
    bool is_centred;
} tile_shape;

/* Points at each row's end, so that one negative index serves them all. */
ALWAYS_INLINE void find_row_ends(const tile_job *job, int64_t rows, int64_t bytes,
                                 const dot_input **ends) {
    UNROLL
    for (int64_t r = 0; r < rows; r++) {
        ends[r] = r ? ends[r - 1] + job->a_stride : job->a + bytes;
        KEEP_WALKING(ends[r]);
    }
}

static const uint8_t weight_signs[STEP_BYTES] = {[0 ... STEP_BYTES - 1] = 0x80};
static const int16_t short_ones[2 * VEC_LANES] = {[0 ... 2 * VEC_LANES - 1] = 1};

ALWAYS_INLINE vec_int load_weights(const uint8_t *b, bool is_centred) {
    vec_int weights = vec_load_int(b);
    if (is_centred) /* no register is free for the constant */
        __asm__("vpxor %1, %0, %0" : "+x"(weights) : "m"(weight_signs));
    return weights;
}

ALWAYS_INLINE vec_int multiply_bytes(vec_int inputs, vec_int weights, bool is_centred) {
    vec_int pairs;
    if (is_centred)
        IN_ORDER("vpmaddubsw", pairs, weights, inputs);
    else
        IN_ORDER("vpmaddubsw", pairs, inputs, weights);
    return pairs;
}

ALWAYS_INLINE void chain_step(tile_shape shape, vec_int sums[ROWS][VECTORS],
                              const dot_input *const *ends, int64_t k, const uint8_t *b,
                              bool is_first) {
    vec_int weights[VECTORS];
    UNROLL
    for (int64_t v = 0; v < shape.vectors; v++)
        weights[v] = load_weights(b + v * STEP_BYTES, shape.is_centred);
    UNROLL
    for (int64_t r = 0; r < shape.rows; r++) {
        vec_int inputs = dot_broadcast(ends[r] + k), pairs[VECTORS];
        UNROLL
        for (int64_t v = 0; v < shape.vectors; v++)
            pairs[v] = multiply_bytes(inputs, weights[v], shape.is_centred);
        UNROLL
        for (int64_t v = 0; v < shape.vectors; v++) {
            if (is_first)
                sums[r][v] = pairs[v];
            else
                ADD_IN_ORDER("vpaddw", sums[r][v], pairs[v]);
        }
    }
}

/* What the sums start from. For centred inputs, that takes off the 128 that each weight gains. */
ALWAYS_INLINE void start_sums(const tile_job *job, tile_shape shape, vec_bits sums[][VECTORS]) {
    int64_t rows = shape.rows, vectors = shape.vectors;
    EACH_SUM sums[r][v] =
        (vec_bits)vec_load_int(job->offsets + v * VEC_LANES) -
        (shape.is_centred ? (vec_bits)dot_broadcast(job->row_sums + r) << 7 : (vec_bits){0});
}

ALWAYS_INLINE void store_tile(const tile_job *job, int64_t rows, int64_t vectors,
                              vec_bits sums[][VECTORS]) {
    float *out = job->sums;
    EACH_SUM vec_store(out + r * STRIP + v * VEC_LANES, (vec)sums[r][v]);
}

ALWAYS_INLINE void multiply_chains(tile_job *job, tile_shape shape) {
    int64_t rows = shape.rows, vectors = shape.vectors, step_bytes = vectors * STEP_BYTES;
    int64_t k = -job->steps * DOT_GROUP, chain_bytes = job->chain * OCTET;
    const dot_input *ends[ROWS];
    find_row_ends(job, rows, -k, ends);
    const uint8_t *b = job->b;
    float *out = job->sums;
    vec_bits starts[ROWS][VECTORS];
    start_sums(job, shape, starts);
    store_tile(job, rows, vectors, starts);
    uintptr_t ahead = job->ahead, ahead_step = 2 * job->ahead_step;
    do {
        vec_int sums[ROWS][VECTORS];
        int64_t end = min_i64(k + chain_bytes, 0);
        chain_step(shape, sums, ends, k, b, true);
        for (;;) {
            chain_step(shape, sums, ends, k + DOT_GROUP, b + step_bytes, false);
            __builtin_prefetch((const void *)ahead, 0, 2);
            ahead += ahead_step;
            b += 2 * step_bytes;
            k += OCTET;
            KEEP_WALKING(k);
            if (k == end)
                break;
            chain_step(shape, sums, ends, k, b, false);
        }
        vec_int one;
        __asm__ volatile("vmovdqu %1, %0" : "=x"(one) : "m"(short_ones) : "memory");
        EACH_SUM {
            float *total = out + r * STRIP + v * VEC_LANES;
            IN_ORDER("vpmaddwd", sums[r][v], sums[r][v], one);
            vec_store(total, (vec)((vec_bits)sums[r][v] + (vec_bits)vec_load(total)));
        }
    } while (k < 0);
    job->ahead = ahead;
}

ALWAYS_INLINE void unsigned_chains_tile(tile_job *job, int rows, int vectors) {
    multiply_chains(job, (tile_shape){.rows = rows, .vectors = vectors, .is_centred = false});
}

ALWAYS_INLINE void centred_chains_tile(tile_job *job, int rows, int vectors) {
    multiply_chains(job, (tile_shape){.rows = rows, .vectors = vectors, .is_centred = true});
}

ALWAYS_INLINE void add_octet(tile_shape shape, vec_bits sums[VECTORS], const dot_input *inputs,
                             const vec_int *weights) {
    vec_int pairs[2][VECTORS];
    UNROLL
    for (int64_t half = 0; half < 2; half++) {
        vec_int x = dot_broadcast(inputs + half * DOT_GROUP);
        UNROLL
        for (int64_t v = 0; v < shape.vectors; v++)
            pairs[half][v] = multiply_bytes(x, weights[half * shape.vectors + v], shape.is_centred);
    }
    UNROLL
    for (int64_t v = 0; v < shape.vectors; v++)
        ADD_IN_ORDER("vpaddw", pairs[0][v], pairs[1][v]);
    UNROLL
    for (int64_t v = 0; v < shape.vectors; v++)
        __asm__ volatile("vpmaddwd %1, %0, %0" : "+x"(pairs[0][v]) : "m"(short_ones));
    UNROLL
    for (int64_t v = 0; v < shape.vectors; v++)
        ADD_IN_ORDER("vpaddd", sums[v], pairs[0][v]);
}

/* Chains of one octet end so soon that the registers can hold the 32-bit sums of a lower tile. */
ALWAYS_INLINE void multiply_octets(tile_job *job, tile_shape shape) {
    int64_t k = -job->steps * DOT_GROUP;
    const dot_input *ends[ROWS];
    find_row_ends(job, shape.rows, -k, ends);
    vec_bits sums[LOW_ROWS][VECTORS];
    start_sums(job, shape, sums);
    const uint8_t *b = job->b;
    uintptr_t ahead = job->ahead, ahead_step = 2 * job->ahead_step;
    do {
        __builtin_prefetch((const void *)ahead, 0, 2);
        ahead += ahead_step;
        vec_int weights[2 * VECTORS];
        UNROLL
        for (int64_t v = 0; v < 2 * shape.vectors; v++, b += STEP_BYTES)
            weights[v] = load_weights(b, shape.is_centred);
        UNROLL
        for (int64_t r = 0; r < shape.rows; r++)
            add_octet(shape, sums[r], ends[r] + k, weights);
        k += OCTET;
        KEEP_WALKING(k);
    } while (k < 0);
    job->ahead = ahead;
    store_tile(job, shape.rows, shape.vectors, sums);
}

ALWAYS_INLINE void unsigned_octets_tile(tile_job *job, int rows, int vectors) {
    multiply_octets(job, (tile_shape){.rows = rows, .vectors = vectors, .is_centred = false});
}

ALWAYS_INLINE void centred_octets_tile(tile_job *job, int rows, int vectors) {
    multiply_octets(job, (tile_shape){.rows = rows, .vectors = vectors, .is_centred = true});
}

ALWAYS_INLINE vec_int half_of(const uint8_t *weights, int64_t half) {
    return (vec_int)(half ? odd_bytes(vec_load_int(weights)) : even_bytes(vec_load_int(weights)));
}

/* Adds the products of two 16-bit inputs of each row. */
ALWAYS_INLINE void wide_step(int64_t rows, int64_t vectors, vec_bits sums[ROWS][VECTORS],
                             const dot_input *const *ends, int64_t k, const vec_int *weights) {
    UNROLL
    for (int64_t r = 0; r < rows; r++) {
        vec_int inputs = dot_broadcast(ends[r] + k), products[VECTORS];
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            IN_ORDER("vpmaddwd", products[v], inputs, weights[v]);
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            ADD_IN_ORDER("vpaddd", sums[r][v], products[v]);
    }
}

/* Inputs of 16 bits. Weights of 16 bits have a vector for each half of a vector of bytes. */
ALWAYS_INLINE void multiply_wide(tile_job *job, int64_t rows, int64_t vectors,
                                 int64_t weight_bytes) {
    vec_bits sums[ROWS][VECTORS];
    EACH_SUM sums[r][v] = (vec_bits)vec_load_int(job->offsets + v * VEC_LANES);
    int64_t k = -job->steps * OCTET;
    const dot_input *ends[ROWS];
    find_row_ends(job, rows, -k, ends);
    const uint8_t *b = job->b;
    uintptr_t ahead = job->ahead, ahead_step = job->ahead_step;
    do {
        __builtin_prefetch((const void *)ahead, 0, 2);
        ahead += ahead_step;
        UNROLL
        for (int64_t half = 0; half < 2; half++) {
            vec_int weights[VECTORS];
            KEEP_WALKING(b);
            UNROLL
            for (int64_t v = 0; v < vectors; v++)
                weights[v] = weight_bytes == 1 ? half_of(b + v * STEP_BYTES, half)
                                               : vec_load_int(b + (2 * v + half) * STEP_BYTES);
            wide_step(rows, vectors, sums, ends, k + half * DOT_GROUP, weights);
        }
        b += weight_bytes * vectors * STEP_BYTES;
        k += OCTET;
        KEEP_WALKING(k);
    } while (k < 0);
    job->ahead = ahead;
    store_tile(job, rows, vectors, sums);
}

ALWAYS_INLINE void wide_inputs_tile(tile_job *job, int rows, int vectors) {
    multiply_wide(job, rows, vectors, 1);
}

/* Winograd's paired product. (a0 + w1)(a1 + w0) is a0 w0 + a1 w1, plus a term of the row and a term
 * of the column. It trades a multiplication for an addition, which more of the ports can do. */
ALWAYS_INLINE void paired_step(int64_t rows, int64_t vectors, vec_bits sums[LOW_ROWS][VECTORS],
                               const dot_input *const *ends, int64_t k, const uint8_t *b) {
    vec_int weights[2 * VECTORS];
    UNROLL
    for (int64_t v = 0; v < 2 * vectors; v++)
        weights[v] = vec_load_int(b + v * STEP_BYTES);
    UNROLL
    for (int64_t r = 0; r < rows; r++) {
        vec_int even = dot_broadcast(ends[r] + k), odd = dot_broadcast(ends[r] + k + DOT_GROUP);
        vec_int factors[VECTORS][2];
        UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            IN_ORDER("vpaddw", factors[v][0], even, weights[2 * v + 1]);
            IN_ORDER("vpaddw", factors[v][1], odd, weights[2 * v]);
        }
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            IN_ORDER("vpmaddwd", factors[v][0], factors[v][0], factors[v][1]);
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            ADD_IN_ORDER("vpaddd", sums[r][v], factors[v][0]);
    }
}

ALWAYS_INLINE void paired_inputs_tile(tile_job *job, int rows, int vectors) {
    int64_t k = -job->steps * 2 * DOT_GROUP, step_bytes = 2 * STEP_BYTES * vectors;
    const dot_input *ends[ROWS];
    find_row_ends(job, rows, -k, ends);
    vec_bits sums[LOW_ROWS][VECTORS];
    EACH_SUM sums[r][v] =
        (vec_bits)vec_load_int(job->offsets + v * VEC_LANES) - (vec_bits)dot_broadcast(ends[r]);
    const uint8_t *b = job->b;
    uintptr_t ahead = job->ahead, ahead_step = 2 * job->ahead_step;
    do {
        __builtin_prefetch((const void *)ahead, 0, 2);
        ahead += ahead_step;
        paired_step(rows, vectors, sums, ends, k, b);
        paired_step(rows, vectors, sums, ends, k + OCTET, b + step_bytes);
        b += 2 * step_bytes;
        k += 2 * (int64_t)OCTET;
        KEEP_WALKING(k);
    } while (k < 0);
    job->ahead = ahead;
    store_tile(job, rows, vectors, sums);
}

/* For paired products, widens the strip's weights and takes their term off its offsets. */
static int64_t ready_strip(const left_rows *left, sum_strip *strip, int64_t depth,
                           const uint8_t **b) {
    if (left->form != INPUTS_PAIRED)
        return depth;
    for (int64_t n = 0; n < strip->columns; n += VEC_LANES) {
        int64_t panel = n - n % PANEL, place = panel * depth + n % PANEL * DOT_GROUP;
        int64_t step_bytes =
            round_up(min_i64(PANEL, strip->columns - panel), VEC_LANES) * DOT_GROUP;
        const uint8_t *from = *b + place;
        float *to = (float *)left->wide_strip + place / 2;
        vec_bits products = {0};
        for (int64_t k = 0; k < depth; k += DOT_GROUP, from += step_bytes, to += step_bytes / 2) {
            vec_int even = half_of(from, 0), odd = half_of(from, 1);
            vec_store(to, (vec)even);
            vec_store(to + VEC_LANES, (vec)odd);
            products = dot_add_short(products, even, odd);
        }
        vec_store((float *)strip->offsets + n,
                  (vec)((vec_bits)vec_load_int(strip->offsets + n) - products));
    }
    *b = left->wide_strip;
    return 2 * depth;
}

FOUR_TILES(paired_inputs, 1)
FOUR_TILES(paired_inputs, 2)
FOUR_TILES(unsigned_octets, 1)
FOUR_TILES(unsigned_octets, 2)
FOUR_TILES(centred_octets, 1)
FOUR_TILES(centred_octets, 2)
SIX_TILES(unsigned_chains, 1)
SIX_TILES(unsigned_chains, 2)
SIX_TILES(centred_chains, 1)
SIX_TILES(centred_chains, 2)
SIX_TILES(wide_inputs, 1)
SIX_TILES(wide_inputs, 2)

static tile_function *const tile_functions[][VECTORS][ROWS] = {
    [INPUTS_UNSIGNED] = {{SIX_NAMES(unsigned_chains, 1)}, {SIX_NAMES(unsigned_chains, 2)}},
    [INPUTS_CENTRED] = {{SIX_NAMES(centred_chains, 1)}, {SIX_NAMES(centred_chains, 2)}},
    [INPUTS_WIDE] = {{SIX_NAMES(wide_inputs, 1)}, {SIX_NAMES(wide_inputs, 2)}},
    [INPUTS_PAIRED] = {{FOUR_NAMES(paired_inputs, 1)}, {FOUR_NAMES(paired_inputs, 2)}}};

/* For chains of one octet. */
static tile_function *const octet_functions[][VECTORS][ROWS] = {
    [INPUTS_UNSIGNED] = {{FOUR_NAMES(unsigned_octets, 1)}, {FOUR_NAMES(unsigned_octets, 2)}},
    [INPUTS_CENTRED] = {{FOUR_NAMES(centred_octets, 1)}, {FOUR_NAMES(centred_octets, 2)}}};

ALWAYS_INLINE void multiply_band(const left_rows *left, tile_job *job, int64_t rows,
                                 int64_t vectors) {
    job->chain = left->chain;
    tile_function *const *by_height =
        (left->chain == 1 ? octet_functions : tile_functions)[left->form][vectors - 1];
    if (left->tallest == LOW_ROWS)
        run_tiles(by_height, LOW_ROWS, job, rows);
    else
        run_tiles(by_height, ROWS, job, rows);
}

/* Adds the products of a large octet's quotients with a panel's two steps from `weights` on. */
ALWAYS_INLINE void add_quotients(float *sums, const vec_int *quotients, const uint8_t *weights,
                                 int64_t vectors, bool is_centred) {
    UNROLL
    for (int64_t v = 0; v < vectors; v++, sums += VEC_LANES) {
        vec_short_bits chain = {0};
        UNROLL
        for (int64_t k = 0; k < 2; k++) {
            vec_int w = vec_load_int(weights + (k * vectors + v) * STEP_BYTES);
            chain += (vec_short_bits)(is_centred ? dot_pairs(w ^ every_byte(0x80), quotients[k])
                                                 : dot_pairs(quotients[k], w));
        }
        __m256i products = _mm256_madd_epi16((__m256i)chain, _mm256_set1_epi16(LARGE_UNIT));
        vec_store(sums, (vec)((vec_bits)vec_load(sums) + (vec_bits)products));
    }
}

ALWAYS_INLINE void add_large_octets(large_octets *shared, const uint8_t *b, int64_t depth,
                                    int64_t columns, sum_band band, bool is_centred) {
    large_octets large = *shared;
    for (; large.places->row < band.row + band.rows; large.places++, large.quotients += OCTET) {
        vec_int quotients[2] = {dot_broadcast(large.quotients),
                                dot_broadcast(large.quotients + DOT_GROUP)};
        float *sums = band.sums + (large.places->row - band.row) * STRIP;
        int64_t place = large.places->step * STEP_BYTES, n = 0;
        UNROLL
        for (; n + VEC_LANES < columns; n += PANEL)
            add_quotients(sums + n, quotients, b + n * depth + 2 * place, 2, is_centred);
        if (n < columns)
            add_quotients(sums + n, quotients, b + n * depth + place, 1, is_centred);
    }
    *shared = large;
}

static void finish_band(left_rows *left, const uint8_t *b, int64_t depth, int64_t columns,
                        sum_band band) {
    bool is_centred = left->form == INPUTS_CENTRED;
    if (columns < STRIP)
        add_large_octets(&left->large, b, depth, columns, band, is_centred);
    else if (is_centred)
        add_large_octets(&left->large, b, depth, STRIP, band, true);
    else
        add_large_octets(&left->large, b, depth, STRIP, band, false);
}

#endif
