#include "cpu/quantized/nbits/nbits_kernels.h"

#include "cpu/elementwise/epilogue_vector.h"
#include "cpu/simd/dot.h"
#include "cpu/simd/streaming.h"

#define VECTORS (VEC_REGISTERS / 8)
#define PANEL ((int64_t)VECTORS * VEC_LANES)
#define VECTOR_BYTES (4 * (int64_t)VEC_LANES)
#define SHORT_SPAN 16
#define STREAMS 4
#define PACKED_ROWS 4 /* that leave registers for unpacking the codes */

#define EACH_VECTOR                                                                                \
    UNROLL                                                                                         \
    for (int64_t v = 0; v < VECTORS; v++)

#define EACH_ROW                                                                                   \
    UNROLL                                                                                         \
    for (int64_t r = 0; r < rows; r++)

/* Calls a function whose last argument is the layout's bits, as a constant. */
#define FOR_BITS(function, layout, ...)                                                            \
    ((layout)->bits == 4 ? function(layout, __VA_ARGS__, 4) : function(layout, __VA_ARGS__, 8))

/* Codes of 8 bits are made signed, except for VNNI, which multiplies unsigned bytes by signed. */
#if defined(DOT_VNNI)
#define BYTE_FLIP 0U
#else
#define BYTE_FLIP 0x80808080U
#endif

#if defined(DOT_SATURATES)

/* The sums of nibbles stay in 16 bits, two to a lane, and each starts with half of the correction.
 * Neither can end above 16 * 127 * 15. */
ALWAYS_INLINE int32_t start_of_nibbles(int32_t sum) {
    return (int32_t)((uint16_t)(-4 * sum) * 0x10001U);
}

ALWAYS_INLINE void add_products(vec_bits *sums, const vec_int *codes, vec_int inputs, int bits) {
    if (bits == 4)
        dot_add_pairs(sums, codes, inputs);
    else
        EACH_VECTOR sums[v] = dot_add_signed(sums[v], codes[v], inputs);
}

ALWAYS_INLINE vec span_sums(vec_bits sums, int bits) {
    return vec_from_int(bits == 4 ? dot_join_pairs(sums) : (vec_int)sums);
}

/* Signed bytes need more registers for each product, which leaves room for half of a tile. */
#define ROWS_AT_ONCE(bits) ((bits) == 4 ? NBITS_TILE_ROWS : NBITS_TILE_ROWS / 2)

#else

ALWAYS_INLINE int32_t start_of_nibbles(int32_t sum) {
    return -8 * sum;
}

ALWAYS_INLINE void add_products(vec_bits *sums, const vec_int *codes, vec_int inputs, int bits) {
    (void)bits;
    EACH_VECTOR sums[v] = dot_add(sums[v], codes[v], inputs);
}

#define span_sums(sums, bits) ((void)(bits), vec_from_int((vec_int)(sums)))
#define ROWS_AT_ONCE(bits) NBITS_TILE_ROWS

#endif

/* A NaN or an infinity makes the sum NaN, and through the scale all of the span's products. */
ALWAYS_INLINE void quantize_span(const float *x, nbits_span *to, int bits, int span) {
    vec levels[NBITS_SPAN / VEC_LANES], sums = vec_zero();
    UNROLL
    for (int64_t v = 0; v < span / VEC_LANES; v++) {
        levels[v] = vec_round(vec_load(x + v * VEC_LANES) * to->sum);
        sums += levels[v];
    }
    if (span == VEC_LANES)
        vec_store_bytes(to->codes, vec_nearest(levels[0]));
    UNROLL
    for (int64_t v = 0; v + 1 < span / VEC_LANES; v += 2)
        vec_store_two_of_bytes((uint8_t *)to->codes + v * VEC_LANES, vec_nearest(levels[v]),
                               vec_nearest(levels[v + 1]), (vec_int){0});
    float sum = vec_total(sums);
    if (__builtin_expect(isnan(sum), false)) {
        to->scale = sum;
        sum = 0;
    }
    to->start = bits == 4 ? start_of_nibbles((int32_t)sum) : BYTE_FLIP ? 0 : -128 * (int32_t)sum;
    to->sum = sum;
}

