/* Prepares A for AVX2, whose product of bytes has sums of 16 bits. See integer_chains.h.
 *
 * An octet is eight inputs, and a chain is one, two or four octets. Each half of a lane adds half
 * of a chain's products in 16 bits. That is exact, whatever the weights, if those inputs are small
 * enough together, and most activations lie close to their zero point:
 *
 *   near 0      Unsigned inputs whose sum is at most 256, by signed weights.
 *   otherwise   Inputs less their zero point, whose positive parts add up to at most 127 and whose
 *               negative ones do too, by weights plus 128, which the row's sum takes off again.
 *
 * The octets of a chain that is too large become zeros, and are added by themselves afterwards. A
 * sample of the rows decides which length costs least, or whether to widen all inputs to 16 bits.
 */
#ifndef CPU_QUANTIZED_INTEGER_OCTETS_H
#define CPU_QUANTIZED_INTEGER_OCTETS_H

#include "cpu/quantized/integer_tile.h"

enum {
    OCTET = 2 * DOT_GROUP,
    DEPTH_UNIT = OCTET,
    CHAIN_LENGTHS = 3,
    LEAST_CENTRE = 32, /* a zero point from which it leaves more room to subtract it */
    SAMPLE_GAP = 11,   /* in rows; a prime, so that it meets all columns of an image */
    /* Beside a few more, there is room for one octet in this many to be large. */
    LARGE_SHARE = 4,
    FIRST_LARGE = 16,
    /* Paired products need a widened strip of B, which must be worth making and stay in cache. */
    PAIRED_ROWS = 4,
    LEAST_PAIRED_ROWS = 24,
    MOST_PAIRED_DEPTH = 2048
};

typedef enum input_form {
    INPUTS_UNSIGNED,
    INPUTS_CENTRED,
    INPUTS_WIDE,
    INPUTS_PAIRED /* wide, and each row ends with its inputs' products with each other */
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
    int64_t chain;  /* in octets */
    int32_t offset, tallest;
    input_form form;
    const large_octet *large; /* by row; ends with one of row INT32_MAX */
    void *wide_strip;
} left_rows;

/* Rows of bytes, after each of which a whole vector can be read. */
typedef struct byte_rows {
    vec_int flips, centres;
    const uint8_t *bytes;
    int64_t stride, count, depth;
} byte_rows;

static bool can_pair(int64_t rows, int64_t depth) {
    return rows >= LEAST_PAIRED_ROWS && depth <= MOST_PAIRED_DEPTH;
}

static int64_t wide_strip_bytes(int64_t rows, int64_t depth) {
    return can_pair(rows, depth) ? 2 * STRIP * round_up(depth, OCTET) : 0;
}

/* After the widened strip, the spare memory holds either rows of 16 bits, or rows of bytes and
 * their large octets. */
static int64_t spare_bytes(int64_t rows, int64_t depth) {
    _Static_assert(sizeof(large_octet) <= (size_t)LARGE_SHARE * OCTET,
                   "they fit in the second half");
    return wide_strip_bytes(rows, depth) + rows * (2 * round_up(depth, OCTET) + OCTET) +
           STEP_BYTES + (FIRST_LARGE + 1) * (int64_t)sizeof(large_octet);
}

ALWAYS_INLINE vec_int every_byte(int32_t byte) {
    return vec_broadcast_int((int32_t)((uint32_t)byte * 0x01010101U));
}

/* Unsigned, and with the centre in each byte past the row's end. */
ALWAYS_INLINE vec_int load_inputs(const byte_rows *from, int64_t row, int64_t k) {
    static const uint8_t kept[2 * STEP_BYTES] = {[0 ... STEP_BYTES - 1] = 0xff};
    vec_int x = vec_load_int(from->bytes + row * from->stride + k) ^ from->flips;
    if (from->depth - k >= STEP_BYTES)
        return x;
    vec_int mask = vec_load_int(kept + STEP_BYTES - (from->depth - k));
    return (x & mask) | (from->centres & ~mask);
}

ALWAYS_INLINE vec_shorts pair_sums(vec_int bytes) {
    return dot_pairs(bytes, every_byte(1));
}

