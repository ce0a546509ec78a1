/* Packs the weights of weight-only products and embeddings. See gpu_weights. */
#include "gpu/steps/quantized/quantized.h"

#include "plan/device/constants.h"

#include <string.h>

enum {
    PANEL_ALIGNMENT = 128,
    WHOLE_COLUMN = 30, /* the block_shift that gives a column one scale */
    MOST_DEPTH = 1 << 24
};

bool gpu_can_pack_weights(const quantized_matrix *m) {
    /* With the shortest blocks, a weight takes two bytes. */
    double words = (double)(m->depth + 128) * (double)(m->columns + PANEL_COLUMNS) / 2;
    return m->bits <= 8 && m->depth > 0 && m->depth <= MOST_DEPTH && m->columns > 0 &&
           words <= GPU_MAX_ELEMENTS && m->codes->is_constant &&
           (!m->scales || m->scales->is_constant) &&
           (!m->zero_points || m->zero_points->is_constant);
}

static int64_t chunk_weights(const gpu_weights *layout) {
    return layout->type == GPU_UINT4 ? 2 * CHUNK_BYTES : CHUNK_BYTES;
}

static sard_type scale_type_of(const quantized_matrix *m) {
    return m->scales && type_in(m->scales->facts.type, TYPES_HALF) ? m->scales->facts.type
                                                                   : SARD_FLOAT32;
}

/* A block whose length is no power of two is stored as several shorter ones. */
static gpu_weights lay_out(const quantized_matrix *m) {
    const tensor *codes = &m->codes->facts;
    gpu_weights layout = {.type = type_is_float(codes->type) ? (int)gpu_type_of(codes)
                                  : m->bits == 8             ? GPU_UINT8
                                                             : GPU_UINT4,
                          .depth = (int)m->depth,
                          .block_shift = m->block_size >= m->depth
                                             ? WHOLE_COLUMN
                                             : __builtin_ctzll((uint64_t)m->block_size),
                          .scale_type = gpu_type_of(&(tensor){.type = scale_type_of(m)}),
                          .zero_size = matrix_zero_size(m),
                          .zero = matrix_zero_point(m, 0, 0)};
    layout.chunks = (int)divide_up(m->depth, chunk_weights(&layout));
    int numbers = PANEL_COLUMNS * (int)divide_up(layout.chunks * chunk_weights(&layout),
                                                 (int64_t)1 << layout.block_shift);
    layout.scales_at = layout.chunks * PANEL_COLUMNS * CHUNK_BYTES;
    layout.zeros_at = layout.scales_at + numbers * (int)type_size(scale_type_of(m));
    layout.panel_bytes =
        (int)round_up(layout.zeros_at + numbers * layout.zero_size, PANEL_ALIGNMENT);
    return layout;
}

static void pack_chunk(const quantized_matrix *m, const gpu_weights *layout, int64_t column,
                       int64_t first, uint8_t *chunk) {
    int64_t count = min_i64(chunk_weights(layout), m->depth - first);
    int64_t index = column * m->column_stride + first * m->depth_stride;
    if (m->depth_stride == 1 && count * m->bits / 8 == CHUNK_BYTES && index * m->bits % 8 == 0 &&
        m->offset == 0) {
        memcpy(chunk, (const char *)m->codes->facts.data + index * m->bits / 8, CHUNK_BYTES);
        return;
    }
    int pairs = layout->type == GPU_UINT4;
    for (int64_t i = 0; i < count; i++, index += m->depth_stride)
        chunk[i >> pairs] |= (uint8_t)(matrix_code(m, index) << (i & pairs) * 4);
}

static void pack_factors(const quantized_matrix *m, const gpu_weights *layout, int64_t column,
                         uint8_t *panel) {
    int64_t at = column % PANEL_COLUMNS;
    for (int64_t depth = 0; depth < m->depth; depth += (int64_t)1 << layout->block_shift) {
        int64_t block = depth / m->block_size;
        elements_write_float64(scale_type_of(m), panel + layout->scales_at, at, 1,
                               &(double){matrix_scale(m, block, column)});
        if (layout->zero_size)
            elements_write_float64(layout->zero_size == 1 ? SARD_UINT8 : SARD_FLOAT32,
                                   panel + layout->zeros_at, at, 1,
                                   &(double){matrix_zero_point(m, block, column)});
        at += PANEL_COLUMNS;
    }
}

typedef struct packing_source {
    const quantized_matrix *matrix;
    const gpu_weights *layout;
} packing_source;

static void pack(const void *given, void *block) {
    const quantized_matrix *m = ((const packing_source *)given)->matrix;
    const gpu_weights *layout = ((const packing_source *)given)->layout;
    for (int64_t column = 0; column < m->columns; column++) {
        uint8_t *panel = (uint8_t *)block + column / PANEL_COLUMNS * layout->panel_bytes;
        for (int64_t chunk = 0; chunk < layout->chunks; chunk++)
            pack_chunk(m, layout, column, chunk * chunk_weights(layout),
                       panel + (chunk * PANEL_COLUMNS + column % PANEL_COLUMNS) * CHUNK_BYTES);
        pack_factors(m, layout, column, panel);
    }
}

sard_status gpu_place_weights(preparer *p, const quantized_matrix *m, gpu_weights *layout,
                              const tensor **result) {
    int64_t form[] = {0,
                      0,
                      m->codes->facts.type,
                      m->bits,
                      m->is_nbits,
                      m->depth,
                      m->columns,
                      m->block_size,
                      m->depth_stride,
                      m->column_stride,
                      m->channel_stride};
    TRY(preparer_digest(p, m->scales, &form[0]));
    TRY(preparer_digest(p, m->zero_points, &form[1]));
    *layout = lay_out(m);
    device_packing block = {.form = form,
                            .form_size = sizeof form,
                            .size = divide_up(m->columns, PANEL_COLUMNS) * layout->panel_bytes,
                            .pack = pack,
                            .source = &(packing_source){.matrix = m, .layout = layout}};
    TRY(preparer_place_packed(p, m->codes, &block, result));
    value *constants[] = {m->codes, m->scales, m->zero_points};
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        if (constants[i])
            preparer_spend(p, constants[i]);
    return SARD_OK;
}
