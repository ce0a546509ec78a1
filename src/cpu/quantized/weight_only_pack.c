#include "cpu/quantized/weight_only_pack.h"

#include "ops/quantized/mat_mul_nbits.h"

#include <math.h>
#include <string.h>

typedef struct weight_only_source {
    value *codes, *scales, *zero_points;
    int bits;
    int offset;                           /* which makes a signed code unsigned */
    int64_t depth_stride, column_stride;  /* in codes */
    int64_t block_stride, channel_stride; /* in scales */
    const nbits_parameters *nbits;        /* NULL for a Cast or DequantizeLinear */
    float factor;                         /* for the scales */
} weight_only_source;

static inline unsigned code_at(const weight_only_source *source, const uint8_t *bytes,
                               int64_t index) {
    uint64_t place = (uint64_t)index * (uint64_t)source->bits;
    return (bytes[place / 8] >> place % 8 & ((1U << source->bits) - 1)) ^ (unsigned)source->offset;
}

static float number_at(const weight_only_source *source, const value *v, int64_t block,
                       int64_t column) {
    return (float)element_float64(v->facts.type, v->facts.data,
                                  block * source->block_stride + column * source->channel_stride);
}

static float zero_point_at(const weight_only_source *source, int64_t block, int64_t column) {
    const value *v = source->zero_points;
    if (source->nbits)
        return nbits_zero_point(v ? &v->facts : NULL, source->bits, source->nbits->blocks, column,
                                block);
    return (float)source->offset + (v ? number_at(source, v, block, column) / source->factor : 0);
}

static void choose_zero_points(const weight_only_source *source, weight_only_layout *layout) {
    layout->zero = zero_point_at(source, 0, 0);
    bool differ = false, are_bytes = true;
    int64_t blocks = source->zero_points ? divide_up(layout->depth, layout->block_size) : 0;
    for (int64_t column = 0; column < layout->columns; column++) {
        for (int64_t block = 0; block < blocks; block++) {
            float zero = zero_point_at(source, block, column);
            differ |= zero != layout->zero;
            are_bytes &= zero >= 0 && zero <= 255 && zero == rintf(zero);
        }
    }
    layout->zero_size = !differ ? 0 : are_bytes ? 1 : (int)sizeof(float);
}

static void pack_header(const weight_only_source *source, const weight_only_layout *layout,
                        int64_t block, int64_t first, int64_t columns, uint8_t *header) {
    float *scales = (float *)header;
    for (int64_t i = 0; i < columns; i++) {
        scales[i] = source->factor *
                    (source->scales ? number_at(source, source->scales, block, first + i) : 1);
        if (layout->zero_size == 1)
            ((uint8_t *)(scales + WEIGHT_ONLY_PANEL))[i] =
                (uint8_t)zero_point_at(source, block, first + i);
        else if (layout->zero_size)
            scales[WEIGHT_ONLY_PANEL + i] = zero_point_at(source, block, first + i);
    }
}

static void pack_row(const weight_only_source *shared, const weight_only_layout *layout, int64_t k,
                     int64_t first, int64_t columns, uint8_t *row) {
    const weight_only_source source = *shared;
    const uint8_t *bytes = source.codes->facts.data;
    int64_t index = k * source.depth_stride + first * source.column_stride;
    if (layout->bits == 16)
        for (int64_t i = 0; i < columns; i++, index += source.column_stride)
            ((uint16_t *)row)[i] = ((const uint16_t *)bytes)[index];
    else if (layout->bits == 8)
        for (int64_t i = 0; i < columns; i++, index += source.column_stride)
            row[i] = (uint8_t)code_at(&source, bytes, index);
    else
        for (int64_t i = 0; i < columns; i++, index += source.column_stride)
            row[4 * i + (k & 3)] |= (uint8_t)(code_at(&source, bytes, index) << (k & 4));
}

/* Read as a float16, this format's NaN would be a number. So its block's scale becomes NaN. */
static void keep_e4m3_nan(const uint8_t *row, float *scales) {
    for (int i = 0; i < WEIGHT_ONLY_PANEL; i++)
        scales[i] = (row[i] & 0x7f) == 0x7f ? NAN : scales[i];
}