/* From pair_sums, the sum of the inputs that each half of a lane meets in its chain. */
ALWAYS_INLINE vec_shorts chain_sums(vec_shorts sums, int64_t chain) {
    sums += (vec_shorts)lanes_swap_pairs(sums);
    if (chain >= 2)
        sums += (vec_shorts)_mm256_shuffle_epi32((__m256i)sums, 0x4e);
    if (chain >= 4)
        sums += (vec_shorts)_mm256_permute4x64_epi64((__m256i)sums, 0x4e);
    return sums;
}

/* A bit for each byte of the large octets among the first `count` inputs. */
ALWAYS_INLINE uint32_t find_large(vec_shorts above, vec_shorts below, bool is_centred,
                                  int64_t chain, int64_t count) {
    vec_shorts is_large = is_centred ? (chain_sums(above, chain) | chain_sums(below, chain)) > 127
                                     : chain_sums(above, chain) > 256;
    uint32_t bytes = ~bytes_signs(_mm256_cmpeq_epi64((__m256i)is_large, _mm256_setzero_si256()));
    return count >= STEP_BYTES ? bytes : bytes & (uint32_t)((1ULL << round_up(count, OCTET)) - 1);
}

/* The length of chain that costs least, or 0 for wide inputs. */
static int64_t choose_chain(const byte_rows *from, bool is_centred, int64_t panels) {
    /* Tenths of a cycle on a Zen 3, for an octet by a panel. */
    static const int64_t chain_costs[CHAIN_LENGTHS] = {33, 29, 27};
    int64_t wide_cost = can_pair(from->count, from->depth) ? 46 : 54;
    int64_t large_cost = 100 + 300 / panels; /* to add it, and a share of finding it */
    int64_t large_bytes[CHAIN_LENGTHS] = {0}, bytes = 0, best = 0;
    for (int64_t r = from->count / 2 % SAMPLE_GAP; r < from->count; r += SAMPLE_GAP) {
        for (int64_t k = 0; k < from->depth; k += STEP_BYTES) {
            vec_int x = load_inputs(from, r, k);
            vec_shorts above = pair_sums(bytes_above(x, from->centres));
            vec_shorts below = pair_sums(bytes_above(from->centres, x));
            UNROLL
            for (int i = 0; i < CHAIN_LENGTHS; i++)
                large_bytes[i] += __builtin_popcount(
                    find_large(above, below, is_centred, 1 << i, from->depth - k));
        }
        bytes += from->depth;
    }
    for (int64_t i = 0, least = wide_cost * bytes; i < CHAIN_LENGTHS; i++) {
        int64_t cost = chain_costs[i] * bytes + large_cost * large_bytes[i];
        if (cost < least) {
            least = cost;
            best = (int64_t)1 << i;
        }
    }
    return best;
}

ALWAYS_INLINE uint32_t total_of(vec_bits sums) {
    __m128i half = _mm_add_epi32(_mm256_castsi256_si128((__m256i)sums),
                                 _mm256_extracti128_si256((__m256i)sums, 1));
    half = _mm_add_epi32(half, _mm_shuffle_epi32(half, 0x4e));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi32(half, _mm_shuffle_epi32(half, 0xb1)));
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

/* Copies the rows to `to`, and lists their large octets in `next`. Returns false if that is full.
 * `row_sums` may be NULL. */
ALWAYS_INLINE bool split_rows(const byte_rows from, int32_t centre, int64_t chain, dot_input *to,
                              large_octet *next, uint32_t *row_sums) {
    int64_t stride = round_up(from.depth, OCTET);
    const large_octet *limit = next + FIRST_LARGE + from.count * stride / OCTET / LARGE_SHARE;
    for (int64_t r = 0; r < from.count; r++, to += stride) {
        vec_bits sums = {0};
        for (int64_t k = 0; k < from.depth; k += STEP_BYTES) {
            vec_int x = load_inputs(&from, r, k);
            vec_shorts above = pair_sums(centre ? bytes_above(x, from.centres) : x);
            vec_shorts below = centre ? pair_sums(bytes_above(from.centres, x)) : (vec_shorts){0};
            uint32_t is_large = find_large(above, below, centre != 0, chain, from.depth - k);
            sums = dot_add_short(sums, (vec_int)(above - below), vec_broadcast_int(0x10001));
            vec_store((float *)(to + k), (vec)bytes_subtract(x, from.centres));
            while (is_large) {
                int place = __builtin_ctz(is_large);
                if (next == limit)
                    return false;
                widen_octet(next, x, place, centre);
                next->step = (k + place) / DOT_GROUP;
                next++->row = (int32_t)r;
                memset(to + k + place, 0, OCTET);
                is_large &= ~(0xffU << place);
            }
        }
        if (row_sums)
            row_sums[r] = total_of(sums);
    }
    next->row = INT32_MAX;
    return true;
}