/* A block's largest magnitude becomes 127. The scales are found in a pass of their own, since the
 * rounding would wait for each. Until then, a span's `sum` holds the inverse of its scale. */
ALWAYS_INLINE void quantize_blocks(const nbits_layout *layout, const float *a, nbits_span *spans,
                                   int64_t stride, int bits, int span) {
    const int64_t depth = layout->depth, block_size = layout->block_size;
    const int64_t whole = depth - depth % span;
    float tail[NBITS_SPAN] = {0};
    memcpy(tail, a + whole, (size_t)(depth - whole) * sizeof *a);
    for (int64_t first = 0, index = 0; first < depth; first += block_size) {
        int64_t end = min_i64(first + block_size, depth);
        vec peaks = vec_zero();
        for (int64_t k = first; k < end; k += span) {
            const float *x = k < whole ? a + k : tail;
            UNROLL
            for (int i = 0; i < span; i += VEC_LANES)
                peaks = vec_max(vec_abs(vec_load(x + i)), peaks);
        }
        float peak = vec_largest(peaks);
        float scale = peak / 127, inverse = peak > 0x1p-120F ? 127 / peak : 0;
        for (int64_t k = first; k < end; k += span, index += stride) {
            spans[index].scale = scale;
            spans[index].sum = inverse;
        }
    }
    for (int64_t k = 0; k < depth; k += span, spans += stride)
        quantize_span(k < whole ? a + k : tail, spans, bits, span);
}

static void quantize_row(const nbits_layout *layout, const float *a, nbits_span *spans,
                         int64_t stride) {
    if (layout->span == NBITS_SPAN)
        quantize_blocks(layout, a, spans, stride, layout->bits, NBITS_SPAN);
    else
        quantize_blocks(layout, a, spans, stride, layout->bits, SHORT_SPAN);
}

ALWAYS_INLINE vec load_scales(const nbits_layout *layout, const uint8_t *header, int64_t v) {
    if (layout->scale_type == SARD_FLOAT32)
        return vec_load((const float *)header + v * VEC_LANES);
    header += v * VEC_LANES * 2;
    return layout->scale_type == SARD_FLOAT16 ? vec_load_halves(header) : vec_load_bfloat16(header);
}

ALWAYS_INLINE vec load_negated_zeros(const nbits_layout *layout, const uint8_t *header, int64_t v) {
    const uint8_t *zeros = header + PANEL * nbits_scale_size(layout);
    return layout->zero_size == 1 ? -vec_from_int(vec_load_signed(zeros + v * VEC_LANES))
                                  : -vec_load((const float *)zeros + v * VEC_LANES);
}

/* The four codes from `k` on, of each column of a vector, from a packed span. */
ALWAYS_INLINE vec_int load_codes(const uint8_t *codes, int k, int64_t v, int bits) {
    vec_bits words = (vec_bits)vec_load_int(codes + (k * bits / 32 * VECTORS + v) * VECTOR_BYTES);
    return (vec_int)(bits == 4 ? words >> k % 8 & 0x0f0f0f0f : words ^ BYTE_FLIP);
}

/* Where a span lies in its panel. */
typedef struct span_place {
    int64_t header, codes;
    int64_t left; /* of the block's depth, from this span on */
} span_place;

ALWAYS_INLINE span_place block_at(const nbits_layout *layout, int64_t offset) {
    return (span_place){
        .header = offset, .codes = offset + nbits_header_bytes(layout), .left = layout->block_size};
}

ALWAYS_INLINE span_place next_span(const nbits_layout *layout, span_place at, int bits, int span) {
    at.codes += PANEL * span * bits / 8;
    at.left -= span;
    return at.left > 0 ? at : block_at(layout, at.codes);
}

