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
 * In a chain that is too large, each input keeps only its remainder of a division by 8. The
 * quotients of each such octet are small enough to be a chain, and are added by themselves
 * afterwards. A sample of the rows decides which length costs least, or whether to widen all inputs
 * to 16 bits. */
#ifndef CPU_QUANTIZED_INTEGER_OCTETS_H
#define CPU_QUANTIZED_INTEGER_OCTETS_H

#include "cpu/quantized/integer_tile.h"

enum {
    OCTET = 2 * DOT_GROUP,
    DEPTH_UNIT = OCTET,
    CHAIN_LENGTHS = 3,
    LEAST_CENTRE = 32, /* a zero point from which it leaves more room to subtract it */
    /* In rows. Each is a prime, so that it meets all columns of an image. */
    SAMPLE_GAP = 11,
    LONG_SAMPLE_GAP = 31,
    /* Beside a few more, there is room for one octet in this many to be large. */
    LARGE_SHARE = 2,
    FIRST_LARGE = 16,
    LARGE_UNIT = 8, /* what a large octet's inputs are divided by */
    LOW_ROWS = 4,   /* of a tile for paired products, or for chains of one octet */
    /* Paired products need a widened strip of B, which must be worth making and stay in cache. */
    LEAST_PAIRED_ROWS = 24,
    MOST_PAIRED_DEPTH = 2048
};

typedef enum input_form {
    INPUTS_UNSIGNED,
    INPUTS_CENTRED,
    INPUTS_WIDE,
    INPUTS_PAIRED /* wide, and each row ends with its inputs' products with each other */
} input_form;

typedef struct octet_place {
    int32_t row, step;
} octet_place;

/* Some large octets, by row. */
typedef struct large_octets {
    const octet_place *places; /* ends with one of row INT32_MAX */
    const dot_input *quotients;
} large_octets;