static void widen_rows(const byte_rows *shared, dot_input *to, int64_t stride, uint32_t *row_sums) {
    byte_rows from = *shared;
    from.centres = (vec_int){0};
    for (int64_t r = 0; r < from.count; r++, to += stride) {
        vec_bits sums = {0}, products = {0};
        for (int64_t k = 0; k < from.depth; k += STEP_BYTES) {
            vec_int x = load_inputs(&from, r, k);
            sums = dot_add_short(sums, (vec_int)pair_sums(x), vec_broadcast_int(0x10001));
            products = dot_add_short(products, x & 0x00ff00ff, (vec_int)((vec_short_bits)x >> 8));
            store_even_and_odd((int16_t *)to + k, x);
        }
        uint32_t product = total_of(products);
        memcpy(to + stride - OCTET, &product, sizeof product);
        if (row_sums)
            row_sums[r] = total_of(sums);
    }
}

/* The rows of A where they lie if that is possible, or else copied to `patches`. */
static byte_rows find_rows(const integer_block *block, dot_input *patches) {
    const conv_geometry *g = block->geometry;
    byte_rows rows = {.count = block->rows, .depth = block->depth};
    int64_t later_rows = g->batch * g->depth.output * g->height.output * g->width.output -
                         block->first_row - block->rows;
    if (reads_each_pixel(g) &&
        block->depth + later_rows * g->channels >= round_up(block->depth, STEP_BYTES)) {
        rows.flips = every_byte(block->a_scale.flip);
        rows.bytes = block->a + block->first_row * g->channels;
        rows.stride = g->channels;
    } else {
        rows.bytes = patches;
        rows.stride = round_up(block->depth, STEP_BYTES);
        pack_patches(block, patches, rows.stride);
    }
    return rows;
}

static left_rows ready_rows(const integer_block *block, dot_input *patches, void *wide_strip,
                            uint32_t *row_sums) {
    dot_input *spare = (dot_input *)wide_strip + wide_strip_bytes(block->rows, block->depth);
    int64_t stride = round_up(block->depth, OCTET);
    int32_t centre = block->a_scale.zero < LEAST_CENTRE ? 0 : block->a_scale.zero;
    byte_rows from = find_rows(block, patches);
    from.centres = every_byte(centre);
    large_octet *large = (large_octet *)(spare + block->rows * stride + STEP_BYTES);
    uint32_t *wanted_sums = block->b_has_zero_points ? row_sums : NULL;
    int64_t chain = choose_chain(&from, centre != 0, divide_up(block->columns, PANEL));
    if (chain > 0 && (centre ? split_rows(from, centre, chain, spare, large, row_sums)
                             : split_rows(from, 0, chain, spare, large, wanted_sums)))
        return (left_rows){.a = spare,
                           .stride = stride,
                           .chain = chain,
                           .offset = centre,
                           .tallest = ROWS,
                           .form = centre ? INPUTS_CENTRED : INPUTS_UNSIGNED,
                           .large = large};
    static const large_octet none = {.row = INT32_MAX};
    bool pairs = can_pair(block->rows, block->depth);
    widen_rows(&from, spare, 2 * stride + OCTET, wanted_sums);
    return (left_rows){.a = spare,
                       .stride = 2 * stride + OCTET,
                       .tallest = pairs ? PAIRED_ROWS : ROWS,
                       .form = pairs ? INPUTS_PAIRED : INPUTS_WIDE,
                       .large = &none,
                       .wide_strip = wide_strip};
}

#endif