/* Sums the products of one span, whose codes are packed or have a byte each. */
ALWAYS_INLINE void sum_span(const nbits_span *a, const uint8_t *b, vec_bits sums[][VECTORS],
                            bool is_packed, int64_t rows, int bits, int span) {
    EACH_ROW EACH_VECTOR sums[r][v] = (vec_bits)vec_broadcast_int(a[r].start);
    for (int64_t first = 0; first < span; first += SHORT_SPAN) {
        UNROLL
        for (int k = 0; k < SHORT_SPAN; k += 4) {
            vec_int codes[VECTORS];
            EACH_VECTOR codes[v] = is_packed ? load_codes(b, k, v, bits)
                                             : vec_load_int(b + k * PANEL + v * VECTOR_BYTES);
            EACH_ROW add_products(sums[r], codes, dot_broadcast(a[r].codes + first + k), bits);
        }
        b += PANEL * SHORT_SPAN * (is_packed ? bits : 8) / 8;
    }
}

/* Adds one vector of a row's sums to its total. */
ALWAYS_INLINE void add_to_total(float *total, vec_bits sums, const nbits_span *a, vec scales,
                                const vec *negated_zeros, int bits) {
    vec sum = span_sums(sums, bits);
    if (negated_zeros)
        sum = vec_fma(*negated_zeros, vec_broadcast(a->sum), sum);
    vec_store(total, vec_fma(sum, scales * a->scale, vec_load(total)));
}

ALWAYS_INLINE void multiply_packed_span(const nbits_layout *layout, const nbits_span *a,
                                        const uint8_t *panel, span_place at, float *totals,
                                        int64_t stride, int64_t rows, int bits, int span) {
    vec_bits sums[PACKED_ROWS][VECTORS];
    sum_span(a, panel + at.codes, sums, true, rows, bits, span);
    EACH_VECTOR {
        vec scales = load_scales(layout, panel + at.header, v);
        float *total = totals + v * VEC_LANES;
        if (layout->zero_size) {
            vec zeros = load_negated_zeros(layout, panel + at.header, v);
            EACH_ROW add_to_total(total + r * stride, sums[r][v], a + r, scales, &zeros, bits);
        } else {
            EACH_ROW add_to_total(total + r * stride, sums[r][v], a + r, scales, NULL, bits);
        }
    }
}

/* Multiplies `rows` rows by every `share`th panel. Those take turns, a span at a time. */
ALWAYS_INLINE void multiply_turns(const nbits_layout *layout, const nbits_span *a,
                                  const uint8_t *panels, nbits_sums to, int64_t share, int64_t rows,
                                  int bits, int span) {
    span_place at = block_at(layout, 0);
    const float *end = to.data + to.columns;
    for (int64_t s = 0; s < layout->spans; s++, at = next_span(layout, at, bits, span)) {
        const uint8_t *panel = panels;
        for (float *totals = to.data; totals < end; totals += share * PANEL) {
            KEEP_WALKING(a);
            fetch_ahead(panel + at.codes, STREAM_LEAD, PANEL * (NBITS_SPAN * bits / 8 + 4));
            multiply_packed_span(layout, a, panel, at, totals, to.stride, rows, bits, span);
            panel += share * layout->panel_bytes;
        }
        a += to.rows;
    }
}

/* Each stream reads its own consecutive share of the panels. */
ALWAYS_INLINE void multiply_streams(const nbits_layout *shared, const nbits_span *a,
                                    const uint8_t *panels, const nbits_sums *to, int bits) {
    const int span = (int)shared->span;
    const nbits_layout layout = *shared;
    const int64_t share = divide_up(to->columns, PANEL * STREAMS);
    for (int64_t first = 0; first < share; first++, panels += layout.panel_bytes) {
        nbits_sums rest = *to;
        rest.columns -= first * PANEL;
        for (int64_t row = 0, count; row < to->rows; row += count) {
            int64_t left = to->rows - row;
            count = left >= PACKED_ROWS ? PACKED_ROWS : min_i64(left, 2);
            rest.data = to->data + row * to->stride + first * PANEL;
            if (count == PACKED_ROWS)
                multiply_turns(&layout, a + row, panels, rest, share, PACKED_ROWS, bits, span);
            else if (count == 2)
                multiply_turns(&layout, a + row, panels, rest, share, 2, bits, span);
            else
                multiply_turns(&layout, a + row, panels, rest, share, 1, bits, span);
        }
    }
}

