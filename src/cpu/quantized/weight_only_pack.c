#include "cpu/quantized/weight_only_pack.h"

#include <math.h>
#include <string.h>

/* Makes up, in the scales, for the smaller exponent bias of E4M3. */
static float factor_of(const quantized_matrix *source) {
    return source->codes->facts.type == SARD_FLOAT8_E4M3FN ? 256 : 1;
}

static float zero_point_at(const quantized_matrix *source, int64_t block, int64_t column) {
    return matrix_zero_point(source, block, column) / factor_of(source);
}

static void pack_header(const quantized_matrix *source, const weight_only_layout *layout,
                        int64_t block, int64_t first, int64_t columns, uint8_t *header) {
    float *scales = (float *)header;
    for (int64_t i = 0; i < columns; i++) {
        scales[i] = factor_of(source) * matrix_scale(source, block, first + i);
        if (layout->zero_size == 1)
            ((uint8_t *)(scales + WEIGHT_ONLY_PANEL))[i] =
                (uint8_t)zero_point_at(source, block, first + i);
        else if (layout->zero_size)
            scales[WEIGHT_ONLY_PANEL + i] = zero_point_at(source, block, first + i);
    }
}

static void pack_row(const quantized_matrix *shared, const weight_only_layout *layout, int64_t k,
                     int64_t first, int64_t columns, uint8_t *row) {
    const quantized_matrix source = *shared;
    const uint8_t *bytes = source.codes->facts.data;
    int64_t index = k * source.depth_stride + first * source.column_stride;
    if (layout->bits == 16)
        for (int64_t i = 0; i < columns; i++, index += source.column_stride)
            ((uint16_t *)row)[i] = ((const uint16_t *)bytes)[index];
    else if (layout->bits == 8)
        for (int64_t i = 0; i < columns; i++, index += source.column_stride)
            row[i] = (uint8_t)matrix_code(&source, index);
    else
        for (int64_t i = 0; i < columns; i++, index += source.column_stride)
            row[4 * i + (k & 3)] |= (uint8_t)(matrix_code(&source, index) << (k & 4));
}

/* Read as a float16, this format's NaN would be a number. So its block's scale becomes NaN. */
static void keep_e4m3_nan(const uint8_t *row, float *scales) {
    for (int i = 0; i < WEIGHT_ONLY_PANEL; i++)
        scales[i] = (row[i] & 0x7f) == 0x7f ? NAN : scales[i];
}

typedef struct pack_job {
    const quantized_matrix *source;
    const weight_only_layout *layout;
    uint8_t *packed;
} pack_job;

/* The panels of all the matrices are numbered together. */
static void pack_panel(const void *arguments, int64_t index, int worker) {
    (void)worker;
    const pack_job *job = arguments;
    const quantized_matrix *source = job->source;
    const weight_only_layout *layout = job->layout;
    int64_t panels = divide_up(layout->columns, WEIGHT_ONLY_PANEL);
    int64_t column = index % panels * WEIGHT_ONLY_PANEL, together = layout->bits == 4 ? 8 : 1;
    int64_t first = index / panels * layout->columns + column;
    int64_t columns = min_i64(WEIGHT_ONLY_PANEL, layout->columns - column);
    uint8_t *packed = job->packed + index * weight_only_panel_bytes(layout);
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

static void choose_format(const quantized_matrix *source, weight_only_layout *layout) {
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
}

sard_status weight_only_pack(preparer *p, const quantized_matrix *source,
                             weight_only_layout *layout, int32_t *number) {
    *layout = (weight_only_layout){
        .depth = source->depth, .columns = source->columns, .block_size = source->block_size};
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
    layout->zero = zero_point_at(source, 0, 0);
    layout->zero_size = matrix_zero_size(source);
    if (layout->zero_size && factor_of(source) != 1)
        layout->zero_size = sizeof(float);
    size_t size = (size_t)(source->count * weight_only_matrix_bytes(layout));
    void *packed;
    TRY(preparer_pack(p, source->codes, form, sizeof form, size, number, &packed));
    if (packed)
        parallel_for(p->pool, source->count * divide_up(layout->columns, WEIGHT_ONLY_PANEL),
                     pack_panel, &(pack_job){.source = source, .layout = layout, .packed = packed});
    return SARD_OK;
}
