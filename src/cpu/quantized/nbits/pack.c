/* Packs MatMulNBits' weights as nbits_kernels.h describes. Codes of 2 bits become nibbles. */
#include "base/minifloat.h"
#include "cpu/quantized/nbits/step.h"
#include "ops/quantized/mat_mul_nbits.h"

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

static void pack_header(const node *n, const nbits_layout *layout, int64_t column, int64_t block,
                        uint8_t *header) {
    const nbits_parameters *given = n->parameters;
    int64_t place = column % layout->panel;
    const float *scales = n->inputs[NBITS_SCALES]->facts.data;
    store_scale(layout->scale_type, scales[column * given->blocks + block],
                header + place * nbits_scale_size(layout));
    if (!layout->zero_size)
        return;
    float zero = nbits_zero_point(&n->inputs[NBITS_ZERO_POINTS]->facts, given->bits, given->blocks,
                                  column, block) -
                 (float)(1 << (given->bits - 1));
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

static void pack_column(const node *n, const nbits_layout *layout, int64_t column, uint8_t *to) {
    const nbits_parameters *given = n->parameters;
    const uint8_t *codes = n->inputs[NBITS_WEIGHTS]->facts.data;
    for (int64_t block = 0; block < given->blocks; block++) {
        int64_t count =
            min_i64(given->block_size, layout->spans * layout->span - block * given->block_size);
        pack_header(n, layout, column, block, to);
        to += nbits_header_bytes(layout);
        pack_codes(codes + (column * given->blocks + block) * (given->block_size * given->bits / 8),
                   count, given->bits, to + 4 * (column % layout->panel), 4 * layout->panel);
        to += count * layout->panel * layout->bits / 8;
    }
}

sard_status nbits_pack(preparer *p, const node *n, nbits_layout *layout, int32_t *number) {
    const nbits_parameters *given = n->parameters;
    value *zeros = node_input(n, NBITS_ZERO_POINTS);
    int64_t form[] = {given->bits, given->K, given->block_size, 0, 0};
    TRY(preparer_digest(p, n->inputs[NBITS_SCALES], &form[3]));
    TRY(preparer_digest(p, zeros, &form[4]));
    int64_t span = min_i64(given->block_size, NBITS_SPAN);
    *layout = (nbits_layout){.depth = given->K,
                             .columns = given->N,
                             .block_size = given->block_size,
                             .panel = KERNELS(nbits, p->provider)->panel,
                             .span = span,
                             .spans = divide_up(given->K, span),
                             .bits = given->bits == 8 ? 8 : 4,
                             .scale_type = narrowest_exact_type(&n->inputs[NBITS_SCALES]->facts)};
    if (zeros)
        layout->zero_size = zeros->facts.type == SARD_UINT8 ? 1 : (int)sizeof(float);
    layout->panel_bytes = given->blocks * nbits_header_bytes(layout) +
                          layout->spans * span * layout->panel * layout->bits / 8;
    size_t size = (size_t)(divide_up(given->N, layout->panel) * layout->panel_bytes);
    void *packed;
    TRY(preparer_pack(p, n->inputs[NBITS_WEIGHTS], form, sizeof form, size, number, &packed));
    if (!packed)
        return SARD_OK;
    memset((uint8_t *)packed + size - layout->panel_bytes, 0, (size_t)layout->panel_bytes);
    for (int64_t column = 0; column < given->N; column++)
        pack_column(n, layout, column,
                    (uint8_t *)packed + column / layout->panel * layout->panel_bytes);
    return SARD_OK;
}