static void multiply_rows(const nbits_layout *layout, const nbits_span *a, const uint8_t *panels,
                          const nbits_sums *sums) {
    memset(sums->data, 0, (size_t)(sums->rows * sums->stride) * sizeof(float));
    FOR_BITS(multiply_streams, layout, a, panels, sums);
}

ALWAYS_INLINE void unpack_panels(const nbits_layout *shared, const uint8_t *panel, int64_t columns,
                                 float *to, int bits) {
    const int span = (int)shared->span;
    const nbits_layout layout = *shared;
    for (; columns > 0; columns -= PANEL, panel += layout.panel_bytes) {
        span_place at = block_at(&layout, 0);
        for (int64_t s = 0; s < layout.spans; s++, at = next_span(&layout, at, bits, span)) {
            fetch_ahead(panel + at.codes, LONE_STREAM_LEAD, PANEL * (NBITS_SPAN * bits / 8 + 4));
            for (int k = 0; k < span; k += 4, to += PANEL)
                EACH_VECTOR vec_store(to + v * VEC_LANES,
                                      (vec)load_codes(panel + at.codes, k, v, bits));
            EACH_VECTOR vec_store(to + v * VEC_LANES, load_scales(&layout, panel + at.header, v));
            to += PANEL;
            if (!layout.zero_size)
                continue;
            EACH_VECTOR vec_store(to + v * VEC_LANES,
                                  load_negated_zeros(&layout, panel + at.header, v));
            to += PANEL;
        }
    }
}

static void unpack(const nbits_layout *layout, const uint8_t *panels, int64_t columns,
                   uint8_t *unpacked) {
    FOR_BITS(unpack_panels, layout, panels, columns, (float *)unpacked);
}

/* Adds the products of an unpacked span to `totals`. */
ALWAYS_INLINE void multiply_span(const nbits_span *a, const float *b, float *totals, bool has_zeros,
                                 int bits, int span) {
    const int64_t rows = ROWS_AT_ONCE(bits);
    vec_bits sums[NBITS_TILE_ROWS][VECTORS];
    sum_span(a, (const uint8_t *)b, sums, false, rows, bits, span);
    b += PANEL * span / 4;
    EACH_ROW EACH_VECTOR {
        vec zeros = has_zeros ? vec_load(b + PANEL + v * VEC_LANES) : vec_zero();
        add_to_total(totals + r * NBITS_TILE_COLUMNS + v * VEC_LANES, sums[r][v], a + r,
                     vec_load(b + v * VEC_LANES), has_zeros ? &zeros : NULL, bits);
    }
}

ALWAYS_INLINE void multiply_panels(const nbits_layout *layout, const nbits_span *a, const float *b,
                                   const nbits_sums *to, bool has_zeros, int bits) {
    const int span = (int)layout->span;
    const nbits_span *end = a + layout->spans * NBITS_TILE_ROWS;
    for (float *totals = to->data, *last = totals + to->columns; totals < last; totals += PANEL) {
        UNROLL
        for (int64_t r = 0; r < NBITS_TILE_ROWS; r++)
            EACH_VECTOR vec_store(totals + r * NBITS_TILE_COLUMNS + v * VEC_LANES, vec_zero());
        for (const nbits_span *next = a; next < end; next += NBITS_TILE_ROWS) {
            KEEP_WALKING(totals);
            for (int64_t row = 0; row < NBITS_TILE_ROWS; row += ROWS_AT_ONCE(bits))
                multiply_span(next + row, b, totals + row * NBITS_TILE_COLUMNS, has_zeros, bits,
                              span);
            b += PANEL * (span / 4 + 1 + has_zeros);
        }
    }
}

static void multiply_tile(const nbits_layout *layout, const nbits_span *a, const uint8_t *unpacked,
                          const nbits_sums *sums) {
    if (layout->zero_size)
        FOR_BITS(multiply_panels, layout, a, (const float *)unpacked, sums, true);
    else
        FOR_BITS(multiply_panels, layout, a, (const float *)unpacked, sums, false);
}