static void pack_panels(const weight_only_source *source, const weight_only_layout *layout,
                        uint8_t *packed) {
    int64_t together = layout->bits == 4 ? 8 : 1;
    for (int64_t first = 0; first < layout->columns; first += WEIGHT_ONLY_PANEL) {
        int64_t columns = min_i64(WEIGHT_ONLY_PANEL, layout->columns - first);
        uint8_t *header = memset(packed, 0, (size_t)weight_only_panel_bytes(layout));
        for (int64_t k = 0; k < layout->depth; k += together) {
            if (layout->format >= WEIGHT_ONLY_FLOAT8 && k % layout->block_size == 0) {
                header = packed;
                pack_header(source, layout, k / layout->block_size, first, columns, header);
                packed += weight_only_header_bytes(layout);
            }
            for (int64_t row = k; row < k + together; row++)
                pack_row(source, layout, row, first, columns, packed);
            if (source->codes->facts.type == SARD_FLOAT8_E4M3FN)
                keep_e4m3_nan(packed, (float *)header);
            packed += together * WEIGHT_ONLY_PANEL * layout->bits / 8;
        }
    }
}

static void choose_format(weight_only_source *source, weight_only_layout *layout) {
    sard_type type = source->codes->facts.type;
    bool is_e4m3 = type == SARD_FLOAT8_E4M3FN;
    layout->bits = source->bits > 4 || layout->depth % 8 ? (int)max_i64(source->bits, 8) : 4;
    layout->format = type == SARD_FLOAT16    ? WEIGHT_ONLY_FLOAT16
                     : type == SARD_BFLOAT16 ? WEIGHT_ONLY_BFLOAT16
                     : type_is_float(type)   ? WEIGHT_ONLY_FLOAT8
                     : layout->bits == 8     ? WEIGHT_ONLY_BYTES
                                             : WEIGHT_ONLY_NIBBLES;
    layout->shift = is_e4m3 ? 7 : 8;
    layout->mask = is_e4m3 ? 0xbf80 : 0xff00;
    source->factor = is_e4m3 ? 256 : 1; /* makes up for its smaller exponent bias */
    if (type_in(type, TYPE(INT8) | TYPE(INT4) | TYPE(INT2)))
        source->offset = 1 << (source->bits - 1);
}

/* Completes `layout`, of which the caller has set the sizes, and packs the weights in it. */
static sard_status pack(preparer *p, weight_only_source *source, weight_only_layout *layout,
                        int32_t *number) {
    choose_format(source, layout);
    int64_t form[] = {source->codes->facts.type,
                      source->bits,
                      layout->depth,
                      layout->block_size,
                      source->depth_stride,
                      source->channel_stride,
                      0,
                      0};
    TRY(preparer_digest(p, source->scales, &form[6]));
    TRY(preparer_digest(p, source->zero_points, &form[7]));
    choose_zero_points(source, layout);
    size_t size =
        (size_t)(divide_up(layout->columns, WEIGHT_ONLY_PANEL) * weight_only_panel_bytes(layout));
    void *packed;
    TRY(preparer_pack(p, source->codes, form, sizeof form, size, number, &packed));
    if (packed)
        pack_panels(source, layout, packed);
    return SARD_OK;
}

sard_status weight_only_pack_weight(preparer *p, const compressed_weight *weight, bool flips,
                                    weight_only_layout *layout, int32_t *number) {
    const tensor *codes = &weight->codes->facts;
    weight_only_source source = {.codes = weight->codes,
                                 .scales = weight->scales,
                                 .zero_points = weight->zero_points,
                                 .bits = (int)sard_type_bits(codes->type),
                                 .depth_stride = codes->strides[flips],
                                 .column_stride = codes->strides[!flips],
                                 .channel_stride = weight->axis >= 0};
    *layout = (weight_only_layout){.depth = codes->shape[flips], .columns = codes->shape[!flips]};
    layout->block_size = weight->block_size ? weight->block_size : layout->depth;
    if (weight->block_size) {
        source.block_stride = weight->scales->facts.strides[flips];
        source.channel_stride = weight->scales->facts.strides[!flips];
    }
    return pack(p, &source, layout, number);
}

sard_status weight_only_pack_nbits(preparer *p, const node *n, weight_only_layout *layout,
                                   int32_t *number) {
    const nbits_parameters *given = n->parameters;
    weight_only_source source = {.codes = n->inputs[NBITS_WEIGHTS],
                                 .scales = n->inputs[NBITS_SCALES],
                                 .zero_points = node_input(n, NBITS_ZERO_POINTS),
                                 .bits = (int)given->bits,
                                 .depth_stride = 1,
                                 .column_stride = given->blocks * given->block_size,
                                 .block_stride = 1,
                                 .channel_stride = given->blocks,
                                 .nbits = given};
    *layout = (weight_only_layout){
        .depth = given->K, .columns = given->N, .block_size = given->block_size};
    return pack(p, &source, layout, number);
}
