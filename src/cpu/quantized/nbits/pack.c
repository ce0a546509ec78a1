/* Packs MatMulNBits' weights as nbits_kernels.h describes. Codes of 2 bits become nibbles. */
#include "base/minifloat.h"
#include "cpu/quantized/nbits/step.h"

#include <math.h>
#include <string.h>

/* A token reads every scale from memory, and most models were trained in 16 bits. */
static sard_type narrowest_exact_type(const tensor *scales) {
    const float *numbers = scales->data;
    bool fits_bfloat16 = true, fits_float16 = true;
    for (int64_t i = 0, count = tensor_count(scales); i < count; i++) {
        uint32_t bits;
        memcpy(&bits, numbers + i, sizeof bits);
        float size = fabsf(numbers[i]);
        fits_bfloat16 &= (bits & 0xffff) == 0;
        fits_float16 &= (bits & 0x1fff) == 0 && size <= 65504 &&
                        (size >= 0x1p-14F || size * 0x1p24F == rintf(size * 0x1p24F));
    }
    return fits_bfloat16 ? SARD_BFLOAT16 : fits_float16 ? SARD_FLOAT16 : SARD_FLOAT32;
}

/* The type holds the scale exactly. */
static void store_scale(sard_type type, float scale, uint8_t *to) {
    uint32_t bits;
    memcpy(&bits, &scale, sizeof bits);
    if (type == SARD_FLOAT32)
        *(float *)to = scale;
    else if (type == SARD_BFLOAT16)
        *(uint16_t *)to = (uint16_t)(bits >> 16);
    else
        *(uint16_t *)to = (uint16_t)minifloat_encode(type, scale, false);
}

static void pack_header(const quantized_matrix *given, const nbits_layout *layout, int64_t column,
                        int64_t block, uint8_t *header) {
    int64_t place = column % layout->columns % layout->panel;
    store_scale(layout->scale_type, matrix_scale(given, block, column),
                header + place * nbits_scale_size(layout));
    if (!layout->zero_size)
        return;
    float zero = matrix_zero_point(given, block, column) - (float)(1 << (given->bits - 1));
    void *zeros = header + layout->panel * nbits_scale_size(layout);
    if (layout->zero_size == 1)
        ((int8_t *)zeros)[place] = (int8_t)zero;
    else
        ((float *)zeros)[place] = zero;
}

/* Gives each of four codes of 2 or 4 bits a byte, with the middle of their range at 8. */
static inline uint32_t spread_codes(const uint8_t *codes, int64_t bits) {
    uint32_t word = codes[0];
    if (bits == 4) {
        word |= (uint32_t)codes[1] << 16;
        return (word | word << 4) & 0x0f0f0f0f;
    }
    word = (word | word << 12) & 0x000f000f;
    return ((word | word << 6) & 0x03030303) + 0x06060606;
}

/* Packs `count` codes of one column, whose words lie `stride` bytes apart. */
static void pack_codes(const uint8_t *codes, int64_t count, int64_t bits, uint8_t *to,
                       int64_t stride) {
    for (const uint8_t *end = codes + count * bits / 8; codes < end; to += stride) {
        uint32_t word;
        if (bits == 8)
            memcpy(&word, codes, sizeof word);
        else
            word = spread_codes(codes, bits) | spread_codes(codes + bits / 2, bits) << 4;
        memcpy(to, &word, sizeof word);
        codes += bits == 2 ? 2 : 4;
    }
}

static void pack_column(const quantized_matrix *given, const nbits_layout *layout, int64_t column,
                        uint8_t *to) {
    const uint8_t *codes = given->codes->facts.data;
    for (int64_t block = 0; block * given->block_size < given->depth; block++) {
        int64_t count =
            min_i64(given->block_size, layout->spans * layout->span - block * given->block_size);
        pack_header(given, layout, column, block, to);
        to += nbits_header_bytes(layout);
        pack_codes(codes + (column * given->column_stride + block * given->block_size) *
                               given->bits / 8,
                   count, given->bits, to + 4 * (column % layout->columns % layout->panel),
                   4 * layout->panel);
        to += count * layout->panel * layout->bits / 8;
    }
}

typedef struct pack_job {
    const quantized_matrix *given;
    const nbits_layout *layout;
    uint8_t *packed;
} pack_job;

/* The panels of all the matrices are numbered together. */
static void pack_panels(const void *arguments, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const pack_job *job = arguments;
    const nbits_layout *layout = job->layout;
    int64_t panels = divide_up(layout->columns, layout->panel);
    for (int64_t index = begin; index < end; index++) {
        uint8_t *panel = job->packed + index * layout->panel_bytes;
        int64_t first = index % panels * layout->panel;
        int64_t count = min_i64(layout->panel, layout->columns - first);
        if (count < layout->panel)
            memset(panel, 0, (size_t)layout->panel_bytes);
        for (int64_t column = first; column < first + count; column++)
            pack_column(job->given, layout, index / panels * layout->columns + column, panel);
    }
}

static bool has_small_pairs(const quantized_matrix *given, const nbits_layout *layout) {
    if (given->count != 1 || layout->bits != 8 || layout->span != NBITS_SPAN || layout->zero_size)
        return false;
    const tensor *weights = &given->codes->facts;
    bool is_large = false;
    for (const uint8_t *span = weights->data, *end = span + tensor_count(weights);
         span < end && !is_large; span += NBITS_SPAN) {
        uint16_t pairs[NBITS_SPAN / 2], excess = 0;
        memcpy(pairs, span, sizeof pairs);
        for (size_t i = 0; i < COUNT_OF(pairs); i++)
            excess |= (uint16_t)((pairs[i] & 255) + (pairs[i] >> 8) - 128) > 256;
        is_large = excess;
    }
    return !is_large;
}

sard_status nbits_pack(preparer *p, const quantized_matrix *given, nbits_layout *layout,
                       int32_t *number) {
    value *zeros = given->zero_points;
    int64_t form[] = {given->bits, given->depth, given->block_size, 0, 0};
    TRY(preparer_digest(p, given->scales, &form[3]));
    TRY(preparer_digest(p, zeros, &form[4]));
    int64_t span = min_i64(given->block_size, NBITS_SPAN);
    *layout = (nbits_layout){.depth = given->depth,
                             .columns = given->columns,
                             .block_size = given->block_size,
                             .panel = KERNELS(nbits, p->provider)->panel,
                             .span = span,
                             .spans = divide_up(given->depth, span),
                             .bits = given->bits == 8 ? 8 : 4,
                             .scale_type = narrowest_exact_type(&given->scales->facts)};
    if (zeros)
        layout->zero_size = zeros->facts.type == SARD_UINT8 ? 1 : (int)sizeof(float);
    layout->panel_bytes = divide_up(given->depth, given->block_size) * nbits_header_bytes(layout) +
                          layout->spans * span * layout->panel * layout->bits / 8;
    size_t size = (size_t)(given->count * nbits_matrix_bytes(layout));
    void *packed;
    TRY(preparer_pack(p, given->codes, form, sizeof form, size + 1, number, &packed));
    if (packed)
        ((uint8_t *)packed)[size] = has_small_pairs(given, layout);
    int64_t panels = given->count * divide_up(given->columns, layout->panel);
    if (packed)
        parallel_ranges(p->pool, panels, grain_for(panels, layout->panel_bytes, p->pool->threads),
                        pack_panels,
                        &(pack_job){.given = given, .layout = layout, .packed = packed});
    return SARD_OK;
}