ALWAYS_INLINE void store_vectors(const nbits_sums *sums, const bound_epilogue *bound, float *y,
                                 int64_t width, int64_t column, int64_t lanes, bool gates) {
    vec_epilogue epilogue = vec_epilogue_start(bound, sums->column + column, lanes);
    int64_t offset = sums->row * width + sums->column + column;
    for (int64_t r = 0; r < sums->rows; r++, offset += width) {
        vec sum = vec_load(sums->data + r * sums->stride + column);
        if (gates)
            vec_store_some(y + offset, vec_load_some(y + offset, lanes) * (sum + epilogue.bias),
                           lanes);
        else
            vec_epilogue_store(&epilogue, sum, y, offset, lanes);
    }
}

ALWAYS_INLINE void store_or_gate(nbits_sums sums, const bound_epilogue *bound, float *y,
                                 int64_t width, bool gates) {
    int64_t column = 0;
    for (; column + VEC_LANES <= sums.columns; column += VEC_LANES)
        store_vectors(&sums, bound, y, width, column, VEC_LANES, gates);
    if (column < sums.columns)
        store_vectors(&sums, bound, y, width, column, sums.columns - column, gates);
}

static void store(const nbits_sums *sums, const bound_epilogue *epilogue, float *y, int64_t width) {
    store_or_gate(*sums, epilogue, y, width, false);
    epilogue_apply_rest(epilogue, y + sums->row * width + sums->column, width, sums->row,
                        sums->column, sums->rows, sums->columns);
}

static void gate(const nbits_sums *sums, const bound_epilogue *epilogue, float *y, int64_t width) {
    store_or_gate(*sums, epilogue, y, width, true);
}

#if defined(DOT_SATURATES)

/* With small pairs the input can be the unsigned factor, so no product needs its signs moved. Each
 * column's sums then start by taking off the 128 that was added to the input. */

static void quantize_row_unsigned(const nbits_layout *layout, const float *a, nbits_span *spans,
                                  int64_t stride) {
    quantize_row(layout, a, spans, stride);
    for (int64_t s = 0; s < layout->spans; s++, spans += stride)
        vec_store((float *)spans->codes, (vec)((vec_bits)vec_load_int(spans->codes) ^ BYTE_FLIP));
}

ALWAYS_INLINE vec_bits add_small_pairs(vec_bits sums, vec_int inputs, vec_int codes) {
    return dot_add_short(sums, (vec_int)dot_pairs(inputs, codes), vec_broadcast_int(0x10001));
}

/* A span of a panel: its codes made signed, its scales, and where its sums start. */
typedef struct small_span {
    vec_int codes[NBITS_SPAN / 4][VECTORS];
    vec scales[VECTORS];
    vec_bits starts[VECTORS];
} small_span;

ALWAYS_INLINE void unpack_small_span(const nbits_layout *layout, const uint8_t *panel,
                                     span_place at, small_span *to) {
    fetch_ahead(panel + at.codes, LONE_STREAM_LEAD, PANEL * (NBITS_SPAN + 4));
    vec_shorts sums[VECTORS] = {0};
    UNROLL
    for (int k = 0; k < NBITS_SPAN; k += 4) {
        EACH_VECTOR {
            to->codes[k / 4][v] = load_codes(panel + at.codes, k, v, 8);
            sums[v] += dot_pairs(vec_broadcast_int(0x01010101), to->codes[k / 4][v]);
        }
    }
    EACH_VECTOR {
        to->scales[v] = load_scales(layout, panel + at.header, v);
        to->starts[v] = (vec_bits)(dot_join_pairs((vec_bits)sums[v]) * -128);
    }
}

ALWAYS_INLINE void multiply_small_span(const nbits_span *a, const small_span *b, float *totals,
                                       int64_t stride, int64_t rows) {
    vec_bits sums[PACKED_ROWS][VECTORS];
    KEEP_WALKING(b);
    EACH_ROW EACH_VECTOR sums[r][v] = b->starts[v];
    UNROLL
    for (int64_t k = 0; k < NBITS_SPAN; k += 4) {
        EACH_ROW {
            vec_int inputs = dot_broadcast(a[r].codes + k);
            EACH_VECTOR sums[r][v] = add_small_pairs(sums[r][v], inputs, b->codes[k / 4][v]);
        }
    }
    EACH_ROW EACH_VECTOR add_to_total(totals + r * stride + v * VEC_LANES, sums[r][v], a + r,
                                      b->scales[v], NULL, 8);
}