typedef struct left_rows {
    const dot_input *a;
    int64_t stride; /* in bytes */
    int64_t chain;  /* in octets */
    int32_t offset, tallest;
    input_form form;
    large_octets large;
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

/* How many large octets may be listed. A row may pass that, and the list is written a vector at a
 * time. */
static int64_t most_large(int64_t rows, int64_t depth) {
    return FIRST_LARGE + rows * divide_up(depth, OCTET) / LARGE_SHARE;
}

static int64_t places_bytes(int64_t rows, int64_t depth) {
    return (most_large(rows, depth) + divide_up(depth, OCTET)) * (int64_t)sizeof(octet_place) +
           2 * STEP_BYTES;
}

/* After the widened strip, the spare memory holds either rows of 16 bits, or rows of bytes, the
 * places of their large octets, and the quotients. */
static int64_t spare_bytes(int64_t rows, int64_t depth) {
    int64_t row_bytes = round_up(depth, OCTET);
    return wide_strip_bytes(rows, depth) + STEP_BYTES +
           max_i64(rows * (2 * row_bytes + OCTET) + STEP_BYTES,
                   rows * row_bytes + places_bytes(rows, depth) + most_large(rows, depth) * OCTET);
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

/* A bit for each large octet among the first `count` inputs. */
ALWAYS_INLINE uint32_t find_large(vec_shorts above, vec_shorts below, bool is_centred,
                                  int64_t chain, int64_t count) {
    vec_shorts is_large = is_centred ? (chain_sums(above, chain) | chain_sums(below, chain)) > 127
                                     : chain_sums(above, chain) > 256;
    /* Both lanes of an octet are alike, but either half of a lane may be large. */
    uint32_t octets =
        (uint32_t)_mm256_movemask_pd((__m256d)((vec_bits)is_large | (vec_bits)is_large << 16));
    return count >= STEP_BYTES ? octets : octets & ((1U << divide_up(count, OCTET)) - 1);
}

/* The length of chain that costs least, or 0 for wide inputs. */
static int64_t choose_chain(const byte_rows *from, bool is_centred, int64_t panels) {
    /* Tenths of a cycle on a Zen 3, for an octet by a panel. */
    static const int64_t chain_costs[CHAIN_LENGTHS] = {31, 29, 27};
    int64_t wide_cost = can_pair(from->count, from->depth) ? 47 : 54;
    int64_t large_cost = 58 + 80 / panels; /* to add it, and a share of dividing it */
    int64_t large[CHAIN_LENGTHS] = {0}, octets = 0, best = 0;
    int64_t gap = from->count < 12 * SAMPLE_GAP ? SAMPLE_GAP : LONG_SAMPLE_GAP;
    for (int64_t r = from->count / 2 % gap; r < from->count; r += gap) {
        for (int64_t k = 0; k < from->depth; k += STEP_BYTES) {
            vec_int x = load_inputs(from, r, k);
            vec_shorts above = pair_sums(bytes_above(x, from->centres));
            vec_shorts below = pair_sums(bytes_above(from->centres, x));
            UNROLL
            for (int i = 0; i < CHAIN_LENGTHS; i++)
                large[i] += __builtin_popcount(
                    find_large(above, below, is_centred, 1 << i, from->depth - k));
        }
        octets += divide_up(from->depth, OCTET);
    }
    for (int64_t i = 0, least = wide_cost * octets; i < CHAIN_LENGTHS; i++) {
        int64_t cost = chain_costs[i] * octets + large_cost * large[i];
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

/* Appends the places of the large ones among four octets, of which `first` holds the first's in
 * each 64 bits. A branch on them would often be mispredicted. */
ALWAYS_INLINE octet_place *list_large(octet_place *next, vec_int first, uint32_t is_large) {
#define PLACES(a, b, c, d)                                                                         \
    { 0, 2 * (a), 0, 2 * (b), 0, 2 * (c), 0, 2 * (d) }
    static const vec_int offsets[16] = {
        PLACES(0, 0, 0, 0), PLACES(0, 0, 0, 0), PLACES(1, 0, 0, 0), PLACES(0, 1, 0, 0),
        PLACES(2, 0, 0, 0), PLACES(0, 2, 0, 0), PLACES(1, 2, 0, 0), PLACES(0, 1, 2, 0),
        PLACES(3, 0, 0, 0), PLACES(0, 3, 0, 0), PLACES(1, 3, 0, 0), PLACES(0, 1, 3, 0),
        PLACES(2, 3, 0, 0), PLACES(0, 2, 3, 0), PLACES(1, 2, 3, 0), PLACES(0, 1, 2, 3)};
#undef PLACES
    vec_store((float *)next, (vec)(first + offsets[is_large]));
    return next + __builtin_popcount(is_large);
}

/* Copies the rows to `to`, less their centre, and lists the places of their large octets. Returns
 * false if there are too many. `row_sums` may be NULL. */
ALWAYS_INLINE bool split_rows(const byte_rows from, bool is_centred, int64_t chain, dot_input *to,
                              octet_place *next, uint32_t *row_sums) {
    int64_t stride = round_up(from.depth, OCTET);
    const octet_place *limit = next + most_large(from.count, from.depth);
    vec_int row = {0};
    for (int64_t r = 0; r < from.count;
         r++, to += stride, row += (vec_int){1, 0, 1, 0, 1, 0, 1, 0}) {
        vec_bits sums = {0};
        vec_int place = row;
        for (int64_t k = 0; k < from.depth; k += STEP_BYTES) {
            vec_int x = load_inputs(&from, r, k);
            vec_shorts above = pair_sums(is_centred ? bytes_above(x, from.centres) : x);
            vec_shorts below =
                is_centred ? pair_sums(bytes_above(from.centres, x)) : (vec_shorts){0};
            next = list_large(next, place,
                              find_large(above, below, is_centred, chain, from.depth - k));
            place += (vec_int){0, 8, 0, 8, 0, 8, 0, 8};
            if (row_sums)
                sums = dot_add_short(sums, (vec_int)(above - below), vec_broadcast_int(0x10001));
            vec_store((float *)(to + k), (vec)(is_centred ? bytes_subtract(x, from.centres) : x));
        }
        if (next > limit)
            return false;
        if (row_sums)
            row_sums[r] = total_of(sums);
    }
    next->row = INT32_MAX;
    return true;
}

/* Leaves the remainders of the large octets in `rows`. Both they and the quotients have the sign of
 * the input less its centre. */
ALWAYS_INLINE void divide_large(const octet_place *place, __m128i centres, bool is_centred,
                                dot_input *rows, int64_t stride, dot_input *quotients) {
    __m128i low = _mm_set1_epi8(LARGE_UNIT - 1), high = _mm_set1_epi8(UINT8_MAX / LARGE_UNIT);
    for (; place->row != INT32_MAX; place++, quotients += OCTET) {
        dot_input *octet = rows + place->row * stride + (int64_t)place->step * DOT_GROUP;
        __m128i above = load_64(octet), below = _mm_setzero_si128();
        if (is_centred) {
            __m128i x = _mm_add_epi8(above, centres);
            above = _mm_subs_epu8(x, centres);
            below = _mm_subs_epu8(centres, x);
        }
        _mm_storel_epi64((void *)octet, _mm_sub_epi8(above & low, below & low));
        _mm_storel_epi64((void *)quotients, _mm_sub_epi8(_mm_srli_epi16(above, 3) & high,
                                                         _mm_srli_epi16(below, 3) & high));
    }
}

/* Returns false if the rows have too many large octets for chains of this length. */
static bool ready_chains(const byte_rows *from, left_rows *left, dot_input *to,
                         uint32_t *row_sums) {
    octet_place *places = (octet_place *)(to + from->count * left->stride + STEP_BYTES);
    dot_input *quotients = (dot_input *)places + places_bytes(from->count, from->depth);
    __m128i centres = _mm256_castsi256_si128((__m256i)from->centres);
    left->large = (large_octets){.places = places, .quotients = quotients};
    if (left->form == INPUTS_CENTRED) {
        if (!split_rows(*from, true, left->chain, to, places, row_sums))
            return false;
        divide_large(places, centres, true, to, left->stride, quotients);
        return true;
    }
    if (!(left->chain == 1 && !row_sums
              ? split_rows(*from, false, 1, to, places, NULL)
              : split_rows(*from, false, left->chain, to, places, row_sums)))
        return false;
    divide_large(places, centres, false, to, left->stride, quotients);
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
    uint32_t *wanted_sums = block->b_has_zero_points ? row_sums : NULL;
    int64_t chain = choose_chain(&from, centre != 0, divide_up(block->columns, PANEL));
    left_rows chains = {.a = spare,
                        .stride = stride,
                        .chain = chain,
                        .offset = centre,
                        .tallest = chain == 1 ? LOW_ROWS : ROWS,
                        .form = centre ? INPUTS_CENTRED : INPUTS_UNSIGNED};
    if (chain > 0 && block->depth <= INT32_MAX &&
        ready_chains(&from, &chains, spare, centre ? row_sums : wanted_sums))
        return chains;
    static const octet_place none = {.row = INT32_MAX};
    bool pairs = can_pair(block->rows, block->depth);
    widen_rows(&from, spare, 2 * stride + OCTET, wanted_sums);
    return (left_rows){.a = spare,
                       .stride = 2 * stride + OCTET,
                       .tallest = pairs ? LOW_ROWS : ROWS,
                       .form = pairs ? INPUTS_PAIRED : INPUTS_WIDE,
                       .large = {.places = &none},
                       .wide_strip = wide_strip};
}

#endif