/* Each span is unpacked just before all the rows take it, so the wait for memory is hidden. */
static void stream_small_pairs(const nbits_layout *shared, const nbits_span *a,
                               const uint8_t *panel, const nbits_sums *to) {
    const nbits_layout layout = *shared;
    const int64_t rows = to->rows, stride = to->stride;
    memset(to->data, 0, (size_t)(rows * stride) * sizeof(float));
    for (int64_t column = 0; column < to->columns; column += PANEL, panel += layout.panel_bytes) {
        span_place at = block_at(&layout, 0);
        const nbits_span *next = a;
        for (int64_t s = 0; s < layout.spans; s++, at = next_span(&layout, at, 8, NBITS_SPAN)) {
            small_span b;
            unpack_small_span(&layout, panel, at, &b);
            float *totals = to->data + column;
            int64_t left = rows;
            for (; left >= PACKED_ROWS; left -= PACKED_ROWS, next += PACKED_ROWS) {
                multiply_small_span(next, &b, totals, stride, PACKED_ROWS);
                totals += PACKED_ROWS * stride;
            }
            for (; left > 0; left--, totals += stride)
                multiply_small_span(next++, &b, totals, stride, 1);
        }
    }
}

static void unpack_small_pairs(const nbits_layout *shared, const uint8_t *panel, int64_t columns,
                               uint8_t *unpacked) {
    const nbits_layout layout = *shared;
    small_span *to = (small_span *)unpacked;
    for (; columns > 0; columns -= PANEL, panel += layout.panel_bytes) {
        span_place at = block_at(&layout, 0);
        for (int64_t s = 0; s < layout.spans; s++, at = next_span(&layout, at, 8, NBITS_SPAN))
            unpack_small_span(&layout, panel, at, to++);
    }
}

static void multiply_small_pairs(const nbits_layout *layout, const nbits_span *a,
                                 const uint8_t *unpacked, const nbits_sums *to) {
    const int64_t rows = NBITS_TILE_ROWS / 2;
    const small_span *b = (const small_span *)unpacked;
    const nbits_span *end = a + layout->spans * NBITS_TILE_ROWS;
    for (float *totals = to->data, *last = totals + to->columns; totals < last; totals += PANEL) {
        UNROLL
        for (int64_t r = 0; r < NBITS_TILE_ROWS; r++)
            EACH_VECTOR vec_store(totals + r * NBITS_TILE_COLUMNS + v * VEC_LANES, vec_zero());
        for (const nbits_span *next = a; next < end; next += NBITS_TILE_ROWS, b++) {
            KEEP_WALKING(totals);
            for (int64_t row = 0; row < to->rows; row += rows)
                multiply_small_span(next + row, b, totals + row * NBITS_TILE_COLUMNS,
                                    NBITS_TILE_COLUMNS, rows);
        }
    }
}

static const struct nbits_kernels small_pairs = {.panel = PANEL,
                                                 .few_rows = 48,
                                                 .quantize_row = quantize_row_unsigned,
                                                 .multiply_rows = stream_small_pairs,
                                                 .unpack = unpack_small_pairs,
                                                 .multiply_tile = multiply_small_pairs,
                                                 .store = store,
                                                 .gate = gate};
#define FOR_SMALL_PAIRS (&small_pairs)

#else
#define FOR_SMALL_PAIRS NULL
#endif

DEFINE_KERNELS(nbits) = {.panel = PANEL,
                         .for_small_pairs = FOR_SMALL_PAIRS,
                         .few_rows = 24,
                         .quantize_row = quantize_row,
                         .multiply_rows = multiply_rows,
                         .unpack = unpack,
                         .multiply_tile = multiply_tile,
                         .store = store,
                         .gate = gate};
